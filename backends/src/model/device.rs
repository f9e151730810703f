//! What every device can do.

use std::ops::DerefMut;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::formula::Compute;
use crate::source::{Compiled, Launch};
use crate::{Builtin, Call, DeviceInfo, Elem, Scalar, SourceKey, Transfer};

/// One device, used from one thread.
///
/// Work with no stream goes on the main queue. It runs in the order given, and may still be running when its call
/// returns. Work on a stream is ordered against nothing else: the caller waits where it must.
pub trait Device {
    fn info(&self) -> &DeviceInfo;

    /// Chooses who owns memory and launches from now on. Nothing may be allocated at the time.
    /// A device begins on CubeCL's runtime if that can start, and one with a single way to work ignores the choice.
    fn use_runtime(&mut self, _runtime: Runtime) -> Result<(), DeviceError> {
        Ok(())
    }

    /// Kernels from a [`KernelWriter`](crate::KernelWriter), which the device then need not compile itself.
    fn take_compiled(&mut self, _kernels: &[(SourceKey, Arc<Compiled>)]) {}

    /// Memory with undefined contents, aligned to at least 256 bytes. It waits for no stream.
    /// A refusal is an [`ErrorKind::Allocation`], and leaves the device usable.
    /// Only a pool's memory is given a stream, and it can then be used only in that stream's order.
    fn allocate(&mut self, bytes: u64, kind: MemoryKind, stream: Option<Stream>) -> Result<Allocation, DeviceError>;

    /// No work may still use the allocation, except work that comes before this on `stream`.
    fn free(&mut self, allocation: Allocation, stream: Option<Stream>) -> Result<(), DeviceError>;

    /// Waits, then ends every allocation, stream, event and graph.
    fn release_all(&mut self) -> Result<(), DeviceError>;

    /// The bytes that no process holds now, where the driver tells.
    fn free_memory(&mut self) -> Option<u64> {
        None
    }

    /// Zeroed host memory that transfers are fastest with. A failure to free it is reported by `release_all`.
    fn host_buffer(&mut self, bytes: usize) -> Result<HostBuffer, DeviceError>;

    /// Any offset and length work, here and in every other transfer. `bytes` can be reused on return.
    /// On a stream it returns at once, having made a copy of them.
    fn write(&mut self, to: Region, bytes: &[u8], stream: Option<Stream>) -> Result<(), DeviceError>;

    /// As `write`, but the device keeps `from` until the upload is done, and so need neither copy it nor wait.
    fn write_from(&mut self, to: Region, from: &Arc<HostBuffer>, stream: Option<Stream>) -> Result<(), DeviceError> {
        self.write(to, from, stream)
    }

    /// Waits for the main queue, and fails if any of its work did.
    fn read(&mut self, from: Region, bytes: &mut [u8]) -> Result<(), DeviceError>;

    fn memset(&mut self, to: Region, byte: u8, stream: Option<Stream>) -> Result<(), DeviceError>;

    /// The regions have one length and do not overlap, but may lie in one allocation.
    fn copy(&mut self, from: Region, to: Region, stream: Option<Stream>) -> Result<(), DeviceError>;

    fn transfer_rectangle(&mut self, transfer: Transfer<'_>, stream: Option<Stream>) -> Result<(), DeviceError> {
        transfer.by_rows(self, stream)
    }

    fn create_stream(&mut self, settings: StreamSettings) -> Result<Stream, DeviceError>;

    /// Makes the event, if it is new. A device that runs all work in the order given has nothing to do for events.
    fn record(&mut self, _event: Event, _stream: Option<Stream>) -> Result<(), DeviceError> {
        Ok(())
    }

    /// The stream waits, and the host does not.
    fn wait_for_event(&mut self, _event: Event, _stream: Option<Stream>) -> Result<(), DeviceError> {
        Ok(())
    }

    fn sync_event(&mut self, _event: Event) -> Result<(), DeviceError> {
        self.sync(None)
    }

    /// By the device's clock, if it has one. Both events must have happened.
    fn seconds_between(&mut self, _start: Event, _end: Event) -> Result<Option<f64>, DeviceError> {
        Ok(None)
    }

    /// Until `end_graph`, copies, memsets, kernels and events go into the graph, and nothing runs. A stream joins it
    /// by waiting for one of its events, and the main queue must have waited for every stream by the end.
    fn begin_graph(&mut self, _graph: Graph, _way: GraphWay) -> Result<(), DeviceError> {
        Err(DeviceError::lacks("graphs"))
    }

