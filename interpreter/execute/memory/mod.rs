//! The device, and a check's buffers on it.

mod buffers;
mod guard_bytes;
mod staging;
mod transfer;

pub(super) use buffers::{DeviceMemory, WorkerState};
pub(super) use staging::{STAGING_BYTES, pipeline};
