//! What every device can do.

use std::ops::DerefMut;

use serde::{Deserialize, Serialize};

use crate::formula::Compute;
use crate::source::Launch;
use crate::{Builtin, DeviceInfo, Elem};

/// One device, used from one thread.
///
/// Work with no stream runs in the order given, and may still be running when its call returns.
/// Work on a stream is ordered against nothing else: the caller waits where it must.
pub trait Device {
    fn info(&self) -> &DeviceInfo;

    /// Memory with undefined contents, aligned to at least 256 bytes. `bytes` is a multiple of 4.
    /// A refusal is an [`ErrorKind::Allocation`], and leaves the device usable.
    fn allocate(&mut self, bytes: u64) -> Result<Allocation, DeviceError>;

    /// Waits, then ends every allocation and stream. Large allocations go back to the driver at once.
    fn release_all(&mut self) -> Result<(), DeviceError>;

    /// Zeroed host memory that transfers are fastest with. It must not outlive the device.
    fn host_buffer(&mut self, bytes: usize) -> Result<HostBuffer, DeviceError>;

    /// Any offset and length work, here and in every other transfer. `bytes` can be reused on return.
    fn write(&mut self, to: Region, bytes: &[u8], stream: Option<Stream>) -> Result<(), DeviceError>;

    /// Waits for the work that has no stream, and fails if any of it did.
    fn read(&mut self, from: Region, bytes: &mut [u8]) -> Result<(), DeviceError>;

    fn memset(&mut self, to: Region, byte: u8, stream: Option<Stream>) -> Result<(), DeviceError>;

    /// The regions have one length and do not overlap, but may lie in one allocation.
    fn copy(&mut self, from: Region, to: Region, stream: Option<Stream>) -> Result<(), DeviceError>;

    fn create_stream(&mut self) -> Result<Stream, DeviceError>;

    /// Waits for one stream, or with none for everything, and reports what went wrong in that work.
    fn sync(&mut self, stream: Option<Stream>) -> Result<(), DeviceError>;

    /// Stores the formula's value at each position. What it does that is undefined is reported by the next full `sync`.
    fn compute(&mut self, compute: &Compute<'_>) -> Result<(), DeviceError>;

    /// Stores nothing, and counts the positions at which a `bool` formula is false.
    fn count_false(&mut self, compute: &Compute<'_>) -> Result<u64, DeviceError>;

    /// Computes the whole output, whatever the geometry.
    fn builtin(&mut self, kernel: Builtin, tensors: &[Tensor], geometry: Geometry) -> Result<(), DeviceError>;

    fn launch(&mut self, launch: &Launch<'_>) -> Result<(), DeviceError>;
}

pub type HostBuffer = Box<dyn DerefMut<Target = [u8]> + Send + Sync>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Allocation(pub usize);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Stream(pub usize);

/// A run of bytes in an allocation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Region {
    pub allocation: Allocation,
    pub offset: u64,
    pub bytes: u64,
}

/// Row-major elements that start `offset` bytes into an allocation, at a multiple of their size.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tensor {
    pub allocation: Allocation,
    pub offset: u64,
    pub elem: Elem,
    pub shape: Vec<u64>,
}

impl Tensor {
    pub fn elements(&self) -> u64 {
        self.shape.iter().product()
    }

    pub fn region(&self) -> Region {
        Region { allocation: self.allocation, offset: self.offset, bytes: self.elements() * self.elem.size() as u64 }
    }
}

/// Blocks in the grid and threads in a block. A formula or built-in kernel chooses what is left out.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Geometry {
    pub grid: Option<[u32; 3]>,
    pub block: Option<[u32; 3]>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct DeviceError {
    pub kind: ErrorKind,
    /// One line, with the call and the driver's own name and words for the error.
    pub message: String,
}

impl DeviceError {
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> DeviceError {
        DeviceError { kind, message: message.into() }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ErrorKind {
    /// The driver, device or library is not on this machine, or lacks what the work needs. No work was done.
    Missing,
    Allocation,
    /// A formula or built-in kernel did not compile, or a kernel's code did not load.
    Compile,
    /// The driver refused a call, and the device is still usable.
    Launch,
    /// A bad address, a device assert or a lost device. The process must not use the device again.
    Fault,
    /// A panic inside a runtime. The process must not use the device again.
    Crash,
    /// A formula did something undefined, such as indexing out of range.
    Spec,
}
