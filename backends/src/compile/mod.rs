//! Compiling users' kernels, with no device. The C++ compilers can crash: call them in a process of their own.

mod binary;
mod cache;
mod cpp;
mod dispatch;
mod shader;
mod signature;

pub(crate) use binary::has_variables;
pub use cache::Cache;
pub(crate) use cpp::Rtc;
pub use dispatch::{compile, version};
pub(crate) use shader::{Spirv, check_capabilities};
