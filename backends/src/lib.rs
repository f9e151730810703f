//! The devices behind gpuspec: element types, kernels, compilers and drivers.
//!
//! **This crate is internal to gpuspec.** Any release may change any item in it, so depend on `gpuspec` alone.
//!
//! Its design choices:
//!
//! - It knows nothing of specs or reports, and decides nothing: it gets typed work through [`Device`] and does it.
//! - Vendors' libraries are loaded when they are first used, so one binary runs on every machine.
//! - A driver can hang or abort, so callers use this crate in a process that they can replace.
//! - All of gpuspec's `unsafe` code is here.

pub mod compile;
mod cpu;
mod drivers;
mod gpu;
mod kernels;
pub mod libraries;
mod model;
mod open;
mod probe;
pub mod process;
pub mod sensors;
mod text;
pub mod trace;
mod undefined;
mod worker_folder;

pub use cpu::{CpuDevice, host_memory};
pub use drivers::hip::cubecl_knows;
pub use kernels::{Generated, GeneratedKernel, KernelWriter, SourceKey, Work, Written, cube};
pub use model::builtin::Builtin;
pub use model::call::{Call, CalledLibrary, Returns};
pub use model::device::{
    Allocation, CubeCall, Device, DeviceError, ErrorKind, Event, Fence, Geometry, Graph, GraphWay, HostBuffer,
    MemoryKind, Region, Runtime, Stream, StreamSettings, Tensor,
};
pub use model::elem::{Elem, Scalar};
pub use model::float_format::FloatFormat;
pub use model::info::{Backend, Capabilities, DeviceId, DeviceInfo, Vendor};
pub use model::rectangle::{Extent, Rectangle, Transfer};
pub use model::{formula, source};
pub use open::{describe, enumerate, open, start};
pub use probe::{LibraryProbe, probe};
pub use worker_folder::WorkerFolder;
