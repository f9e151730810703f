//! Finds out whether a failure needs the trials that ran before it in its worker, which may have left something behind.

use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::{DeviceRunner, Opening};
use crate::outcome::Kind;
use crate::plan::Planned;
use crate::report::model::TrialResult;
use crate::report::text::{self, counted};
use crate::spec::Trial;
use crate::suite::Picked;

/// Each try starts a worker, so only so many of a run's failures get one.
const MOST_TRIES: usize = 20;

/// Present in a run whose failures are looked into.
pub(crate) struct EarlierTrials {
    /// The paths among whose trials a trial's number counts.
    paths: Vec<PathBuf>,
    tries: AtomicUsize,
}

impl EarlierTrials {
    pub fn new(paths: &[PathBuf]) -> EarlierTrials {
        EarlierTrials { paths: paths.to_vec(), tries: AtomicUsize::new(0) }
    }
}

impl DeviceRunner {
    /// Runs a failed trial in a new worker. Unless it fails there too, the result says so, and its command runs the
    /// `earlier` trials first. The verdict stays as it is.
    pub(super) fn try_without(&self, earlier: &[usize], trial: &Trial, planned: &Planned, result: &mut TrialResult) {
        let Some(EarlierTrials { paths, tries }) = &self.shared.earlier_trials else { return };
        if earlier.is_empty() || !result.status.is_failure() || result.kind == Some(Kind::Spec) {
            return;
        }
        // A hang would take its whole deadline again, and a trace must hold each call once.
        let is_cheap = result.kind != Some(Kind::Timeout) && self.shared.trace.is_none();
        let worker = (is_cheap && tries.fetch_add(1, Relaxed) < MOST_TRIES)
            .then(|| Opening::again(self.worker.info.id).finish());
        let alone = worker.and_then(Result::ok).map(|worker| {
            let tell = self.tell.clone();
            DeviceRunner::new(worker, self.shared.clone(), move |text| tell(text)).run_once(trial, planned).0
        });
        let trials = format!("{} that ran before it in its worker", counted(earlier.len(), "trial"));
        // The old worker still holds its share of the device's memory.
        let lacked_room = |alone: &TrialResult| alone.kind == Some(Kind::Allocation) && alone.kind != result.kind;
        result.notes.push(match alone.filter(|alone| alone.status.ran() && !lacked_room(alone)) {
            Some(alone) if alone.kind == result.kind => return,
            Some(_) => format!("it does not fail so in a new worker, so it is flaky or depends on the {trials}"),
            None => format!("it was not tried in a new worker, and may depend on the {trials}"),
        });
        if earlier.iter().any(|number| *number > trial.number) {
            result.notes.push("some of those come later in the suite, so the command runs them after it".to_owned());
        }
        let picked = Picked::of(earlier.iter().copied().chain([trial.number]));
        let paths = paths.iter().map(|path| text::path_argument(path));
        let words = ["gpuspec", "run"].map(str::to_owned).into_iter().chain(paths).chain(self.arguments());
        let words = words.chain(["--jobs", "1", "--pick", &picked.to_string()].map(str::to_owned));
        result.repeat = Some(text::command(&Vec::from_iter(words)));
    }
}
