#include <chrono>
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <thread>
#include <vector>

#include <cuda_runtime.h>

namespace gpuspec {

using Bytes = std::vector<unsigned char>;

#define MUST_WORK(call) gpuspec::must_work(call, #call)
inline void must_work(cudaError_t error, const char* call) {
    if (error == cudaSuccess) return;
    std::printf("%s: %s\n", call, cudaGetErrorName(error));
    std::exit(1);
}

// A machine that cannot run the program has shown no fault.
inline void start(int device) {
    cudaError_t error = cudaSetDevice(device);
    if (error == cudaSuccess) error = cudaFree(nullptr);
    if (error != cudaSuccess) std::printf("no usable GPU: %s\n", cudaGetErrorName(error)), std::exit(2);
}

inline void fail_after(double seconds) {
    std::thread([=] {
        std::this_thread::sleep_for(std::chrono::duration<double>(seconds));
        std::printf("the device's work was not done within %g s\n", seconds), std::fflush(stdout), std::_Exit(1);
    }).detach();
}

template <class T> Bytes bytes(const std::vector<T>& values) {
    auto first = reinterpret_cast<const unsigned char*>(values.data());
    return Bytes(first, first + values.size() * sizeof(T));
}

inline Bytes pointer(const void* address) { return bytes<const void*>({address}); }

// A struct, from the offset and the bytes of each field.
inline Bytes fields(size_t size, const std::vector<std::pair<size_t, Bytes>>& fields) {
    Bytes whole(size);
    for (auto& field : fields) std::memcpy(&whole[field.first], field.second.data(), field.second.size());
    return whole;
}

// The data of a .npy file is its end.
inline Bytes load(const char* path, long size) {
    Bytes data(size);
    std::FILE* file = std::fopen(path, "rb");
    if (!file || std::fseek(file, -size, SEEK_END) || !std::fread(data.data(), size, 1, file))
        std::printf("cannot read %s: run this in its own folder\n", path), std::exit(2);
    std::fclose(file);
    return data;
}

inline void upload(char* to, const Bytes& data, cudaStream_t stream) {
    MUST_WORK(cudaMemcpyAsync(to, data.data(), data.size(), cudaMemcpyDefault, stream));
}

inline void launch(const void* kernel, dim3 grid, dim3 block, size_t shared, cudaStream_t stream, std::vector<Bytes> arguments) {
    std::vector<void*> addresses;
    for (Bytes& argument : arguments) addresses.push_back(argument.data());
    if (shared > 48 * 1024) MUST_WORK(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, shared));
    MUST_WORK(cudaLaunchKernel(kernel, grid, block, addresses.data(), shared, stream));
}

template <class T> T element(const Bytes& data, size_t index) {
    T value;
    std::memcpy(&value, &data[index * sizeof value], sizeof value);
    return value;
}

struct Expected {
    Bytes values;
    Bytes allowed;    // empty, or for each element an exact value and a distance
    Bytes positions;  // empty, or each element's place in the buffer
    size_t first, outliers;
    bool bitwise, signed_zero;
    int digits;  // to print
};

// Prints the elements that are wrong, and gives the program's exit code.
template <class T, class Decode> int compare(const char* name, const char* buffer, size_t size, Expected expected, Decode decode) {
    Bytes held(size);
    MUST_WORK(cudaMemcpy(held.data(), buffer, size, cudaMemcpyDefault));
    size_t count = expected.values.size() / sizeof(T), wrong = 0;
    for (size_t k = 0; k < count; k++) {
        size_t at = expected.positions.empty() ? expected.first + k : element<uint64_t>(expected.positions, k);
        if (!std::memcmp(&held[at * sizeof(T)], &expected.values[k * sizeof(T)], sizeof(T))) continue;
        long double got = decode(element<T>(held, at)), right = decode(element<T>(expected.values, k));
        bool is_equal = got == right ? !expected.signed_zero : std::isnan(got) && std::isnan(right);
        bool is_near = got != right && std::isfinite(got - right) && !expected.allowed.empty() &&
                       std::fabs(got - element<double>(expected.allowed, 2 * k)) <= element<double>(expected.allowed, 2 * k + 1);
        if ((expected.bitwise || !(is_equal || is_near)) && wrong++ < 8)
            std::printf("%s[%zu] is %.*Lg, and should be %.*Lg\n", name, at, expected.digits, got, expected.digits, right);
    }
    std::printf("%zu of %zu elements are wrong\n", wrong, count);
    return wrong > expected.outliers;
}

}  // namespace gpuspec
