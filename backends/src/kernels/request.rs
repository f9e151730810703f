//! The way in to the kernels, and the meaning of what they report back.

use cubecl::prelude::{ComputeClient, Runtime};
use cubecl::server::Handle;

use super::call::{KernelCall, too_many_rounds};
use super::cube;
use super::formula::{self, CUT_SHORT, FAULT_SLOTS, NO_FAULT, Sink};
use crate::formula::Compute;
use crate::undefined::Undefined;
use crate::{Builtin, CubeCall, DeviceError, DeviceInfo, ErrorKind, Geometry, Tensor};

/// A formula, or a built-in or `#[cube]` kernel, to run, which may take several launches.
pub(crate) struct Request<'a> {
    pub work: Work<'a>,
    pub device: &'a DeviceInfo,
    /// The whole allocation of each of the work's tensors, in their order.
    pub handles: &'a [Handle],
    /// Gives memory that is the kernel's to use until the next kernel on the same queue.
    pub working_memory: &'a dyn Fn(WorkingMemory) -> Result<Handle, DeviceError>,
}

#[derive(Clone, Copy)]
pub enum Work<'a> {
    /// Stores the formula's values.
    Store(&'a Compute<'a>),
    /// Counts the positions at which the formula is true.
    Count(&'a Compute<'a>),
    Builtin(Builtin, &'a [Tensor], Geometry),
    Cube(&'a CubeCall),
}

/// What a kernel may need beside its tensors.
#[derive(Clone, Copy)]
pub(crate) enum WorkingMemory {
    /// At least this many bytes, with any contents.
    Scratch(u64),
    /// [`FAULT_SLOTS`] words of all ones, or as earlier formulas left them. [`report_undefined`] reads them.
    Faults,
    /// [`COUNT_SLOTS`](super::COUNT_SLOTS) zeroed 64-bit counts. [`false_count`] reads them.
    Counts,
}

impl<'a> Work<'a> {
    pub fn tensors(self) -> &'a [Tensor] {
        match self {
            Work::Store(compute) | Work::Count(compute) => compute.tensors,
            Work::Builtin(_, tensors, _) => tensors,
            Work::Cube(call) => &call.tensors,
        }
    }
}

impl Request<'_> {
    pub fn launch_on<R: Runtime>(&self, client: &ComputeClient<R>) -> Result<(), DeviceError> {
        let call = |geometry| KernelCall::new(client, self, geometry);
        match self.work {
            Work::Store(compute) => formula::run(call(compute.geometry)?, compute, Sink::Store),
            Work::Count(compute) => formula::run(call(compute.geometry)?, compute, Sink::Count),
            Work::Builtin(kernel, _, geometry) => super::builtin::run(call(geometry)?, kernel),
            Work::Cube(call) => cube::run(client, call, self.handles),
        }
    }
}

/// The kernel counts where the formula is true, so a position that it never reached counts as false.
pub(crate) fn false_count(compute: &Compute<'_>, counts: &[u64]) -> Result<u64, DeviceError> {
    let truths: u128 = counts.iter().copied().map(u128::from).sum();
    let positions = compute.positions.end - compute.positions.start;
    u64::try_from(truths).ok().and_then(|truths| positions.checked_sub(truths)).ok_or_else(|| {
        DeviceError::new(ErrorKind::Fault, format!("the device counted {truths} matches in {positions} elements"))
    })
}

/// Fails if a formula did something undefined. Each slot holds the first position at which one met that kind of fault.
pub(crate) fn report_undefined(slots: [u32; FAULT_SLOTS]) -> Result<(), DeviceError> {
    let met = Undefined::ALL.into_iter().map(|kind| (kind, slots[kind as usize])).filter(|met| met.1 != NO_FAULT);
    match met.min_by_key(|&(_, position)| position) {
        Some((kind, position)) => Err(kind.at(Some(u64::from(position)).filter(|_| position < NO_FAULT - 1))),
        None if slots[CUT_SHORT] != NO_FAULT => Err(too_many_rounds()),
        None => Ok(()),
    }
}
