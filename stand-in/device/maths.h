// Maths functions, from the host's libm, and integer intrinsics.
#pragma once

#define FROM_LIBM(name, floats, doubles, arguments)   \
    extern "C" float name##f floats noexcept;         \
    extern "C" double name doubles noexcept;          \
    inline float name floats { return name##f arguments; }
#define UNARY(name) FROM_LIBM(name, (float x), (double x), (x))
#define BINARY(name) FROM_LIBM(name, (float x, float y), (double x, double y), (x, y))
UNARY(fabs) UNARY(floor) UNARY(ceil) UNARY(trunc) UNARY(round) UNARY(rint) UNARY(nearbyint) UNARY(sqrt) UNARY(cbrt)
UNARY(exp) UNARY(exp2) UNARY(exp10) UNARY(expm1) UNARY(log) UNARY(log2) UNARY(log10) UNARY(log1p) UNARY(erf) UNARY(erfc)
UNARY(sin) UNARY(cos) UNARY(tan) UNARY(asin) UNARY(acos) UNARY(atan)
UNARY(sinh) UNARY(cosh) UNARY(tanh) UNARY(asinh) UNARY(acosh) UNARY(atanh)
BINARY(pow) BINARY(atan2) BINARY(hypot) BINARY(fmod) BINARY(fmin) BINARY(fmax) BINARY(copysign)
FROM_LIBM(fma, (float x, float y, float z), (double x, double y, double z), (x, y, z))
UNARY(lgamma) UNARY(tgamma) UNARY(logb) BINARY(fdim) BINARY(nextafter) BINARY(remainder)
FROM_LIBM(scalbn, (float x, int n), (double x, int n), (x, n))
// Declared only so that gpuspec's math.h can name them.
void frexp(), frexpf(), modf(), modff(), remquo(), remquof(), ilogb(), ilogbf();
void lrint(), lrintf(), llrint(), llrintf(), lround(), lroundf(), llround(), llroundf();
FROM_LIBM(ldexp, (float x, int n), (double x, int n), (x, n))
#undef BINARY
#undef UNARY
#undef FROM_LIBM

inline double rsqrt(double x) { return 1 / __builtin_sqrtl(x); }
inline float rsqrtf(float x) { return 1 / sqrt(double(x)); }
inline float rsqrt(float x) { return rsqrtf(x); }
inline bool isnan(double x) { return __builtin_isnan(x); }
inline bool isinf(double x) { return __builtin_isinf(x); }
inline bool isfinite(double x) { return __builtin_isfinite(x); }
inline bool signbit(double x) { return __builtin_signbit(x); }

template <class T> auto abs(T x) { return x < 0 ? -x : x; }
inline float abs(float x) { return fabs(x); }
inline double abs(double x) { return fabs(x); }
template <class A, class B> auto min(A a, B b) { return a < b ? a : b; }
template <class A, class B> auto max(A a, B b) { return a > b ? a : b; }
inline float min(float a, float b) { return fmin(a, b); }
inline float max(float a, float b) { return fmax(a, b); }
inline double min(double a, double b) { return fmin(a, b); }
inline double max(double a, double b) { return fmax(a, b); }

inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline int __popcll(unsigned long long x) { return __builtin_popcountll(x); }
inline int __clz(int x) { return x ? __builtin_clz(x) : 32; }
inline int __clzll(long long x) { return x ? __builtin_clzll(x) : 64; }
inline int __ffs(int x) { return __builtin_ffs(x); }
inline int __ffsll(long long x) { return __builtin_ffsll(x); }
inline unsigned long long __brevll(unsigned long long x) {
    unsigned long long reversed = 0;
    for (int bit = 0; bit < 64; bit++) reversed |= (x >> bit & 1) << (63 - bit);
    return reversed;
}
inline unsigned __brev(unsigned x) { return __brevll(x) >> 32; }
inline int __mulhi(int a, int b) { return (long long)a * b >> 32; }
inline unsigned __umulhi(unsigned a, unsigned b) { return (unsigned long long)a * b >> 32; }
inline long long __mul64hi(long long a, long long b) { return (__int128)a * b >> 64; }
inline unsigned long long __umul64hi(unsigned long long a, unsigned long long b) { return (unsigned __int128)a * b >> 64; }

inline int __float_as_int(float x) { return stand_in::bits_as<int>(x); }
inline unsigned __float_as_uint(float x) { return stand_in::bits_as<unsigned>(x); }
inline float __int_as_float(int x) { return stand_in::bits_as<float>(x); }
inline float __uint_as_float(unsigned x) { return stand_in::bits_as<float>(x); }
inline long long __double_as_longlong(double x) { return stand_in::bits_as<long long>(x); }
inline double __longlong_as_double(long long x) { return stand_in::bits_as<double>(x); }
