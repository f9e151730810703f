//! CUDA and HIP, through NVRTC and hiprtc.

mod build;
mod defines;
mod log;
mod object_code;
mod options;
mod rtc;
mod signature;

pub(super) use build::Build;
pub(crate) use rtc::Rtc;
