//! One of CubeCL's own runtimes, behind a trait that hides which.

use std::cell::{LazyCell, RefCell, RefMut};
use std::rc::Rc;

use cubecl::Runtime;
use cubecl::client::ComputeClient;
use cubecl::server::{ComputeServer, Handle};
use cubecl_runtime::storage::ComputeStorage;

use super::panics;
use crate::kernels::hand_over::{HandOver, Slot};
use crate::kernels::{Request, SourceLaunch, configure, translate};
use crate::trace::opaque;
use crate::{Backend, DeviceError, ErrorKind};

/// `B` is the driver's name for a buffer.
pub(crate) trait CubeclRuntime<B> {
    /// CubeCL must have no work queued. The buffer is ready for any queue on return.
    fn allocate(&self, bytes: u64) -> Result<(Handle, B), DeviceError>;

    /// Gives the driver back every buffer that has no handle left.
    fn free_unused(&self) -> Result<(), DeviceError>;

    fn launch(&self, request: &Request<'_>) -> Result<(), DeviceError>;

    /// `None` where it takes no kernels that are compiled already.
    fn hand_over(&self) -> Option<RefMut<'_, HandOver>>;

    /// Launches the kernel that has been put in this slot.
    fn launch_slot(&self, slot: Slot, launch: SourceLaunch) -> Result<(), DeviceError>;

    /// Hands the device all that is queued, and reports what could not be compiled or launched.
    fn flush(&self) -> Result<(), DeviceError>;
}

/// It starts when it is first used, so a run on the driver alone never depends on it.
pub(crate) type LazyCubecl<B> = LazyCell<Rc<dyn CubeclRuntime<B>>, Box<dyn FnOnce() -> Rc<dyn CubeclRuntime<B>>>>;

/// What a runtime knows of one of its buffers.
type Resource<R> = <<<R as Runtime>::Server as ComputeServer>::Storage as ComputeStorage>::Resource;

/// `locate` gives the driver's name for one of the runtime's buffers.
pub(crate) fn start_cubecl<R: Runtime, B: 'static>(
    backend: Backend,
    client: impl FnOnce() -> ComputeClient<R> + 'static,
    locate: fn(&Resource<R>) -> B,
) -> LazyCubecl<B> {
    LazyCell::new(Box::new(move || {
        let hand_over = HandOver::start(backend);
        configure(hand_over.as_ref().map(|it| it.root));
        Rc::new(Started { client: client(), locate, hand_over: hand_over.map(RefCell::new) })
    }))
}

struct Started<R: Runtime, B> {
    client: ComputeClient<R>,
    locate: fn(&Resource<R>) -> B,
    hand_over: Option<RefCell<HandOver>>,
}

impl<R: Runtime, B> Started<R, B> {
    /// CubeCL allocates and frees in the order of its own queue. This waits for that queue, and for no stream.
    fn wait(&self) -> Result<(), DeviceError> {
        let waited = opaque("cubecl::sync", || pollster::block_on(self.client.sync()));
        panics::check()?;
        waited.map_err(|error| translate(&error))
    }
}

impl<R: Runtime, B> CubeclRuntime<B> for Started<R, B> {
    fn allocate(&self, bytes: u64) -> Result<(Handle, B), DeviceError> {
        let handle = self.client.empty(bytes as usize);
        // A refusal is a panic on CubeCL's thread, before it has changed anything.
        let find = || self.client.get_resource(handle.clone()).map_err(|error| translate(&error));
        let found = opaque("cubecl::empty", || panics::contain(find));
        let found = found.map_err(|error| {
            let refused =
                ["can't allocate", "Unknown error happened"].iter().any(|words| error.message.contains(words));
            if refused {
                DeviceError::new(ErrorKind::Allocation, format!("CubeCL could not allocate {bytes} bytes"))
            } else {
                error
            }
        })?;
        self.wait()?;
        Ok((handle, (self.locate)(found.resource())))
    }

    fn free_unused(&self) -> Result<(), DeviceError> {
        self.client.memory_cleanup();
        self.wait()
    }

    fn launch(&self, request: &Request<'_>) -> Result<(), DeviceError> {
        opaque("cubecl::launch", || request.launch_on(&self.client))
    }

    fn hand_over(&self) -> Option<RefMut<'_, HandOver>> {
        self.hand_over.as_ref().map(RefCell::borrow_mut)
    }

    fn launch_slot(&self, slot: Slot, launch: SourceLaunch) -> Result<(), DeviceError> {
        opaque("cubecl::launch", || {
            self.client.launch(Box::new(slot), launch.grid, launch.arguments);
            Ok(())
        })
    }

    fn flush(&self) -> Result<(), DeviceError> {
        let flushed = opaque("cubecl::flush", || self.client.flush());
        panics::check()?;
        flushed.map_err(|error| translate(&error))
    }
}
