// Devices, their properties, and errors.
#include <cstddef>
#include <cstdio>
#include <cstring>
#include <utility>

#include "runtime.h"

namespace stand_in {
namespace {

thread_local int current = 0;
thread_local int last_error = Success;

// Data-centre chips name their features, as the real runtime has them do.
const std::vector<std::string>& targets() {
    static const auto& all = *new auto([] {
        auto targets = split(setting("STAND_IN_DEVICES", "gfx942"), ',');
        for (auto& target : targets)
            if (wave_size_of(target) == 64 && target == chip_of(target))
                target += target == "gfx900" ? ":xnack-" : ":sramecc+:xnack-";
        return targets;
    }());
    return all;
}

int check_device(int device) {
    if (targets().empty()) return fail(NoDevice);
    return device >= 0 && size_t(device) < targets().size() ? Success : fail(InvalidDevice);
}

size_t shared_bytes_of(const std::string& target) { return chip_of(target) == "gfx950" ? 160 << 10 : 64 << 10; }

// The fields of hipDeviceProp_tR0600 that are filled in, with the rest as padding.
struct Properties {
    char name[256];
    char unused0[28];
    size_t memory, shared_per_block;
    int registers, wave_size;
    size_t pitch;
    int max_block, max_block_axes[3], max_grid[3], clock;
    size_t constant_memory;
    int major, minor;
    size_t texture_alignment, pitch_alignment;
    int overlap, compute_units, has_timeout, integrated;
    char unused1[168];
    size_t surface_alignment;
    int concurrent_kernels, ecc, pci_bus, pci_device, pci_domain;
    char unused2[100];
    size_t shared_opt_in;
    char unused3[456];
    char target[256];
    size_t shared_per_compute_unit;
    char unused4[48];
};
static_assert(offsetof(Properties, target) == 1160 && sizeof(Properties) == 1472);

std::pair<const char*, const char*> describe(int error) {
    switch (error) {
        case Success: return {"hipSuccess", "no error"};
        case InvalidValue: return {"hipErrorInvalidValue", "invalid argument"};
        case OutOfMemory: return {"hipErrorOutOfMemory", "out of memory"};
        case InvalidConfiguration: return {"hipErrorInvalidConfiguration", "invalid configuration argument"};
        case InvalidDeviceFunction: return {"hipErrorInvalidDeviceFunction", "invalid device function"};
        case NoDevice: return {"hipErrorNoDevice", "no ROCm-capable device is detected"};
        case InvalidDevice: return {"hipErrorInvalidDevice", "invalid device ordinal"};
        case InvalidImage: return {"hipErrorInvalidImage", "device kernel image is invalid"};
        case NoBinaryForGpu: return {"hipErrorNoBinaryForGpu", "no kernel image is available for execution on the device"};
        case InvalidHandle: return {"hipErrorInvalidHandle", "invalid resource handle"};
        case NotFound: return {"hipErrorNotFound", "named symbol not found"};
        case 700: return {"hipErrorIllegalAddress", "an illegal memory access was encountered"};
        default: return {"hipErrorUnknown", "unknown error"};
    }
}

constexpr int version = 60342134;

}  // namespace

std::recursive_mutex lock;

int current_device() { return current; }
const char* current_target() { return targets().empty() ? "" : targets()[current].c_str(); }
int fail(int error) { return last_error = error; }
size_t device_memory() { return std::stoull(setting("STAND_IN_MEMORY", "1073741824")); }
size_t max_shared() { return shared_bytes_of(current_target()); }

// gpuspec looks for this symbol, and then reports that no hardware did the work.
EXPORT void gpuspec_stand_in() {}

EXPORT const char* hipGetErrorName(int error) { return describe(error).first; }
EXPORT const char* hipGetErrorString(int error) { return describe(error).second; }
EXPORT int hipGetLastError() { return std::exchange(last_error, Success); }
EXPORT int hipPeekAtLastError() { return last_error; }

EXPORT int hipInit(unsigned) {
    ENTER;
    return check_device(0);
}

EXPORT int hipRuntimeGetVersion(int* out) {
    ENTER;
    *out = version;
    return Success;
}

EXPORT int hipDriverGetVersion(int* out) {
    ENTER;
    *out = version;
    return Success;
}

EXPORT int hipGetDeviceCount(int* count) {
    ENTER;
    *count = targets().size();
    return check_device(0);
}

EXPORT int hipGetDevice(int* device) {
    ENTER;
    *device = current;
    return check_device(current);
}

EXPORT int hipSetDevice(int device) {
    ENTER_ON(device, Unknown);
    if (int error = check_device(device)) return error;
    current = device;
    return Success;
}

EXPORT int hipSetDeviceFlags(unsigned) {
    ENTER;
    return check_device(current);
}

EXPORT int hipGetDevicePropertiesR0600(Properties* out, int device) {
    ENTER_ON(device, Unknown);
    if (int error = check_device(device)) return error;
    const std::string& target = targets()[device];
    Properties p{};
    std::snprintf(p.name, sizeof p.name, "HIP stand-in (not hardware)");
    std::snprintf(p.target, sizeof p.target, "%s", target.c_str());
    p.memory = device_memory();
    p.shared_per_block = p.shared_opt_in = p.shared_per_compute_unit = shared_bytes_of(target);
    p.wave_size = wave_size_of(target);
    p.max_block = p.max_block_axes[0] = p.max_block_axes[1] = p.max_block_axes[2] = max_block;
    p.max_grid[0] = 0x7fffffff;
    p.max_grid[1] = p.max_grid[2] = 65536;
    p.texture_alignment = p.pitch_alignment = p.surface_alignment = 256;
    p.compute_units = 2;
    p.integrated = target.rfind("gfx115", 0) == 0;
    p.pci_bus = 0xe0 + device;
    *out = p;
    return Success;
}

}  // namespace stand_in
