//! Plans many trials, on several cores.

use std::panic::resume_unwind;
use std::sync::{Mutex, PoisonError};
use std::thread;
use std::time::Instant;

use crate::process::{Reminder, cores, is_interrupted};
use crate::spec::Trial;

/// More than are ever shown; looking further would only delay them.
pub(crate) const ENOUGH_ERRORS: usize = 50;
/// Each thread works out the files' top levels for itself.
const MOST_THREADS: usize = 16;
const TRIALS_FOR_A_THREAD: usize = 32;

/// Gets a line of progress.
pub(crate) type Tell<'a> = dyn Fn(&str) + Sync + 'a;

/// `start` gives each thread its function, whose results come in the trials' order. An interrupt leaves out the last ones.
pub(crate) fn plan_each<'a, T: Send, F: FnMut(&'a Trial) -> T>(
    trials: &'a [Trial],
    tell: &Tell<'_>,
    start: impl Fn() -> F + Sync,
) -> Vec<T> {
    let (began, mut reminder) = (Instant::now(), Reminder::default());
    let waiting = Mutex::new(trials.iter().enumerate().take_while(|_| !is_interrupted()).inspect(|(index, _)| {
        if reminder.is_due(began.elapsed()) {
            tell(&format!("planning trial {} of {}", index + 1, trials.len()));
        }
    }));
    let work = || {
        let (mut plan, next) = (start(), || waiting.lock().unwrap_or_else(PoisonError::into_inner).next());
        Vec::from_iter(std::iter::from_fn(next).map(|(index, trial)| (index, plan(trial))))
    };
    let threads = cores().min(MOST_THREADS).min(trials.len().div_ceil(TRIALS_FOR_A_THREAD));
    let mut found = thread::scope(|scope| {
        let spawn = |_| thread::Builder::new().stack_size(crate::STACK_BYTES).spawn_scoped(scope, work).ok();
        let (others, own) = (Vec::from_iter((1..threads).filter_map(spawn)), work());
        let joined = others.into_iter().flat_map(|it| it.join().unwrap_or_else(|panic| resume_unwind(panic)));
        Vec::from_iter(joined.chain(own))
    });
    found.sort_by_key(|(index, _)| *index);
    found.into_iter().map(|(_, found)| found).collect()
}
