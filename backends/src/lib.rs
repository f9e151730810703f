//! The devices behind gpuspec: element types, kernels, compilers and drivers.
//!
//! This crate knows nothing of specs or reports, and decides nothing: it gets typed work and does it.

mod builtin;
pub mod compile;
mod cpu;
mod device;
mod drivers;
mod elem;
mod float_format;
pub mod formula;
mod gpu;
mod info;
mod kernels;
pub mod libraries;
mod open;
pub mod process;
pub mod source;
mod undefined;

pub use builtin::Builtin;
pub use cpu::{CpuDevice, host_memory};
pub use device::{Allocation, Device, DeviceError, ErrorKind, Geometry, HostBuffer, Region, Stream, Tensor};
pub use drivers::hip::cubecl_knows;
pub use elem::{Elem, Scalar};
pub use float_format::FloatFormat;
pub use info::{Backend, DeviceId, DeviceInfo, Vendor};
pub use open::{describe, enumerate, open, open_driver_only, start};
