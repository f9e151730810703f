//! What a GPU backend must supply.

use std::sync::Arc;

use crate::source::Launch;
use crate::{DeviceError, Elem, ErrorKind, Fence, HostBuffer, Stream};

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
pub(crate) trait Driver {
    type Buffer;

    /// Exactly this many bytes, which CubeCL does not know of.
    fn allocate(&mut self, bytes: u64) -> Result<Self::Buffer, DeviceError>;

    fn allocate_fenced(&mut self, _bytes: u64, _fence: Fence) -> Result<Self::Buffer, DeviceError> {
        Err(DeviceError::new(ErrorKind::Missing, "this backend cannot leave pages unmapped"))
    }

    /// Takes back what either of those gave. No work may still use it.
    fn free(&mut self, buffer: Self::Buffer) -> Result<(), DeviceError>;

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

    /// `buffers` has one slice for each buffer among the arguments, in order, without its slack.
    fn launch(&mut self, launch: &Launch<'_>, buffers: &[Slice<Self::Buffer>]) -> Result<(), DeviceError>;

    fn gemm(&mut self, _gemm: Gemm<Self::Buffer>, _stream: Option<Stream>) -> Result<(), DeviceError> {
        Err(DeviceError::new(ErrorKind::Missing, "this backend has no BLAS library"))
    }

    fn create_stream(&mut self) -> Result<Stream, DeviceError>;

    /// Waits for one stream, or with none for all that the device was given, by CubeCL too.
    fn wait(&mut self, stream: Option<Stream>) -> Result<(), DeviceError>;

    /// The error of a call that CubeCL made, where the backend reports errors only after the call has returned.
    fn late_error(&mut self) -> Result<(), DeviceError> {
        Ok(())
    }

    /// Ends the streams, and forgets whatever one check could leave for the next. The device is idle.
    fn reset(&mut self) -> Result<(), DeviceError>;
}
