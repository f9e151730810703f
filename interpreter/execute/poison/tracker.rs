//! Follows poison through a plan's steps.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use gpuspec_backends::Elem;

use super::map::{Candidate, Growth, PoisonMap};
use super::matches::{OpenMatches, PoisonMatches};
use super::pattern::Patterns;
use super::scanner::PoisonScanner;
use crate::execute::protocol::{Halt, StepResult};
use crate::expr::{BufferId, Layout};
use crate::outcome::{Failure, Kind};
use crate::plan::model::{Action, Part, Plan, StepId};

/// Copies add candidates, and each must be searched for in all that is read. A plan whose copies would pass either of
/// these limits gets uniform poison, which has one candidate however it is copied.
const MOST_CANDIDATES: usize = 16;
const MOST_WORK: usize = 1 << 18;

/// The one candidate of uniform poison.
const UNIFORM: Candidate = Candidate { buffer: 0, shift: 0 };

pub(crate) struct PoisonTracker<'a> {
    layouts: &'a [Layout],
    /// How many passes came before this one.
    earlier_passes: usize,
    patterns: Patterns,
    maps: Vec<Arc<PoisonMap>>,
    /// Each buffer's type, which shapes its pattern.
    elems: Arc<[Elem]>,
    /// What the scanners have found in the current step.
    found: Arc<Mutex<PoisonMatches>>,
    open: BTreeMap<StepId, PoisonMatches>,
}

