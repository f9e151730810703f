//! One pass through a plan's steps.

mod derived;

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;

use super::issue::Issuer;
use super::judge::{self, Judge, Readings};
use super::ledger::{Ledger, Origin, Upload};
use super::memory::{DeviceMemory, WorkerState};
use super::order::{Order, Pace};
use super::poison::{OpenMatches, PoisonTracker};
use super::protocol::{Closing, Halt, Job, StepResult};
use super::{bench, printed, sabotage, vacuous};
use crate::expr::{BufferId, EvalError, Tree};
use crate::outcome::{Bench, Failure, Kind, Probe, WorstError};
use crate::plan::effects::{Effects, Queue};
use crate::plan::model::{Action, Data, InGraph, Part, Plan, Step, StepId, Timing};

#[derive(Clone, Copy)]
pub(super) enum Purpose<'a> {
    /// Judges the steps that the earlier passes have left open: at first, all of them.
    Judge(&'a OpenMatches),
    /// Judges nothing, and only brings the buffers to where a `bench` can be timed.
    Time,
    /// Judges only with damage planted, to see what each step notices.
    Survey,
}

pub(super) struct Pass<'a> {
    plan: &'a Plan,
    purpose: Purpose<'a>,
    wants_held: bool,
    announce: &'a dyn Fn(StepId),
    order: Order,
    issuer: Issuer<'a>,
    memory: DeviceMemory<'a>,
    ledger: Ledger,
    poison: PoisonTracker<'a>,
    /// The last step that left work on a stream. An error that shows in a later wait is reported there.
    last_on_stream: StepId,
    /// The conditions that have held without reading the device.
    vacuous: BTreeSet<StepId>,
    probes: Vec<Probe>,
    pub worst_errors: Vec<(StepId, WorstError)>,
    /// The timing of each `sustain` so far, with its step.
    pub sustained: Vec<(StepId, Bench)>,
    /// Whether the steps at hand are those of a block that may be repeated, and the data that the last such block gave.
    is_in_timed_block: bool,
    timed_uploads: HashMap<StepId, Origin>,
    /// What the `as=` of each of those holds.
    counts: HashMap<BufferId, u64>,
    /// The ranges of each buffer that the last replay may write, each with the last of its steps that does.
    replayed_writes: HashMap<BufferId, HashMap<Range<u64>, StepId>>,
}

