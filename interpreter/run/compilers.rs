//! Compiles kernels before they are needed.
//! It uses worker processes, because NVRTC gains little from threads and a compiler can crash.

use std::collections::{HashMap, VecDeque};
use std::io;
use std::path::PathBuf;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::Duration;

use gpuspec_backends::compile::{self, Cache};
use gpuspec_backends::source::{CompileError, Compiled, Source};

use super::device_worker::last_words;
use crate::outcome::Kind;
use crate::process::{Interrupted, NoReply, POLL, Parent, Reply, Supervisor, cores, is_interrupted};
use crate::spec::library;

pub(crate) const ROLE: &str = "compiler";
const CACHE_BYTES: u64 = 512 << 20;
const COMPILE_TIME: Duration = Duration::from_secs(120);
/// Turns off hiprtc's own cache, whose kernels would be reported as freshly compiled.
/// NVRTC's cache is turned off by a compiler option instead.
const NO_OTHER_CACHE: [(&str, &str); 1] = [("AMD_COMGR_CACHE", "0")];

type Request = (Arc<Source>, Option<PathBuf>);
type Answer = Result<(Compiled, bool), CompileError>;

#[derive(Clone)]
pub(crate) enum Compilation {
    Done {
        kernel: Arc<Compiled>,
        is_cached: bool,
    },
    Refused(CompileError),
    /// The compiler crashed or hung.
    Broke {
        kind: Kind,
        message: String,
        output: String,
    },
}

#[derive(Default)]
struct State {
    waiting: VecDeque<Arc<Source>>,
    /// `None` until it is done.
    asked: HashMap<Arc<Source>, Option<Compilation>>,
    threads: usize,
}

#[derive(Clone)]
pub(crate) struct Compilers {
    state: Arc<(Mutex<State>, Condvar)>,
    cache: Option<PathBuf>,
    timeout: Duration,
}

impl Compilers {
    /// `timeout` can raise the time allowed for a compilation above [`COMPILE_TIME`], but cannot lower it.
    pub fn new(cache: Option<PathBuf>, timeout: Option<f64>) -> Compilers {
        Compilers {
            state: Arc::default(),
            cache,
            timeout: timeout.map_or(COMPILE_TIME, |timeout| Duration::from_secs_f64(timeout).max(COMPILE_TIME)),
        }
    }

    /// Allows each compilation just this long.
    pub fn impatient(timeout: Duration) -> Compilers {
        Compilers { timeout, ..Compilers::new(None, None) }
    }

    /// Frees what was made of a source that will hardly be needed again.
    pub fn forget(&self, source: &Arc<Source>) {
        self.state().asked.remove(source);
        library::forget_compiled(source);
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Starts on a source, unless it has been asked for already.
    pub fn request(&self, source: &Arc<Source>) {
        let mut state = self.state();
        if !source.needs_vendors_compiler() || state.asked.contains_key(source) {
            return;
        }
        state.asked.insert(source.clone(), None);
        state.waiting.push_back(source.clone());
        self.state.1.notify_all();
        if state.threads < cores() {
            state.threads += 1;
            let compilers = self.clone();
            thread::spawn(move || compilers.work());
        }
    }

    pub fn get(&self, source: &Arc<Source>) -> Result<Compilation, Interrupted> {
        if !source.needs_vendors_compiler() {
            return Ok(library::compiled(source)
                .map_or_else(Compilation::Refused, |kernel| Compilation::Done { kernel, is_cached: false }));
        }
        while !is_interrupted() {
            // Each time round, since another thread may have asked for the same source, and then forgotten it.
            self.request(source);
            let state = self.state();
            if let Some(Some(compilation)) = state.asked.get(source) {
                return Ok(compilation.clone());
            }
            drop(self.state.1.wait_timeout(state, POLL));
        }
        Err(Interrupted)
    }

    /// Waits until all that has been asked for is compiled. `progress` hears again and again how many are done, of how many.
    pub fn finish(&self, mut progress: impl FnMut(usize, usize)) {
        while !is_interrupted() {
            let (state, _) = self.state.1.wait_timeout(self.state(), POLL).unwrap_or_else(PoisonError::into_inner);
            let (done, asked) = (state.asked.values().flatten().count(), state.asked.len());
            drop(state);
            if done == asked {
                return;
            }
            progress(done, asked);
        }
    }

    /// The loop of one compiler thread. It ends after two idle seconds, which also ends its worker process.
    fn work(&self) {
        let mut supervisor = Supervisor::new(ROLE, &NO_OTHER_CACHE);
        loop {
            let waited =
                self.state.1.wait_timeout_while(self.state(), Duration::from_secs(2), |state| state.waiting.is_empty());
            let mut state = waited.unwrap_or_else(PoisonError::into_inner).0;
            let Some(source) = state.waiting.pop_front() else {
                state.threads -= 1;
                return;
            };
            drop(state);
            let Ok(compilation) = self.compile(&mut supervisor, &source) else { return };
            self.state().asked.insert(source, Some(compilation));
            self.state.1.notify_all();
        }
    }

    fn compile(
        &self,
        supervisor: &mut Supervisor<Request, Answer>,
        source: &Arc<Source>,
    ) -> Result<Compilation, Interrupted> {
        let Reply { answer, output } = supervisor.ask(&(source.clone(), self.cache.clone()), self.timeout, Some)?;
        let target = &source.target;
        Ok(match answer {
            Ok(Ok((kernel, is_cached))) => Compilation::Done { kernel: Arc::new(kernel), is_cached },
            Ok(Err(error)) => Compilation::Refused(error),
            Err(NoReply::NotStarted(error)) => Compilation::Broke {
                kind: Kind::Crash,
                message: format!("cannot start a process for the compiler: {error}"),
                output,
            },
            Err(NoReply::Died(how)) => Compilation::Broke {
                kind: Kind::Crash,
                message: format!("the compiler crashed on it for {target} ({how}){}", last_words(&output)),
                output,
            },
            Err(NoReply::Timeout) => Compilation::Broke {
                kind: Kind::Timeout,
                message: format!("the compiler was not done with it for {target} within {} s", self.timeout.as_secs()),
                output,
            },
        })
    }
}

/// The main loop of a compiler's worker.
pub(crate) fn serve() -> io::Result<()> {
    let (parent, requests) = Parent::connect::<Request>()?;
    let mut cache = None;
    for (source, folder) in requests {
        let answer: Answer = match folder {
            Some(folder) => cache.get_or_insert_with(|| Cache::new(folder, CACHE_BYTES)).compile(&source),
            None => compile::compile(&source).map(|kernel| (kernel, false)),
        };
        parent.send(&answer);
    }
    Ok(())
}
