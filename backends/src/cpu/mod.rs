//! The device that is always there: plain Rust on the host's cores.

mod builtins;
mod device;
mod evaluate;
mod host;
mod memory;
mod network;
mod number;
mod operators;

pub use device::CpuDevice;
pub use host::host_memory;
