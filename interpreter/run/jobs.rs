//! Shares one device's trials among several workers, and gives their results in the trials' order.
//!
//! The first worker stays to the end. More are started when they are asked for or would pay, and they leave when a
//! trial needs the device to itself.
//!
//! A *turn* is one trial in one round. Turns are numbered through all the rounds of `--for`.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, OnceLock, PoisonError};
use std::thread::{self, Scope};
use std::time::{Duration, Instant};

use gpuspec_backends::DeviceInfo;

use super::company::{self, Crowded};
use super::device_runner::{DeviceRunner, Tell};
use super::devices::Opening;
use super::{Shared, Underway};
use crate::plan::Planned;
use crate::process::{cores, is_interrupted};
use crate::report::model::{Status, TrialResult};
use crate::spec::Trial;

/// What a worker's context may take of the device.
pub(crate) const WORKERS_MEMORY: u64 = 2 << 30;
/// The most workers that are started unasked. A GPU takes their work in turns, so more gain nothing.
const USUAL_WORKERS: usize = 4;
/// Trials that are quicker than this lose more in the device's switches between workers than they gain.
const QUICK_TRIAL: Duration = Duration::from_millis(2);
/// A worker's start counts as at least this long, so that a short run keeps to one worker.
const LEAST_START: Duration = Duration::from_millis(300);
/// What counts as the number of trials that are left, where they go round and none needs the device alone.
const ENDLESS: u32 = 1 << 20;

struct Jobs<'a> {
    trials: &'a [Trial],
    first: FirstWorker,
    /// For each trial, how many follow in a row that are not known to need the device alone.
    stretches: Vec<u32>,
    stop: &'a Stop,
    underway: &'a Underway,
    on_result: &'a (dyn Fn(TrialResult) + Sync),
    state: Mutex<State>,
    helper_left: Condvar,
}

/// What another worker is made like.
struct FirstWorker {
    device: DeviceInfo,
    shared: Arc<Shared>,
    tell: Tell,
    start_time: Duration,
}

#[derive(Default)]
struct State {
    most_workers: usize,
    /// The workers beside the first, those that are starting too.
    helpers: usize,
    /// How many turns have been taken.
    taken: usize,
    /// Until then, rounds follow the first.
    deadline: Option<Instant>,
    has_run_any: bool,
    /// Of the next turns, as far as they were made ahead.
    plans: VecDeque<Option<Planned>>,
    /// The turns that wait for the first worker to be alone, each with what came of it in company, if it has run.
    waiting: BTreeMap<usize, Option<Crowded>>,
    /// The results that wait for an earlier one.
    finished: BTreeMap<usize, TrialResult>,
    delivered: usize,
    /// The time that the finished trials took in workers.
    busy: Duration,
    /// The rest of their time, which they spent waiting for compilers.
    waited: Duration,
}

/// Once there is a reason, no further trial is begun, on any device.
#[derive(Default)]
pub(crate) struct Stop {
    pub reason: OnceLock<String>,
    pub is_at_failure: bool,
}

impl Stop {
    pub(super) fn hear_of_failure(&self) {
        if self.is_at_failure {
            self.reason.get_or_init(|| "--fail-fast stopped the run".to_owned());
        }
    }
}

