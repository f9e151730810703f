//! Finds the kernels that a plan's formulas and built-in kernels become, so that they can be compiled ahead.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, PoisonError};

use gpuspec_backends::formula::Compute;
use gpuspec_backends::{Allocation, Builtin, DeviceId, DeviceInfo, GeneratedKernel, KernelWriter, Tensor, Work};

use crate::plan::model::{Action, InGraph, Part, Plan};

/// One for each device, since each has a thread of CubeCL's that never ends.
#[derive(Default)]
pub(crate) struct Writers(Mutex<HashMap<DeviceId, Option<Arc<KernelWriter>>>>);

impl Writers {
    /// `None` where the device has no language.
    pub fn of(&self, device: &DeviceInfo) -> Option<Arc<KernelWriter>> {
        let mut writers = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        writers.entry(device.id).or_insert_with(|| KernelWriter::new(device).map(Arc::new)).clone()
    }

    /// Those of the plan's kernels that a vendor's compiler builds, each once.
    pub(super) fn kernels(&self, plan: &Plan, device: &DeviceInfo) -> Vec<Arc<GeneratedKernel>> {
        let Some(runtime) = plan.runtime else { return Vec::new() };
        let steps =
            plan.all_steps().filter(|step| step.effects().uses_cubecl && step.in_graph != Some(InGraph::Replayed));
        let kernels = steps.filter_map(|step| {
            let writer = self.of(device)?;
            with_work(plan, &step.action, |work, sizes| writer.kernels(work, sizes, runtime))
        });
        let mut seen = HashSet::new();
        kernels.flatten().filter(|kernel| seen.insert(kernel.key)).collect()
    }
}

/// Calls `write` with what CubeCL does for a step, if anything, and the sizes of its tensors' allocations.
/// A tensor's allocation is its buffer, with no guard bytes.
pub(crate) fn with_work<T>(plan: &Plan, action: &Action, write: impl FnOnce(Work<'_>, &[u64]) -> T) -> Option<T> {
    let layouts = &plan.buffers;
    let tensor = |part: &Part| Tensor {
        allocation: Allocation(part.buffer),
        offset: part.bytes(layouts).start,
        elem: layouts[part.buffer].elem,
        shape: part.shape(layouts),
    };
    let sizes = |tensors: &[Tensor]| Vec::from_iter(tensors.iter().map(|it| layouts[it.allocation.0].bytes()));
    let (kernel, over, geometry) = match action {
        Action::Compute { to, kernel, geometry, .. } => (kernel, to, *geometry),
        Action::Expect(expectation) => (expectation.on_device.as_ref()?, &expectation.part, Default::default()),
        Action::Builtin { kernel, inputs, output, geometry, .. } if *kernel != Builtin::BlasMatmul => {
            let tensors = &Vec::from_iter(inputs.iter().chain([output]).map(tensor));
            return Some(write(Work::Builtin(*kernel, tensors, *geometry), &sizes(tensors)));
        }
        _ => return None,
    };
    let tensors = &Vec::from_iter(kernel.buffers.iter().map(|buffer| tensor(&Part::whole(*buffer, layouts))));
    let (formula, scalars, positions) = (&kernel.formula, &kernel.scalars, over.range.clone());
    let compute = &Compute { formula, tensors, scalars, positions, geometry };
    let work = if matches!(action, Action::Expect(_)) { Work::Count(compute) } else { Work::Store(compute) };
    Some(write(work, &sizes(tensors)))
}

/// A kernel whose source differs between the runner and its worker is compiled again in every run.
#[test]
fn a_kernel_is_written_the_same_each_time() {
    use crate::plan::{Planned, Planner};
    use crate::suite::{Selection, Suite, find};

    let suite = Suite::gather(find(&[]).unwrap(), &Selection::default(), &Default::default()).unwrap();
    let device = crate::target::Table::builtin().synthetic_device("sm_90").unwrap();
    let (mut planner, mut seen) = (Planner::new(device.clone(), Default::default()), HashSet::new());
    let writers: [Writers; 3] = Default::default();
    for trial in &suite.all {
        let Planned::Run(prepared) = planner.plan(trial) else { continue };
        let [first, others @ ..] =
            writers.each_ref().map(|it| Vec::from_iter(it.kernels(&prepared.plan, &device).iter().map(|it| it.key)));
        assert!(others.iter().all(|keys| *keys == first), "{}", trial.name);
        seen.extend(first);
    }
    assert!(seen.len() > 200, "{}", seen.len());
}
