//! What the runner and a device's worker say to each other. Buffers' contents stay in the worker, unless a job asks.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use gpuspec_backends::source::Compiled;
use gpuspec_backends::trace::Traced;
use gpuspec_backends::{Backend, DeviceError, DeviceId, DeviceInfo, ErrorKind, SourceKey};
use serde::{Deserialize, Serialize};

use crate::expr::EvalError;
use crate::outcome::{Failure, Kind, Outcome};
use crate::plan::model::{Plan, StepId};

#[derive(Serialize, Deserialize)]
pub(crate) enum Request {
    /// These two name a file in which to note each driver call from then on.
    Enumerate(Backend, PathBuf),
    Open(DeviceId, PathBuf),
    Run(Job),
    FreeMemory,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Job {
    pub plan: Plan,
    /// A kernel is absent where it failed to compile, as its launches expect.
    pub kernels: Vec<Option<Arc<Compiled>>>,
    /// The formulas and built-in kernels that were compiled ahead. A worker keeps them for later jobs.
    pub generated: Vec<(SourceKey, Arc<Compiled>)>,
    /// The kernel that fills shared memory with poison, if any launch needs it.
    pub shared_poison: Option<Arc<Compiled>>,
    /// For the time spent in the device's calls.
    pub timeout: Duration,
    /// The runner wants to hear of each driver call.
    pub is_traced: bool,
    /// The runner wants what the device holds for an `expect` that fails.
    pub wants_held: bool,
}

/// How the reason for such a skip begins.
pub(crate) const HOST_LACKS_MEMORY: &str = "the host has too little memory";

/// The most bytes of one buffer that are sent to the runner, or saved.
pub(crate) const LARGEST_ARRAY: u64 = 256 << 20;

#[derive(Serialize, Deserialize)]
pub(crate) enum Event {
    Devices(Result<Vec<DeviceInfo>, DeviceError>),
    /// Comes before `Opened`, so that plans and kernels can be made while the device starts.
    Described(Box<DeviceInfo>),
    /// With the compiler's name and version.
    Opened(Result<Box<DeviceInfo>, DeviceError>),
    /// The step that begins, or a [`Closing`].
    Step(StepId),
    Call(Traced),
    /// The worker is alive, and within its deadline.
    Working {
        /// What counts against that deadline.
        in_calls: Duration,
        /// The job's time outside the device's calls.
        on_host: Duration,
    },
    Overdue,
    Done(Outcome),
    FreeMemory(Option<u64>),
}

/// What ends every pass. Each has an id after those of the plan's steps, so that a failure can name it.
#[derive(Clone, Copy)]
pub(crate) enum Closing {
    /// The last wait for the device, and the check of the guard bytes.
    Wait,
    Release,
}

impl Closing {
    pub fn id(self, plan: &Plan) -> StepId {
        plan.all_steps().count() + self as usize
    }

    pub fn of(id: StepId, plan: &Plan) -> Option<Closing> {
        [Closing::Wait, Closing::Release].into_iter().find(|closing| closing.id(plan) == id)
    }

    pub fn describe(self) -> &'static str {
        match self {
            Closing::Wait => "in the closing wait",
            Closing::Release => "while freeing the check's buffers and streams",
        }
    }
}

/// Why a plan does not go on.
#[derive(Debug)]
pub(super) enum Halt {
    Failed(Box<Failure>),
    Skipped(String),
}

impl Halt {
    /// Gives a failure its step, unless it has one.
    pub fn in_step(mut self, step: StepId) -> Halt {
        if let Halt::Failed(failure) = &mut self {
            failure.step.get_or_insert(step);
        }
        self
    }

    pub fn is_fault(&self) -> bool {
        matches!(self, Halt::Failed(failure) if failure.kind == Kind::Fault)
    }
}

impl From<Failure> for Halt {
    fn from(failure: Failure) -> Halt {
        Halt::Failed(Box::new(failure))
    }
}

impl From<DeviceError> for Halt {
    fn from(error: DeviceError) -> Halt {
        let kind = match error.kind {
            ErrorKind::Missing => return Halt::Skipped(error.message),
            ErrorKind::Allocation => Kind::Allocation,
            ErrorKind::Compile => Kind::Compile,
            ErrorKind::Launch => Kind::Launch,
            ErrorKind::Call => Kind::Call,
            ErrorKind::Fault => Kind::Fault,
            ErrorKind::Crash => Kind::Crash,
            ErrorKind::Spec => Kind::Spec,
        };
        Failure { spoils_worker: kind != Kind::Spec, ..Failure::new(kind, error.message) }.into()
    }
}

impl From<EvalError> for Halt {
    fn from(error: EvalError) -> Halt {
        match error {
            EvalError::Wrong { message, help } => {
                Failure { help: Some(help), ..Failure::new(Kind::Spec, message) }.into()
            }
            EvalError::OutOfReach => Halt::Skipped(format!("{HOST_LACKS_MEMORY} to judge it")),
        }
    }
}

pub(super) type StepResult<T = ()> = Result<T, Halt>;
