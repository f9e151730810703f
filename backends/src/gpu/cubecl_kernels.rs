//! Runs formulas and built-in kernels on either runtime, and gives them their working memory.

use std::cell::RefCell;
use std::collections::hash_map::Entry;
use std::rc::Rc;
use std::sync::Arc;

use cubecl::server::Handle;

use super::Driver;
use super::engine::{Engine, Side};
use crate::formula::Compute;
use crate::kernels::hand_over::{self, Slot};
use crate::kernels::{
    self, COUNT_SLOTS, FAULT_SLOTS, Generated, GeneratedKernel, Request, SourceLaunch, Work, WorkingMemory,
};
use crate::source::{Compiled, Grouping, Launch};
use crate::{DeviceError, ErrorKind, Graph, MemoryKind, Region, Runtime, Stream};

/// The working memory of the kernels on one queue. They run one after another, so they can all use the same.
#[derive(Clone, Copy, Default)]
pub(super) struct Workspace {
    scratch: Option<Region>,
    counts: Option<Region>,
    faults: Option<Region>,
    /// A formula has been given `faults` since they were last read.
    has_unread_faults: bool,
    /// Where that formula ran.
    queue: Option<Stream>,
}

impl Workspace {
    /// Its formulas are about to run on this queue. Gives `faults` if they must be cleared first.
    fn expect_faults(&mut self, queue: Option<Stream>) -> Option<Region> {
        self.queue = queue;
        self.faults.filter(|_| !std::mem::replace(&mut self.has_unread_faults, true))
    }
}

impl<D: Driver> Engine<D> {
    pub fn run_cubecl_kernel(&mut self, work: Work<'_>, stream: Option<Stream>) -> Result<(), DeviceError> {
        let device = self.info.clone();
        if let Some(why) = &device.no_kernels {
            return Err(DeviceError::new(ErrorKind::Missing, why));
        }
        let handles = work.tensors().iter().map(|tensor| self.memory.handle(tensor.region()));
        let handles = handles.collect::<Result<Vec<_>, _>>()?;
        let runtime = self.runtime;
        // A kernel asks for its working memory while it is being launched.
        let engine = RefCell::new(self);
        let working_memory = |need| engine.borrow_mut().working_memory(need, stream);
        let request = Request { work, device: &device, handles: &handles, working_memory: &working_memory };
        let write = || {
            let generator = engine.borrow().generator.get_or_init(|| kernels::generator(&device)).clone();
            let lacking = || DeviceError::new(ErrorKind::Missing, "here only CubeCL's runtime can run its kernels");
            generator.ok_or_else(lacking)?.write(&request, runtime)
        };
        if runtime == Runtime::Driver {
            let launches = write()?;
            return launches.into_iter().try_for_each(|launch| engine.borrow_mut().launch_on_driver(launch, stream));
        }
        engine.borrow_mut().switch_to(Side::Cubecl)?;
        engine.borrow_mut().launches_since_cleanup += 1;
        let cubecl = Rc::clone(&engine.borrow().cubecl);
        if cubecl.hand_over().is_some() && hand_over::takes(work, &device) {
            let launches = write()?;
            let slots = launches.iter().map(|launch| engine.borrow_mut().slot_for(&launch.kernel));
            if let Some(slots) = slots.collect::<Result<Option<Vec<Slot>>, _>>()? {
                return slots.into_iter().zip(launches).try_for_each(|(slot, launch)| cubecl.launch_slot(slot, launch));
            }
        }
        cubecl.launch(&request)
    }

    fn compiled(&mut self, kernel: &GeneratedKernel) -> Result<Arc<Compiled>, DeviceError> {
        Ok(match self.compiled.entry(kernel.key) {
            Entry::Occupied(known) => known.get().clone(),
            Entry::Vacant(new) => new.insert(Arc::new(kernel.compile()?)).clone(),
        })
    }

    fn launch_on_driver(&mut self, launch: SourceLaunch, stream: Option<Stream>) -> Result<(), DeviceError> {
        let Generated { kernel, arguments, geometry } = launch.for_driver()?;
        let (shared, kernel, grouping) = (kernel.shared, &self.compiled(&kernel)?, Grouping::default());
        self.launch(&Launch { kernel, arguments: &arguments, geometry, grouping, shared, stream })
    }

