//! Ctrl-C handling. Every wait polls [`is_interrupted`], so that an interrupted run can stop and keep its results.

use std::sync::OnceLock;
use std::time::{Duration, Instant};

use gpuspec_backends::process::respecting_nohup;

/// What a shell reports for a process that Ctrl-C ended.
pub(crate) const EXIT_CODE: u8 = 130;
/// Signals this close together count as one, because `timeout`, systemd and a closing terminal each send two.
const ECHO: Duration = Duration::from_secs(1);

static INTERRUPTED: OnceLock<Instant> = OnceLock::new();

/// Ctrl-C cut a wait short.
#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error("the run was interrupted")]
pub(crate) struct Interrupted;

/// A second Ctrl-C ends the process at once; the workers follow when their input closes.
pub(crate) fn install() {
    let handler = || {
        if INTERRUPTED.get_or_init(Instant::now).elapsed() > ECHO {
            std::process::exit(EXIT_CODE.into());
        }
    };
    // Without a handler Ctrl-C still ends the run, and the report that was begun says that it is incomplete.
    respecting_nohup(|| ctrlc::set_handler(handler)).ok();
}

pub(crate) fn is_interrupted() -> bool {
    INTERRUPTED.get().is_some()
}
