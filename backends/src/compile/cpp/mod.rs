//! CUDA and HIP, through NVRTC and hiprtc.

mod defines;
mod job;
mod log;
mod options;
mod rtc;
mod signature;

pub(super) use job::Job;
pub(crate) use rtc::Rtc;
