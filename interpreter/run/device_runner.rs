//! Runs trials in one worker, one after another. `run`, `audit` and the test harness all come through here.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use gpuspec_backends::DeviceId;

use super::company::{self, Crowded};
use super::compilers::Compilers;
use super::compute_sanitizer::{Tool, Watcher, with_line_numbers};
use super::device_worker::{DeviceWorker, NotRun};
use super::generated::Writers;
use super::kernels::Kernels;
use super::lock::DeviceLock;
use super::trace::{JobTrace, Trace};
use super::verdict::{self, Attempt};
use super::{Advisor, EarlierTrials, Options, circumstances};
use crate::execute::protocol::{Closing, Job};
use crate::outcome::{Held, Kind, Outcome};
use crate::plan::model::{Plan, StepId};
use crate::plan::{Planned, Planner, Prepared, Settings};
use crate::process::{Interrupted, is_interrupted};
use crate::report::model::{DeviceRecord, Place, Status, TrialResult};
use crate::report::{Baseline, Round, text};
use crate::spec::{Problem, Trial};

/// What the devices' runners have in common.
pub(crate) struct Shared {
    pub options: Options,
    pub settings: Arc<Settings>,
    pub compilers: Compilers,
    pub writers: Writers,
    pub baseline: Option<Baseline>,
    pub retries: u32,
    /// The workers for each device, if the user has chosen.
    pub jobs: Option<usize>,
    pub sanitize: bool,
    /// How long each device goes round the trials. With none, it runs them once.
    pub time: Option<Duration>,
    pub reads_sensors: bool,
    pub earlier_trials: Option<EarlierTrials>,
    pub trace: Option<Trace>,
    /// A failed `expect` comes with what the device held.
    pub wants_held: bool,
    /// Hears of each trial that has run and failed, after its first try.
    pub on_failure: Option<Box<FailureListener>>,
    pub advisor: Advisor,
}

type FailureListener = dyn Fn(&Failed<'_>) + Send + Sync;

/// All that is known of a failure.
pub(crate) struct Failed<'a> {
    pub trial: &'a Trial,
    pub prepared: &'a Prepared,
    pub result: &'a TrialResult,
    pub step: Option<StepId>,
    pub held: Vec<Held>,
    pub runner: &'a DeviceRunner,
}

impl Shared {
    pub fn new(options: Options, bench: bool, advisor: Advisor) -> Shared {
        Shared {
            settings: options.settings(bench),
            compilers: Compilers::new(options.cache.folder(), options.timeout),
            writers: Writers::default(),
            options,
            baseline: None,
            retries: 0,
            jobs: None,
            sanitize: false,
            time: None,
            reads_sensors: false,
            earlier_trials: None,
            trace: None,
            wants_held: false,
            on_failure: None,
            advisor,
        }
    }

    /// The round that comes after so many others.
    pub(super) fn round(&self, earlier: usize) -> Round {
        Round { number: earlier as u64 + 1, seed: self.settings.seed.wrapping_add(earlier as u64) }
    }

    /// Plans the trial, and has the compilers start on its kernels.
    pub fn plan(&self, planner: &mut Planner, trial: &Trial) -> Planned {
        let mut planned = planner.plan(trial);
        if let Planned::Run(prepared) = &mut planned {
            prepared.generated = self.writers.kernels(&prepared.plan, &planner.device);
            prepared.generated.iter().for_each(|kernel| self.compilers.request(&kernel.source));
            for kernel in &prepared.kernels {
                self.compilers.request(&kernel.source);
                if self.sanitize && planner.device.supports.compute_sanitizer {
                    self.compilers.request(&with_line_numbers(&kernel.source));
                }
            }
        }
        planned
    }
}

