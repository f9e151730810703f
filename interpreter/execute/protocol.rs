//! What the runner and a device's worker say to each other. Buffers' contents stay in the worker.

use std::sync::Arc;
use std::time::Duration;

use gpuspec_backends::source::Compiled;
use gpuspec_backends::{Backend, DeviceError, DeviceId, DeviceInfo, ErrorKind};
use serde::{Deserialize, Serialize};

use crate::expr::EvalError;
use crate::outcome::{Failure, Kind, Outcome};
use crate::plan::model::Plan;

#[derive(Serialize, Deserialize)]
pub(crate) enum Request {
    Enumerate(Backend),
    Open(DeviceId),
    Run(Job),
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Job {
    pub plan: Plan,
    /// A kernel is absent where it failed to compile, as its launches expect.
    pub kernels: Vec<Option<Arc<Compiled>>>,
    /// For the time spent in the device's calls.
    pub timeout: Duration,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Event {
    Devices(Result<Vec<DeviceInfo>, DeviceError>),
    /// Comes before `Opened`, so that plans and kernels can be made while the device starts.
    Described(Box<DeviceInfo>),
    /// With the compiler's name and version.
    Opened(Result<Box<(DeviceInfo, String)>, DeviceError>),
    /// The step that begins; past the last, the closing wait.
    Step(usize),
    /// The worker is alive, and within its deadline.
    Working,
    Overdue,
    Done(Outcome),
}

/// Why a plan does not go on.
#[derive(Debug)]
pub(super) enum Halt {
    Failed(Box<Failure>),
    Skipped(String),
}

impl Halt {
    /// Gives a failure its step, unless it has one.
    pub fn in_step(mut self, step: usize) -> Halt {
        if let Halt::Failed(failure) = &mut self {
            failure.step.get_or_insert(step);
        }
        self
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
            EvalError::OutOfReach => Halt::Skipped("the host has too little memory to judge it".to_owned()),
        }
    }
}

pub(super) type StepResult<T = ()> = Result<T, Halt>;
