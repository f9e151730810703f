//! A worker that is asked for one rung at a time.

use std::io;
use std::time::Duration;

use serde::de::DeserializeOwned;

use super::ROLE;
use super::protocol::{Answer, Refusal, Request};
use crate::doctor::evidence::{Rung, RungOutcome, Step};
use crate::process::{NoReply, Reply, Supervisor};

pub(super) struct RungWorker {
    supervisor: Supervisor<Request, Answer>,
    /// The deadline for each rung.
    timeout: Duration,
    /// What the worker printed for the last request.
    pub printed: String,
}

impl RungWorker {
    pub fn new(timeout: Duration, variables: &'static [(&str, &str)]) -> RungWorker {
        RungWorker { supervisor: Supervisor::new(ROLE, variables), timeout, printed: String::new() }
    }

    /// The answer, or the step that says why none came. The outer error means that doctor itself cannot go on.
    pub fn ask<T: DeserializeOwned>(&mut self, rung: Rung, request: &Request) -> io::Result<Result<T, Step>> {
        let Reply { answer, output } = self.supervisor.ask(request, self.timeout, Some).map_err(io::Error::other)?;
        self.printed = output;
        let Refusal { outcome, detail } = match answer {
            Ok(Ok(answer)) => return postcard::from_bytes(&answer).map(Ok).map_err(io::Error::other),
            Ok(Err(refusal)) => refusal,
            Err(NoReply::NotStarted(error)) => return Err(error),
            Err(NoReply::Timeout) => Refusal::new(RungOutcome::Hung, no_answer(self.timeout)),
            Err(NoReply::Died(how)) => Refusal::new(RungOutcome::Crashed, how),
        };
        Ok(Err(Step { rung, outcome, detail, output: self.printed.clone() }))
    }
}

pub(super) fn no_answer(timeout: Duration) -> String {
    format!("no answer in {} s", timeout.as_secs_f64())
}