pub(crate) struct DeviceRunner {
    pub record: DeviceRecord,
    pub planner: Planner,
    pub(super) worker: DeviceWorker,
    /// The name and the number of the trial that is running.
    trial: (String, usize),
    /// More workers for the device, each under one of compute-sanitizer's tools; or why that does not start.
    pub(super) watchers: HashMap<Tool, Result<Watcher, String>>,
    pub shared: Arc<Shared>,
    /// Absent where the folder for temporary files cannot hold one.
    lock: Option<DeviceLock>,
    pub(super) tell: Tell,
    /// The time that its jobs have taken, with the starts of new workers.
    pub(super) busy: Duration,
}

/// A result, with the step at which it failed and what the device held there.
type Tried = (TrialResult, (Option<StepId>, Vec<Held>));

/// Gets a line for the user, such as the reason for a long wait.
pub(super) type Tell = Arc<dyn Fn(&str) + Send + Sync>;

/// What is known of a device before it is open.
pub(super) fn bare_record(id: DeviceId) -> DeviceRecord {
    let host = gethostname::gethostname().to_string_lossy().into_owned();
    DeviceRecord { id: id.to_string(), backend: id.backend.to_string(), host, ..DeviceRecord::default() }
}

impl DeviceRunner {
    pub fn new(worker: DeviceWorker, shared: Arc<Shared>, tell: impl Fn(&str) + Send + Sync + 'static) -> DeviceRunner {
        let info = &worker.info;
        let record = DeviceRecord {
            name: info.name.clone(),
            arch: info.arch.clone(),
            hardware: info.hardware,
            driver: info.driver_title(),
            compiler: worker.info.compiler.clone(),
            ..bare_record(info.id)
        };
        DeviceRunner {
            record,
            planner: Planner::new(info.clone(), shared.settings.clone()),
            lock: DeviceLock::of(info).ok(),
            worker,
            trial: Default::default(),
            watchers: HashMap::new(),
            shared,
            tell: Arc::new(tell),
            busy: Duration::ZERO,
        }
    }

    pub fn plan(&mut self, trial: &Trial) -> Planned {
        let planned = self.shared.plan(&mut self.planner, trial);
        if !self.planner.used_free_memory {
            return planned;
        }
        let settings = Settings { free_memory: self.worker.free_memory(), ..(*self.planner.settings).clone() };
        self.shared.plan(&mut Planner::new(self.planner.device.clone(), Arc::new(settings)), trial)
    }

    /// For the trials that it plans and runs from now on.
    pub(super) fn use_seed(&mut self, seed: u64) {
        if seed != self.planner.settings.seed {
            let settings = Settings { seed, ..(*self.shared.settings).clone() };
            self.planner = Planner::new(self.planner.device.clone(), Arc::new(settings));
        }
    }

    pub fn run(&mut self, trial: &Trial, planned: &Planned) -> TrialResult {
        let first_try = self.run_once(trial, planned);
        self.follow_up(trial, planned, first_try)
    }

    /// For one of several workers on the device.
    pub(super) fn run_among(
        &mut self,
        workers: usize,
        trial: &Trial,
        planned: &Planned,
    ) -> Result<TrialResult, Crowded> {
        let (result, at_failure) = self.run_once(trial, planned);
        Ok(self.follow_up(trial, planned, (Crowded::check(result, workers)?, at_failure)))
    }

    fn follow_up(&mut self, trial: &Trial, planned: &Planned, (mut result, (step, held)): Tried) -> TrialResult {
        if let (Some(hear), Planned::Run(prepared), Status::Failed) = (&self.shared.on_failure, planned, result.status)
        {
            hear(&Failed { trial, prepared, result: &result, step, held, runner: self });
        }
        // Taken now, since a retry may start a new worker.
        let earlier = self.worker.trials.strip_suffix(&[trial.number]).filter(|_| result.status.is_failure());
        let earlier = earlier.unwrap_or_default().to_vec();
        for tries in (2..).take(self.shared.retries as usize) {
            if verdict::merits_retry(&result) {
                result = verdict::after_retry(result, &self.run_once(trial, planned).0, tries);
            }
        }
        self.try_without(&earlier, trial, planned, &mut result);
        result
    }

