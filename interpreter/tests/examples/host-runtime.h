// As much of HIP's runtime as a saved main.cu needs, on the host.
#pragma once

#include <cstdlib>
#include <cstring>

#define __global__
struct dim3 {
    unsigned x, y, z;
    dim3(unsigned x = 0, unsigned y = 0, unsigned z = 0) : x(x), y(y), z(z) {}
};
static dim3 threadIdx, blockIdx, blockDim;
typedef int hipError_t;
typedef void* hipStream_t;
enum { hipSuccess, hipMemcpyDefault, hipFuncAttributeMaxDynamicSharedMemorySize };

inline const char* hipGetErrorName(int) { return "an error"; }
inline int hipSetDevice(int) { return 0; }
inline int hipFree(void*) { return 0; }
inline int hipDeviceSynchronize() { return 0; }
inline int hipFuncSetAttribute(const void*, int, int) { return 0; }
inline int hipMalloc(void** address, size_t bytes) { return !(*address = malloc(bytes)); }
inline int hipMemcpy(void* to, const void* from, size_t bytes, int) { return !memcpy(to, from, bytes); }
inline int hipMemcpyAsync(void* to, const void* from, size_t bytes, int, void*) { return !memcpy(to, from, bytes); }
inline int hipMemsetAsync(void* to, int byte, size_t bytes, void*) { return !memset(to, byte, bytes); }

// The tests' kernels all take two pointers and a 64-bit integer.
inline int hipLaunchKernel(const void* kernel, dim3 grid, dim3 block, void** arguments, size_t, void*) {
    auto word = [&](int index) { return *static_cast<long*>(arguments[index]); };
    for (blockDim = block, blockIdx.x = 0; blockIdx.x < grid.x; blockIdx.x++)
        for (threadIdx.x = 0; threadIdx.x < block.x; threadIdx.x++)
            reinterpret_cast<void (*)(long, long, long)>(kernel)(word(0), word(1), word(2));
    return 0;
}
