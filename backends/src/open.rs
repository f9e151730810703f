//! Finding devices, and starting one. These load drivers, which can hang or abort: call them in a process of their own.

use crate::cpu::CpuDevice;
use crate::drivers::{cuda, hip, wgpu};
use crate::gpu::contain;
use crate::{Backend, Device, DeviceError, DeviceId, DeviceInfo, ErrorKind};

/// A backend's devices, of which there is at least one.
///
/// The error is [`ErrorKind::Missing`] only where this machine has no such driver or device.
pub fn enumerate(backend: Backend) -> Result<Vec<DeviceInfo>, DeviceError> {
    enumerate_some(backend, |_| true)
}

/// CUDA and HIP are asked only about the wanted indices; the other backends give all their devices.
fn enumerate_some(backend: Backend, wanted: impl Fn(&u32) -> bool) -> Result<Vec<DeviceInfo>, DeviceError> {
    contain(|| match backend {
        Backend::Cuda => cuda::enumerate(wanted),
        Backend::Hip => hip::enumerate(wanted),
        Backend::Wgpu => wgpu::enumerate(),
        Backend::Cpu => Ok(vec![CpuDevice::new().info().clone()]),
    })
}

pub fn open(id: DeviceId) -> Result<Box<dyn Device>, DeviceError> {
    start(describe(id)?)
}

/// The first half of [`open`].
pub fn describe(id: DeviceId) -> Result<DeviceInfo, DeviceError> {
    // Asking about a wedged neighbour would take this device down with it.
    let devices = enumerate_some(id.backend, |index| *index == id.index)?;
    if let Some(found) = devices.into_iter().find(|device| device.id == id) {
        return Ok(found);
    }
    let names: Vec<_> = enumerate(id.backend)?.iter().map(|device| device.id.to_string()).collect();
    Err(DeviceError::new(ErrorKind::Missing, format!("there is no {id}, only {}", names.join(", "))))
}

/// The second half of [`open`], for a device as [`describe`] gave it.
pub fn start(info: DeviceInfo) -> Result<Box<dyn Device>, DeviceError> {
    contain(|| match info.id.backend {
        Backend::Cuda => cuda::open(info),
        Backend::Hip => hip::open(info),
        Backend::Wgpu => wgpu::open(info),
        Backend::Cpu => Ok(Box::new(CpuDevice::new())),
    })
}
