//! Compiling users' kernels, with no device. The C++ compilers can crash: call them in a process of their own.

mod cache;
mod cpp;
mod dispatch;
mod signature;
mod wgsl;

pub use cache::Cache;
pub(crate) use cpp::Rtc;
pub use dispatch::{compile, version};
pub(crate) use wgsl::{Binding, reflect as reflect_wgsl};
