//! One pass through a plan's steps, and the passes that a check needs.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};

use gpuspec_backends::source::Compiled;
use gpuspec_backends::{Allocation, Stream, Tensor};

use super::batches;
use super::clock::Timed;
use super::ledger::Ledger;
use super::poison::{Doubts, Lookout, Poison};
use super::protocol::{Halt, Job, StepResult};
use super::staging::Staging;
use crate::expr::{BufferId, View};
use crate::outcome::Kind;
use crate::outcome::{Failure, Outcome};
use crate::plan::model::{Action, Fails, GUARD_BYTES, Part, Plan, Sabotage};

/// What a worker keeps from check to check.
pub(super) struct WorkerState {
    // Declared first so that it is dropped first: it must not outlive the device.
    pub staging: Staging,
    pub device: Timed,
}

pub(super) struct BufferState {
    pub allocation: Allocation,
    pub poisons: Arc<Vec<Poison>>,
    /// Copies have brought it more poisons than are listed.
    pub has_unlisted_poison: bool,
    /// The step that an overrun is laid to.
    pub last_launch: usize,
    /// A WGSL kernel has had it.
    pub is_word_addressed: bool,
}

impl BufferState {
    pub fn may_hold_poison(&self) -> bool {
        self.has_unlisted_poison || !self.poisons.is_empty()
    }
}

#[derive(Clone, Copy)]
pub(super) enum Purpose<'a> {
    Judge,
    /// Runs with the other poison, and judges again the steps that had these doubts.
    SettleDoubts(&'a BTreeMap<usize, Doubts>),
    /// Only gets the buffers to where a `bench` can be timed.
    Time,
}

pub(super) struct Pass<'a> {
    pub plan: &'a Plan,
    pub kernels: &'a [Option<Arc<Compiled>>],
    pub rig: &'a mut WorkerState,
    announce: &'a dyn Fn(usize),
    pub purpose: Purpose<'a>,
    pub buffers: Vec<Option<BufferState>>,
    pub streams: Vec<Stream>,
    /// Work may be running on a stream.
    pub is_streaming: bool,
    pub ledger: Ledger,
    /// References are kept only for the steps before the last that reads one.
    references_until: usize,
    pub step: usize,
    /// The current step's doubts.
    pub doubts: Arc<Mutex<Doubts>>,
    /// By step.
    pub all_doubts: BTreeMap<usize, Doubts>,
}

pub(super) fn run(job: &Job, rig: &mut WorkerState, announce: &dyn Fn(usize)) -> Outcome {
    let mut passes = || {
        let info = rig.device.info();
        if (info.integrated || !info.hardware) && batches::reserve(job.plan.bytes()).is_err() {
            return Err(Halt::Skipped(format!(
                "its buffers need {}, more than the host has free",
                bytesize::ByteSize(job.plan.bytes())
            )));
        }
        // Nothing runs after such a step, and a floor must still be held to.
        if job.plan.steps.last().and_then(|step| step.fails.as_ref()).is_some_and(Fails::ends_the_check) {
            super::bench::time_all(job, rig, announce)?;
        }
        let doubts = Pass::through(job, rig, announce, Purpose::Judge, |pass| {
            pass.judge_all().map(|()| std::mem::take(&mut pass.all_doubts))
        })?;
        if !doubts.is_empty() {
            Pass::through(job, rig, announce, Purpose::SettleDoubts(&doubts), Pass::judge_all)?;
        }
        super::bench::time_all(job, rig, announce)
    };
    match passes() {
        Ok(benches) => Outcome::Passed(benches),
        Err(Halt::Skipped(reason)) => Outcome::Skipped(reason),
        Err(Halt::Failed(failure)) => Outcome::Failed(failure),
    }
}