    fn end_graph(&mut self) -> Result<(), DeviceError> {
        Err(DeviceError::lacks("graphs"))
    }

    fn replay(&mut self, _graph: Graph, _stream: Option<Stream>) -> Result<(), DeviceError> {
        Err(DeviceError::lacks("graphs"))
    }

    /// Another result than the one that it must have is an [`ErrorKind::Call`].
    fn call(&mut self, _call: &Call<'_>) -> Result<(), DeviceError> {
        Err(DeviceError::lacks("C functions"))
    }

    /// Waits for one stream, or with none for everything, and reports what went wrong in that work.
    fn sync(&mut self, stream: Option<Stream>) -> Result<(), DeviceError>;

    /// Stores the formula's value at each position. If it does something undefined, the next `sync` of its queue reports that.
    fn compute(&mut self, compute: &Compute<'_>, stream: Option<Stream>) -> Result<(), DeviceError>;

    /// Stores nothing, and counts the positions at which a `bool` formula is false.
    fn count_false(&mut self, compute: &Compute<'_>) -> Result<u64, DeviceError>;

    /// Computes the whole output, whatever the geometry.
    fn builtin(
        &mut self,
        kernel: Builtin,
        tensors: &[Tensor],
        geometry: Geometry,
        stream: Option<Stream>,
    ) -> Result<(), DeviceError>;

    fn launch_cube(&mut self, _call: &CubeCall, _stream: Option<Stream>) -> Result<(), DeviceError> {
        Err(DeviceError::new(ErrorKind::Missing, format!("{} runs no `#[cube]` kernels", self.info().id.backend)))
    }

    fn launch(&mut self, _launch: &Launch<'_>) -> Result<(), DeviceError> {
        let message = format!("{} runs formulas and built-in kernels, not kernel source", self.info().id.backend);
        Err(DeviceError::new(ErrorKind::Missing, message))
    }
}

/// Who owns memory and launches. One check keeps to one of them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Runtime {
    /// `cubecl-cuda`, `cubecl-hip` or `cubecl-wgpu`. Small allocations are rounded up and used again.
    #[default]
    Cubecl,
    /// gpuspec's own calls to the vendor's driver. Every allocation is the driver's, of exactly the size asked for.
    Driver,
}

impl Runtime {
    pub fn name(self) -> &'static str {
        match self {
            Runtime::Cubecl => "cubecl",
            Runtime::Driver => "driver",
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum MemoryKind {
    /// Whatever suits the runtime.
    #[default]
    Any,
    /// Device memory that is allocated now, and never taken from a cache.
    Device,
    Pinned,
    /// Ordinary host memory that is then pinned.
    Registered,
    Managed,
    /// From the driver's pool, in a stream's order.
    Pool,
    /// Whole pages, mapped into reserved addresses.
    Virtual,
    /// Ordinary host memory, which no kernel or memset can reach.
    Pageable,
    /// Device memory with an unmapped page right against this end of it. Only the driver's runtime has it, and the
    /// size must be a multiple of 256.
    Fenced(Fence),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Fence {
    Start,
    End,
}

pub type HostBuffer = Box<dyn DerefMut<Target = [u8]> + Send + Sync>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Allocation(pub usize);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Stream(pub usize);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct StreamSettings {
    pub priority: Option<i32>,
    /// It is ordered against the null stream.
    pub is_blocking: bool,
}

/// The caller numbers events and graphs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Event(pub usize);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Graph(pub usize);

/// How a graph is made.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum GraphWay {
    Capture,
    Nodes,
}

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

/// What a spec gives one of a crate's own `#[cube]` kernels.
#[derive(Clone)]
pub struct CubeCall {
    pub name: String,
    /// One for each argument. `None` stands for the next of `tensors`.
    pub scalars: Vec<Option<Scalar>>,
    pub tensors: Vec<Tensor>,
    pub defines: Vec<(String, String)>,
    pub geometry: Geometry,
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

    pub(crate) fn lacks(what: &str) -> DeviceError {
        DeviceError::new(ErrorKind::Missing, format!("this backend has no {what}"))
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
    /// A function that a spec calls is not there, or gave another result than it must.
    Call,
    /// A bad address, a device assert or a lost device. The process must not use the device again.
    Fault,
    /// A panic inside a runtime. The process must not use the device again.
    Crash,
    /// A formula did something undefined, such as indexing out of range.
    Spec,
}