/// `plans` are those of the first trials.
pub(crate) fn run_in_order(
    first: &mut DeviceRunner,
    trials: &[Trial],
    plans: Vec<Option<Planned>>,
    stop: &Stop,
    underway: &Underway,
    on_result: &(dyn Fn(TrialResult) + Sync),
) {
    let (device, shared) = (first.planner.device.clone(), first.shared.clone());
    // A benchmark needs the device alone, and a trace is read in order.
    let unasked = if shared.settings.bench || shared.trace.is_some() { 1 } else { USUAL_WORKERS.min(cores() / 2) };
    let room =
        device.memory.filter(|_| device.hardware).map_or(usize::MAX, |memory| (memory / WORKERS_MEMORY) as usize);
    let most_workers = shared.jobs.unwrap_or(unasked).min(room).max(1);
    let mut stretches = vec![0; trials.len() + 1];
    let is_alone = |planned: &Option<Planned>| {
        planned.as_ref().is_none_or(|planned| company::needs_only_worker(planned, &device, most_workers))
    };
    if shared.time.is_some() && !plans.iter().any(is_alone) {
        stretches[trials.len()] = ENDLESS;
    }
    for index in (0..trials.len()).rev().filter(|&index| !plans.get(index).is_some_and(is_alone)) {
        stretches[index] = stretches[index + 1] + 1;
    }
    let deadline = shared.time.filter(|_| !trials.is_empty()).map(|time| Instant::now() + time);
    let jobs = Jobs {
        trials,
        first: FirstWorker {
            device,
            shared,
            tell: first.tell.clone(),
            start_time: first.worker.start_time.max(LEAST_START),
        },
        stretches,
        stop,
        underway,
        on_result,
        state: Mutex::new(State { most_workers, deadline, plans: plans.into(), ..State::default() }),
        helper_left: Condvar::new(),
    };
    thread::scope(|scope| jobs.lead(first, scope));
}

