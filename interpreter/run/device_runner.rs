//! Runs trials on one device, one after another. `run`, `audit` and the test harness all come through here.

use std::sync::Arc;
use std::time::Instant;

use gpuspec_backends::DeviceId;
use gpuspec_backends::source::Compiled;

use super::compilers::{Compilation, Compilers};
use super::device_worker::{DeviceWorker, NotRun};
use super::lock::DeviceLock;
use super::verdict::{self, Attempt};
use super::{Advisor, Options};
use crate::execute::protocol::{Closing, Job};
use crate::outcome::{Kind, Outcome};
use crate::plan::model::{Action, Plan};
use crate::plan::{Planned, Planner, Prepared, Settings};
use crate::report::Baseline;
use crate::report::model::{DeviceRecord, Place, Status, TrialResult};
use crate::spec::{Problem, Trial};

/// A check that takes more than this share of a device's memory gets the device alone.
const LARGE_SHARE: u64 = 4;

/// What the devices' runners have in common.
pub(crate) struct Shared {
    pub options: Options,
    pub settings: Arc<Settings>,
    pub compilers: Compilers,
    pub baseline: Option<Baseline>,
    pub retries: u32,
    pub advisor: Advisor,
}

impl Shared {
    pub fn new(options: Options, bench: bool, advisor: Advisor) -> Shared {
        Shared {
            settings: options.settings(bench),
            compilers: Compilers::new(options.cache.folder(), options.timeout),
            options,
            baseline: None,
            retries: 0,
            advisor,
        }
    }

    /// Plans the trial, and has the compilers start on its kernels.
    pub(super) fn plan(&self, planner: &mut Planner, trial: &Trial) -> Planned {
        let planned = planner.plan(trial);
        if let Planned::Run(prepared) = &planned {
            prepared.kernels.iter().for_each(|kernel| self.compilers.request(&kernel.source));
        }
        planned
    }
}

pub(crate) struct DeviceRunner {
    pub record: DeviceRecord,
    pub planner: Planner,
    worker: DeviceWorker,
    shared: Arc<Shared>,
    /// Absent where the folder for temporary files cannot hold one.
    lock: Option<DeviceLock>,
    /// Gets the reason for a long wait for the lock.
    on_wait: Box<dyn Fn(&str) + Send>,
}

/// What is known of a device before it is open.
pub(super) fn bare_record(id: DeviceId) -> DeviceRecord {
    let host = gethostname::gethostname().to_string_lossy().into_owned();
    DeviceRecord { id: id.to_string(), backend: id.backend.to_string(), host, ..DeviceRecord::default() }
}

impl DeviceRunner {
    pub fn new(worker: DeviceWorker, shared: Arc<Shared>, on_wait: impl Fn(&str) + Send + 'static) -> DeviceRunner {
        let info = &worker.info;
        let record = DeviceRecord {
            name: info.name.clone(),
            arch: info.arch.clone(),
            hardware: info.hardware,
            driver: info.driver_title(),
            compiler: worker.compiler.clone(),
            ..bare_record(info.id)
        };
        DeviceRunner {
            record,
            planner: Planner::new(info.clone(), shared.settings.clone()),
            lock: DeviceLock::of(info).ok(),
            worker,
            shared,
            on_wait: Box::new(on_wait),
        }
    }

    pub fn plan(&mut self, trial: &Trial) -> Planned {
        self.shared.plan(&mut self.planner, trial)
    }

    pub fn run(&mut self, trial: &Trial, planned: &Planned) -> TrialResult {
        let mut result = self.run_once(trial, planned);
        for tries in (2..).take(self.shared.retries as usize) {
            if verdict::merits_retry(&result) {
                result = verdict::after_retry(result, &self.run_once(trial, planned), tries);
            }
        }
        result
    }

