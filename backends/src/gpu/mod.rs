//! One device for every GPU backend: CubeCL for buffers, formulas and built-in kernels, and a driver for the rest.

mod cube;
mod device;
mod driver;
mod engine;
mod memory;
mod panics;

pub(crate) use cube::translate;
pub(crate) use device::GpuDevice;
pub(crate) use driver::{Driver, Gemm, Slice};
pub(crate) use panics::contain;