impl<'a> PoisonTracker<'a> {
    pub fn new(plan: &'a Plan, earlier_passes: usize) -> PoisonTracker<'a> {
        let mut tracker = PoisonTracker {
            layouts: &plan.buffers,
            earlier_passes,
            patterns: Patterns::new(plan.key, earlier_passes % 2 == 1),
            maps: vec![Arc::default(); plan.buffers.len()],
            elems: plan.buffers.iter().map(|layout| layout.elem).collect(),
            found: Arc::default(),
            open: BTreeMap::new(),
        };
        // The patterns must be chosen before the first is laid, so the whole plan is tried here.
        let mut growth = Growth::default();
        tracker.patterns.is_uniform = plan.all_steps().filter_map(|step| plan.action_on_device(step)).any(|action| {
            growth = growth.and(tracker.record(&action));
            growth.most_candidates > MOST_CANDIDATES || growth.work > MOST_WORK
        });
        tracker.maps.fill(Arc::default());
        tracker
    }

    pub fn patterns(&self) -> Patterns {
        self.patterns
    }

    /// Notes what the device has been given.
    ///
    /// No write removes a candidate, because the write may have been lost, and finding that out is what poison is for.
    #[deny(clippy::wildcard_enum_match_arm)]
    pub fn record(&mut self, action: &Action) -> Growth {
        match action {
            Action::Allocate { whole: part, contents: None, .. } | Action::Poison(part) => self.lay(part),
            Action::Copy { from, to, .. } => return self.copy(from, to),
            Action::Free(buffer) => self.maps[*buffer] = Arc::default(),
            // This step has searched every element, so later ones need not.
            Action::Expect(expectation) if expectation.sample.is_none() && expectation.part.is_whole(self.layouts) => {
                self.maps[expectation.part.buffer] = Arc::default();
            }
            Action::Allocate { contents: Some(_), .. }
            | Action::Write { .. }
            | Action::Memset { .. }
            | Action::Compute { .. }
            | Action::Builtin { .. }
            | Action::Launch { .. }
            | Action::Stream
            | Action::Sync(_)
            | Action::Expect(_)
            | Action::Assert(_)
            | Action::Bench { .. } => {}
        }
        Growth::default()
    }

    fn lay(&mut self, part: &Part) {
        if self.patterns.is_uniform {
            return self.mark_whole(part.buffer);
        }
        let own = Candidate { buffer: part.buffer, shift: 0 };
        Arc::make_mut(&mut self.maps[part.buffer]).replace(part.bytes(self.layouts), own);
    }

    /// A copy that is lost leaves the destination's candidates, and one that happens brings the source's.
    fn copy(&mut self, from: &Part, to: &Part) -> Growth {
        if self.patterns.is_uniform {
            if self.may_lie_in(from.buffer) {
                self.mark_whole(to.buffer);
            }
            return Growth::default();
        }
        let (source, start) = (from.bytes(self.layouts), to.bytes(self.layouts).start);
        let distance = start as i64 - source.start as i64;
        let mut growth = Growth { work: self.maps[from.buffer].runs_in(source.clone()), most_candidates: 0 };
        for (candidate, bytes) in self.maps[from.buffer].stretches(source) {
            let moved = bytes.start.wrapping_add_signed(distance)..bytes.end.wrapping_add_signed(distance);
            let candidate = Candidate { shift: candidate.shift - distance, ..candidate };
            growth = growth.and(Arc::make_mut(&mut self.maps[to.buffer]).add(moved, candidate));
        }
        growth
    }

    fn mark_whole(&mut self, buffer: BufferId) {
        Arc::make_mut(&mut self.maps[buffer]).replace(0..self.layouts[buffer].bytes(), UNIFORM);
    }

    pub fn may_lie_in(&self, buffer: BufferId) -> bool {
        !self.maps[buffer].is_empty()
    }

    /// For the buffer as it is now. What it finds counts for the step that is under way at the time.
    pub fn scanner(&self, buffer: BufferId) -> PoisonScanner {
        PoisonScanner {
            buffer,
            elems: self.elems.clone(),
            map: self.maps[buffer].clone(),
            patterns: self.patterns,
            found: self.found.clone(),
        }
    }

    /// The current step has judged elements without searching them, so it must be judged under both patterns.
    pub fn repeat_whole_step(&self) {
        self.found().is_whole_step = true;
    }

    fn found(&self) -> MutexGuard<'_, PoisonMatches> {
        self.found.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Ends a step, and gives its result in the light of the poison that it met. `earlier` is what the passes before
    /// this one left open at it.
    pub fn resolve_matches(&mut self, step: StepId, earlier: Option<&PoisonMatches>, result: StepResult) -> StepResult {
        let mut matches = std::mem::take(&mut *self.found());
        let size = |buffer: BufferId| self.layouts[buffer].elem.size();
        match result {
            Ok(()) => {
                if self.earlier_passes > 0 {
                    matches = matches.also_in(earlier);
                }
                let is_certain = |&buffer: &BufferId| self.earlier_passes + 1 >= passes_to_be_certain(size(buffer));
                if let Some(buffer) = matches.buffers().find(is_certain) {
                    return Err(Failure::new(Kind::Unwritten, matches.describe(buffer, self.layouts)).into());
                }
                if !matches.is_empty() {
                    self.open.insert(step, matches);
                }
                Ok(())
            }
            Err(Halt::Failed(mut failure)) if matches!(failure.kind, Kind::Mismatch | Kind::Assert | Kind::Spec) => {
                // The step has failed anyway. A match of four bytes is rare enough to be named as the cause.
                if let Some(buffer) = matches.buffers().find(|&buffer| size(buffer) >= 4) {
                    failure.message = format!("{}, so {}", matches.describe(buffer, self.layouts), failure.message);
                    failure.kind = Kind::Unwritten;
                }
                Err(Halt::Failed(failure))
            }
            failed => failed,
        }
    }

    pub fn has_open_matches(&self) -> bool {
        !self.open.is_empty()
    }

    /// Ends the pass.
    pub fn take_open_matches(&mut self) -> OpenMatches {
        OpenMatches::after(self.earlier_passes + 1, std::mem::take(&mut self.open))
    }
}

/// A result that is the same in every pass cannot match both patterns, so two passes settle it. One that varies from
/// run to run could by chance, so a narrow element must go on matching until it has done so in eight bytes.
fn passes_to_be_certain(size: usize) -> usize {
    (8 / size).max(2)
}
