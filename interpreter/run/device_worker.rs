//! One device's worker: opening the device in it, and running plans there.

use std::collections::HashSet;
use std::ffi::OsString;
use std::fs::File;
use std::os::fd::AsRawFd;
use std::path::PathBuf;
use std::sync::mpsc::Sender;
use std::time::{Duration, Instant};

use gpuspec_backends::process::memory_file;
use gpuspec_backends::trace::{Traced, noted_call};
use gpuspec_backends::{Backend, DeviceError, DeviceId, DeviceInfo, ErrorKind, SourceKey};

use crate::execute::protocol::{Event, Job, Request};
use crate::outcome::{Failure, Kind, Outcome};
use crate::plan::model::StepId;
use crate::process::{Interrupted, NoReply, Reminder, Reply, Supervisor, is_interrupted};

const MOST_STARTS: u32 = 3;
/// A worker reports every few milliseconds. One that is silent this long after its deadline has frozen altogether.
const GRACE: Duration = Duration::from_secs(10);
/// AMD's runtime ends the process on a fault, with one of these.
const FAULT_WORDS: [&str; 7] = [
    "Memory access fault",
    "Memory critical error",
    "HW Exception by GPU",
    "Device-side assertion",
    "HSA_STATUS_ERROR_EXCEPTION",
    "HSA_STATUS_ERROR_ILLEGAL_INSTRUCTION",
    "HSA_STATUS_ERROR_MEMORY",
];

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
    /// Where its worker notes the driver call that it is in.
    note: Option<File>,
    /// Gets the device's description while the device is still starting.
    pub listener: Option<Sender<DeviceInfo>>,
}

impl WorkerLauncher {
    pub fn new(timeout: Duration) -> WorkerLauncher {
        WorkerLauncher {
            supervisor: Supervisor::new(crate::execute::ROLE, &[]),
            timeout,
            note: memory_file().ok(),
            listener: None,
        }
    }

    /// Its workers run under this program, which is followed by its options.
    pub fn under(mut self, wrapper: Vec<OsString>) -> WorkerLauncher {
        self.supervisor.wrapper = wrapper;
        self
    }

    fn note_path(&self) -> PathBuf {
        let path = |note: &File| format!("/proc/{}/fd/{}", std::process::id(), note.as_raw_fd()).into();
        self.note.as_ref().map(path).unwrap_or_default()
    }

    /// Ends the account of a crash or a hang with the call that the worker was in, if it was in one.
    fn in_call(&self) -> String {
        self.note.as_ref().and_then(noted_call).map(|call| format!(", in {call}")).unwrap_or_default()
    }

    pub fn enumerate(&mut self, backend: Backend) -> Result<Vec<DeviceInfo>, DeviceError> {
        self.ask(&Request::Enumerate(backend, self.note_path()), |event| match event {
            Event::Devices(devices) => Some(devices),
            _ => None,
        })
    }

    pub fn open_once(&mut self, id: DeviceId) -> Result<DeviceInfo, DeviceError> {
        let mut listener = self.listener.take();
        let opened = self.ask(&Request::Open(id, self.note_path()), |event| match event {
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
    fn open(&mut self, id: DeviceId) -> Result<DeviceInfo, DeviceError> {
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
            Err(NoReply::Timeout) => {
                format!("the driver gave no answer in {} s{}", self.timeout.as_secs_f64(), self.in_call())
            }
            Err(NoReply::Died(how)) => {
                format!("the driver ended the process ({how}){}{}", self.in_call(), last_words(&output))
            }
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
    /// How long the device took to open.
    pub start_time: Duration,
    /// How near the jobs since `try_again` have come to their deadlines, as far as they have told.
    pub longest_in_calls: Duration,
    /// The numbers of the trials that the present worker has run, where the runner notes them.
    pub trials: Vec<usize>,
    launcher: WorkerLauncher,
    given_up: Option<NotRun>,
    /// The generated kernels that the present worker has been sent.
    sent: HashSet<SourceKey>,
}

impl DeviceWorker {
    pub(super) fn open(id: DeviceId, mut launcher: WorkerLauncher) -> Result<DeviceWorker, DeviceError> {
        let (began, info) = (Instant::now(), launcher.open(id)?);
        Ok(DeviceWorker {
            info,
            start_time: began.elapsed(),
            longest_in_calls: Duration::ZERO,
            trials: Vec::new(),
            launcher,
            given_up: None,
            sent: HashSet::new(),
        })
    }

    /// The outcome, and what was printed on the way. `on_call` hears of a traced job's calls, each with its step, and
    /// `on_long_wait` of host work that goes on and on.
    pub(super) fn run(
        &mut self,
        mut job: Job,
        host_limit: Duration,
        on_long_wait: impl Fn(Option<StepId>, Duration),
        mut on_call: impl FnMut(Option<StepId>, Traced),
    ) -> Result<(Outcome, String), NotRun> {
        self.ready()?;
        job.generated.retain(|(key, _)| self.sent.insert(*key));
        let timeout = job.timeout;
        let (mut step, mut reminder) = (None, Reminder::default());
        let hear = |event| match event {
            Event::Done(outcome) => Some(outcome),
            Event::Overdue => Some(Outcome::Failed(Box::new(Failure::overdue(timeout)))),
            Event::Working { on_host, .. } if on_host > host_limit => {
                Some(Outcome::Failed(Box::new(Failure::too_much_for_the_host(host_limit))))
            }
            Event::Working { in_calls, on_host } => {
                self.longest_in_calls = self.longest_in_calls.max(in_calls);
                if reminder.is_due(on_host) {
                    on_long_wait(step, on_host);
                }
                None
            }
            Event::Step(begun) => {
                step = Some(begun);
                None
            }
            Event::Call(call) => {
                on_call(step, call);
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
        // A worker that has reported a failure is in no call any more.
        failure.message += &self.launcher.in_call();
        let tells_of_fault = |line: &&str| FAULT_WORDS.iter().any(|words| line.contains(words));
        if let Some(line) = output.lines().find(tells_of_fault).filter(|_| failure.kind == Kind::Crash) {
            failure.kind = Kind::Fault;
            failure.message = format!("the runtime ended the process{}: {}", self.launcher.in_call(), line.trim());
        }
        if failure.spoils_worker {
            self.launcher.supervisor.discard_worker();
        }
        Ok((Outcome::Failed(Box::new(failure)), output))
    }

    /// `None` where the device cannot be asked, and `Some(None)` where its driver does not tell.
    pub(super) fn free_memory(&mut self) -> Option<Option<u64>> {
        self.ready().ok()?;
        let hear = |event| if let Event::FreeMemory(bytes) = event { Some(Ok(bytes)) } else { None };
        self.launcher.ask(&Request::FreeMemory, hear).ok()
    }

    /// For a device that may have been given up only because other workers held it.
    pub(super) fn try_again(&mut self) {
        (self.given_up, self.longest_in_calls) = (None, Duration::ZERO);
    }

    /// Starts a new worker where the last one is gone.
    pub(super) fn ready(&mut self) -> Result<(), NotRun> {
        if !self.launcher.supervisor.has_worker() && self.given_up.is_none() {
            self.sent.clear();
            self.trials.clear();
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
