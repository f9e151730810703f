"""benches/specs/sources.kdl for pytest and CuPy."""

import cupy
import numpy
import pytest


@pytest.mark.parametrize("factor", range(1, 201))
def test_scale(factor: int) -> None:
    source = f'extern "C" __global__ void scale(int* out) {{ out[threadIdx.x] = threadIdx.x * {factor}; }}'
    out = cupy.zeros(32, dtype=cupy.int32)
    cupy.RawKernel(source, "scale")(grid=(1,), block=(32,), args=(out,))
    numpy.testing.assert_array_equal(cupy.asnumpy(out), factor * numpy.arange(32))
