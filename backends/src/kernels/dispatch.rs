//! The entry to the kernels, and what they report back.

use cubecl::prelude::{ComputeClient, Runtime};
use cubecl::server::Handle;

use super::call::{KernelCall, KernelLimits, too_many_rounds};
use super::formula::{self, COUNT_SLOTS, FAULT_SLOTS, NO_FAULT, Sink};
use crate::formula::Compute;
use crate::gpu::translate;
use crate::undefined::Undefined;
use crate::{Builtin, DeviceError, DeviceInfo, ErrorKind, Geometry, Tensor};

/// Each `handles` holds the whole allocation of each tensor, in the tensors' order.
pub(crate) struct Kernels<R: Runtime> {
    client: ComputeClient<R>,
    limits: KernelLimits,
    /// For each kind of fault, the first position at which a formula met it. Made when a formula first needs it.
    faults: Option<Handle>,
}

impl<R: Runtime> Kernels<R> {
    pub(crate) fn new(client: ComputeClient<R>, info: &DeviceInfo) -> Self {
        Kernels { client, limits: KernelLimits::of(info), faults: None }
    }

    pub(crate) fn compute(&mut self, compute: &Compute<'_>, handles: &[Handle]) -> Result<(), DeviceError> {
        self.run_formula(compute, handles, Sink::Store)
    }

    /// The kernel counts where the formula is true, so a position that it never reached counts as false.
    pub(crate) fn count_false(&mut self, compute: &Compute<'_>, handles: &[Handle]) -> Result<u64, DeviceError> {
        let counts = self.client.create_from_slice(bytemuck::cast_slice(&[0u64; COUNT_SLOTS]));
        self.run_formula(compute, handles, Sink::Count(&counts))?;
        let truths: u128 = self.read::<u64>(counts)?.into_iter().map(u128::from).sum();
        self.take_undefined()?;
        let positions = compute.positions.end - compute.positions.start;
        u64::try_from(truths).ok().and_then(|truths| positions.checked_sub(truths)).ok_or_else(|| {
            DeviceError::new(ErrorKind::Fault, format!("the device counted {truths} matches in {positions} elements"))
        })
    }

    pub(crate) fn builtin(
        &mut self,
        kernel: Builtin,
        tensors: &[Tensor],
        handles: &[Handle],
        geometry: Geometry,
    ) -> Result<(), DeviceError> {
        super::builtin::run(KernelCall::new(&self.client, self.limits, tensors, handles, geometry)?, kernel)
    }

    /// Fails if a formula did something undefined since the last call. Free unless one that can has run.
    pub(crate) fn take_undefined(&mut self) -> Result<(), DeviceError> {
        let Some(faults) = self.faults.take() else { return Ok(()) };
        let firsts = self.read::<u32>(faults)?;
        let met = Undefined::ALL.into_iter().map(|kind| (kind, firsts[kind as usize])).filter(|met| met.1 != NO_FAULT);
        match met.min_by_key(|&(_, position)| position) {
            Some((kind, position)) => Err(kind.at(Some(u64::from(position)).filter(|_| position < NO_FAULT - 1))),
            None if firsts[formula::CUT_SHORT] != NO_FAULT => Err(too_many_rounds()),
            None => Ok(()),
        }
    }

    fn run_formula(&mut self, compute: &Compute<'_>, handles: &[Handle], sink: Sink<'_>) -> Result<(), DeviceError> {
        let call = KernelCall::new(&self.client, self.limits, compute.tensors, handles, compute.geometry)?;
        let clean = || self.client.create_from_slice(bytemuck::cast_slice(&[NO_FAULT; FAULT_SLOTS]));
        formula::run(call, compute, sink, || self.faults.get_or_insert_with(clean).clone())
    }

    fn read<T: bytemuck::Pod>(&self, handle: Handle) -> Result<Vec<T>, DeviceError> {
        let bytes = self.client.read_one(handle).map_err(|error| translate(&error))?;
        Ok(bytemuck::pod_collect_to_vec(&bytes[..]))
    }
}
