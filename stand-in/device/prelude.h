// HIP's device language, for g++. It includes no system header, so that a kernel builds in a tenth of a second.
#pragma once

#include "interface.h"

#define __global__
#define __device__
#define __host__
#define __constant__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __align__(n) __attribute__((aligned(n)))

typedef stand_in::Size size_t;
typedef long ptrdiff_t;
typedef unsigned char uchar, uint8_t;
typedef unsigned short ushort, uint16_t;
typedef unsigned uint, uint32_t;
typedef unsigned long ulong;
typedef signed char int8_t;
typedef short int16_t;
typedef int int32_t;
typedef unsigned long long uint64_t;
typedef long long int64_t;

extern "C" int printf(const char*, ...);
extern "C" int dprintf(int, const char*, ...);
extern "C" void* memcpy(void*, const void*, size_t) noexcept;
extern "C" void* memset(void*, int, size_t) noexcept;

namespace stand_in {

template <class To, class From> To bits_as(From from) {
    To to{};
    memcpy(static_cast<void*>(&to), &from, sizeof to < sizeof from ? sizeof to : sizeof from);
    return to;
}

// What an `extern __shared__` array is bound to.
struct DynamicShared {
    template <class T> operator T*() const { return static_cast<T*>(context.dynamic_shared); }
};

template <class T> struct Same {
    using Type = T;
};

template <auto function> struct Entry;
template <class... Parameters, void (*function)(Parameters...)> struct Entry<function> {
    static constexpr Size sizes[] = {sizeof(Parameters)..., 0};

    template <Size... k> struct With {
        static void run(void** arguments) { function(*static_cast<Parameters*>(arguments[k])...); }
    };
    static constexpr auto run = With<__integer_pack(sizeof...(Parameters))...>::run;
};

}  // namespace stand_in

#define threadIdx (stand_in::context.thread)
#define blockIdx (stand_in::context.block)
#define blockDim (stand_in::context.block_size)
#define gridDim (stand_in::context.grid_size)
constexpr int warpSize = __AMDGCN_WAVEFRONT_SIZE__;

[[noreturn]] inline void abort() { __builtin_trap(); }
[[noreturn]] inline void __assert_fail(const char* condition, const char* file, unsigned line, const char* function) {
    dprintf(2, "%s:%u: %s: Device-side assertion `%s' failed.\n", file, line, function, condition);
    __builtin_trap();
}

#define VECTOR_2_AND_4(name, T)                                 \
    struct alignas(2 * sizeof(T)) name##2 { T x, y; };          \
    struct alignas(4 * sizeof(T)) name##4 { T x, y, z, w; };    \
    inline name##2 make_##name##2(T x, T y) { return {x, y}; }  \
    inline name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }
VECTOR_2_AND_4(int, int)
VECTOR_2_AND_4(uint, unsigned)
VECTOR_2_AND_4(float, float)
VECTOR_2_AND_4(double, double)
#undef VECTOR_2_AND_4
inline uint3 make_uint3(unsigned x, unsigned y, unsigned z) { return {x, y, z}; }

#include "maths.h"
#include "narrow.h"
#include "threads.h"