    pub(super) fn run_once(&mut self, trial: &Trial, planned: &Planned) -> Tried {
        let (began, mut at_failure) = (Instant::now(), Default::default());
        self.trial = (trial.name.clone(), trial.number);
        let mut result = match planned {
            // An interrupt cuts planning short with a skip.
            Planned::Skip(_) if is_interrupted() => {
                TrialResult { status: Status::NotRun, message: Interrupted.to_string(), ..TrialResult::default() }
            }
            Planned::Skip(reason) => {
                TrialResult { status: Status::Skipped, message: reason.clone(), ..TrialResult::default() }
            }
            Planned::Wrong { problem: Problem { message, span, help, notes, .. }, .. } => TrialResult {
                status: Status::Failed,
                kind: Some(Kind::Spec),
                message: message.clone(),
                place: span.as_ref().map(Place::of),
                help: help.clone(),
                notes: notes.to_vec(),
                ..TrialResult::default()
            },
            Planned::Run(prepared) => match self.attempt_in_full(prepared) {
                Ok(mut attempt) => {
                    if let Outcome::Failed(failure) = &mut attempt.outcome {
                        at_failure = (failure.step, std::mem::take(&mut failure.held));
                    }
                    TrialResult {
                        host_only: prepared.host_only,
                        runtime: prepared.plan.runtime.map(|runtime| runtime.name().to_owned()),
                        ..verdict::verdict(attempt, &prepared.xfails, self.shared.sanitize)
                    }
                }
                Err(NotRun(message)) => TrialResult { status: Status::NotRun, message, ..TrialResult::default() },
            },
        };
        result.name = trial.name.clone();
        result.device = self.record.id.clone();
        result.seconds = began.elapsed().as_secs_f64();
        if result.kind.is_some() || result.status.is_failure() {
            result.repeat = Some(self.repeat(trial));
        }
        if matches!(result.kind, Some(Kind::Launch | Kind::Fault | Kind::Crash | Kind::Compile | Kind::Allocation)) {
            result.help =
                (self.shared.advisor.explain)(&format!("{}\n{}", result.message, result.output), &self.worker.info)
                    .or(result.help);
        }
        if let Some(baseline) = &self.shared.baseline {
            baseline.judge(&mut result, &self.record);
        }
        (result, at_failure)
    }

    /// Runs the check, and under `--sanitize` goes on to look for faults that its results do not show.
    fn attempt_in_full(&mut self, prepared: &Prepared) -> Result<Attempt, NotRun> {
        let attempt = self.attempt(prepared, prepared.plan.clone())?;
        if self.shared.sanitize && !prepared.host_only { self.sanitize(prepared, attempt) } else { Ok(attempt) }
    }

    /// Runs `plan`, which is the prepared one or a changed copy of it.
    pub fn attempt(&mut self, prepared: &Prepared, plan: Plan) -> Result<Attempt, NotRun> {
        let kernels = match Kernels::of(prepared, &self.shared.compilers, |source| source.clone())? {
            Ok(kernels) => kernels,
            Err(attempt) => return Ok(*attempt),
        };
        let (shared_poison, unchecked) =
            match kernels.shared_poison(&plan, &self.worker.info, &self.shared.compilers)? {
                Ok(kernel) => (kernel, None),
                Err(why) => (None, Some(format!("shared memory that is read before it is written: {why}"))),
            };
        if company::is_large(&plan, &self.worker.info) {
            // Their contexts take memory that the check may need.
            self.watchers.retain(|_, watcher| watcher.is_err());
        }
        let job = Job {
            plan,
            kernels: kernels.compiled,
            generated: kernels.generated,
            shared_poison,
            timeout: prepared.timeout,
            is_traced: self.shared.trace.is_some(),
            wants_held: self.shared.wants_held,
        };
        let attempt = self.run_job(prepared, job, None)?;
        Ok(Attempt { cached_kernels: kernels.cached, unchecked: Vec::from_iter(unchecked), ..attempt })
    }

