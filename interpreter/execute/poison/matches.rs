//! The elements that were read back equal to their poison.

use std::collections::BTreeMap;

use roaring::{MultiOps, RoaringTreemap};

use super::map::Candidate;
use crate::expr::{BufferId, Layout};
use crate::plan::model::StepId;

/// What one step must look at again with the other pattern.
#[derive(Default)]
pub(crate) struct PoisonMatches {
    /// It has judged elements that nobody searched for poison.
    pub(super) is_whole_step: bool,
    /// Candidates are kept apart, because a right byte may well equal one of them in one pass and another in the next.
    pub(super) elements: BTreeMap<(BufferId, Candidate), RoaringTreemap>,
}

impl PoisonMatches {
    pub(super) fn is_empty(&self) -> bool {
        !self.is_whole_step && self.elements.is_empty()
    }

    pub(super) fn buffers(&self) -> impl Iterator<Item = BufferId> {
        self.elements.keys().map(|(buffer, _)| *buffer)
    }

    pub(super) fn in_buffer(&self, buffer: BufferId) -> RoaringTreemap {
        self.elements.iter().filter(|((other, _), _)| *other == buffer).map(|(_, elements)| elements).union()
    }

    /// This many elements in a row match.
    pub(super) fn has_run(&self, buffer: BufferId, length: u64) -> bool {
        let elements = self.in_buffer(buffer);
        elements.iter().any(|first| (first..first + length).all(|element| elements.contains(element)))
    }

    /// The matching elements of this buffer, if nothing else needs another look.
    pub fn only_in(&self, buffer: BufferId) -> Option<RoaringTreemap> {
        (!self.is_whole_step && self.buffers().all(|other| other == buffer)).then(|| self.in_buffer(buffer))
    }

    /// The elements that matched the same candidate in the earlier passes too.
    pub(super) fn also_in(mut self, earlier: Option<&PoisonMatches>) -> PoisonMatches {
        self.elements.retain(|key, elements| {
            *elements &= earlier.and_then(|earlier| earlier.elements.get(key)).unwrap_or(&RoaringTreemap::new());
            !elements.is_empty()
        });
        PoisonMatches { is_whole_step: false, ..self }
    }

    pub(super) fn describe(&self, buffer: BufferId, layouts: &[Layout]) -> String {
        let elements = self.in_buffer(buffer);
        let (name, first) = (&layouts[buffer].name, elements.min().unwrap_or(0));
        match elements.len() {
            1 => format!("element {first} of `{name}` was never written"),
            count => format!("{count} elements of `{name}` were never written; the first is {first}"),
        }
    }
}

/// What the passes so far have left for the next one.
pub(crate) struct OpenMatches {
    passes: usize,
    by_step: BTreeMap<StepId, PoisonMatches>,
}

impl OpenMatches {
    pub fn before_first_pass() -> OpenMatches {
        OpenMatches::after(0, BTreeMap::new())
    }

    pub(super) fn after(passes: usize, by_step: BTreeMap<StepId, PoisonMatches>) -> OpenMatches {
        OpenMatches { passes, by_step }
    }

    /// How many passes have run.
    pub fn passes(&self) -> usize {
        self.passes
    }

    pub fn needs_a_pass(&self) -> bool {
        self.passes == 0 || !self.by_step.is_empty()
    }

    pub fn needs_judging(&self, step: StepId) -> bool {
        self.passes == 0 || self.by_step.contains_key(&step)
    }

    pub fn of(&self, step: StepId) -> Option<&PoisonMatches> {
        self.by_step.get(&step)
    }
}
