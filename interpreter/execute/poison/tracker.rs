//! Follows poison through a plan's steps.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use gpuspec_backends::Elem;

use super::groups::CopyGroups;
use super::history::{Derived, History, Written};
use super::map::{Candidate, Growth, PoisonMap};
use super::matches::{OpenMatches, PoisonMatches};
use super::pattern::Patterns;
use super::scanner::{Findings, PoisonScanner};
use crate::execute::protocol::{Halt, StepResult};
use crate::expr::{BufferId, Layout};
use crate::outcome::{Failure, Kind};
use crate::plan::model::{Action, Argument, Part, Plan, StepId};

pub(crate) struct PoisonTracker<'a> {
    layouts: &'a [Layout],
    /// How many passes came before this one.
    earlier_passes: usize,
    patterns: Patterns,
    maps: Vec<Arc<PoisonMap>>,
    groups: CopyGroups,
    /// Each buffer's type, which shapes its pattern.
    elems: Arc<[Elem]>,
    histories: Vec<History>,
    /// Some element of this pass was made from poison.
    has_derived: bool,
    found: Arc<Mutex<Findings>>,
    open: BTreeMap<StepId, PoisonMatches>,
}

impl<'a> PoisonTracker<'a> {
    pub fn new(plan: &'a Plan, earlier_passes: usize) -> PoisonTracker<'a> {
        let buffers = plan.buffers.len();
        let with_patterns = |patterns| PoisonTracker {
            layouts: &plan.buffers,
            earlier_passes,
            patterns,
            groups: CopyGroups::new(buffers),
            maps: vec![Arc::default(); buffers],
            elems: plan.buffers.iter().map(|layout| layout.elem).collect(),
            histories: vec![History::default(); buffers],
            has_derived: false,
            found: Arc::default(),
            open: BTreeMap::new(),
        };
        // The patterns must be chosen before the first is laid, so the whole plan is tried here.
        let mut tried = with_patterns(Patterns::new(plan.key, earlier_passes % 2 == 1, buffers));
        plan.steps_that_happen()
            .filter_map(|step| plan.action_on_device(step))
            .for_each(|action| tried.record(&action));
        tried.patterns.uniform_groups = tried.groups.uniform(&tried.elems);
        with_patterns(tried.patterns)
    }

    pub fn patterns(&self) -> Patterns {
        self.patterns.clone()
    }

    /// Notes what the device has been given.
    ///
    /// No write removes a candidate, because the write may have been lost, and finding that out is what poison is for.
    #[deny(clippy::wildcard_enum_match_arm)]
    pub fn record(&mut self, action: &Action) {
        if let Some(rows) = action.by_rows(self.layouts) {
            return rows.for_each(|row| self.record(&row));
        }
        match action {
            Action::Allocate { whole: part, contents: None, .. } | Action::Poison(part) => self.lay(part),
            Action::Copy { from, to, .. } => self.copy(from, to),
            Action::Free { buffer, .. } => self.maps[*buffer] = Arc::default(),
            // This step has searched every element, so later ones need not.
            Action::Expect(expectation) if expectation.sample.is_none() && expectation.part.is_whole(self.layouts) => {
                self.maps[expectation.part.buffer] = Arc::default();
            }
            Action::Allocate { whole: to, contents: Some(_), .. }
            | Action::Write { to, .. }
            | Action::Memset { to, .. }
            | Action::Compute { to, .. }
            | Action::Builtin { output: to, .. } => {
                self.histories[to.buffer].overwrite(to, Written::Wholly, self.layouts)
            }
            Action::Launch { writes, .. } => writes.iter().for_each(|part| self.lend(part)),
            Action::Cube { arguments, .. } => {
                arguments.iter().filter_map(Argument::part).for_each(|part| self.lend(part))
            }
            Action::Call(call) => call.arguments.iter().filter_map(Argument::part).for_each(|part| self.lend(part)),
            Action::Host { .. }
            | Action::Stream(_)
            | Action::Record { .. }
            | Action::Wait { .. }
            | Action::Graph { .. }
            | Action::Replay { .. }
            | Action::Sync(_)
            | Action::Expect(_)
            | Action::Assert(_)
            | Action::Bench { .. } => {}
        }
    }

    /// A source kernel or a call may write the part.
    fn lend(&mut self, part: &Part) {
        let written = self.histories[part.buffer].written;
        // It may add to floats in place, and so to their guard bytes. Only the second pattern of those shows that.
        if written != Written::Nothing && self.elems[part.buffer].is_float() {
            self.repeat_whole_step();
        }
        self.histories[part.buffer].overwrite(part, written.max(Written::Partly), self.layouts);
    }

    fn lay(&mut self, part: &Part) {
        self.histories[part.buffer].overwrite(part, Written::Nothing, self.layouts);
        if let Some(group) = self.patterns.uniform_groups[part.buffer] {
            return self.mark_whole(part.buffer, group);
        }
        let own = Candidate { buffer: part.buffer, shift: 0, grain: self.elems[part.buffer].size() };
        Arc::make_mut(&mut self.maps[part.buffer]).replace(part.bytes(self.layouts), own);
    }

    /// A copy that is lost leaves the destination's candidates, and one that happens brings the source's.
    fn copy(&mut self, from: &Part, to: &Part) {
        let History { written, derived } = self.histories[from.buffer].clone();
        self.histories[to.buffer].overwrite(to, written, self.layouts);
        if let Some(derived) = derived {
            self.histories[to.buffer].add(derived.copied(from, to, self.layouts));
        }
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
                let grain = candidate.grain.min(self.elems[to.buffer].size());
                let candidate = Candidate { shift: candidate.shift - distance, grain, ..candidate };
                growth = growth.and(Arc::make_mut(&mut self.maps[to.buffer]).add(moved, candidate));
            }
            growth
        });
    }

    /// Any byte of the buffer may hold its group's uniform poison.
    fn mark_whole(&mut self, buffer: BufferId, candidate: Candidate) {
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
            derived: self.derived(buffer),
            patterns: self.patterns.clone(),
            found: self.found.clone(),
        }
    }

    /// The current step must run under both patterns, as when it has judged elements without searching them.
    pub fn repeat_whole_step(&self) {
        self.found().matches.is_whole_step = true;
    }

    fn found(&self) -> MutexGuard<'_, Findings> {
        self.found.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// What the current step has matched in every pass. `earlier` is what the passes before this one left open at it.
    fn confirmed(&self, mut matches: PoisonMatches, earlier: Option<&PoisonMatches>) -> PoisonMatches {
        matches.searches = earlier.map_or(self.earlier_passes, |earlier| earlier.searches) + 1;
        if matches.searches > 1 {
            matches.keep_also_in(earlier);
        }
        matches
    }

    /// Ends a step, and gives its result in the light of the poison that it met.
    pub fn resolve_matches(&mut self, step: StepId, earlier: Option<&PoisonMatches>, result: StepResult) -> StepResult {
        let Findings { matches, derived } = std::mem::take(&mut *self.found());
        let derived = derived.map(|(buffer, element, origin)| {
            let [name, origin] = [buffer, origin].map(|buffer| &self.layouts[buffer].name);
            format!("element {element} of `{name}` was made from an element of `{origin}` that was never written")
        });
        match result {
            Ok(()) => {
                let matches = self.confirmed(matches, earlier);
                let certain = matches.certain(&self.patterns).next();
                if let Some(message) = certain.map(|buffer| matches.describe(buffer, self.layouts)).or(derived) {
                    return Err(Failure::new(Kind::Unwritten, message).into());
                }
                if !matches.is_empty() {
                    self.open.insert(step, matches);
                }
                Ok(())
            }
            Err(Halt::Failed(mut failure)) if matches!(failure.kind, Kind::Mismatch | Kind::Assert | Kind::Spec) => {
                // The step has failed anyway. A match of four bytes is rare enough to be named as the cause.
                let wide = |matches: &PoisonMatches| {
                    let wide = matches.pieces.keys().find(|(_, candidate)| candidate.grain >= 4);
                    wide.map(|(buffer, _)| matches.describe(*buffer, self.layouts))
                };
                if let Some(cause) = wide(&matches).or(derived) {
                    failure.message = format!("{cause}, so {}", failure.message);
                    failure.kind = Kind::Unwritten;
                } else if let Some(cause) = self.open.values().find_map(wide) {
                    failure.help = Some(format!("an earlier step met poison, which may be the cause: {cause}"));
                }
                Err(Halt::Failed(failure))
            }
            failed => failed,
        }
    }

    /// A handle that nothing wrote must not reach a driver, so a match of eight bytes fails the step before its call.
    pub fn refuse_wide_matches(&self) -> StepResult {
        let matches = &self.found().matches;
        match matches.pieces.keys().find(|(_, candidate)| candidate.grain == 8) {
            Some((buffer, _)) => Err(Failure::new(Kind::Unwritten, matches.describe(*buffer, self.layouts)).into()),
            None => Ok(()),
        }
    }

    /// Ends the search of a kernel's inputs, and gives the elements that are surely unwritten. That is no failure, as
    /// long as nothing reads what the kernel makes of them.
    pub fn resolve_inputs(&mut self, step: StepId, earlier: Option<&PoisonMatches>, searched: &[Part]) -> Vec<Derived> {
        let matches = std::mem::take(&mut *self.found()).matches;
        // Later steps need not search a buffer that had no poison at all.
        for part in searched.iter().filter(|part| part.is_whole(self.layouts)) {
            if matches.pieces.keys().all(|(buffer, _)| *buffer != part.buffer) {
                self.maps[part.buffer] = Arc::default();
            }
        }
        let mut matches = self.confirmed(matches, earlier);
        let certain: BTreeSet<BufferId> = matches.certain(&self.patterns).collect();
        let unwritten = |&origin: &BufferId| Derived { elements: matches.in_buffer(origin, self.layouts), origin };
        let unwritten = certain.iter().map(unwritten).collect();
        matches.pieces.retain(|(buffer, _), _| !certain.contains(buffer));
        if !matches.is_empty() {
            self.open.insert(step, matches);
        }
        unwritten
    }

    /// The step searches its inputs from the next pass on.
    pub fn put_off_search(&mut self, step: StepId) {
        self.open.insert(step, PoisonMatches::default());
    }

    /// Whether every element has had a step of gpuspec's own that should have written it.
    pub fn is_wholly_written(&self, buffer: BufferId) -> bool {
        self.histories[buffer].written == Written::Wholly
    }

    pub fn derived(&self, buffer: BufferId) -> Option<Arc<Derived>> {
        self.histories[buffer].derived.clone()
    }

    pub fn add_derived(&mut self, buffer: BufferId, derived: Derived) {
        self.has_derived |= !derived.elements.is_empty();
        self.histories[buffer].add(derived);
    }

    /// Earlier passes did not know of such elements, so every later step must be judged in full again.
    pub fn has_derived(&self) -> bool {
        self.has_derived
    }

    pub fn has_open_matches(&self) -> bool {
        !self.open.is_empty()
    }

    /// Ends the pass.
    pub fn take_open_matches(&mut self) -> OpenMatches {
        OpenMatches::after(self.earlier_passes + 1, std::mem::take(&mut self.open))
    }
}