impl Jobs<'_> {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn has_trials_left(&self, state: &State) -> bool {
        let has_time = || state.deadline.is_some_and(|deadline| Instant::now() < deadline);
        (state.taken < self.trials.len() || has_time()) && self.stop.reason.get().is_none() && !is_interrupted()
    }

    /// Gives the runner the seed of the turn's round.
    fn trial(&self, turn: usize, runner: &mut DeviceRunner) -> &Trial {
        runner.use_seed(self.first.shared.round(turn / self.trials.len()).seed);
        &self.trials[turn % self.trials.len()]
    }

    fn lead<'scope>(&'scope self, runner: &mut DeviceRunner, scope: &'scope Scope<'scope, '_>) {
        loop {
            while self.run_next(runner, scope) {}
            let alone = self.helper_left.wait_while(self.state(), |state| state.helpers > 0);
            let waiting = std::mem::take(&mut alone.unwrap_or_else(PoisonError::into_inner).waiting);
            for (turn, crowded) in waiting {
                // It is planned again, since more memory is free now.
                let trial = self.trial(turn, runner);
                let planned = runner.plan(trial);
                let result = self.underway.during(turn % self.trials.len(), || match crowded {
                    Some(crowded) => crowded.run_alone(runner, trial, &planned),
                    None => runner.run(trial, &planned),
                });
                self.finish(turn, result, runner);
            }
            if !self.has_trials_left(&self.state()) {
                return;
            }
        }
    }

    fn help<'scope>(&'scope self, scope: &'scope Scope<'scope, '_>) {
        let _counted = Helper(self);
        let opening = Opening::again(self.first.device.id);
        // The end of the run does not wait for a worker that has come too late.
        while !opening.is_finished() {
            let state = self.state();
            if state.waiting.is_empty() && !self.has_trials_left(&state) {
                return;
            }
            drop(state);
            thread::sleep(Duration::from_millis(2));
        }
        match opening.finish() {
            Ok(worker) if worker.info == self.first.device => {
                let tell = self.first.tell.clone();
                let mut runner = DeviceRunner::new(worker, self.first.shared.clone(), move |text| tell(text));
                while self.run_next(&mut runner, scope) {}
            }
            // As where the device takes only one process.
            failed => {
                let mut state = self.state();
                if let (Err(why), Some(_), 2..) = (failed, self.first.shared.jobs, state.most_workers) {
                    (self.first.tell)(&format!("warning: going on with fewer workers, since another finds that {why}"));
                }
                state.most_workers = 1;
            }
        }
    }

    /// False where there is nothing more that a worker can do in company.
    fn run_next<'scope>(&'scope self, runner: &mut DeviceRunner, scope: &'scope Scope<'scope, '_>) -> bool {
        let mut state = self.state();
        if !state.waiting.is_empty() || !self.has_trials_left(&state) {
            return false;
        }
        while state.helpers + 1 < self.wanted_workers(&state) {
            let helper = thread::Builder::new().stack_size(crate::STACK_BYTES).spawn_scoped(scope, || self.help(scope));
            if helper.is_ok() { state.helpers += 1 } else { state.most_workers = 1 }
        }
        let (turn, planned, workers) = (state.taken, state.plans.pop_front().flatten(), state.helpers + 1);
        state.taken += 1;
        drop(state);
        let trial = self.trial(turn, runner);
        let (planned, wants_all_memory) = match planned {
            Some(planned) => (planned, false),
            None => (runner.plan(trial), runner.planner.used_free_memory && workers > 1),
        };
        let crowded = match wants_all_memory || company::needs_only_worker(&planned, &self.first.device, workers) {
            true => None,
            false => {
                match self.underway.during(turn % self.trials.len(), || runner.run_among(workers, trial, &planned)) {
                    Ok(result) => {
                        self.finish(turn, result, runner);
                        return true;
                    }
                    Err(crowded) => Some(crowded),
                }
            }
        };
        self.state().waiting.insert(turn, crowded);
        false
    }

    fn wanted_workers(&self, state: &State) -> usize {
        let left = self.stretches[state.taken % self.trials.len()];
        let finished = u32::try_from(state.delivered + state.finished.len()).unwrap_or(u32::MAX);
        // A worker that waits for the compilers would only take a core from them.
        let paying =
            || workers_that_pay(state.busy.saturating_sub(state.waited), finished, left, self.first.start_time);
        self.first.shared.jobs.unwrap_or_else(paying).min(state.most_workers).min(left as usize)
    }

    fn finish(&self, turn: usize, result: TrialResult, runner: &mut DeviceRunner) {
        if result.status.is_failure() {
            self.stop.hear_of_failure();
        }
        let state = &mut *self.state();
        let busy = std::mem::take(&mut runner.busy);
        state.busy += busy;
        state.waited += Duration::from_secs_f64(result.seconds).saturating_sub(busy);
        state.finished.insert(turn, result);
        while let Some(result) = state.finished.remove(&state.delivered) {
            state.delivered += 1;
            state.has_run_any |= result.status.ran();
            // More rounds are of no use on a device that was given up, or that skips everything.
            if result.status == Status::NotRun || (state.delivered >= self.trials.len() && !state.has_run_any) {
                state.deadline = None;
            }
            (self.on_result)(result);
        }
    }
}

/// Goes by the time that the finished trials took. A driver starts workers one after another, in about half a `start`
/// each, so the work that is left ends soonest with the root of the number of those halves in it.
fn workers_that_pay(busy: Duration, finished: u32, left: u32, start: Duration) -> usize {
    let (each, half) = (busy / finished.max(1), start / 2);
    if busy < half || each < QUICK_TRIAL { 1 } else { (each * left).div_duration_f64(half).sqrt().max(1.0) as usize }
}

/// Counts a helper out when its thread ends, by a panic too.
struct Helper<'a, 'jobs>(&'a Jobs<'jobs>);

impl Drop for Helper<'_, '_> {
    fn drop(&mut self) {
        self.0.state().helpers -= 1;
        self.0.helper_left.notify_all();
    }
}

#[test]
fn workers_are_added_only_for_much_work_in_slow_trials() {
    let paying = |busy, finished, left| workers_that_pay(Duration::from_millis(busy), finished, left, LEAST_START);
    assert_eq!(paying(100, 1, 1000), 1, "one slow start says little");
    assert_eq!(paying(300, 1000, 100_000), 1, "the trials are quick");
    assert_eq!(paying(300, 10, 10), 1, "little is left");
    assert_eq!(paying(300, 10, 130), 5);
}
