//! Shares one device's trials among several workers, and gives their results in the trials' order.
//!
//! The first worker stays to the end. More are started when they are asked for or would pay, and they leave when a
//! trial needs the device to itself.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread::{self, Scope};
use std::time::Duration;

use gpuspec_backends::DeviceInfo;

use super::company::{self, Crowded};
use super::device_runner::{DeviceRunner, Tell};
use super::devices::Opening;
use super::{Shared, cores};
use crate::plan::Planned;
use crate::process::is_interrupted;
use crate::report::model::TrialResult;
use crate::spec::Trial;

/// What a worker's context may take of the device.
pub(crate) const WORKERS_MEMORY: u64 = 2 << 30;
/// The most workers that are started unasked.
const USUAL_WORKERS: usize = 8;
/// Trials that are quicker than this lose more in the device's switches between workers than they gain.
const QUICK_TRIAL: Duration = Duration::from_millis(2);
/// A worker's start counts as at least this long, so that a short run keeps to one worker.
const LEAST_START: Duration = Duration::from_millis(300);

struct Jobs<'a> {
    trials: &'a [Trial],
    first: FirstWorker,
    /// For each trial, how many follow in a row that are not known to need the device alone.
    stretches: Vec<u32>,
    is_stopped: &'a (dyn Fn() -> bool + Sync),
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
    /// How many trials have been taken.
    taken: usize,
    /// Of the next trials, as far as they were made ahead.
    plans: VecDeque<Planned>,
    /// The trials that wait for the first worker to be alone, each with what came of it in company, if it has run.
    waiting: BTreeMap<usize, (Planned, Option<Crowded>)>,
    /// The results that wait for an earlier one.
    finished: BTreeMap<usize, TrialResult>,
    delivered: usize,
    /// The time that the finished trials took in workers. Their waits for compilers are no part of it.
    busy: Duration,
}

/// `plans` are those of the first trials. Once `is_stopped`, no further trial is begun.
pub(crate) fn run_in_order(
    first: &mut DeviceRunner,
    trials: &[Trial],
    plans: Vec<Planned>,
    is_stopped: &(dyn Fn() -> bool + Sync),
    on_result: &(dyn Fn(TrialResult) + Sync),
) {
    let (device, shared) = (first.planner.device.clone(), first.shared.clone());
    // A benchmark needs the device alone, and a trace is read in order.
    let unasked = if shared.settings.bench || shared.trace.is_some() { 1 } else { USUAL_WORKERS.min(cores() / 2) };
    let room = device.memory.map_or(usize::MAX, |memory| (memory / WORKERS_MEMORY) as usize);
    let most_workers = shared.jobs.unwrap_or(unasked).min(room).max(1);
    let mut stretches = vec![0; trials.len() + 1];
    for index in (0..trials.len()).rev() {
        if !plans.get(index).is_some_and(|planned| company::needs_only_worker(planned, &device, most_workers)) {
            stretches[index] = stretches[index + 1] + 1;
        }
    }
    let jobs = Jobs {
        trials,
        first: FirstWorker {
            device,
            shared,
            tell: first.tell.clone(),
            start_time: first.start_time().max(LEAST_START),
        },
        stretches,
        is_stopped,
        on_result,
        state: Mutex::new(State { most_workers, plans: plans.into(), ..State::default() }),
        helper_left: Condvar::new(),
    };
    thread::scope(|scope| jobs.lead(first, scope));
}

impl Jobs<'_> {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn has_trials_left(&self, state: &State) -> bool {
        state.taken < self.trials.len() && !(self.is_stopped)() && !is_interrupted()
    }

    fn lead<'scope>(&'scope self, runner: &mut DeviceRunner, scope: &'scope Scope<'scope, '_>) {
        loop {
            while self.run_next(runner, scope) {}
            let alone = self.helper_left.wait_while(self.state(), |state| state.helpers > 0);
            let waiting = std::mem::take(&mut alone.unwrap_or_else(PoisonError::into_inner).waiting);
            for (index, (planned, crowded)) in waiting {
                let trial = &self.trials[index];
                let result = match crowded {
                    Some(crowded) => crowded.run_alone(runner, trial, &planned),
                    None => runner.run(trial, &planned),
                };
                self.finish(index, result, runner);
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
        let (index, planned, workers) = (state.taken, state.plans.pop_front(), state.helpers + 1);
        state.taken += 1;
        drop(state);
        let trial = &self.trials[index];
        let planned = planned.unwrap_or_else(|| runner.plan(trial));
        let crowded = match company::needs_only_worker(&planned, &self.first.device, workers) {
            true => None,
            false => match runner.run_among(workers, trial, &planned) {
                Ok(result) => {
                    self.finish(index, result, runner);
                    return true;
                }
                Err(crowded) => Some(crowded),
            },
        };
        self.state().waiting.insert(index, (planned, crowded));
        false
    }

    /// Unless the user has chosen, one for each start's worth of the work that is left, going by the trials so far.
    fn wanted_workers(&self, state: &State) -> usize {
        let (left, start) = (self.stretches[state.taken], self.first.start_time);
        let each = state.busy / (state.delivered + state.finished.len()).max(1) as u32;
        let wanted = match self.first.shared.jobs {
            Some(_) => usize::MAX,
            None if state.busy < start / 2 || each < QUICK_TRIAL => 1,
            None => (each * left).div_duration_f64(start) as usize,
        };
        wanted.min(state.most_workers).min(left as usize)
    }

    fn finish(&self, index: usize, result: TrialResult, runner: &mut DeviceRunner) {
        let state = &mut *self.state();
        state.busy += std::mem::take(&mut runner.busy);
        state.finished.insert(index, result);
        while let Some(result) = state.finished.remove(&state.delivered) {
            state.delivered += 1;
            (self.on_result)(result);
        }
    }
}

/// Counts a helper out when its thread ends, by a panic too.
struct Helper<'a, 'jobs>(&'a Jobs<'jobs>);

impl Drop for Helper<'_, '_> {
    fn drop(&mut self) {
        self.0.state().helpers -= 1;
        self.0.helper_left.notify_all();
    }
}
