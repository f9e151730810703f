//! One device's worker, replaced whenever it dies, hangs or can no longer be trusted.

use std::sync::mpsc::Sender;
use std::time::Duration;

use gpuspec_backends::{Backend, DeviceError, DeviceId, DeviceInfo, ErrorKind};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::interrupt::is_interrupted;
use crate::execute::protocol::{Event, Failure, Job, Outcome, Request};
use crate::process::{POLL, Silence, Worker};
use crate::report::model::Kind;

const MOST_STARTS: u32 = 3;
/// A worker reports every few milliseconds, so one that is silent this long past its deadline is frozen whole.
const GRACE: Duration = Duration::from_secs(10);
/// AMD's runtime ends the process on a fault, with one of these.
const FAULT_WORDS: [&str; 4] =
    ["Memory access fault", "Device-side assertion", "HSA_STATUS_ERROR_EXCEPTION", "HSA_STATUS_ERROR_MEMORY"];

/// Why a check was not run, or not to its end.
#[derive(Clone, Debug)]
pub(crate) struct NotRun(pub String);

impl NotRun {
    pub fn interrupted() -> NotRun {
        NotRun("the run was interrupted".to_owned())
    }
}

/// Waits for an event, but not through Ctrl-C.
pub(super) fn wait<Request: Serialize, Event: DeserializeOwned>(
    worker: &mut Worker<Request, Event>,
    patience: Duration,
) -> Result<Result<Event, Silence>, NotRun> {
    // Counted, and not read from a clock, which would run on while this process is stopped by Ctrl-Z.
    let mut waited = Duration::ZERO;
    loop {
        if is_interrupted() {
            return Err(NotRun::interrupted());
        }
        match worker.receive() {
            Err(Silence::Timeout) if waited < patience => waited += POLL,
            // A scheduler signals the workers along with the runner, which is no crash in the check.
            Err(Silence::Died(_)) if is_interrupted() => {}
            answer => return Ok(answer),
        }
    }
}

/// A worker that has no device yet.
pub(super) struct Scout {
    worker: Option<Worker<Request, Event>>,
    patience: Duration,
    /// Hears of the device while it is still starting.
    pub listener: Option<Sender<DeviceInfo>>,
}

impl Scout {
    pub fn new(patience: Duration) -> Scout {
        Scout { worker: None, patience, listener: None }
    }

    pub fn enumerate(&mut self, backend: Backend) -> Result<Vec<DeviceInfo>, DeviceError> {
        match self.ask(&Request::Enumerate(backend))? {
            Event::Devices(devices) => devices,
            _ => Err(DeviceError::new(ErrorKind::Crash, "the worker answered out of turn")),
        }
    }

    fn ask(&mut self, request: &Request) -> Result<Event, DeviceError> {
        let crash = |message: String| DeviceError::new(ErrorKind::Crash, message);
        let started = || {
            Worker::start(crate::execute::ROLE, &[])
                .map_err(|error| crash(format!("cannot start a worker process: {error}")))
        };
        let mut worker = self.worker.take().map_or_else(started, Ok)?;
        worker.send(request);
        let answer = loop {
            match wait(&mut worker, self.patience).map_err(|NotRun(why)| DeviceError::new(ErrorKind::Missing, why))? {
                Ok(Event::Described(info)) => {
                    if let Some(listener) = self.listener.take() {
                        listener.send(*info).ok();
                    }
                }
                answer => break answer,
            }
        };
        let output = worker.take_output();
        let event = answer.map_err(|silence| match silence {
            Silence::Timeout => crash(format!("the driver gave no answer in {} s", self.patience.as_secs_f64())),
            Silence::Died(how) => crash(format!("the driver ended the process ({how}){}", last_words(&output))),
        })?;
        self.worker = Some(worker);
        Ok(event)
    }

    pub fn open_once(&mut self, id: DeviceId) -> Result<(DeviceInfo, String), DeviceError> {
        match self.ask(&Request::Open(id))? {
            Event::Opened(opened) => opened.map(|opened| *opened),
            _ => Err(DeviceError::new(ErrorKind::Crash, "the worker answered out of turn")),
        }
    }

    /// Tries again after anything but a plain "there is no such device".
    fn open(&mut self, id: DeviceId) -> Result<(DeviceInfo, String), DeviceError> {
        let mut starts = 0;
        loop {
            starts += 1;
            let error = match self.open_once(id) {
                Ok(opened) => return Ok(opened),
                Err(error) => error,
            };
            self.worker = None;
            if error.kind == ErrorKind::Missing || starts == MOST_STARTS {
                return Err(error);
            }
        }
    }
}

pub(super) fn last_words(output: &str) -> String {
    output.lines().rfind(|line| !line.trim().is_empty()).map(|line| format!(": {}", line.trim())).unwrap_or_default()
}

pub(crate) struct Session {
    pub info: DeviceInfo,
    pub compiler: String,
    scout: Scout,
    given_up: Option<NotRun>,
}

impl Session {
    pub(super) fn open(id: DeviceId, mut scout: Scout) -> Result<Session, DeviceError> {
        let (info, compiler) = scout.open(id)?;
        Ok(Session { info, compiler, scout, given_up: None })
    }

    /// The outcome, and what was printed on the way.
    pub(super) fn run(&mut self, job: Job) -> Result<(Outcome, String), NotRun> {
        let timeout = job.timeout;
        let mut worker = self.worker()?;
        worker.send(&Request::Run(job));
        let mut step = None;
        let outcome = loop {
            let failure = match wait(&mut worker, timeout + GRACE)? {
                Ok(Event::Done(outcome)) => break outcome,
                Ok(Event::Step(begun)) => {
                    step = Some(begun);
                    continue;
                }
                Ok(Event::Overdue) | Err(Silence::Timeout) => Failure::overdue(timeout),
                Err(Silence::Died(how)) => {
                    Failure { spoils_worker: true, ..Failure::new(Kind::Crash, format!("the worker died ({how})")) }
                }
                Ok(_) => continue,
            };
            break Outcome::Failed(Box::new(failure));
        };
        let output = worker.take_output();
        let Outcome::Failed(mut failure) = outcome else {
            self.scout.worker = Some(worker);
            return Ok((outcome, output));
        };
        failure.step = failure.step.or(step);
        if let Some(line) = output
            .lines()
            .find(|line| failure.kind == Kind::Crash && FAULT_WORDS.iter().any(|words| line.contains(words)))
        {
            (failure.kind, failure.message) = (Kind::Fault, format!("the runtime ended the process: {}", line.trim()));
        }
        self.scout.worker = (!failure.spoils_worker).then_some(worker);
        Ok((Outcome::Failed(failure), output))
    }

    /// Starts a new worker where the last one is gone.
    pub(super) fn ready(&mut self) -> Result<(), NotRun> {
        if self.scout.worker.is_none() && self.given_up.is_none() {
            self.given_up = self.scout.open(self.info.id).err().map(|error| match is_interrupted() {
                true => NotRun::interrupted(),
                false => NotRun(format!(
                    "{} was given up, since it no longer starts: {error}. `gpuspec doctor` finds out why",
                    self.info.id
                )),
            });
        }
        self.given_up.clone().map_or(Ok(()), Err)
    }

    fn worker(&mut self) -> Result<Worker<Request, Event>, NotRun> {
        self.ready()?;
        Ok(self.scout.worker.take().expect("a session that is ready has a worker"))
    }
}
