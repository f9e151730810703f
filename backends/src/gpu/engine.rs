//! Keeps CubeCL's work and the driver's in order. Neither side can wait for the other, so the host does at each change.

use cubecl::Runtime;
use cubecl::server::Handle;

use super::Driver;
use super::cube::Cube;
use super::memory::{Block, Memory, capacity_for};
use crate::kernels::Kernels;
use crate::process::flush_c_streams;
use crate::{Allocation, DeviceError, DeviceInfo, ErrorKind, Stream, Tensor};

/// CubeCL keeps its kernels' temporary buffers, each for its own size alone. They are freed after this many launches.
const LAUNCHES_BETWEEN_CLEANUPS: u32 = 1024;

pub(super) struct Engine<D: Driver, R: Runtime> {
    pub info: DeviceInfo,
    pub driver: D,
    memory: Memory<D::Buffer>,
    /// Absent where `info.no_kernels` says why.
    cube: Option<Cube<R, D::Buffer>>,
    busy: Busy,
    /// A formula may have done something undefined that has not been asked about.
    undefined_unread: bool,
    launches_since_cleanup: u32,
}

/// The side that may have work in flight.
#[derive(Clone, Copy, PartialEq)]
enum Busy {
    Neither,
    Cube,
    Driver,
}

impl<D: Driver, R: Runtime> Engine<D, R> {
    pub fn new(info: DeviceInfo, driver: D, cube: Option<Cube<R, D::Buffer>>) -> Self {
        let busy = if cube.is_some() { Busy::Cube } else { Busy::Neither };
        Engine { info, driver, memory: Memory::new(), cube, busy, undefined_unread: false, launches_since_cleanup: 0 }
    }

    /// The driver, once CubeCL's work is done.
    pub fn driver_side(&mut self) -> Result<(&mut D, &Memory<D::Buffer>), DeviceError> {
        if self.busy == Busy::Cube {
            self.drain()?;
        }
        self.busy = Busy::Driver;
        Ok((&mut self.driver, &self.memory))
    }

    /// CubeCL's kernels and the tensors' handles, once the driver's work is done.
    pub fn cube_side(&mut self, tensors: &[Tensor]) -> Result<(&mut Kernels<R>, Vec<Handle>), DeviceError> {
        if self.busy == Busy::Driver {
            self.drain()?;
        }
        let Some(cube) = &mut self.cube else {
            return Err(DeviceError::new(ErrorKind::Missing, self.info.no_kernels.clone().unwrap_or_default()));
        };
        self.busy = Busy::Cube;
        self.undefined_unread = true;
        self.launches_since_cleanup = self.launches_since_cleanup.saturating_add(1);
        Ok((&mut cube.kernels, self.memory.handles(tensors)?))
    }

    /// Waits for all work on both sides.
    pub fn drain(&mut self) -> Result<(), DeviceError> {
        let flushed = match (&self.cube, std::mem::replace(&mut self.busy, Busy::Neither)) {
            (Some(cube), Busy::Cube) => cube.flush(),
            _ => Ok(()),
        };
        let waited = self.driver.wait(None);
        flush_c_streams();
        match waited {
            // A fault is the cause of whatever CubeCL then reports.
            Err(error) if error.kind == ErrorKind::Fault => Err(error),
            _ => flushed.and(waited),
        }
    }

    pub fn sync(&mut self, stream: Option<Stream>) -> Result<(), DeviceError> {
        if stream.is_some() {
            let waited = self.driver.wait(stream);
            flush_c_streams();
            return waited;
        }
        let drained = self.drain();
        if drained.as_ref().is_err_and(is_fatal) {
            return drained;
        }
        // Asked after a failure too, so that the answer is not left for the next check.
        match &mut self.cube {
            Some(cube) if std::mem::take(&mut self.undefined_unread) => drained.and(cube.kernels.take_undefined()),
            _ => drained,
        }
    }

    pub fn allocate(&mut self, bytes: u64) -> Result<Allocation, DeviceError> {
        let capacity = capacity_for(bytes);
        let block = match self.memory.take_spare(capacity) {
            Some(block) => block,
            None => {
                // So that a failure here is the allocation's own.
                if self.busy == Busy::Cube {
                    self.drain()?;
                }
                let block = self.new_block(capacity).or_else(|error| self.new_block_after_freeing(capacity, error));
                block.map_err(|error| self.in_the_drivers_words(capacity, error))?
            }
        };
        Ok(self.memory.add(block, bytes))
    }

    pub fn release_all(&mut self) -> Result<(), DeviceError> {
        let synced = self.sync(None);
        if synced.as_ref().is_err_and(is_fatal) {
            return synced;
        }
        let unwanted = self.memory.release();
        if !unwanted.is_empty() || self.launches_since_cleanup >= LAUNCHES_BETWEEN_CLEANUPS {
            self.free(unwanted)?;
        }
        self.driver.reset().and(synced)
    }

    /// Gives back all memory, the blocks kept for later too.
    pub fn close(&mut self) -> Result<(), DeviceError> {
        self.release_all()?;
        let spare = self.memory.take_all_spare();
        self.free(spare)
    }

    fn new_block(&mut self, capacity: u64) -> Result<Block<D::Buffer>, DeviceError> {
        // A size past the device's goes to the driver alone, for its refusal: CubeCL's arithmetic on it could overflow.
        let limit = self.info.memory.unwrap_or(self.info.max_allocation);
        let (handle, buffer) = match &self.cube {
            None => return Ok(Block { buffer: self.driver.allocate(capacity)?, handle: None, capacity }),
            Some(_) if capacity > limit => {
                let message = format!("{capacity} bytes are more than the device's {limit}");
                return Err(DeviceError::new(ErrorKind::Allocation, message));
            }
            Some(cube) => cube.allocate(capacity)?,
        };
        // CubeCL allocates in the order of its own stream, and wgpu reports a failure only now.
        self.driver.wait(None)?;
        Ok(Block { buffer, handle: Some(handle), capacity })
    }

    /// A second try, with everything given back that was kept for later.
    fn new_block_after_freeing(&mut self, capacity: u64, error: DeviceError) -> Result<Block<D::Buffer>, DeviceError> {
        if error.kind != ErrorKind::Allocation {
            return Err(error);
        }
        let spare = self.memory.take_all_spare();
        let worth_another_try = !spare.is_empty();
        self.free(spare)?;
        if !worth_another_try {
            return Err(error);
        }
        self.new_block(capacity)
    }

    /// CubeCL does not pass on why a size cannot be had, and only the driver's own refusal counts as one.
    fn in_the_drivers_words(&mut self, bytes: u64, error: DeviceError) -> DeviceError {
        if error.kind != ErrorKind::Allocation || self.cube.is_none() {
            return error;
        }
        match self.driver.allocate(bytes).and_then(|buffer| self.driver.free(buffer)) {
            Ok(()) => DeviceError::new(ErrorKind::Launch, format!("{error}, though the driver grants them")),
            Err(refusal) => refusal,
        }
    }

    fn free(&mut self, blocks: Vec<Block<D::Buffer>>) -> Result<(), DeviceError> {
        self.launches_since_cleanup = 0;
        let Some(cube) = &self.cube else {
            return blocks.into_iter().try_for_each(|block| self.driver.free(block.buffer));
        };
        drop(blocks);
        cube.free_unused()?;
        // The memory goes back when the device reaches that point of CubeCL's stream.
        self.driver.wait(None)
    }
}

pub(super) fn is_fatal(error: &DeviceError) -> bool {
    matches!(error.kind, ErrorKind::Fault | ErrorKind::Crash)
}
