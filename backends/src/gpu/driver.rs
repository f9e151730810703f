//! What a GPU backend must supply.

use std::sync::Arc;

use crate::source::Launch;
use crate::{
    Call, DeviceError, Elem, Event, Graph, GraphWay, HostBuffer, MemoryKind, Stream, StreamSettings, Transfer,
};

/// Bytes of a buffer. They lie within it, and there is at least one.
pub(crate) struct Slice<'a, B> {
    pub buffer: &'a B,
    pub offset: u64,
    pub bytes: u64,
}

/// `out` (m, n) = `a` (m, k) by `b` (k, n), all row-major.
pub(crate) struct Gemm<'a, B> {
    pub elem: Elem,
    pub m: u64,
    pub k: u64,
    pub n: u64,
    pub a: Slice<'a, B>,
    pub b: Slice<'a, B>,
    pub out: Slice<'a, B>,
}

/// Work with no stream goes on a queue of the driver's own, which is not ordered against CubeCL's.
/// A method that has the name of one of [`Device`](crate::Device)'s has its contract too.
pub(crate) trait Driver {
    type Buffer;

    /// Exactly this many bytes, which CubeCL does not know of.
    fn allocate(&mut self, bytes: u64, kind: MemoryKind, stream: Option<Stream>) -> Result<Self::Buffer, DeviceError>;

    fn free(&mut self, buffer: Self::Buffer, stream: Option<Stream>) -> Result<(), DeviceError>;

    fn free_memory(&mut self) -> Result<Option<u64>, DeviceError> {
        Ok(None)
    }

    fn host_buffer(&mut self, bytes: usize) -> Result<HostBuffer, DeviceError> {
        Ok(Box::new(vec![0; bytes]))
    }

    fn write(&mut self, to: Slice<Self::Buffer>, bytes: &[u8], stream: Option<Stream>) -> Result<(), DeviceError>;

    fn write_from(
        &mut self,
        to: Slice<Self::Buffer>,
        from: &Arc<HostBuffer>,
        stream: Option<Stream>,
    ) -> Result<(), DeviceError> {
        self.write(to, from, stream)
    }

    fn read(&mut self, from: Slice<Self::Buffer>, bytes: &mut [u8]) -> Result<(), DeviceError>;

    fn memset(&mut self, to: Slice<Self::Buffer>, byte: u8, stream: Option<Stream>) -> Result<(), DeviceError>;

    fn copy(
        &mut self,
        from: Slice<Self::Buffer>,
        to: Slice<Self::Buffer>,
        stream: Option<Stream>,
    ) -> Result<(), DeviceError>;

    fn transfer_rectangle(&mut self, _: Transfer<Slice<Self::Buffer>>, _: Option<Stream>) -> Result<(), DeviceError> {
        Err(DeviceError::lacks("transfers of rectangles"))
    }

    /// `buffers` has one slice for each buffer among the arguments, in order, without its slack.
    fn launch(&mut self, launch: &Launch<'_>, buffers: &[Slice<Self::Buffer>]) -> Result<(), DeviceError>;

    fn gemm(&mut self, _gemm: Gemm<Self::Buffer>, _stream: Option<Stream>) -> Result<(), DeviceError> {
        Err(DeviceError::lacks("BLAS library"))
    }

    /// `buffers` is as for a launch.
    fn call(&mut self, _call: &Call<'_>, _buffers: &[Slice<Self::Buffer>]) -> Result<(), DeviceError> {
        Err(DeviceError::lacks("C functions"))
    }

    fn create_stream(&mut self, settings: StreamSettings) -> Result<Stream, DeviceError>;

    fn record(&mut self, _event: Event, _stream: Option<Stream>) -> Result<(), DeviceError> {
        Ok(())
    }

    fn wait_for_event(&mut self, _event: Event, _stream: Option<Stream>) -> Result<(), DeviceError> {
        Ok(())
    }

    fn sync_event(&mut self, _event: Event) -> Result<(), DeviceError> {
        self.wait(None)
    }

    fn seconds_between(&mut self, _start: Event, _end: Event) -> Result<Option<f64>, DeviceError> {
        Ok(None)
    }

    fn begin_graph(&mut self, _way: GraphWay) -> Result<(), DeviceError> {
        Err(DeviceError::lacks("graphs"))
    }

    fn end_graph(&mut self, _graph: Graph) -> Result<(), DeviceError> {
        Err(DeviceError::lacks("graphs"))
    }

    fn replay(&mut self, _graph: Graph, _stream: Option<Stream>) -> Result<(), DeviceError> {
        Err(DeviceError::lacks("graphs"))
    }

    /// Waits for one stream, or with none for all that the device was given, by CubeCL too.
    fn wait(&mut self, stream: Option<Stream>) -> Result<(), DeviceError>;

    /// The error of a call that CubeCL made, where the backend reports errors only after the call has returned.
    fn late_error(&mut self) -> Result<(), DeviceError> {
        Ok(())
    }

    /// Ends the streams, events and graphs, and forgets whatever one check could leave for the next. The device is idle.
    fn reset(&mut self) -> Result<(), DeviceError>;
}
