//! CUDA and HIP, through NVRTC and hiprtc, or through nvcc and clang.

mod build;
mod c_headers;
mod defines;
mod explain;
mod log;
mod offline;
mod options;
mod program;
mod rtc;
mod signature;
mod standalone;

pub(super) use build::{Build, Compiler};
pub(super) use offline::Offline;
pub(crate) use rtc::Rtc;
pub use standalone::Standalone;
