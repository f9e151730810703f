//! One [`Device`](crate::Device) for every GPU backend.
//!
//! A backend supplies a [`Driver`], for transfers, streams and source kernels, and a way to start CubeCL's runtime.
//! Each check then chooses who owns its memory. If CubeCL does, it also launches the formulas and built-in kernels, on
//! a queue of its own. If the driver does, CubeCL only writes their source, and the driver launches them on any stream.

mod allocator;
mod cubecl_kernels;
mod cubecl_runtime;
mod device;
mod driver;
mod engine;
mod memory;
mod panics;

pub(crate) use cubecl_runtime::start_cubecl;
pub(crate) use device::GpuDevice;
pub(crate) use driver::{Driver, Gemm, Slice};
pub(crate) use panics::contain;
