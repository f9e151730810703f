//! When a pass searches the inputs of formulas and built-in kernels for poison.
//!
//! Nothing can be searched in the middle of a replay. So an input that the graph goes on to write is searched before
//! the replay, and all that it leaves as it was is searched after it.

use std::ops::Range;

use super::{Pass, Purpose};
use crate::execute::kernel_inputs::{KernelInputs, is_suspect, unwritten};
use crate::execute::poison::{Derived, OpenMatches};
use crate::execute::protocol::StepResult;
use crate::expr::BufferId;
use crate::outcome::{Failure, Kind};
use crate::plan::model::{Action, InGraph, Part, Step};

impl Pass<'_> {
    /// What a formula or a built-in kernel is about to make from poison, and in which buffer.
    pub(super) fn follow_poison(&mut self, step: &Step, action: &Action) -> StepResult<Option<(BufferId, Derived)>> {
        let Purpose::Judge(open) = self.purpose else { return Ok(None) };
        if let Action::Replay { steps, .. } = action {
            return self.search_before_replay(step, steps, open).map(|()| None);
        }
        let happens = step.fails.is_none() && step.in_graph != Some(InGraph::Captured);
        let Some(kernel) = KernelInputs::of(action, &self.plan.buffers).filter(|_| happens) else { return Ok(None) };
        let suspects =
            kernel.suspects(&self.poison, &self.plan.buffers).into_iter().filter(|_| open.needs_judging(step.id));
        let suspects: Vec<Part> = suspects.flat_map(|part| self.left_alone(part, step)).collect();
        if (suspects.is_empty() && !self.poison.has_derived()) || !self.settle_for_search(step, open)? {
            return Ok(None);
        }
        let derived = kernel.derived(&suspects, (step.id, open.of(step.id)), &mut self.memory, &mut self.poison)?;
        Ok(derived.map(|derived| (kernel.output.buffer, derived)))
    }

    /// Nothing follows poison through the later executions of a `sustain`, so they must have none to spread. The block
    /// has run once, and the device is idle.
    pub(super) fn refuse_poison_in_sustain(&mut self, block: &Step, open: &OpenMatches) -> StepResult {
        let layouts = &self.plan.buffers;
        let steps = block.effects().steps.iter().flat_map(|step| std::iter::once(step).chain(step.effects().steps));
        let inputs = Vec::from_iter(steps.flat_map(|step| match &step.action {
            Action::Copy { from, .. } => vec![from.clone()],
            action => KernelInputs::of(action, layouts).map(|kernel| kernel.inputs).unwrap_or_default(),
        }));
        let is_searched = |part: &&Part| open.needs_judging(block.id) && is_suspect(part, false, &self.poison, layouts);
        let suspects = Vec::from_iter(inputs.iter().filter(is_searched).flat_map(Part::rows));
        let found = unwritten(&suspects, (block.id, open.of(block.id)), &mut self.memory, &mut self.poison)?;
        let derived = inputs.iter().filter_map(|part| {
            let derived = self.poison.derived(part.buffer)?;
            let is_read = derived.elements.iter().any(|element| part.range.contains(&element));
            is_read.then_some(derived.origin)
        });
        let Some(origin) = found.iter().map(|found| found.origin).chain(derived).next() else { return Ok(()) };
        let message = format!("this `sustain` can read elements of `{}` that were never written", layouts[origin].name);
        let help = Some("give that buffer data before the block, as with `fill=0`".to_owned());
        Err(Failure { help, ..Failure::new(Kind::Unwritten, message) }.into())
    }

    /// What it finds is marked as made from poison itself, which the graph's steps then inherit or write over.
    fn search_before_replay(&mut self, replay: &Step, steps: &[Step], open: &OpenMatches) -> StepResult {
        self.replayed_writes.clear();
        for step in steps {
            for part in step.effects().writes {
                self.replayed_writes.entry(part.buffer).or_default().insert(part.range.clone(), step.id);
            }
        }
        let mut suspects: Vec<Part> = Vec::new();
        for step in steps.iter().filter(|_| open.needs_judging(replay.id)) {
            let Some(kernel) = KernelInputs::of(&step.action, &self.plan.buffers) else { continue };
            for part in kernel.suspects(&self.poison, &self.plan.buffers) {
                let is_written_over = self.left_alone(part.clone(), step) != [part.clone()];
                suspects.extend((is_written_over && !suspects.contains(&part)).then_some(part));
            }
        }
        if !suspects.is_empty() && self.settle_for_search(replay, open)? {
            for found in unwritten(&suspects, (replay.id, open.of(replay.id)), &mut self.memory, &mut self.poison)? {
                self.poison.add_derived(found.origin, found);
            }
        }
        Ok(())
    }

    /// The pieces of a step's input that the rest of its replay does not write. With no replay, that is all of it.
    fn left_alone(&self, input: Part, step: &Step) -> Vec<Part> {
        let writes = self.replayed_writes.get(&input.buffer).filter(|_| step.in_graph.is_some());
        let later = writes.into_iter().flatten().filter(|(_, last)| **last >= step.id);
        let without = |pieces: Vec<Range<u64>>, (written, _): (&Range<u64>, _)| {
            let sides = |it: Range<u64>| [it.start..it.end.min(written.start), it.start.max(written.end)..it.end];
            pieces.into_iter().flat_map(sides).filter(|side| !side.is_empty()).collect()
        };
        later.fold(vec![input.range], without).into_iter().map(|range| Part::flat(input.buffer, range)).collect()
    }

    /// Waits for the device, or else says that the search is left to the next pass.
    fn settle_for_search(&mut self, step: &Step, open: &OpenMatches) -> StepResult<bool> {
        // A wait here would hide a fault in the order of streams, so the first pass is left as the spec has it.
        if self.order.is_busy() && open.passes() == 0 {
            self.poison.put_off_search(step.id);
            return Ok(false);
        }
        self.finish_streams()?;
        (self.announce)(step.id);
        Ok(true)
    }
}
