//! The vendors' own APIs: finding devices, memory, transfers, streams, launches and BLAS.

pub(crate) mod cuda;
pub(crate) mod hip;
mod kernel_key;
mod native;
pub(crate) mod wgpu;
