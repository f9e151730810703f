//! The runner's side of the link.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, BufReader, ErrorKind, Write};
use std::marker::PhantomData;
use std::os::fd::OwnedFd;
use std::os::unix::fs::FileExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};
use std::time::{Duration, Instant};
use std::{env, thread};

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{ROLE_VARIABLE, link, role};

/// The longest that anything waits without looking for Ctrl-C.
pub(crate) const POLL: Duration = Duration::from_millis(25);
/// The most that is kept of what a worker prints for one request: half from its start, half from its end.
const OUTPUT_LIMIT: u64 = 64 << 10;
/// How long to wait for a killed worker to exit.
/// One that is stuck in a kernel driver cannot be killed, and must not hold up the run.
const TIME_TO_DIE: Duration = Duration::from_secs(2);

/// The executable that is running, even if a rebuild has replaced or deleted its file.
pub(crate) fn this_program() -> Command {
    let mut command = Command::new("/proc/self/exe");
    command.arg0(env::args_os().next().unwrap_or_default());
    command
}

/// A child process that takes requests and sends events. Dropping it kills it.
pub(super) struct Worker<Request, Event> {
    child: Child,
    /// Read directly, with no reader thread, because waking a thread takes as long as running a small check.
    socket: BufReader<UnixStream>,
    /// The part of the request that is not yet written. A frozen worker reads nothing, so writing happens during the
    /// wait for the answer, where the timeout applies.
    unsent: VecDeque<u8>,
    inbox: link::Inbox,
    /// The worker's standard output and error. This is a file rather than a pipe, so that everything printed before an
    /// event can be read as soon as that event arrives.
    output: File,
    output_taken: u64,
    messages: PhantomData<fn(Request) -> Event>,
}

impl<Request: Serialize, Event: DeserializeOwned> Worker<Request, Event> {
    /// Starts this executable again, with `variables` added to its environment.
    pub fn start(job: &str, variables: &[(&str, &str)]) -> io::Result<Self> {
        if role().is_some() {
            return Err(io::Error::other(
                "a worker cannot start workers: this program's `main` must come from `gpuspec::harness!`",
            ));
        }
        let (socket, theirs) = UnixStream::pair()?;
        socket.set_read_timeout(Some(POLL))?;
        socket.set_write_timeout(Some(POLL))?;
        let output = gpuspec_backends::process::output_file()?;
        let child = this_program()
            .env(ROLE_VARIABLE, job)
            .envs(variables.iter().copied())
            .stdin(OwnedFd::from(theirs))
            .stdout(output.try_clone()?)
            .stderr(output.try_clone()?)
            // Ctrl-C must reach the runner alone, or it would look like a crash in the check.
            .process_group(0)
            .spawn()?;
        let (socket, unsent, inbox) = (BufReader::new(socket), VecDeque::new(), link::Inbox::default());
        Ok(Worker { child, socket, unsent, inbox, output, output_taken: 0, messages: PhantomData })
    }

    /// Queues a request; only one may be queued at a time.
    /// [`receive`](Self::receive) does the writing, and reports it if the worker has died.
    pub fn send(&mut self, request: &Request) {
        match link::frame(request) {
            Ok(frame) => self.unsent = frame.into(),
            Err(_) => drop(self.stop()),
        }
    }

    /// The next event, or else how the worker ended, as `signal: 11 (SIGSEGV)`. `None` after a silence of [`POLL`].
    pub fn receive(&mut self) -> Option<Result<Event, String>> {
        match self.exchange() {
            Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => None,
            received => Some(received.map_err(|_| self.stop())),
        }
    }

    fn exchange(&mut self) -> io::Result<Event> {
        while !self.unsent.is_empty() {
            let sent = self.socket.get_mut().write(self.unsent.as_slices().0)?;
            self.unsent.drain(..sent);
        }
        self.inbox.receive(&mut self.socket)
    }
}

impl<Request, Event> Worker<Request, Event> {
    /// What it has printed since the last call.
    pub fn take_output(&mut self) -> String {
        let start = self.output_taken;
        let end = self.output.metadata().map_or(start, |metadata| metadata.len());
        self.output_taken = end;
        let read = |from: u64, length: u64| {
            let mut bytes = vec![0; length as usize];
            self.output
                .read_exact_at(&mut bytes, from)
                .map_or_else(|error| format!("[{error}]"), |()| String::from_utf8_lossy(&bytes).into_owned())
        };
        let half = OUTPUT_LIMIT / 2;
        let text = match end.saturating_sub(start).checked_sub(OUTPUT_LIMIT) {
            None | Some(0) => read(start, end.saturating_sub(start)),
            Some(cut) => format!("{}\n[{cut} bytes left out]\n{}", read(start, half), read(end - half, half)),
        };
        // The file is held in memory, so it must not grow for the whole run.
        if end > OUTPUT_LIMIT && self.output.set_len(0).is_ok() {
            self.output_taken = 0;
        }
        text
    }

    /// Kills it, with whatever it has started, and says how it ended.
    pub fn stop(&mut self) -> String {
        let asked = Instant::now();
        loop {
            match self.child.try_wait() {
                Ok(Some(status)) => return status.to_string(),
                Ok(None) if asked.elapsed() < TIME_TO_DIE => gpuspec_backends::process::kill_group(self.child.id()),
                _ => return "it cannot be killed".to_owned(),
            }
            thread::sleep(Duration::from_millis(1));
        }
    }
}

impl<Request, Event> Drop for Worker<Request, Event> {
    fn drop(&mut self) {
        self.stop();
    }
}
