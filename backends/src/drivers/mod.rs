//! The vendors' own APIs, for what CubeCL cannot do: transfers, streams, source kernels and BLAS.

pub(crate) mod cuda;
mod driver;
pub(crate) mod hip;
mod kernel_key;
mod native;
mod text;
pub(crate) mod wgpu;

pub(crate) use driver::{Driver, Gemm, Span};
pub(crate) use text::one_line;