    fn run_once(&mut self, trial: &Trial, planned: &Planned) -> TrialResult {
        let began = Instant::now();
        let mut result = match planned {
            Planned::Skip(reason) => {
                TrialResult { status: Status::Skipped, message: reason.clone(), ..TrialResult::default() }
            }
            Planned::Wrong { problem: Problem { message, span, help, .. }, .. } => TrialResult {
                status: Status::Failed,
                kind: Some(Kind::Spec),
                message: message.clone(),
                place: span.as_ref().map(Place::of),
                help: help.clone(),
                ..TrialResult::default()
            },
            Planned::Run(prepared) => match self.attempt(prepared, prepared.plan.clone()) {
                Ok(attempt) => TrialResult {
                    host_only: prepared.host_only,
                    runtime: prepared.plan.runtime.map(|runtime| runtime.name().to_owned()),
                    ..verdict::verdict(attempt, &prepared.xfails)
                },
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
        result
    }

    /// Runs `plan`, which is the prepared one or a sabotaged copy of it.
    pub fn attempt(&mut self, prepared: &Prepared, mut plan: Plan) -> Result<Attempt, NotRun> {
        let (kernels, cached_kernels) = match self.kernels(prepared)? {
            Kernels::Compiled { kernels, cached } => (kernels, cached),
            Kernels::EndTheCheck(attempt) => return Ok(*attempt),
        };
        plan.narrow_writes(&kernels);
        let is_timed = plan.timed && plan.steps.iter().any(|step| matches!(step.action, Action::Bench { .. }));
        let is_large = self.worker.info.memory.is_some_and(|memory| plan.bytes() > memory / LARGE_SHARE);
        self.worker.ready()?;
        let _held = self.lock.as_ref().map(|lock| lock.hold(is_timed || is_large, &self.on_wait)).transpose()?;
        let (outcome, output) = self.worker.run(Job { plan, kernels, timeout: prepared.timeout })?;
        let Outcome::Failed(mut failure) = outcome else {
            return Ok(Attempt { outcome, place: None, output, cached_kernels });
        };
        if let Some(closing) = failure.step.and_then(|step| Closing::of(step, &prepared.plan)) {
            failure.message = format!("{}: {}", closing.describe(), failure.message);
        }
        let place = failure.step.and_then(|step| prepared.places.get(step).or(prepared.places.last())).cloned();
        Ok(Attempt { outcome: verdict::against_fails(failure, &prepared.plan, &output), place, output, cached_kernels })
    }

    fn kernels(&self, prepared: &Prepared) -> Result<Kernels, NotRun> {
        let (mut kernels, mut cached) = (Vec::new(), Vec::new());
        for (index, kernel) in prepared.kernels.iter().enumerate() {
            let compilation = self.shared.compilers.get(&kernel.source)?;
            if let Some(attempt) = Attempt::at_compiler(prepared, index, &compilation) {
                return Ok(Kernels::EndTheCheck(Box::new(attempt)));
            }
            kernels.push(match compilation {
                Compilation::Done { kernel: compiled, is_cached } => {
                    cached.extend((is_cached && !cached.contains(&kernel.name)).then(|| kernel.name.clone()));
                    Some(compiled)
                }
                _ => None,
            });
        }
        Ok(Kernels::Compiled { kernels, cached })
    }

    fn repeat(&self, trial: &Trial) -> String {
        let mut words = vec!["gpuspec".to_owned(), "run".to_owned()];
        match (&trial.file.root, trial.tags.first()) {
            (Some(root), _) => words.push(format!(
                "{}{}",
                if root.as_os_str().as_encoded_bytes().starts_with(b"-") { "./" } else { "" },
                root.display()
            )),
            (None, Some(tag)) if !trial.tags.iter().any(|tag| tag == "smoke") => {
                words.extend(["--tag".to_owned(), tag.clone()])
            }
            (None, _) => {}
        }
        words.extend(["--device".to_owned(), self.record.id.clone()]);
        words.extend(self.shared.options.arguments());
        words.extend(self.shared.settings.bench.then(|| "--bench".to_owned()));
        words.extend(["--exact".to_owned(), "--filter".to_owned(), trial.name.clone()]);
        shlex::Quoter::new().allow_nul(true).join(words.iter().map(String::as_str)).unwrap_or_default()
    }
}

/// What the compilers made of a check's source kernels.
enum Kernels {
    /// `cached` names those that came from the cache.
    Compiled { kernels: Vec<Option<Arc<Compiled>>>, cached: Vec<String> },
    /// The check fails or is skipped before it reaches the device.
    EndTheCheck(Box<Attempt>),
}
