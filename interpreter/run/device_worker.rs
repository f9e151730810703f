//! One device's worker: opening the device in it, and running plans there.

use std::ffi::OsString;
use std::sync::mpsc::Sender;
use std::time::Duration;

use gpuspec_backends::{Backend, DeviceError, DeviceId, DeviceInfo, ErrorKind};

use crate::execute::protocol::{Event, Job, Request};
use crate::outcome::{Failure, Kind, Outcome};
use crate::process::{Interrupted, NoReply, Reply, Supervisor, is_interrupted};

const MOST_STARTS: u32 = 3;
/// A worker reports every few milliseconds. One that is silent this long after its deadline has frozen altogether.
const GRACE: Duration = Duration::from_secs(10);
/// AMD's runtime ends the process on a fault, with one of these.
const FAULT_WORDS: [&str; 4] =
    ["Memory access fault", "Device-side assertion", "HSA_STATUS_ERROR_EXCEPTION", "HSA_STATUS_ERROR_MEMORY"];

/// Why a check was not run, or not to its end.
#[derive(Clone, Debug)]
pub(crate) struct NotRun(pub String);

impl From<Interrupted> for NotRun {
    fn from(interrupted: Interrupted) -> NotRun {
        NotRun(interrupted.to_string())
    }
}

/// Starts workers, and has them list devices or open one.
pub(super) struct WorkerLauncher {
    supervisor: Supervisor<Request, Event>,
    timeout: Duration,
    /// Gets the device's description while the device is still starting.
    pub listener: Option<Sender<DeviceInfo>>,
}

impl WorkerLauncher {
    pub fn new(timeout: Duration) -> WorkerLauncher {
        WorkerLauncher { supervisor: Supervisor::new(crate::execute::ROLE, &[]), timeout, listener: None }
    }

    /// Its workers run under this program, which is followed by its options.
    pub fn under(mut self, wrapper: Vec<OsString>) -> WorkerLauncher {
        self.supervisor.wrapper = wrapper;
        self
    }

    pub fn enumerate(&mut self, backend: Backend) -> Result<Vec<DeviceInfo>, DeviceError> {
        self.ask(&Request::Enumerate(backend), |event| match event {
            Event::Devices(devices) => Some(devices),
            _ => None,
        })
    }

    /// Gives the device's description and its compiler's name.
    pub fn open_once(&mut self, id: DeviceId) -> Result<(DeviceInfo, String), DeviceError> {
        let mut listener = self.listener.take();
        let opened = self.ask(&Request::Open(id), |event| match event {
            Event::Opened(opened) => Some(opened.map(|opened| *opened)),
            Event::Described(info) => {
                if let Some(listener) = listener.take() {
                    listener.send(*info).ok();
                }
                None
            }
            _ => None,
        });
        self.listener = listener;
        opened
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
            self.supervisor.discard_worker();
            if error.kind == ErrorKind::Missing || starts == MOST_STARTS {
                return Err(error);
            }
        }
    }

    fn ask<T>(
        &mut self,
        request: &Request,
        hear: impl FnMut(Event) -> Option<Result<T, DeviceError>>,
    ) -> Result<T, DeviceError> {
        let Reply { answer, output } = (self.supervisor.ask(request, self.timeout, hear))
            .map_err(|interrupted| DeviceError::new(ErrorKind::Missing, interrupted.to_string()))?;
        let message = match answer {
            Ok(answer) => return answer,
            Err(NoReply::NotStarted(error)) => format!("cannot start a worker process: {error}"),
            Err(NoReply::Timeout) => format!("the driver gave no answer in {} s", self.timeout.as_secs_f64()),
            Err(NoReply::Died(how)) => format!("the driver ended the process ({how}){}", last_words(&output)),
        };
        Err(DeviceError::new(ErrorKind::Crash, message))
    }
}

pub(super) fn last_words(output: &str) -> String {
    output.lines().rfind(|line| !line.trim().is_empty()).map(|line| format!(": {}", line.trim())).unwrap_or_default()
}

/// A worker with an open device. It is replaced whenever it dies, hangs or can no longer be trusted.
pub(crate) struct DeviceWorker {
    pub info: DeviceInfo,
    pub compiler: String,
    launcher: WorkerLauncher,
    given_up: Option<NotRun>,
}

impl DeviceWorker {
    pub(super) fn open(id: DeviceId, mut launcher: WorkerLauncher) -> Result<DeviceWorker, DeviceError> {
        let (info, compiler) = launcher.open(id)?;
        Ok(DeviceWorker { info, compiler, launcher, given_up: None })
    }

    /// The outcome, and what was printed on the way.
    pub(super) fn run(&mut self, job: Job) -> Result<(Outcome, String), NotRun> {
        self.ready()?;
        let timeout = job.timeout;
        let mut step = None;
        let hear = |event| match event {
            Event::Done(outcome) => Some(outcome),
            Event::Overdue => Some(Outcome::Failed(Box::new(Failure::overdue(timeout)))),
            Event::Step(begun) => {
                step = Some(begun);
                None
            }
            _ => None,
        };
        let Reply { answer, output } = self.launcher.supervisor.ask(&Request::Run(job), timeout + GRACE, hear)?;
        let mut failure = match answer {
            Ok(Outcome::Failed(failure)) => *failure,
            Ok(outcome) => return Ok((outcome, output)),
            Err(NoReply::Timeout) => Failure::overdue(timeout),
            Err(NoReply::Died(how)) => Failure::new(Kind::Crash, format!("the worker died ({how})")),
            Err(NoReply::NotStarted(error)) => return Err(NotRun(format!("cannot start a worker process: {error}"))),
        };
        failure.step = failure.step.or(step);
        let tells_of_fault = |line: &&str| FAULT_WORDS.iter().any(|words| line.contains(words));
        if let Some(line) = output.lines().find(tells_of_fault).filter(|_| failure.kind == Kind::Crash) {
            failure.kind = Kind::Fault;
            failure.message = format!("the runtime ended the process: {}", line.trim());
        }
        if failure.spoils_worker {
            self.launcher.supervisor.discard_worker();
        }
        Ok((Outcome::Failed(Box::new(failure)), output))
    }

    /// Starts a new worker where the last one is gone.
    pub(super) fn ready(&mut self) -> Result<(), NotRun> {
        if !self.launcher.supervisor.has_worker() && self.given_up.is_none() {
            self.given_up = self.launcher.open(self.info.id).err().map(|error| match is_interrupted() {
                true => Interrupted.into(),
                false => NotRun(format!(
                    "{} was given up, since it no longer starts: {error}. `gpuspec doctor` finds out why",
                    self.info.id
                )),
            });
        }
        self.given_up.clone().map_or(Ok(()), Err)
    }
}
