//! The vendors' own APIs, for what CubeCL cannot do: transfers, streams, source kernels and BLAS.

pub(crate) mod cuda;
pub(crate) mod hip;
mod kernel_key;
mod native;
pub(crate) mod wgpu;
