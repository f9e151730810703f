// HIP's names for the narrow floats, and their functions.
#pragma once

#include "minifloat.h"

using __half = stand_in::Half;
using half = __half;
using __hip_bfloat16 = stand_in::Bfloat;
#define __bf16 __hip_bfloat16
using __hip_fp8_e4m3 = stand_in::Minifloat<uchar, 3, 7, 0x7e, false>;
using __hip_fp8_e5m2 = stand_in::Minifloat<uchar, 2, 15, 0x7b, true>;
using __hip_fp8_e4m3_fnuz = stand_in::Minifloat<uchar, 3, 8, 0x7f, false>;
using __hip_fp8_e5m2_fnuz = stand_in::Minifloat<uchar, 2, 16, 0x7f, false>;
#define HIP_FP8_TYPE_OCP 1
#define HIP_FP8_TYPE_FNUZ 1

enum __hip_saturation_t { __HIP_NOSAT, __HIP_SATFINITE };
inline uchar __hip_cvt_float_to_fp8(float x, __hip_saturation_t saturation, int format) {
    uchar (*const encoders[])(double, bool) = {__hip_fp8_e4m3::encode, __hip_fp8_e5m2::encode, __hip_fp8_e4m3_fnuz::encode,
                                               __hip_fp8_e5m2_fnuz::encode};
    return encoders[format](x, saturation == __HIP_SATFINITE);
}

inline __half __float2half(float x) { return x; }
inline __half __float2half_rn(float x) { return x; }
inline float __half2float(__half x) { return x; }
inline __hip_bfloat16 __float2bfloat16(float x) { return x; }
inline float __bfloat162float(__hip_bfloat16 x) { return x; }

#define UNARY(name, value) template <class T> T name(T narrow) { float x = narrow; return value; }
UNARY(__habs, fabs(x)) UNARY(__hneg, -x) UNARY(hfloor, floor(x)) UNARY(hceil, ceil(x)) UNARY(htrunc, trunc(x))
UNARY(hrint, rint(x)) UNARY(hsqrt, sqrt(x)) UNARY(hrsqrt, rsqrt(x)) UNARY(hexp, exp(x)) UNARY(hlog, log(x))
UNARY(hsin, sin(x)) UNARY(hcos, cos(x))
#undef UNARY
#define BINARY(name, value) template <class T> T name(T a, T b) { float x = a, y = b; return value; }
BINARY(__hadd, x + y) BINARY(__hsub, x - y) BINARY(__hmul, x * y) BINARY(__hdiv, x / y)
BINARY(__hmin, fmin(x, y)) BINARY(__hmax, fmax(x, y))
#undef BINARY
template <class T> T __hfma(T a, T b, T c) { return fma(double(a), double(b), double(c)); }
template <class T> bool __hisnan(T x) { return isnan(x); }
template <class T> bool __hisinf(T x) { return isinf(x); }
