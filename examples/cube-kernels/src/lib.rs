//! Ordinary CubeCL kernels. They know nothing of gpuspec: `tests/cube.rs` names them to the specs in `specs/`.

use cubecl::prelude::*;

/// `gain` times the GELU of each element.
#[cube(launch)]
pub fn gelu<F: Float>(input: &Array<F>, output: &mut Array<F>, gain: f32) {
    if ABSOLUTE_POS < output.len() {
        let x = f32::cast_from(input[ABSOLUTE_POS]);
        output[ABSOLUTE_POS] = F::cast_from(gain * x * (Erf::erf(x * std::f32::consts::FRAC_1_SQRT_2) + 1.0) / 2.0);
    }
}

/// One block adds up each row. It has `threads` threads, a power of two.
#[cube(launch)]
pub fn row_sums(input: &Tensor<i32>, output: &mut Array<i32>, #[comptime] threads: usize) {
    let (row, thread) = (CUBE_POS, UNIT_POS as usize);
    let mut partial = SharedMemory::<i32>::new(threads);
    partial[thread] = 0;
    for column in range_stepped(thread, input.shape(1), threads) {
        partial[thread] += input[row * input.stride(0) + column];
    }
    let mut active = CUBE_DIM as usize / 2;
    while active > 0 {
        sync_cube();
        if thread < active {
            partial[thread] += partial[thread + active];
        }
        active /= 2;
    }
    if thread == 0 {
        output[row] = partial[0];
    }
}

/// Writes 1 for each positive element, and else 0.
#[cube(launch)]
pub fn positives(input: &Array<f32>, output: &mut Array<u32>) {
    if ABSOLUTE_POS < output.len() {
        output[ABSOLUTE_POS] = if input[ABSOLUTE_POS] > 0.0 { 1u32 } else { 0u32 };
    }
}
