// Passes each call of HIP and hiprtc through the gate, and on to AMD's library.
#include <fnmatch.h>
#include <hip/hip_runtime_api.h>

#include <atomic>
#include <cstring>

#include "../gpu/gpu.h"
#include "forward.h"
#include "front.h"

namespace stand_in {
namespace {

constexpr int hiprtc_internal_error = 11;

thread_local int current = 0;
// gpuspec's main queue is the first stream that it creates.
std::atomic<uint64_t> main_queue;

bool is(const Call& call, const char* pattern) { return fnmatch(pattern, call.name, FNM_EXTMATCH) == 0; }

uint64_t pass_on(const Call& call) {
    auto& [a, b, c, d, e, f] = call.arguments;
    return reinterpret_cast<Function*>(real_function(call.name))(a, b, c, d, e, f, call.stacked);
}

// What the chips are called, where that is to differ from what AMD's libraries take them for.
std::string claimed_chip() { return setting("STAND_IN_CLAIMS"); }

void claim_chip(hipDeviceProp_t& properties) {
    std::string target = properties.gcnArchName;
    std::strcpy(properties.gcnArchName, target.replace(0, target.find(':'), claimed_chip()).c_str());
}

uint64_t compile_for_the_true_chip(Call call) {
    std::vector<std::string> options(at<char*>(call.arguments[2]), at<char*>(call.arguments[2]) + int(call.arguments[1]));
    std::vector<const char*> texts;
    for (auto& option : options) {
        if (size_t start = option.find("=" + claimed_chip()); start != std::string::npos)
            option.replace(start + 1, std::string::npos, chips()[current]);
        texts.push_back(option.c_str());
    }
    call.arguments[2] = reinterpret_cast<uint64_t>(texts.data());
    return pass_on(call);
}

// Plants a fault in the compiler, by changing the source on its way there.
uint64_t create_rewritten(Call call, const std::string& from, const std::string& to) {
    std::string source = at(call.arguments[1]);
    for (size_t start = 0; (start = source.find(from, start)) != std::string::npos; start += to.size())
        source.replace(start, from.size(), to);
    call.arguments[1] = reinterpret_cast<uint64_t>(source.c_str());
    return pass_on(call);
}

uint64_t stream_of(const Call& call) { return is(call, "hipModuleLaunchKernel") ? call.stacked.words[2] : call.arguments[3]; }

}  // namespace

int current_device() { return current; }

uint64_t forward(Call call) {
    if (is(call, "hip*Error*")) return pass_on(call);

    bool allocates = is(call, "hip?(Host)Malloc?(Async)");
    int device = is(call, "hipSetDevice") ? call.arguments[0] : is(call, "hipGetDeviceProp*") ? call.arguments[1] : current;
    int failure = is(call, "hiprtc*") ? hiprtc_internal_error : allocates ? hipErrorOutOfMemory : hipErrorUnknown;
    if (auto planted = gate(call.name, device, failure, allocates ? call.arguments[1] : 0)) return *planted;

    if (is(call, "hiprtcCompileProgram") && !claimed_chip().empty()) return compile_for_the_true_chip(call);
    if (std::string from = setting("STAND_IN_REWRITE"); is(call, "hiprtcCreateProgram") && !from.empty())
        return create_rewritten(call, from, setting("STAND_IN_REWRITE_AS"));
    if (is(call, "hip*Query")) ask_for_everything();
    // Most results are an `int`, but `__hipRegisterFatBinary` and a few others give a pointer.
    uint64_t result = 0;
    auto work = [&] { result = pass_on(call); };
    is_late && stream_of(call) != main_queue ? make_late(work) : work();
    if (int(result) != hipSuccess) return result;

    if (is(call, "hipSetDevice")) current = device;
    if (is(call, "hipStreamCreate*") && !main_queue) main_queue = *at<uint64_t>(call.arguments[0]);
    if (is(call, "hipDeviceSynchronize")) do_late_work();
    if (is(call, "hipGetDevicePropertiesR0600") && !claimed_chip().empty()) claim_chip(*at<hipDeviceProp_t>(call.arguments[0]));
    return result;
}

}  // namespace stand_in
