// What a generated kernel needs of CUDA and HIP, in plain C++, so that the host's compiler can build and run it.
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define __global__
static struct { unsigned x; } threadIdx;

#define VECTORS(name, T) \
    struct name##2 { T x, y; }; \
    struct name##3 { T x, y, z; }; \
    struct name##4 { T x, y, z, w; }; \
    inline name##2 make_##name##2(T x, T y) { return {x, y}; } \
    inline name##3 make_##name##3(T x, T y, T z) { return {x, y, z}; } \
    inline name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }
VECTORS(char, signed char) VECTORS(uchar, unsigned char) VECTORS(short, short) VECTORS(ushort, unsigned short)
VECTORS(int, int) VECTORS(uint, unsigned) VECTORS(longlong, long long) VECTORS(ulonglong, unsigned long long)
VECTORS(float, float) VECTORS(double, double)

template <class T> T min(T a, T b) { return a < b ? a : b; }
template <class T> T max(T a, T b) { return a < b ? b : a; }
template <class To, class From> To same_bits(From from) { To to; memcpy(&to, &from, sizeof to); return to; }
template <class T> T reversed(T a) { T r = 0; for (size_t k = 0; k < 8 * sizeof a; k++) r = r << 1 | (a >> k & 1); return r; }
template <class T> long saturated(long a) { T top = T(-1) < 0 ? T((1 << (8 * sizeof(T) - 1)) - 1) : T(-1); return min<long>(max<long>(a, T(~top)), top); }

inline unsigned __float_as_uint(float a) { return same_bits<unsigned>(a); }
inline float __uint_as_float(unsigned a) { return same_bits<float>(a); }
inline long long __double_as_longlong(double a) { return same_bits<long long>(a); }
inline double __longlong_as_double(long long a) { return same_bits<double>(a); }
inline int __float2int_rn(float a) { return int(rintf(a)); }
inline int __float2int_rd(float a) { return int(floorf(a)); }
inline int __float2int_ru(float a) { return int(ceilf(a)); }

inline int __popc(unsigned a) { return __builtin_popcount(a); }
inline int __popcll(unsigned long long a) { return __builtin_popcountll(a); }
inline int __clz(int a) { return a ? __builtin_clz(a) : 32; }
inline int __clzll(long long a) { return a ? __builtin_clzll(a) : 64; }
inline int __ffs(int a) { return __builtin_ffs(a); }
inline unsigned __brev(unsigned a) { return reversed(a); }
inline unsigned long long __brevll(unsigned long long a) { return reversed(a); }
inline uint64_t joined(unsigned low, unsigned high) { return uint64_t(high) << 32 | low; }
inline unsigned __funnelshift_lc(unsigned a, unsigned b, unsigned c) { return joined(a, b) >> (32 - min(c, 32u)); }
inline unsigned __funnelshift_rc(unsigned a, unsigned b, unsigned c) { return joined(a, b) >> min(c, 32u); }
inline unsigned __funnelshift_l(unsigned a, unsigned b, unsigned c) { return __funnelshift_lc(a, b, c & 31); }
inline unsigned __funnelshift_r(unsigned a, unsigned b, unsigned c) { return __funnelshift_rc(a, b, c & 31); }
inline unsigned __byte_perm(unsigned a, unsigned b, unsigned c) {
    uint8_t from[8], to[4];
    memcpy(from, &a, 4), memcpy(from + 4, &b, 4);
    for (int k = 0; k < 4; k++, c >>= 4) to[k] = from[c & 7];
    return memcpy(&a, to, 4), a;
}

