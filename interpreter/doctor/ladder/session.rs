//! A worker that is asked one thing at a time, and replaced when it hangs or dies.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use serde::de::DeserializeOwned;

use super::ROLE;
use super::protocol::{Refusal, Reply, Request};
use crate::doctor::evidence::{Outcome, Rung, Step};
use crate::process::{Silence, Worker};

#[derive(Clone)]
pub(crate) struct Limits {
    /// For each rung.
    pub timeout: Duration,
    pub interrupted: Arc<AtomicBool>,
}

impl Limits {
    /// Whether a wait that began at `started` may go on. Ctrl-C is an error of the kind `Interrupted`.
    pub(super) fn allow(&self, started: Instant) -> io::Result<bool> {
        match self.interrupted.load(Ordering::Relaxed) {
            true => Err(io::ErrorKind::Interrupted.into()),
            false => Ok(started.elapsed() < self.timeout),
        }
    }

    pub(super) fn missed(&self) -> String {
        format!("no answer in {} s", self.timeout.as_secs_f64())
    }
}

pub(super) struct Session {
    limits: Limits,
    variables: Vec<(&'static str, &'static str)>,
    worker: Option<Worker<Request, Reply>>,
    /// What the worker printed for the last request.
    pub printed: String,
}

impl Session {
    pub fn new(limits: &Limits, variables: &[(&'static str, &'static str)]) -> Session {
        Session { limits: limits.clone(), variables: variables.to_vec(), worker: None, printed: String::new() }
    }

    /// The answer, or the step that says why none came. The outer error is doctor's own.
    pub fn ask<T: DeserializeOwned>(&mut self, rung: Rung, request: &Request) -> io::Result<Result<T, Step>> {
        let mut worker = self.worker.take().map_or_else(|| Worker::start(ROLE, &self.variables), Ok)?;
        worker.send(request);
        let started = Instant::now();
        let event = loop {
            match worker.receive() {
                Err(Silence::Timeout) if self.limits.allow(started)? => {}
                event => break event,
            }
        };
        self.printed = worker.take_output();
        self.worker = event.is_ok().then_some(worker);
        let Refusal { outcome, detail } = match event {
            Ok(Ok(answer)) => return postcard::from_bytes(&answer).map(Ok).map_err(io::Error::other),
            Ok(Err(refusal)) => refusal,
            Err(Silence::Timeout) => Refusal::new(Outcome::Hung, self.limits.missed()),
            Err(Silence::Died(how)) => Refusal::new(Outcome::Crashed, how),
        };
        Ok(Err(Step { rung, outcome, detail, output: self.printed.clone() }))
    }
}
