//! Asks a worker, waits for its answer, and replaces it if it dies or hangs. Device workers, compilers and doctor's
//! workers are all run this way.

use std::ffi::OsString;
use std::io;
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::parent::Worker;
use super::{Interrupted, POLL, is_interrupted};

/// Variables to add to a worker's environment.
type Variables = &'static [(&'static str, &'static str)];

pub(crate) struct Supervisor<Request, Event> {
    role: &'static str,
    variables: Variables,
    /// A program that runs the worker, with its options; or nothing.
    pub wrapper: Vec<OsString>,
    worker: Option<Worker<Request, Event>>,
}

pub(crate) struct Reply<T> {
    pub answer: Result<T, NoReply>,
    /// What the worker printed meanwhile.
    pub output: String,
}

/// Why no answer came. The worker is gone in each case, and the next request starts a new one.
#[derive(Debug)]
pub(crate) enum NoReply {
    NotStarted(io::Error),
    Timeout,
    /// How it ended, as `signal: 11 (SIGSEGV)`.
    Died(String),
}

impl<Request: Serialize, Event: DeserializeOwned> Supervisor<Request, Event> {
    /// The worker is started by the first request.
    pub fn new(role: &'static str, variables: Variables) -> Self {
        Supervisor { role, variables, wrapper: Vec::new(), worker: None }
    }

    pub fn has_worker(&self) -> bool {
        self.worker.is_some()
    }

    /// Kills a worker that can no longer be trusted.
    pub fn discard_worker(&mut self) {
        self.worker = None;
    }

    /// Sends the request, and passes each event to `hear` until it returns an answer. `timeout` limits the wait for
    /// each event, not the total time.
    pub fn ask<T>(
        &mut self,
        request: &Request,
        timeout: Duration,
        mut hear: impl FnMut(Event) -> Option<T>,
    ) -> Result<Reply<T>, Interrupted> {
        let mut worker =
            match self.worker.take().map_or_else(|| Worker::start(self.role, self.variables, &self.wrapper), Ok) {
                Ok(worker) => worker,
                Err(error) => return Ok(Reply { answer: Err(NoReply::NotStarted(error)), output: String::new() }),
            };
        worker.send(request);
        let answer = loop {
            match poll_until(timeout, || worker.receive())? {
                None => break Err(NoReply::Timeout),
                // A job scheduler signals the workers as well as this process, so a death after an interrupt is not a
                // crash.
                Some(Err(_)) if is_interrupted() => return Err(Interrupted),
                Some(Err(how)) => break Err(NoReply::Died(how)),
                Some(Ok(event)) => {
                    if let Some(answer) = hear(event) {
                        break Ok(answer);
                    }
                }
            }
        };
        let output = worker.take_output();
        self.worker = answer.is_ok().then_some(worker);
        Ok(Reply { answer, output })
    }
}

/// Calls `poll` until it gives something, or `None` after `timeout`. Each call that gives nothing must take [`POLL`].
///
/// The calls are counted in place of reading a clock, because a clock would run on while Ctrl-Z suspends this process.
pub(crate) fn poll_until<T>(timeout: Duration, mut poll: impl FnMut() -> Option<T>) -> Result<Option<T>, Interrupted> {
    let mut waited = Duration::ZERO;
    while !is_interrupted() {
        match poll() {
            None if waited < timeout => waited += POLL,
            polled => return Ok(polled),
        }
    }
    Err(Interrupted)
}
