//! Runs programs on the device, as checks, through the usual runner and workers.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use gpuspec_backends::DeviceInfo;

use super::operations::Dialect;
use super::program::{Program, THREADS, Values};
use super::write::{Check, Data, buffers};
use crate::expr;
use crate::outcome::{Kind, Outcome};
use crate::plan::model::{self, Action, Rule};
use crate::plan::{Planned, Planner, Prepared};
use crate::process::{Interrupted, cores};
use crate::run::{DeviceRunner, NotRun, Opening, Shared, WORKERS_MEMORY};
use crate::spec::{self, Literal, Location, Node, Problem, SourceFile, SpecFile, Trial};
use crate::suite;

/// CubeCL and some drivers keep every kernel that they have seen, so a worker is replaced after this many.
const KERNELS_FOR_A_WORKER: usize = 2000;

/// Why the hunt cannot go on.
#[derive(Debug)]
pub(crate) enum Stop {
    /// The device or its compiler is not to be had, or the user has interrupted.
    Untested(String),
    /// gpuspec has written a spec that it does not accept itself.
    Internal(String),
}

impl From<NotRun> for Stop {
    fn from(NotRun(why): NotRun) -> Stop {
        Stop::Untested(why)
    }
}

impl From<Interrupted> for Stop {
    fn from(interrupted: Interrupted) -> Stop {
        NotRun::from(interrupted).into()
    }
}

/// A kernel gave no results: the compiler refused it, crashed or hung, or the device did.
#[derive(Clone)]
pub(super) struct Breakdown {
    pub kind: Kind,
    pub message: String,
}

/// For each program of a kernel, what the device gave if that is wrong.
pub(super) type Results = Result<Vec<Option<Values>>, Breakdown>;

/// How the program at this place in its kernel fails, if it does.
pub(super) fn failure_of(results: &Results, place: usize) -> Option<Kind> {
    results
        .as_ref()
        .map_or_else(|breakdown| Some(breakdown.kind), |wrong| wrong[place].as_ref().and(Some(Kind::Mismatch)))
}

pub(super) struct Tester {
    pub device: DeviceInfo,
    pub dialect: Dialect,
    shared: Arc<Shared>,
    /// Each with the number of kernels that it has run. One is started when it is first needed.
    workers: Vec<Mutex<Option<(DeviceRunner, usize)>>>,
    turn: AtomicUsize,
}

impl Tester {
    pub fn new(first: DeviceRunner, dialect: Dialect, shared: Arc<Shared>) -> Tester {
        let (device, cores) = (first.planner.device.clone(), cores());
        // The vendors' compilers have workers of their own. The others run in the device's worker.
        let wanted = if device.supports.vendor_api { cores / 8 } else { cores };
        let count = wanted.min(device.memory.map_or(wanted, |memory| (memory / WORKERS_MEMORY) as usize));
        let workers = [Some((first, 0))].into_iter().chain((1..count).map(|_| None)).map(Mutex::new).collect();
        Tester { device, dialect, shared, workers, turn: AtomicUsize::new(0) }
    }

    /// How many threads it takes to keep every core busy, since each also waits for the device.
    pub fn threads(&self) -> usize {
        cores() + cores().div_ceil(2)
    }

    /// The programs must have one type of result.
    pub fn run(&self, programs: &[&Program]) -> Result<Results, Stop> {
        let check = Check::of(programs, self.dialect);
        let mut nodes = parse(check.definition(Data::LeftOut) + &check.text("batch", Data::LeftOut))?;
        if let [Node { block: Some(sources), .. }, _] = &mut nodes[..] {
            sources[0].args[0].value = Literal::Text(check.source());
        }
        let mut prepared = self.prepare(nodes)?;
        let (buffers, _) = buffers(programs);
        let listed = |buffer: usize| {
            let (elem, bits) = (buffers[buffer].elem, &buffers[buffer].bits);
            let mut bytes = vec![0; bits.len() * elem.size()];
            expr::pack(elem.size(), bits, &mut bytes);
            model::Data::Listed { elem, bytes: Arc::new(bytes) }
        };
        prepared.plan.edit(|action| match action {
            Action::Allocate { whole, contents: Some(data), .. } => *data = listed(whole.buffer),
            Action::Expect(expectation) => {
                if let Rule::Equals(data, _) = &mut expectation.rule {
                    *data = listed(expectation.part.buffer);
                }
            }
            _ => {}
        });
        let failure = match self.attempt(&prepared)? {
            Outcome::Passed(_) => return Ok(Ok(vec![None; programs.len()])),
            Outcome::Skipped(why) => return Err(Stop::Untested(why)),
            Outcome::Failed(failure) if failure.kind == Kind::Spec => return Err(Stop::Internal(failure.message)),
            // That says nothing of the programs.
            Outcome::Failed(failure) if failure.kind == Kind::Allocation => {
                return Err(Stop::Untested(failure.message));
            }
            Outcome::Failed(failure) => *failure,
        };
        let got = failure.held.first().map(|held| expr::unpack(programs[0].elem().size(), &held.bytes));
        let rows = got.iter().flat_map(|got| got.chunks(THREADS)).zip(programs);
        let wrong: Vec<_> = rows.map(|(got, program)| (got != program.expected).then(|| got.to_vec())).collect();
        // With none of them wrong, the right values were poison that nothing had overwritten.
        let breakdown = Breakdown { kind: failure.kind, message: failure.message };
        Ok(if wrong.iter().any(Option::is_some) { Ok(wrong) } else { Err(breakdown) })
    }

