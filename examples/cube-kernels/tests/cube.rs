use cube_kernels::{gelu, positives, row_sums};
use half::f16;

gpuspec::harness!("specs", {
    gelu<F = f32 | f16> => |step| {
        gelu::launch::<F, _>(step.client(), step.grid(), step.block(), step.array(0), step.array(1), step.scalar(2))
    },
    row_sums => |step| {
        let threads = step.block().x as usize;
        row_sums::launch(step.client(), step.grid(), step.block(), step.tensor(0), step.array(1), threads)
    },
    positives => |step| positives::launch(step.client(), step.grid(), step.block(), step.array(0), step.array(1)),
});
