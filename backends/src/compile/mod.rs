//! Compiling users' kernels, with no device. The C++ compilers can crash: call them in a process of their own.

mod binary;
mod cache;
mod cpp;
mod dispatch;
mod listing;
mod shader;
mod signature;

pub(crate) use binary::has_variables;
pub use cache::Cache;
pub(crate) use cpp::Rtc;
pub use cpp::Standalone;
pub(crate) use dispatch::NAGA;
pub use dispatch::compile;
pub use listing::{binary_file, disassemble};
pub(crate) use shader::{Spirv, check_capabilities};
pub(crate) use signature::c_parameter;