impl<'a> Pass<'a> {
    /// Does `work` in a fresh pass, with a deadline of its own, and frees the buffers after it.
    pub fn through<T>(
        job: &'a Job,
        worker: &'a mut WorkerState,
        announce: &'a dyn Fn(StepId),
        purpose: Purpose<'a>,
        work: impl FnOnce(&mut Pass<'a>) -> StepResult<T>,
    ) -> StepResult<T> {
        let plan = &job.plan;
        let poison = PoisonTracker::new(plan, if let Purpose::Judge(open) = purpose { open.passes() } else { 0 });
        worker.device.clock.restart();
        let mut pass = Pass {
            plan,
            purpose,
            wants_held: job.wants_held,
            announce,
            order: Order::new(Pace::StepByStep),
            issuer: Issuer::new(job, !matches!(purpose, Purpose::Time)),
            memory: DeviceMemory::new(&plan.buffers, worker, poison.patterns()),
            ledger: Ledger::new(plan, &|_| !matches!(purpose, Purpose::Time)),
            poison,
            last_on_stream: 0,
            vacuous: BTreeSet::new(),
            probes: Vec::new(),
            worst_errors: Vec::new(),
            sustained: Vec::new(),
            is_in_timed_block: false,
            timed_uploads: HashMap::new(),
            counts: HashMap::new(),
            replayed_writes: HashMap::new(),
        };
        match work(&mut pass) {
            Err(Halt::Failed(failure)) if failure.spoils_worker => Err(Halt::Failed(failure)),
            result => {
                announce(Closing::Release.id(plan));
                match (pass.memory.call(|device| device.release_all()), result) {
                    (Err(Halt::Skipped(_)), Err(earlier)) => Err(earlier),
                    (released, result) => released.and(result),
                }
            }
        }
    }

    /// Gives the poison matches that another pass must look at. Without `sustains`, each such block runs once.
    pub fn judge_all(&mut self, sustains: bool) -> StepResult<OpenMatches> {
        for step in &self.plan.steps {
            if step.ends_the_check() {
                // The worker will not outlive this step, so the rates, the open matches and the guard bytes are settled first.
                bench::hold_to_floors(&self.sustained)?;
                if self.poison.has_open_matches() {
                    break;
                }
                // Unless it is a `sync` that must report the fault of the work that is running.
                if !(self.order.is_busy() && matches!(step.effects().queue, Queue::Wait(_))) {
                    self.finish_streams()?;
                    self.memory.check_all_guard_bytes()?;
                }
                self.memory.restart_clock();
            }
            match self.run_step(step) {
                // A write that went astray is the cause, and a wrong value only its effect.
                Err(Halt::Failed(failure)) if failure.kind.is_wrong_result() => {
                    return Err(self.overrun_or(Halt::Failed(failure)));
                }
                Err(skip @ Halt::Skipped(_)) => return Err(self.overrun_or(skip)),
                result => result?,
            }
            self.sustain(step, sustains)?;
        }
        self.finish_streams()?;
        (self.announce)(Closing::Wait.id(self.plan));
        self.memory.wait()?;
        self.memory.check_all_guard_bytes()?;
        if let Some(step) = vacuous::first_vacuous(self.plan, |step| self.vacuous.contains(&step.id)) {
            return Err(Halt::from(EvalError::wrong(vacuous::MESSAGE, vacuous::HELP)).in_step(step.id));
        }
        Ok(self.poison.take_open_matches())
    }

    pub fn survey(&mut self) -> StepResult<Vec<Probe>> {
        self.plan.steps.iter().try_for_each(|step| self.run_step(step))?;
        Ok(std::mem::take(&mut self.probes))
    }

    /// The pass must have run this block once.
    pub fn time(&mut self, step: &Step, timing: &Timing) -> StepResult<Bench> {
        (self.announce)(step.id);
        let uploads = std::mem::take(&mut self.timed_uploads);
        let timed = bench::time(&mut self.issuer, &mut self.memory, uploads, step.effects().steps, timing);
        timed.map_err(|halt| halt.in_step(step.id))
    }

    /// Repeats the block of a `sustain` that has run once.
    fn sustain(&mut self, step: &Step, repeats: bool) -> StepResult {
        let (Action::Bench { timing, .. }, Some(sustain)) = (&step.action, step.sustain()) else { return Ok(()) };
        let Purpose::Judge(open) = self.purpose else { return Ok(()) };
        self.finish_streams()?;
        (self.announce)(step.id);
        self.refuse_poison_in_sustain(step, open).map_err(|halt| halt.in_step(step.id))?;
        if !repeats {
            return Ok(());
        }
        self.issuer.poisons_shared_memory = false;
        let bench = self.time(step, timing)?;
        self.issuer.poisons_shared_memory = true;
        self.memory.restart_clock();
        self.counts.extend(sustain.count.zip(bench.executions));
        self.sustained.push((step.id, bench));
        Ok(())
    }

    /// A check that ends early still answers for the work so far. A failure in that work replaces `halt`.
    fn overrun_or(&mut self, halt: Halt) -> Halt {
        let finished = self.finish_streams();
        (self.announce)(Closing::Wait.id(self.plan));
        match finished.and_then(|()| self.memory.check_all_guard_bytes()) {
            Err(failure @ Halt::Failed(_)) => failure,
            _ => halt,
        }
    }

    fn finish_streams(&mut self) -> StepResult {
        if self.order.is_busy() {
            self.order.device_is_idle();
            self.wait_for_streams()?;
        }
        Ok(())
    }

    fn wait_for_streams(&mut self) -> StepResult {
        (self.announce)(self.last_on_stream);
        self.memory.wait().map_err(|halt| halt.in_step(self.last_on_stream))
    }

    /// Runs the step, and then the steps that it holds.
    pub fn run_step(&mut self, step: &Step) -> StepResult {
        let effects = step.effects();
        if self.order.waits_before(&effects) {
            self.wait_for_streams()?;
        }
        (self.announce)(step.id);
        let printed_before = step.prints.as_ref().map(|text| (text, printed::length()));
        let mut result = sabotage::plant(self.plan, step.id, &mut self.memory);
        result = result.and_then(|()| self.act(step, &effects));
        let waits = self.order.waits_after(&effects);
        if waits {
            result = result.and_then(|()| self.memory.wait());
        }
        if let Some((text, start)) = printed_before {
            result = result.and_then(|()| printed::expect(text, start));
        }
        if let Queue::Stream(_) = effects.queue {
            self.last_on_stream = step.id;
        }
        let earlier = if let Purpose::Judge(open) = self.purpose { open.of(step.id) } else { None };
        result = self.poison.resolve_matches(step.id, earlier, result);
        if let (Err(Halt::Failed(failure)), Action::Expect(expectation)) = (&mut result, &step.action)
            && self.wants_held
            && failure.kind.is_wrong_result()
        {
            failure.held = judge::held_for(&mut self.memory, expectation).unwrap_or_default();
        }
        // A declaration does not wait, so it can be the first to hear of a fault on a stream.
        let is_streams_fault = |halt: &Halt| effects.queue == Queue::Host && self.order.is_busy() && halt.is_fault();
        // A step that was refused, as it had to be, may have left a part of its work running.
        let must_still_wait = waits && result.is_err();
        result = self.against_fails(step, result);
        if must_still_wait {
            result = result.and_then(|()| self.memory.wait());
        }
        result.map_err(|halt| {
            let culprit = if is_streams_fault(&halt) { self.last_on_stream } else { step.id };
            halt.in_step(culprit)
        })?;
        let is_timed = self.plan.times(step);
        if is_timed {
            self.is_in_timed_block = step.sustain().is_some() || matches!(self.purpose, Purpose::Time);
            self.timed_uploads.clear();
        }
        let held = effects.steps.iter().try_for_each(|step| self.run_step(step));
        self.is_in_timed_block &= !is_timed;
        if !matches!(step.action, Action::Graph { .. }) {
            return held;
        }
        // Even after a failure, or the main queue could never be used again.
        (self.announce)(step.id);
        held.and(self.memory.call(|device| device.end_graph()).map_err(|halt| halt.in_step(step.id)))
    }

    /// Turns the failure that `fails=` asks for into a success, and a success into a failure.
    fn against_fails(&self, step: &Step, result: StepResult) -> StepResult {
        match (&step.fails, result) {
            (Some(fails), Err(Halt::Failed(failure)))
                if !fails.ends_the_check() && fails.matches(failure.kind, &failure.message) =>
            {
                Ok(())
            }
            (Some(fails), Ok(())) if !self.issuer.did_not_compile(&step.action) => {
                let message = format!("this step must fail with `{}`, and it succeeded", fails.kind.name());
                Err(Failure::new(Kind::Assert, message).into())
            }
            (_, result) => result,
        }
    }

    /// Gives the step to the device, judges it, and notes what it did.
    fn act(&mut self, step: &Step, effects: &Effects<'_>) -> StepResult {
        let upload = effects.uploads.map(|(to, data)| self.prepare_upload(step.id, to, data)).transpose()?;
        let on_device = self.plan.action_on_device(step);
        let mut derived = None;
        if let Some(action) = &on_device {
            derived = self.follow_poison(step, action)?;
        }
        if let Some(action) = on_device.as_ref().filter(|_| step.in_graph != Some(InGraph::Replayed)) {
            if !effects.scalars.is_empty() {
                let scalars = judge::read_scalars(&mut self.memory, (&self.ledger, &self.poison), &effects.scalars)?;
                self.poison.refuse_wide_matches()?;
                self.issuer.scalars.insert(step.id, scalars);
            }
            self.issuer.issue(&mut self.memory, step, action, upload.as_ref())?;
        }
        if step.in_graph == Some(InGraph::Captured) {
            return Ok(());
        }
        self.judge(step)?;
        if let Some(action) = &on_device {
            self.poison.record(action);
        }
        if let Some((buffer, derived)) = derived {
            self.poison.add_derived(buffer, derived);
        }
        let origin = upload.map(|upload| upload.origin);
        if let (Some(origin), true) = (&origin, self.is_in_timed_block) {
            self.timed_uploads.insert(step.id, origin.clone());
        }
        self.ledger.record(step, origin);
        Ok(())
    }

    fn judge(&mut self, step: &Step) -> StepResult {
        let (memory, ledger, poison) = (&mut self.memory, &self.ledger, &self.poison);
        let readings = &Readings::default();
        let mut judge = Judge { plan: self.plan, step: step.id, earlier: None, memory, ledger, poison, readings };
        match self.purpose {
            Purpose::Judge(open) if open.needs_judging(step.id) || poison.has_derived() => {
                judge.earlier = open.of(step.id);
                let worst_error = judge.judge(&step.action)?;
                // A later pass judges only some elements.
                if open.passes() == 0 {
                    self.vacuous.extend(judge.has_read_nothing(step).then_some(step.id));
                    self.worst_errors.extend(worst_error.map(|error| (step.id, error)));
                }
            }
            Purpose::Survey if !step.unobserved => self.probes.extend(judge.survey(&step.action)?),
            Purpose::Judge(_) | Purpose::Survey | Purpose::Time => {}
        }
        Ok(())
    }

    fn prepare_upload(&mut self, step: StepId, to: &Part, data: &Data) -> StepResult<Upload> {
        let count = self.counts.get(&to.buffer).map(|&count| Data::Formula(Tree::integer(count)));
        let data = count.as_ref().unwrap_or(data);
        let trees = Vec::from_iter(data.formula());
        let got = judge::download_inputs(&mut self.memory, &self.poison, &trees, &[], to.range.clone())?;
        Ok(self.ledger.prepare_upload(step, to, data, got)?)
    }
}
