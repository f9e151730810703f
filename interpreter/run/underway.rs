//! Which trials a device has been working on, to name them beside what its sensors say.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};

use crate::spec::Trial;

/// Quick trials follow each other by the hundred between two readings.
const MOST_NAMED: usize = 3;

/// Each trial that has run since the last look, with how many workers are still at it.
#[derive(Default)]
pub(crate) struct Underway(Mutex<BTreeMap<usize, usize>>);

impl Underway {
    pub(super) fn during<T>(&self, trial: usize, work: impl FnOnce() -> T) -> T {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner).entry(trial).or_default() += 1;
        let result = work();
        self.0.lock().unwrap_or_else(PoisonError::into_inner).entry(trial).and_modify(|workers| *workers -= 1);
        result
    }

    /// The names of the first few since the last call.
    pub(super) fn take(&self, trials: &[Trial]) -> Vec<String> {
        let mut workers = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let mut names = Vec::from_iter(workers.keys().take(MOST_NAMED).map(|&trial| trials[trial].name.clone()));
        names.extend((workers.len() > MOST_NAMED).then(|| format!("{} more", workers.len() - MOST_NAMED)));
        workers.retain(|_, workers| *workers > 0);
        names
    }
}