inline int __mulhi(int a, int b) { return int64_t(a) * b >> 32; }
inline unsigned __umulhi(unsigned a, unsigned b) { return uint64_t(a) * b >> 32; }
inline long long __mul64hi(long long a, long long b) { return __int128(a) * b >> 64; }
inline unsigned long long __umul64hi(unsigned long long a, unsigned long long b) { return __uint128_t(a) * b >> 64; }
inline int __mul24(int a, int b) { struct { long a : 24, b : 24; } low{a, b}; return int64_t(low.a) * low.b; }
inline unsigned __umul24(unsigned a, unsigned b) { return (a & 0xffffff) * (b & 0xffffff); }
inline int __hadd(int a, int b) { return (a & b) + ((a ^ b) >> 1); }
inline unsigned __uhadd(unsigned a, unsigned b) { return (a & b) + ((a ^ b) >> 1); }
inline int __rhadd(int a, int b) { return (a | b) - ((a ^ b) >> 1); }
inline unsigned __urhadd(unsigned a, unsigned b) { return (a | b) - ((a ^ b) >> 1); }
inline unsigned __sad(int a, int b, unsigned c) { return c + max(a, b) - min(a, b); }
inline unsigned __usad(unsigned a, unsigned b, unsigned c) { return c + max(a, b) - min(a, b); }
inline int __vimax3_s32(int a, int b, int c) { return max(a, max(b, c)); }
inline unsigned __vimax3_u32(unsigned a, unsigned b, unsigned c) { return max(a, max(b, c)); }
inline int __viaddmin_s32(int a, int b, int c) { return min(a + b, c); }
inline unsigned __viaddmin_u32(unsigned a, unsigned b, unsigned c) { return min(a + b, c); }

// `value` is worked out for each part x, y and z of the operands. The results lie side by side, or are added up.
#define OVER_PARTS(name, Part, keep) \
    inline unsigned name(unsigned a, unsigned b = 0, unsigned c = 0) { \
        using T = Part; \
        unsigned result = 0; \
        for (unsigned at = 0, bits = 8 * sizeof(T); at < 32; at += bits) { \
            [[maybe_unused]] long x = T(a >> at), y = T(b >> at), z = T(c >> at); \
            result += keep; \
        } \
        return result; \
    }
#define PACKED(name, T, value) OVER_PARTS(name, T, (unsigned(value) & ((1u << bits) - 1)) << at)
#define SIGNED(name, value) PACKED(name##4, int8_t, value) PACKED(name##2, int16_t, value)
#define UNSIGNED(name, value) PACKED(name##4, uint8_t, value) PACKED(name##2, uint16_t, value)
#define BOTH(name, end, value) SIGNED(name##s##end, value) UNSIGNED(name##u##end, value)
UNSIGNED(__vadd, x + y) UNSIGNED(__vsub, x - y) SIGNED(__vneg, -x) SIGNED(__vabs, labs(x))
BOTH(__vadd, s, saturated<T>(x + y)) BOTH(__vsub, s, saturated<T>(x - y))
SIGNED(__vnegss, saturated<T>(-x)) SIGNED(__vabsss, saturated<T>(labs(x))) BOTH(__vabsdiff, , labs(x - y))
UNSIGNED(__vavgu, (x + y + 1) / 2) UNSIGNED(__vhaddu, (x + y) / 2)
UNSIGNED(__vcmpeq, -(x == y)) BOTH(__vcmpgt, , -(x > y)) BOTH(__vsetle, , x <= y)
BOTH(__vmin, , min(x, y)) BOTH(__vmax, , max(x, y))
PACKED(__vimin3_s16x2, int16_t, min(x, min(y, z))) PACKED(__vimin3_u16x2, uint16_t, min(x, min(y, z)))
PACKED(__vimax_s16x2_relu, int16_t, max(0L, max(x, y)))
OVER_PARTS(__vsads4, int8_t, labs(x - y)) OVER_PARTS(__vsadu4, uint8_t, labs(x - y))
OVER_PARTS(__vsads2, int16_t, labs(x - y)) OVER_PARTS(__vsadu2, uint16_t, labs(x - y))
OVER_PARTS(signed_dot, int8_t, x * y) OVER_PARTS(unsigned_dot, uint8_t, x * y)
inline int __dp4a(int a, int b, int c) { return signed_dot(a, b) + c; }
inline unsigned __dp4a(unsigned a, unsigned b, unsigned c) { return unsigned_dot(a, b) + c; }
