//! Searches what a kernel is about to read for poison.

use std::collections::BTreeMap;

use roaring::RoaringTreemap;

use super::spread::{self, Kernel};
use crate::execute::batches;
use crate::execute::judge::parts_read;
use crate::execute::ledger::Stored;
use crate::execute::memory::DeviceMemory;
use crate::execute::poison::{Derived, PoisonMatches, PoisonTracker};
use crate::execute::protocol::StepResult;
use crate::expr::{BufferId, Elements, Layout, Positions, View};
use crate::plan::model::{Action, Part, StepId};

/// Up to this size, an input is searched even if gpuspec's own steps have written all of it, in case one was lost.
const SMALL: u64 = 1 << 20;
const CHUNK_BYTES: u64 = 4 << 20;

/// What one formula or built-in kernel reads and writes.
pub(crate) struct KernelInputs<'a> {
    kernel: Kernel,
    pub inputs: Vec<Part>,
    pub output: &'a Part,
    is_on_stream: bool,
}

impl<'a> KernelInputs<'a> {
    /// `None` for any other action.
    pub fn of(action: &'a Action, layouts: &[Layout]) -> Option<KernelInputs<'a>> {
        let (kernel, inputs, output, stream) = match action {
            Action::Compute { to, kernel, stream, .. } => {
                let tree = kernel.reference();
                let inputs = parts_read(layouts, &[&tree], View::Reference, to.range.clone());
                (Kernel::Formula(tree), inputs, to, stream)
            }
            Action::Builtin { kernel, inputs, output, stream, .. } => {
                (Kernel::Builtin(*kernel), inputs.clone(), output, stream)
            }
            _ => return None,
        };
        Some(KernelInputs { kernel, inputs, output, is_on_stream: stream.is_some() })
    }

    pub fn suspects(&self, poison: &PoisonTracker<'_>, layouts: &[Layout]) -> Vec<Part> {
        self.inputs.iter().filter(|part| is_suspect(part, self.is_on_stream, poison, layouts)).cloned().collect()
    }

    /// Searches `suspects`, and gives the elements of the output that will be made from poison. The device must be idle,
    /// unless there are no suspects and nothing has been made from poison so far.
    pub fn derived(
        &self,
        suspects: &[Part],
        at: (StepId, Option<&PoisonMatches>),
        memory: &mut DeviceMemory<'_>,
        poison: &mut PoisonTracker<'_>,
    ) -> StepResult<Option<Derived>> {
        let unwritten = unwritten(suspects, at, memory, poison)?.into_iter().map(|found| (found.origin, found));
        let inherited = self.inputs.iter().filter_map(|it| Some((it.buffer, (*poison.derived(it.buffer)?).clone())));
        let (mut poisoned, mut origin) = (BTreeMap::<BufferId, RoaringTreemap>::new(), None);
        for (buffer, derived) in unwritten.chain(inherited) {
            *poisoned.entry(buffer).or_default() |= derived.elements;
            origin.get_or_insert(derived.origin);
        }
        let Some(origin) = origin else { return Ok(None) };
        Ok(Some(Derived {
            elements: spread::outputs(&self.kernel, &self.inputs, self.output, poisoned, memory)?,
            origin,
        }))
    }
}

/// Whether an input is worth a download.
pub(crate) fn is_suspect(part: &Part, is_on_stream: bool, poison: &PoisonTracker<'_>, layouts: &[Layout]) -> bool {
    let is_cheap = !is_on_stream && part.size(layouts) <= SMALL;
    poison.may_lie_in(part.buffer) && (!poison.is_wholly_written(part.buffer) || is_cheap)
}

/// The elements of these parts that are surely unwritten.
pub(crate) fn unwritten(
    suspects: &[Part],
    (step, earlier): (StepId, Option<&PoisonMatches>),
    memory: &mut DeviceMemory<'_>,
    poison: &mut PoisonTracker<'_>,
) -> StepResult<Vec<Derived>> {
    suspects.iter().try_for_each(|part| search(part, memory, poison))?;
    Ok(poison.resolve_inputs(step, earlier, suspects))
}

fn search(part: &Part, memory: &mut DeviceMemory<'_>, poison: &PoisonTracker<'_>) -> StepResult {
    let (elem, scanner) = (memory.layouts[part.buffer].elem, poison.scanner(part.buffer));
    let reach = CHUNK_BYTES / elem.size() as u64;
    for start in part.range.clone().step_by(reach as usize) {
        let range = start..part.range.end.min(start + reach);
        let held = Stored { elem, start, bytes: memory.download(&Part::flat(part.buffer, range.clone()))? };
        if !scanner.is_surely_clear(start, &held.bytes) {
            let scan = |at: &Positions| held.bits(at).map(|bits| drop(scanner.scan(at, &bits)));
            batches::fold(&Positions::Run(range), false, scan, |(), ()| ())?;
        }
    }
    Ok(())
}
