//! The state of one GPU, and the order between CubeCL's work and the driver's.
//!
//! CubeCL's runtime has a private queue, which cannot be ordered against the driver's. So whenever work changes from
//! one side to the other, the host waits. A check on the driver's runtime has only one side, and never waits here.

use std::cell::{LazyCell, OnceCell};
use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;

use super::Driver;
use super::cubecl_kernels::Workspace;
use super::cubecl_runtime::LazyCubecl;
use super::memory::Memory;
use crate::kernels::{Generator, SourceKey};
use crate::process::flush_c_streams;
use crate::source::{Compiled, Launch};
use crate::{DeviceError, DeviceInfo, ErrorKind, Graph, Region, Runtime, Stream};

/// CubeCL keeps its launches' temporary buffers, each for its own size alone. They are freed after this many launches.
const LAUNCHES_BETWEEN_CLEANUPS: u32 = 1024;

pub(super) struct Engine<D: Driver> {
    pub info: Rc<DeviceInfo>,
    pub driver: D,
    pub memory: Memory<D::Buffer>,
    pub runtime: Runtime,
    pub cubecl: LazyCubecl<D::Buffer>,
    /// Made for the first formula or built-in kernel.
    pub generator: OnceCell<Option<Arc<dyn Generator>>>,
    /// What has been made of the generator's sources, here or ahead of time.
    pub compiled: HashMap<SourceKey, Arc<Compiled>>,
    /// For each queue on which formulas or built-in kernels have run in this check. A graph has its own, since it
    /// may be replayed beside other work.
    pub workspaces: HashMap<(Option<Graph>, Option<Stream>), Workspace>,
    /// The graph that work is going into.
    pub open_graph: Option<Graph>,
    /// The side that may have work in flight.
    pub busy: Option<Side>,
    pub launches_since_cleanup: u32,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Side {
    Cubecl,
    Driver,
}

impl<D: Driver> Engine<D> {
    pub fn new(info: DeviceInfo, driver: D, cubecl: LazyCubecl<D::Buffer>) -> Self {
        Engine {
            runtime: if info.no_cubecl_runtime.is_none() { Runtime::Cubecl } else { Runtime::Driver },
            info: Rc::new(info),
            driver,
            memory: Memory::new(),
            cubecl,
            generator: OnceCell::new(),
            compiled: HashMap::new(),
            workspaces: HashMap::new(),
            open_graph: None,
            busy: None,
            launches_since_cleanup: 0,
        }
    }

    pub fn use_runtime(&mut self, runtime: Runtime) -> Result<(), DeviceError> {
        match (runtime, &self.info.no_cubecl_runtime) {
            (Runtime::Cubecl, Some(why)) => return Err(DeviceError::new(ErrorKind::Missing, why)),
            // Started now, so that its start is not counted as part of the first step.
            (Runtime::Cubecl, None) => _ = LazyCell::force(&self.cubecl),
            (Runtime::Driver, _) => {}
        }
        self.runtime = runtime;
        Ok(())
    }

    /// Waits if the other side has work in flight.
    pub fn switch_to(&mut self, side: Side) -> Result<(), DeviceError> {
        if self.busy.is_some_and(|busy| busy != side) {
            self.drain()?;
        }
        self.busy = Some(side);
        Ok(())
    }

    /// The driver, once CubeCL's work is done.
    pub fn driver_side(&mut self) -> Result<(&mut D, &Memory<D::Buffer>), DeviceError> {
        self.switch_to(Side::Driver)?;
        Ok((&mut self.driver, &self.memory))
    }

    pub fn read(&mut self, from: Region, bytes: &mut [u8]) -> Result<(), DeviceError> {
        let (driver, memory) = self.driver_side()?;
        if from.bytes == 0 { driver.wait(None) } else { driver.read(memory.slice(from)?, bytes) }
    }

    pub fn memset(&mut self, to: Region, byte: u8, stream: Option<Stream>) -> Result<(), DeviceError> {
        let (driver, memory) = self.driver_side()?;
        if to.bytes == 0 { Ok(()) } else { driver.memset(memory.slice(to)?, byte, stream) }
    }

    pub fn launch(&mut self, launch: &Launch<'_>) -> Result<(), DeviceError> {
        let (driver, memory) = self.driver_side()?;
        driver.launch(launch, &memory.slices(launch.arguments)?)
    }

    /// Waits for all work on both sides.
    pub fn drain(&mut self) -> Result<(), DeviceError> {
        let flushed = if self.busy.take() == Some(Side::Cubecl) { self.cubecl.flush() } else { Ok(()) };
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
            // On wgpu, a stream's formulas are in CubeCL's queue.
            let waited = self.driver_side().and_then(|(driver, _)| driver.wait(stream));
            flush_c_streams();
            return waited.and_then(|()| self.take_undefined(stream));
        }
        match self.drain() {
            Err(error) if is_fatal(&error) => Err(error),
            // Asked after a failure too, or the next step would be blamed for it.
            drained => drained.and(self.take_undefined(None)),
        }
    }

    pub fn release_all(&mut self) -> Result<(), DeviceError> {
        let synced = self.sync(None);
        if synced.as_ref().is_err_and(is_fatal) {
            return synced;
        }
        self.workspaces.clear();
        let unwanted = self.memory.release();
        self.free_blocks(unwanted)?;
        if self.launches_since_cleanup >= LAUNCHES_BETWEEN_CLEANUPS {
            self.clean_up_cubecl()?;
        }
        self.driver.reset().and(synced)
    }

    /// Gives back all memory, the blocks kept for later too.
    pub fn close(&mut self) -> Result<(), DeviceError> {
        self.release_all()?;
        self.free_spare().map(drop)
    }
}

pub(super) fn is_fatal(error: &DeviceError) -> bool {
    matches!(error.kind, ErrorKind::Fault | ErrorKind::Crash)
}