    /// `None` once the slots or the disk are full.
    fn slot_for(&mut self, kernel: &GeneratedKernel) -> Result<Option<Slot>, DeviceError> {
        let compiled = self.compiled(kernel)?;
        Ok(self.cubecl.hand_over().and_then(|mut hand_over| hand_over.slot(kernel, &compiled).ok()))
    }

    pub fn count_false(&mut self, compute: &Compute<'_>) -> Result<u64, DeviceError> {
        self.run_cubecl_kernel(Work::Count(compute), None)?;
        self.sync(None)?;
        let region = self.workspaces[&(None, None)].counts.expect("a kernel that counts asks for the counts");
        let mut counts = vec![0; COUNT_SLOTS];
        self.read(region, bytemuck::cast_slice_mut(&mut counts))?;
        kernels::false_count(compute, &counts)
    }

    /// Fails if a formula has done something undefined since the last call: on one stream, or with none on any queue.
    /// The caller has waited for that work.
    pub fn take_undefined(&mut self, stream: Option<Stream>) -> Result<(), DeviceError> {
        let waited_for = self.workspaces.values_mut().filter(|workspace| stream.is_none() || workspace.queue == stream);
        let unread = waited_for.filter_map(|workspace| {
            let is_unread = std::mem::take(&mut workspace.has_unread_faults);
            workspace.faults.filter(|_| is_unread)
        });
        let mut firsts = [u32::MAX; FAULT_SLOTS];
        for region in unread.collect::<Vec<_>>() {
            let mut slots = [0; FAULT_SLOTS];
            self.read(region, bytemuck::cast_slice_mut(&mut slots))?;
            firsts = std::array::from_fn(|slot| firsts[slot].min(slots[slot]));
        }
        if stream.is_none() {
            // The reads have ended too, so the next launch need not wait for them.
            self.busy = None;
        }
        kernels::report_undefined(firsts)
    }

    pub fn replay(&mut self, graph: Graph, stream: Option<Stream>) -> Result<(), DeviceError> {
        let own = self.workspaces.iter_mut().filter(|((owner, _), _)| *owner == Some(graph));
        let stale: Vec<Region> = own.filter_map(|(_, workspace)| workspace.expect_faults(stream)).collect();
        stale.into_iter().try_for_each(|faults| self.memset(faults, 0xff, stream))?;
        self.driver_side()?.0.replay(graph, stream)
    }

    fn working_memory(&mut self, need: WorkingMemory, stream: Option<Stream>) -> Result<Handle, DeviceError> {
        let mut workspace = self.workspaces.get(&(self.open_graph, stream)).copied().unwrap_or_default();
        let region = match need {
            // Sizes are rounded up, so that a few allocations serve a run of growing kernels.
            WorkingMemory::Scratch(bytes) => {
                self.at_least(&mut workspace.scratch, bytes.next_power_of_two().max(4096))?
            }
            WorkingMemory::Counts => {
                let counts = self.at_least(&mut workspace.counts, size_of::<[u64; COUNT_SLOTS]>() as u64)?;
                self.memset(counts, 0, stream)?;
                counts
            }
            WorkingMemory::Faults => {
                let faults = self.at_least(&mut workspace.faults, size_of::<[u32; FAULT_SLOTS]>() as u64)?;
                // If a graph cleared them, one replay would hide the faults of the one before.
                if self.open_graph.is_none() && workspace.expect_faults(stream).is_some() {
                    self.memset(faults, 0xff, stream)?;
                }
                faults
            }
        };
        self.workspaces.insert((self.open_graph, stream), workspace);
        if self.runtime == Runtime::Cubecl {
            self.switch_to(Side::Cubecl)?;
        }
        self.memory.handle(region)
    }

    /// The region in `held` if it is large enough, or else a new one. The old one may be in use, so it stays allocated.
    fn at_least(&mut self, held: &mut Option<Region>, bytes: u64) -> Result<Region, DeviceError> {
        match *held {
            Some(region) if region.bytes >= bytes => Ok(region),
            _ => {
                Ok(*held.insert(Region { allocation: self.allocate(bytes, MemoryKind::Any, None)?, offset: 0, bytes }))
            }
        }
    }
}
