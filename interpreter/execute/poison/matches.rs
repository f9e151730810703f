//! The elements that were read back equal to their poison.

use std::collections::BTreeMap;

use roaring::{MultiOps, RoaringTreemap};

use super::map::Candidate;
use super::pattern::Patterns;
use crate::expr::{BufferId, Layout};
use crate::plan::model::StepId;

/// What one step must look at again with the other pattern.
#[derive(Default)]
pub(crate) struct PoisonMatches {
    /// In how many passes the step has searched for poison.
    pub(super) searches: usize,
    /// It must run again whatever has matched.
    pub(super) is_whole_step: bool,
    /// The pieces that match, counted in their candidate's grain from the start of the buffer. Candidates are kept
    /// apart, because a right byte may well equal one of them in one pass and another in the next.
    pub(super) pieces: BTreeMap<(BufferId, Candidate), RoaringTreemap>,
}

impl PoisonMatches {
    pub(super) fn is_empty(&self) -> bool {
        !self.is_whole_step && self.pieces.is_empty()
    }

    /// The elements of this buffer that have a matching piece.
    pub(super) fn in_buffer(&self, buffer: BufferId, layouts: &[Layout]) -> RoaringTreemap {
        let elements =
            self.pieces.iter().filter(|((other, _), _)| *other == buffer).map(
                |((_, candidate), pieces)| match (layouts[buffer].elem.size() / candidate.grain) as u64 {
                    1 => pieces.clone(),
                    in_element => pieces.iter().map(|piece| piece / in_element).collect(),
                },
            );
        elements.union()
    }

    /// The matching elements of this buffer, if nothing else needs another look.
    pub fn only_in(&self, buffer: BufferId, layouts: &[Layout]) -> Option<RoaringTreemap> {
        let is_alone = !self.is_whole_step && self.pieces.keys().all(|(other, _)| *other == buffer);
        is_alone.then(|| self.in_buffer(buffer, layouts))
    }

    /// Keeps the pieces that matched the same candidate in the earlier passes too.
    pub(super) fn keep_also_in(&mut self, earlier: Option<&PoisonMatches>) {
        self.is_whole_step = false;
        self.pieces.retain(|key, pieces| {
            *pieces &= earlier.and_then(|earlier| earlier.pieces.get(key)).unwrap_or(&RoaringTreemap::new());
            !pieces.is_empty()
        });
    }

    /// The buffers whose matches are surely poison, perhaps more than once.
    ///
    /// A result that is the same in every pass cannot match both patterns. One that varies from run to run could by
    /// chance, so the match must also cover eight random bytes, counted over the passes and over neighbouring pieces.
    pub(super) fn certain(&self, patterns: &Patterns) -> impl Iterator<Item = BufferId> {
        let is_certain = |((buffer, candidate), pieces): (&(BufferId, Candidate), &RoaringTreemap)| {
            let neighbours = 8usize.div_ceil(self.searches * candidate.grain) as u64;
            let has_run = || pieces.iter().any(|first| (first..first + neighbours).all(|piece| pieces.contains(piece)));
            // Neighbours in uniform poison are the same byte, so they add nothing.
            let is_enough = neighbours == 1 || patterns.uniform_groups[*buffer].is_none() && has_run();
            is_enough.then_some(*buffer)
        };
        self.pieces.iter().filter(|_| self.searches >= 2).filter_map(is_certain)
    }

    pub(super) fn describe(&self, buffer: BufferId, layouts: &[Layout]) -> String {
        let elements = self.in_buffer(buffer, layouts);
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
