//! One [`Device`](crate::Device) for every GPU backend.
//!
//! A backend supplies a [`Driver`], for transfers, streams and source kernels, and a way to start CubeCL's runtime.
//! Each check then chooses who owns its memory. If CubeCL does, it also launches the formulas and built-in kernels, on
//! a queue of its own. If the driver does, it launches them on any stream. On CUDA and HIP, CubeCL's compiler writes
//! their source either way, and they are compiled like source kernels.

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
