// A whole program, as its author would build it with nvcc or hipcc.
#include <iostream>
#include <vector>

static std::vector<int> sizes = {1, 2};

struct Span { int n; const short* from; };
namespace maths {
__constant__ short step[1];
template <class T> __global__ void add(T* to, Span span, T value) {
    if (threadIdx.x < span.n) to[threadIdx.x] = span.from[threadIdx.x] * step[0] + value;
}
}  // namespace maths

int main() {
    std::cout << sizes.size();
    maths::add<int><<<1, 1>>>(nullptr, Span{}, 0);
}
