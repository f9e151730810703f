//! Launches a formula's kernel.

use std::sync::Arc;

use cubecl::prelude::{KernelLauncher, Runtime};

use super::kernel::{ATOMIC_WORD, FormulaKernel, Recipe, TensorForm, as_argument, in_buffer};
use super::operators::wgsl_has_for_f64;
use super::terms::{contains, is_loop};
use crate::formula::{Compute, Formula, Term};
use crate::kernels::call::{KernelCall, array};
use crate::kernels::request::WorkingMemory;
use crate::kernels::types::storage;
use crate::{DeviceError, Elem, ErrorKind};

/// From this many positions on, counting is bound by memory, and pays for a kernel that loads several at once.
const LONG_COUNT: u64 = 1 << 24;

/// Where a formula's values go.
#[derive(Clone, Copy)]
pub(in crate::kernels) enum Sink {
    Store,
    Count,
}

pub(in crate::kernels) fn run<R: Runtime>(
    mut call: KernelCall<'_, R>,
    compute: &Compute<'_>,
    sink: Sink,
) -> Result<(), DeviceError> {
    if call.limits.wgsl && contains(compute.formula, &needs_f64_function) {
        let message = "wgpu has no exponential, logarithmic or trigonometric functions for f64";
        return Err(DeviceError::new(ErrorKind::Missing, message));
    }
    let long = compute.positions.end - compute.positions.start >= LONG_COUNT && call.limits.rounds.is_none();
    let counts = match sink {
        Sink::Store => None,
        Sink::Count => Some(if long && compute.geometry == Default::default() { 4 } else { 1 }),
    };
    if counts == Some(4) {
        // Each thread ends with an atomic, so fewer threads are faster.
        call.most_blocks = 8192;
    }
    let form = |tensor: &crate::Tensor| TensorForm {
        elem: tensor.elem,
        rank: tensor.shape.len(),
        short: tensor.elements() < compute.positions.end,
    };
    let kernel = FormulaKernel(Arc::new(Recipe {
        formula: compute.formula.clone(),
        tensors: compute.tensors.iter().map(form).collect(),
        scalars: compute.scalars.iter().map(|scalar| scalar.elem).collect(),
        counts,
        limits: call.limits,
        block: call.block,
        address: call.address,
    }));
    // How long a formula's loops are is not known here, so each position gets all the rounds that a thread has.
    let rounds = call.limits.rounds.filter(|_| contains(compute.formula, &is_loop)).map_or(0, |limit| limit - 1);
    let dispatches = call.dispatches(compute.positions.clone(), rounds)?;
    let needed = [counts.and(Some(WorkingMemory::Counts)), kernel.0.can_fault().then_some(WorkingMemory::Faults)];
    let atomics = needed.into_iter().flatten().map(call.working_memory).collect::<Result<Vec<_>, _>>()?;

    // A launcher gathers its arguments in a thread-local, so nothing may return between here and its launch.
    for dispatch in dispatches {
        let mut launcher = KernelLauncher::<R>::new(kernel.settings());
        let mut addresses = vec![dispatch.items.start, dispatch.items.end, dispatch.blocks];
        for (index, tensor) in compute.tensors.iter().enumerate() {
            launcher.register_array(call.array(index), storage(in_buffer(tensor.elem)).into());
            addresses.extend([call.start(index) as u64, tensor.elements()]);
            addresses.extend(&tensor.shape);
        }
        for handle in &atomics {
            launcher.register_array(array(handle, Elem::U32), ATOMIC_WORD.into());
        }
        let addresses = addresses.into_iter().map(|address| (kernel.0.address_elem(), address));
        for (elem, bits) in
            addresses.chain(compute.scalars.iter().map(|scalar| (as_argument(scalar.elem), scalar.bits)))
        {
            launcher.register_scalar_raw(&bits.to_le_bytes()[..elem.size()], storage(elem));
        }
        launcher.launch(dispatch.grid, kernel.clone(), call.client);
    }
    Ok(())
}

fn needs_f64_function(formula: &Formula) -> bool {
    formula.elem == Elem::F64 && matches!(formula.term, Term::Apply(op, _) if !wgsl_has_for_f64(op))
}
