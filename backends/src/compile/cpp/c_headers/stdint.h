#ifndef GPUSPEC_STDINT_H
#define GPUSPEC_STDINT_H
// The types are those that hiprtc and libcu++ declare, so that a source may have theirs too.
#define GPUSPEC_INTEGER(name, type) \
    typedef signed type int##name##_t; typedef unsigned type uint##name##_t; \
    namespace std { using ::int##name##_t; using ::uint##name##_t; }
#define GPUSPEC_INTEGERS(bits, type) \
    GPUSPEC_INTEGER(bits, type) GPUSPEC_INTEGER(_least##bits, type) GPUSPEC_INTEGER(_fast##bits, type)
GPUSPEC_INTEGERS(8, char) GPUSPEC_INTEGERS(16, short) GPUSPEC_INTEGERS(32, int) GPUSPEC_INTEGERS(64, long long)
GPUSPEC_INTEGER(max, long long)
#ifdef __CUDACC_RTC__
GPUSPEC_INTEGER(ptr, long long)
#else
GPUSPEC_INTEGER(ptr, long)
#endif
#define INT8_MIN (-INT8_MAX - 1)
#define INT8_MAX 127
#define UINT8_MAX 255
#define INT8_C(value) value
#define UINT8_C(value) value
#define INT16_MIN (-INT16_MAX - 1)
#define INT16_MAX 32767
#define UINT16_MAX 65535
#define INT16_C(value) value
#define UINT16_C(value) value
#define INT32_MIN (-INT32_MAX - 1)
#define INT32_MAX 2147483647
#define UINT32_MAX 4294967295U
#define INT32_C(value) value
#define UINT32_C(value) value##U
#define INT64_MIN (-INT64_MAX - 1)
#define INT64_MAX 9223372036854775807LL
#define UINT64_MAX 18446744073709551615ULL
#define INT64_C(value) value##LL
#define UINT64_C(value) value##ULL
#define INTPTR_MAX INT64_MAX
#define UINTPTR_MAX UINT64_MAX
#define PTRDIFF_MAX INT64_MAX
#define SIZE_MAX 18446744073709551615UL
#endif
