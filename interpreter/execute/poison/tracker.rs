//! Follows poison through a plan's steps.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use gpuspec_backends::Elem;

use super::groups::CopyGroups;
use super::map::{Candidate, Growth, PoisonMap};
use super::matches::{OpenMatches, PoisonMatches};
use super::pattern::Patterns;
use super::scanner::PoisonScanner;
use crate::execute::protocol::{Halt, StepResult};
use crate::expr::{BufferId, Layout};
use crate::outcome::{Failure, Kind};
use crate::plan::model::{Action, Part, Plan, StepId};

pub(crate) struct PoisonTracker<'a> {
    layouts: &'a [Layout],
    /// How many passes came before this one.
    earlier_passes: usize,
    patterns: Patterns,
    maps: Vec<Arc<PoisonMap>>,
    groups: CopyGroups,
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
            patterns: Patterns::new(plan.key, earlier_passes % 2 == 1, plan.buffers.len()),
            groups: CopyGroups::new(plan.buffers.len()),
            maps: vec![Arc::default(); plan.buffers.len()],
            elems: plan.buffers.iter().map(|layout| layout.elem).collect(),
            found: Arc::default(),
            open: BTreeMap::new(),
        };
        // The patterns must be chosen before the first is laid, so the whole plan is tried here.
        plan.all_steps().filter_map(|step| plan.action_on_device(step)).for_each(|action| tracker.record(&action));
        tracker.patterns.uniform_groups = tracker.groups.uniform();
        tracker.groups = CopyGroups::new(plan.buffers.len());
        tracker.maps.fill(Arc::default());
        tracker
    }

    pub fn patterns(&self) -> Patterns {
        self.patterns.clone()
    }

    /// Notes what the device has been given.
    ///
    /// No write removes a candidate, because the write may have been lost, and finding that out is what poison is for.
    #[deny(clippy::wildcard_enum_match_arm)]
    pub fn record(&mut self, action: &Action) {
        match action {
            Action::Allocate { whole: part, contents: None, .. } | Action::Poison(part) => self.lay(part),
            Action::Copy { from, to, .. } => self.copy(from, to),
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
    }

    fn lay(&mut self, part: &Part) {
        if let Some(group) = self.patterns.uniform_groups[part.buffer] {
            return self.mark_whole(part.buffer, group);
        }
        let own = Candidate { buffer: part.buffer, shift: 0 };
        Arc::make_mut(&mut self.maps[part.buffer]).replace(part.bytes(self.layouts), own);
    }

    /// A copy that is lost leaves the destination's candidates, and one that happens brings the source's.
    fn copy(&mut self, from: &Part, to: &Part) {
        if let Some(group) = self.patterns.uniform_groups[to.buffer] {
            if self.may_lie_in(from.buffer) {
                self.mark_whole(to.buffer, group);
            }
            return;
        }
        let (source, start) = (from.bytes(self.layouts), to.bytes(self.layouts).start);
        let distance = start as i64 - source.start as i64;
        self.groups.copy(from.buffer, to.buffer, || {
            let mut growth = Growth { work: self.maps[from.buffer].runs_in(source.clone()), most_candidates: 0 };
            for (candidate, bytes) in self.maps[from.buffer].stretches(source) {
                let moved = bytes.start.wrapping_add_signed(distance)..bytes.end.wrapping_add_signed(distance);
                let candidate = Candidate { shift: candidate.shift - distance, ..candidate };
                growth = growth.and(Arc::make_mut(&mut self.maps[to.buffer]).add(moved, candidate));
            }
            growth
        });
    }

    /// Any byte of the buffer may hold its group's uniform poison.
    fn mark_whole(&mut self, buffer: BufferId, group: BufferId) {
        let candidate = Candidate { buffer: group, shift: 0 };
        Arc::make_mut(&mut self.maps[buffer]).replace(0..self.layouts[buffer].bytes(), candidate);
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
            patterns: self.patterns.clone(),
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
                if let Some(buffer) = matches.buffers().find(|&buffer| self.is_certain(&matches, buffer)) {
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

    /// A result that is the same in every pass cannot match both patterns. One that varies from run to run could by
    /// chance, so the match must also cover eight random bytes, counted over the passes and over neighbouring elements.
    fn is_certain(&self, matches: &PoisonMatches, buffer: BufferId) -> bool {
        let passes = self.earlier_passes + 1;
        let neighbours = 8usize.div_ceil(passes * self.layouts[buffer].elem.size());
        // Neighbours in uniform poison are the same byte, so they add nothing.
        let is_uniform = self.patterns.uniform_groups[buffer].is_some();
        passes >= 2 && (neighbours == 1 || !is_uniform && matches.has_run(buffer, neighbours as u64))
    }

    pub fn has_open_matches(&self) -> bool {
        !self.open.is_empty()
    }

    /// Ends the pass.
    pub fn take_open_matches(&mut self) -> OpenMatches {
        OpenMatches::after(self.earlier_passes + 1, std::mem::take(&mut self.open))
    }
}
