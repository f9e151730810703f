//! Ctrl-C. Everything that waits looks here often, so that the run can end with its results kept.

use std::sync::OnceLock;
use std::time::{Duration, Instant};

use gpuspec_backends::process::respecting_nohup;

use crate::report::Exit;

/// Signals this close together are one request: `timeout`, systemd and a closing terminal each send two.
const ECHO: Duration = Duration::from_secs(1);

static INTERRUPTED: OnceLock<Instant> = OnceLock::new();

/// A second Ctrl-C ends the process at once; the workers follow when their input closes.
pub(crate) fn install() {
    let handler = || {
        if INTERRUPTED.get_or_init(Instant::now).elapsed() > ECHO {
            std::process::exit(Exit::Interrupted.code().into());
        }
    };
    // Without a handler Ctrl-C still ends the run, and the report that was begun says that it is incomplete.
    respecting_nohup(|| ctrlc::set_handler(handler)).ok();
}

pub(crate) fn is_interrupted() -> bool {
    INTERRUPTED.get().is_some()
}
