// The source of the prebuilt code that prebuilt.kdl launches.
#ifdef __HIP__
#include <hip/hip_runtime.h>
#endif

struct Line { char negate; float2 terms; const float* x; };
__device__ float last[1];

__global__ void line(float* y, Line line, float* spare, unsigned n) {
    unsigned k = threadIdx.x;
    if (k >= n) return;
    y[k] = (line.negate ? -1 : 1) * (line.terms.x * line.x[k] + line.terms.y);
    if (k == n - 1) last[0] = y[k];
    if (spare) spare[k] = 0;
}
