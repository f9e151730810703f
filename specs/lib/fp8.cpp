// fp8 conversions through the vendor's own types, for CUDA and HIP.
#ifdef __HIP__
#include <hip/hip_fp8.h>
#include <hip/hip_fp16.h>
using bfloat16 = __hip_bfloat16;

template <class Wide, class T> __device__ Wide widen(T narrow) { return narrow; }
template <class T> __device__ unsigned char unsaturated(float v) {
    return __hip_cvt_float_to_fp8(v, __HIP_NOSAT, T::__default_interpret);
}

// Runs the job in the chosen type. A chip that converts in hardware has one kind only.
template <class Job> __device__ void with_type(bool e5m2, bool fnuz, Job job) {
#if HIP_FP8_TYPE_FNUZ
    if (fnuz) e5m2 ? job(__hip_fp8_e5m2_fnuz()) : job(__hip_fp8_e4m3_fnuz());
#endif
#if HIP_FP8_TYPE_OCP
    if (!fnuz) e5m2 ? job(__hip_fp8_e5m2()) : job(__hip_fp8_e4m3());
#endif
}
#else
#include <cuda_fp8.h>
using bfloat16 = __nv_bfloat16;

template <class Wide, class T> __device__ Wide widen(T narrow) { return Wide(narrow); }
template <class T> __device__ unsigned char unsaturated(float v) { return __nv_cvt_float_to_fp8(v, __NV_NOSAT, __NV_E4M3); }
template <> __device__ unsigned char unsaturated<__nv_fp8_e5m2>(float v) { return __nv_cvt_float_to_fp8(v, __NV_NOSAT, __NV_E5M2); }

template <class Job> __device__ void with_type(bool e5m2, bool fnuz, Job job) {
    if (!fnuz) e5m2 ? job(__nv_fp8_e5m2()) : job(__nv_fp8_e4m3());
}
#endif

struct Encode {
    float x;
    bool saturating;
    unsigned char& code;
    float& back;

    template <class T> __device__ void operator()(T narrow) {
        if (saturating) narrow = T(x);
        else narrow.__x = unsaturated<T>(x);
        code = narrow.__x;
        back = float(narrow);
    }
};

__global__ void to_fp8(const float* x, unsigned char* codes, float* back, bool e5m2, bool fnuz, bool saturating, size_t n) {
    size_t k = blockIdx.x * blockDim.x + threadIdx.x;
    if (k < n) with_type(e5m2, fnuz, Encode{x[k], saturating, codes[k], back[k]});
}

struct Decode {
    unsigned char code;
    float& as_f32;
    __half& as_f16;
    bfloat16& as_bf16;

    template <class T> __device__ void operator()(T narrow) {
        narrow.__x = code;
        as_f32 = float(narrow);
        as_f16 = widen<__half>(narrow);
        as_bf16 = widen<bfloat16>(narrow);
    }
};

__global__ void from_fp8(const unsigned char* codes, float* singles, __half* halves, bfloat16* bfloats, bool e5m2, bool fnuz) {
    unsigned k = threadIdx.x;
    with_type(e5m2, fnuz, Decode{codes[k], singles[k], halves[k], bfloats[k]});
}