    /// How the first check of a spec ends, with nothing changed in its plan.
    pub fn outcome_of(&self, spec: String) -> Result<Outcome, Stop> {
        self.attempt(&*self.prepare(parse(spec)?)?)
    }

    /// Whether a trial of one of the user's specs fails on this device, as expected or not.
    pub fn fails(&self, trial: &Trial) -> Result<bool, Stop> {
        let Planned::Run(prepared) = self.plan(trial) else { return Ok(false) };
        Ok(matches!(self.attempt(&prepared)?, Outcome::Failed(failure) if failure.kind != Kind::Spec))
    }

    fn plan(&self, trial: &Trial) -> Planned {
        self.shared.plan(&mut Planner::new(self.device.clone(), self.shared.settings.clone()), trial)
    }

    /// Plans the first check.
    fn prepare(&self, nodes: Vec<Node>) -> Result<Box<Prepared>, Stop> {
        let file = SpecFile { id: 0, location: location(), prefix: "hunt".to_owned(), root: None, nodes };
        let trials = suite::expand(&[Arc::new(file)], &self.shared.settings).map_err(|problems| refused(&problems))?;
        match self.plan(&trials[0]) {
            Planned::Run(prepared) => Ok(prepared),
            Planned::Skip(why) => Err(Stop::Untested(why)),
            Planned::Wrong { problem, .. } => Err(refused(&[problem])),
        }
    }

    fn attempt(&self, prepared: &Prepared) -> Result<Outcome, Stop> {
        let generated = || prepared.generated.iter().map(|kernel| &kernel.source);
        let sources = || prepared.kernels.iter().map(|kernel| &kernel.source).chain(generated());
        // No worker need be held up while the compiler is at work.
        sources().try_for_each(|source| self.shared.compilers.get(source).map(drop))?;
        let outcome = self.with_a_worker(|runner| Ok(runner.attempt(prepared, prepared.plan.clone())?.outcome));
        sources().for_each(|source| self.shared.compilers.forget(source));
        outcome
    }

    fn with_a_worker<T>(&self, work: impl FnOnce(&mut DeviceRunner) -> Result<T, Stop>) -> Result<T, Stop> {
        let mut worker = self.workers.iter().find_map(|worker| worker.try_lock().ok()).unwrap_or_else(|| {
            let next = self.turn.fetch_add(1, Ordering::Relaxed) % self.workers.len();
            self.workers[next].lock().unwrap_or_else(PoisonError::into_inner)
        });
        let (runner, kernels) = match worker.take().filter(|(_, kernels)| *kernels < KERNELS_FOR_A_WORKER) {
            Some(started) => started,
            None => {
                let opened = Opening::again(self.device.id).finish().map_err(Stop::Untested)?;
                (DeviceRunner::new(opened, self.shared.clone(), |_| ()), 0)
            }
        };
        work(&mut worker.insert((runner, kernels + 1)).0)
    }
}

fn location() -> Location {
    Location::Embedded("hunt.kdl".into())
}

fn parse(text: String) -> Result<Vec<Node>, Stop> {
    spec::parse(Arc::new(SourceFile::new(location(), text))).map_err(|problems| refused(&problems))
}

fn refused(problems: &[Problem]) -> Stop {
    Stop::Internal(format!(
        "gpuspec has written a wrong spec, which is its own fault:\n{}",
        spec::render(problems, false)
    ))
}