    /// Runs a job in `other`, or else in the device's own worker.
    pub(super) fn run_job(
        &mut self,
        prepared: &Prepared,
        mut job: Job,
        other: Option<&mut DeviceWorker>,
    ) -> Result<Attempt, NotRun> {
        job.plan.narrow_writes(&job.kernels);
        let (began, is_alone) = (Instant::now(), company::needs_idle_device(&job.plan, prepared, &self.worker.info));
        let worker = other.unwrap_or(&mut self.worker);
        worker.ready()?;
        if self.shared.earlier_trials.is_some() && worker.trials.last() != Some(&self.trial.1) {
            worker.trials.push(self.trial.1);
        }
        let kernels = job.kernels.clone();
        let _held = self.lock.as_ref().map(|lock| lock.hold(is_alone, &*self.tell)).transpose()?;
        let mut trace =
            self.shared.trace.as_ref().map(|trace| JobTrace::new(trace, &self.trial.0, &self.record.id, prepared));
        let limit = self.shared.options.host_limit(job.timeout);
        let on_long_wait = |step: Option<StepId>, spent: Duration| {
            let place = step.and_then(|step| prepared.places.get(step));
            let at = place.map(|place| format!(", and is at {}", place.whereabouts())).unwrap_or_default();
            let (spent, limit) = (spent.as_secs(), limit.as_secs_f64());
            (self.tell)(&text::escape_controls(&format!("the host has worked for {spent} s of at most {limit}{at}")));
        };
        let (outcome, output) = worker
            .run(job, limit, on_long_wait, |step, call| trace.as_mut().map_or((), |trace| trace.hear(step, call)))?;
        self.busy += began.elapsed();
        let mut failure = match outcome {
            Outcome::Failed(failure) => failure,
            Outcome::Passed(mut passed) => {
                let worst_errors = verdict::by_place(std::mem::take(&mut passed.worst_errors), prepared);
                return Ok(Attempt { worst_errors, output, ..Attempt::of(Outcome::Passed(passed)) });
            }
            Outcome::Skipped(_) => return Ok(Attempt { output, ..Attempt::of(outcome) }),
        };
        let mut plan = prepared.plan.clone();
        plan.narrow_writes(&kernels);
        failure.help = circumstances::help_for_a_stuck_transfer(&failure, &plan).or(failure.help);
        if let Some(closing) = failure.step.and_then(|step| Closing::of(step, &prepared.plan)) {
            failure.message = format!("{}: {}", closing.describe(), failure.message);
        }
        let place = failure.step.and_then(|step| prepared.places.get(step).or(prepared.places.last())).cloned();
        let outcome = verdict::against_fails(failure, &prepared.plan, &output);
        let notes =
            if let Outcome::Failed(it) = &outcome { circumstances::notes(it, prepared, &plan) } else { Vec::new() };
        Ok(Attempt { place, notes, output, ..Attempt::of(outcome) })
    }

    fn repeat(&self, trial: &Trial) -> String {
        let mut words = vec!["gpuspec".to_owned(), "run".to_owned()];
        match (&trial.file.root, trial.tags.first()) {
            (Some(root), _) => words.push(text::path_argument(root)),
            (None, Some(tag)) if !trial.tags.iter().any(|tag| tag == "smoke") => {
                words.extend(["--tag".to_owned(), tag.clone()])
            }
            (None, _) => {}
        }
        words.extend(self.arguments());
        words.extend(["--exact".to_owned(), "--filter".to_owned(), trial.name.clone()]);
        text::command(&words)
    }

    /// What `gpuspec run` needs, beside the trial, to run it as here.
    pub fn arguments(&self) -> Vec<String> {
        let mut words = vec!["--device".to_owned(), self.record.id.clone()];
        words.extend(self.shared.options.arguments(self.planner.settings.seed));
        words.extend(self.shared.settings.bench.then(|| "--bench".to_owned()));
        words.extend(self.shared.sanitize.then(|| "--sanitize".to_owned()));
        words
    }
}