impl<'a> Pass<'a> {
    /// Does `work` in a fresh pass, with a deadline of its own, and frees the buffers after it.
    pub fn through<T>(
        job: &'a Job,
        rig: &'a mut WorkerState,
        announce: &'a dyn Fn(usize),
        purpose: Purpose<'a>,
        work: impl FnOnce(&mut Pass<'a>) -> StepResult<T>,
    ) -> StepResult<T> {
        let plan = &job.plan;
        let reads_reference = |action: &Action| action.trees().iter().any(|tree| tree.reads_view(View::Reference));
        rig.device.clock.restart();
        let mut pass = Pass {
            plan,
            kernels: &job.kernels,
            rig,
            announce,
            purpose,
            buffers: plan.buffers.iter().map(|_| None).collect(),
            streams: Vec::new(),
            is_streaming: false,
            ledger: Ledger::new(&plan.buffers),
            references_until: plan.steps.iter().rposition(|step| reads_reference(&step.action)).unwrap_or(0),
            step: 0,
            doubts: Arc::default(),
            all_doubts: BTreeMap::new(),
        };
        match work(&mut pass) {
            Err(Halt::Failed(failure)) if failure.spoils_worker => Err(Halt::Failed(failure)),
            result => {
                announce(plan.steps.len());
                match (pass.rig.device.call(|device| device.release_all()), result) {
                    (Err(Halt::Skipped(_)), Err(earlier)) => Err(earlier),
                    (released, result) => released.and(result),
                }
            }
        }
    }

    pub fn is_second(&self) -> bool {
        matches!(self.purpose, Purpose::SettleDoubts(_))
    }

    pub fn state(&mut self, buffer: BufferId) -> &mut BufferState {
        self.buffers[buffer].as_mut().expect("a plan allocates a buffer before it names it")
    }

    pub fn lookout(&mut self, buffer: BufferId) -> Lookout {
        let has_unlisted_poison = self.state(buffer).has_unlisted_poison;
        if has_unlisted_poison {
            self.doubt_whole_step();
        }
        Lookout {
            buffer,
            poisons: self.state(buffer).poisons.clone(),
            has_unlisted_poison,
            doubts: self.doubts.clone(),
        }
    }

    pub fn doubt_whole_step(&self) {
        self.doubts.lock().unwrap_or_else(PoisonError::into_inner).is_whole = true;
    }

    pub fn tensor(&self, part: &Part) -> Tensor {
        let (layouts, state) = (
            &self.plan.buffers,
            self.buffers[part.buffer].as_ref().expect("a plan allocates a buffer before it names it"),
        );
        let elem = layouts[part.buffer].elem;
        Tensor {
            allocation: state.allocation,
            offset: GUARD_BYTES + part.range.start * elem.size() as u64,
            elem,
            shape: part.shape(layouts),
        }
    }

    fn judge_all(&mut self) -> StepResult {
        for index in 0..self.plan.steps.len() {
            let step = &self.plan.steps[index];
            if step.fails.as_ref().is_some_and(Fails::ends_the_check) {
                // Nothing can be asked of the device after this step, so all that is open is settled before it.
                if !self.all_doubts.is_empty() && !self.is_second() {
                    break;
                }
                if !(self.is_streaming && matches!(step.action, Action::Sync(_))) {
                    self.wait_for_streams()?;
                    self.check_guards()?;
                }
                self.rig.device.clock.restart();
            }
            match self.run_step(index) {
                // A write that went astray is the cause, and a wrong value only its effect.
                Err(Halt::Failed(failure))
                    if matches!(failure.kind, Kind::Mismatch | Kind::Unwritten | Kind::Assert) =>
                {
                    return Err(self.overrun_or(Halt::Failed(failure)));
                }
                Err(skip @ Halt::Skipped(_)) => return Err(self.overrun_or(skip)),
                result => result?,
            }
        }
        self.wait_for_streams()?;
        (self.announce)(self.plan.steps.len());
        self.rig.device.call(|device| device.sync(None))?;
        self.check_guards()
    }

    /// A check that ends early still answers for the work so far. Only a failure can replace its reason.
    fn overrun_or(&mut self, halt: Halt) -> Halt {
        (self.announce)(self.plan.steps.len());
        match self.wait_for_streams().and_then(|()| self.check_guards()) {
            Err(failure @ Halt::Failed(_)) => failure,
            _ => halt,
        }
    }

    /// What goes wrong in this wait belongs to the step before, not to the one that is about to begin.
    pub fn wait_for_streams(&mut self) -> StepResult {
        if std::mem::take(&mut self.is_streaming) {
            self.rig.device.call(|device| device.sync(None)).map_err(|halt| halt.in_step(self.step))?;
        }
        Ok(())
    }

    pub fn run_step(&mut self, index: usize) -> StepResult {
        let step = &self.plan.steps[index];
        let is_on_stream = step.action.stream().is_some() && step.fails.is_none();
        if !is_on_stream && !matches!(step.action, Action::Sync(_)) {
            self.wait_for_streams()?;
        }
        self.step = index;
        (self.announce)(index);
        let mut result = self.sabotage().and_then(|()| self.act(&step.action));
        self.is_streaming |= is_on_stream;
        let gave_work = !matches!(
            step.action,
            Action::Expect(_) | Action::Assert(_) | Action::Sync(_) | Action::Stream | Action::Bench(_)
        );
        if gave_work && !is_on_stream {
            result = result.and_then(|()| self.rig.device.call(|device| device.sync(None)));
        }
        let doubts = std::mem::take(&mut *self.doubts.lock().unwrap_or_else(PoisonError::into_inner));
        let result = match (&step.fails, self.weigh_doubts(result, doubts)) {
            (Some(fails), Err(Halt::Failed(failure)))
                if !fails.ends_the_check() && fails.matches(failure.kind, &failure.message) =>
            {
                Ok(())
            }
            (Some(fails), Ok(())) if !self.is_uncompiled(&step.action) => Err(Failure::new(
                Kind::Assert,
                format!("this step must fail with `{}`, and it succeeded", fails.kind.name()),
            )
            .into()),
            (_, result) => result,
        };
        result.map_err(|halt| halt.in_step(index))
    }

    /// The runner has already seen this launch fail to compile, as it must.
    fn is_uncompiled(&self, action: &Action) -> bool {
        matches!(action, Action::Launch { kernel, .. } if self.kernels[*kernel].is_none())
    }

    /// Does the step on the device, and then in the host's books.
    fn act(&mut self, action: &Action) -> StepResult {
        let is_omitted =
            matches!(&self.plan.sabotage, Some(Sabotage::Omit(steps)) if steps.binary_search(&self.step).is_ok());
        if !is_omitted {
            self.issue(action)?;
        }
        let keeps_references = self.step < self.references_until;
        match action {
            Action::Allocate { buffer, contents } => self.allocate(*buffer, contents.as_ref(), is_omitted)?,
            Action::Write { to, data, stream } => {
                if action.trees().iter().any(|tree| tree.reads_view(View::Got)) {
                    self.wait_for_streams()?;
                }
                let prepared = self.prepare(to, data)?;
                if !is_omitted {
                    self.upload(to, &prepared, self.stream(*stream))?;
                }
                self.ledger.give(to, prepared.source);
            }
            Action::Memset { to, byte, .. } => self.ledger.give_byte(to, *byte),
            Action::Copy { from, to, .. } => {
                self.ledger.copy(from, to);
                self.carry_poison(from, to);
            }
            Action::Poison(part) => {
                self.poison(part)?;
                self.ledger.forget(part);
            }
            Action::Compute { to, kernel, .. } if keeps_references => self.ledger.compute(to, &kernel.reference()),
            Action::Builtin { kernel, parts, .. } if keeps_references => self.ledger.builtin(*kernel, parts),
            Action::Stream => self.streams.push(self.rig.device.call(|device| device.create_stream())?),
            Action::Expect(expectation) => {
                if self.judges_this_step() {
                    self.expect(expectation)?;
                }
                // This step answers for every element, so later ones need not look for poison.
                let Part { buffer, range } = &expectation.part;
                if expectation.sample.is_none() && *range == (0..self.plan.buffers[*buffer].elements()) {
                    let state = self.state(*buffer);
                    (state.poisons, state.has_unlisted_poison) = (Arc::default(), false);
                }
            }
            Action::Assert(assertion) if self.judges_this_step() => self.assert(assertion)?,
            _ => {}
        }
        Ok(())
    }

    fn judges_this_step(&self) -> bool {
        match self.purpose {
            Purpose::Judge => true,
            Purpose::SettleDoubts(doubts) => doubts.contains_key(&self.step),
            Purpose::Time => false,
        }
    }

    pub fn stream(&self, stream: Option<usize>) -> Option<Stream> {
        stream.map(|index| self.streams[index])
    }
}
