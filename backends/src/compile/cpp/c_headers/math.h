#ifndef GPUSPEC_MATH_H
#define GPUSPEC_MATH_H
#ifdef __CUDACC_RTC__
// NVRTC lacks the built-ins, and these fold to constants.
#define INFINITY ((float)1e300)
#define NAN (-(INFINITY * 0.0f))
#else
#define INFINITY __builtin_inff()
#define NAN __builtin_nanf("")
#endif
#define HUGE_VALF INFINITY
#define HUGE_VAL ((double)INFINITY)
#define M_E 2.718281828459045
#define M_LOG2E 1.4426950408889634
#define M_LOG10E 0.4342944819032518
#define M_LN2 0.6931471805599453
#define M_LN10 2.302585092994046
#define M_PI 3.141592653589793
#define M_PI_2 1.5707963267948966
#define M_PI_4 0.7853981633974483
#define M_1_PI 0.3183098861837907
#define M_2_PI 0.6366197723675814
#define M_2_SQRTPI 1.1283791670955126
#define M_SQRT2 1.4142135623730951
#define M_SQRT1_2 0.7071067811865476
#define GPUSPEC_USE(name) using ::name; using ::name##f;
namespace std {
GPUSPEC_USE(acos) GPUSPEC_USE(acosh) GPUSPEC_USE(asin) GPUSPEC_USE(asinh) GPUSPEC_USE(atan) GPUSPEC_USE(atan2)
GPUSPEC_USE(atanh) GPUSPEC_USE(cbrt) GPUSPEC_USE(ceil) GPUSPEC_USE(copysign) GPUSPEC_USE(cos) GPUSPEC_USE(cosh)
GPUSPEC_USE(erf) GPUSPEC_USE(erfc) GPUSPEC_USE(exp) GPUSPEC_USE(exp2) GPUSPEC_USE(expm1) GPUSPEC_USE(fabs)
GPUSPEC_USE(fdim) GPUSPEC_USE(floor) GPUSPEC_USE(fma) GPUSPEC_USE(fmax) GPUSPEC_USE(fmin) GPUSPEC_USE(fmod)
GPUSPEC_USE(frexp) GPUSPEC_USE(hypot) GPUSPEC_USE(ilogb) GPUSPEC_USE(ldexp) GPUSPEC_USE(lgamma) GPUSPEC_USE(llrint)
GPUSPEC_USE(llround) GPUSPEC_USE(log) GPUSPEC_USE(log10) GPUSPEC_USE(log1p) GPUSPEC_USE(log2) GPUSPEC_USE(logb)
GPUSPEC_USE(lrint) GPUSPEC_USE(lround) GPUSPEC_USE(modf) GPUSPEC_USE(nearbyint) GPUSPEC_USE(nextafter)
GPUSPEC_USE(pow) GPUSPEC_USE(remainder) GPUSPEC_USE(remquo) GPUSPEC_USE(rint) GPUSPEC_USE(round) GPUSPEC_USE(scalbn)
GPUSPEC_USE(sin) GPUSPEC_USE(sinh) GPUSPEC_USE(sqrt) GPUSPEC_USE(tan) GPUSPEC_USE(tanh) GPUSPEC_USE(tgamma)
GPUSPEC_USE(trunc)
using ::abs; using ::isfinite; using ::isinf; using ::isnan; using ::signbit;
}
#endif
