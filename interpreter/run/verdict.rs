//! From what happened to what it means: `fails=`, `xfail` and retries, as pure functions.

use std::collections::hash_map::{Entry, HashMap};
use std::sync::Arc;

use crate::outcome::{Failure, Kind, Outcome, Passed, WorstError};
use crate::plan::model::{Plan, StepId};
use crate::plan::{Prepared, Xfail};
use crate::report::model::{PASSED_ON_TRY, Place, Status, TrialResult};
use crate::spec::Span;

/// One run of a plan.
pub(crate) struct Attempt {
    pub outcome: Outcome,
    /// Where it failed.
    pub place: Option<Span>,
    /// How that place was reached, and the like.
    pub notes: Vec<String>,
    pub worst_errors: Vec<WorstError>,
    pub output: String,
    pub cached_kernels: Vec<String>,
    /// What could not be looked for, and why.
    pub unchecked: Vec<String>,
}

impl Attempt {
    pub(super) fn of(outcome: Outcome) -> Attempt {
        let (notes, worst_errors, output, cached_kernels, unchecked) = Default::default();
        Attempt { outcome, place: None, notes, worst_errors, output, cached_kernels, unchecked }
    }
}

/// The worst for each `expect` of the spec, however often it ran.
pub(super) fn by_place(errors: Vec<(StepId, WorstError)>, prepared: &Prepared) -> Vec<WorstError> {
    let (mut worst, mut known) = (Vec::<WorstError>::new(), HashMap::<_, usize>::new());
    for (step, error) in errors {
        let span = &prepared.places[step];
        match known.entry((Arc::as_ptr(&span.file), span.range.start)) {
            Entry::Occupied(at) => worst[*at.get()].worsen(&error),
            Entry::Vacant(at) => {
                at.insert(worst.len());
                worst.push(WorstError { place: span.whereabouts(), ..error });
            }
        }
    }
    worst
}

/// Turns a fault or a timeout into a pass if its step has `fails=` for it. The worker may be dead by then, so the
/// runner decides this.
pub(super) fn against_fails(mut failure: Box<Failure>, plan: &Plan, output: &str) -> Outcome {
    let step = failure.step.and_then(|id| plan.all_steps().nth(id));
    let Some(fails) = step.and_then(|step| step.fails.as_ref()).filter(|_| failure.kind != Kind::Assert) else {
        return Outcome::Failed(failure);
    };
    if fails.ends_the_check() && fails.matches(failure.kind, &format!("{}\n{output}", failure.message)) {
        return Outcome::Passed(Passed::default());
    }
    let wording = fails.message.as_ref().map(|message| format!(" and the words `{message}`")).unwrap_or_default();
    failure.message =
        format!("this step must fail with `{}`{wording}, and instead: {}", fails.kind.name(), failure.message);
    Outcome::Failed(failure)
}

impl Xfail {
    /// A crash or a hang may be a new fault, so only an `xfail` with that `kind=` covers it. None covers an error in the spec.
    fn covers(&self, Failure { kind, message, .. }: &Failure, output: &str) -> bool {
        *kind != Kind::Spec
            && self.kind.map_or(!matches!(kind, Kind::Crash | Kind::Timeout), |covered| covered == *kind)
            && self.message.as_ref().is_none_or(|words| message.contains(words) || output.contains(words))
    }
}

impl Prepared {
    /// `output` is what the device or the compiler printed.
    pub(crate) fn has_xfail_for(&self, failure: &Failure, output: &str) -> bool {
        self.xfails.iter().any(|xfail| xfail.covers(failure, output))
    }
}

/// The result has no name, device or time yet.
pub(super) fn verdict(attempt: Attempt, xfails: &[Xfail], is_sanitized: bool) -> TrialResult {
    // A pass says nothing of a race that nobody looked for.
    let sees_races = is_sanitized && attempt.unchecked.is_empty();
    let unmet = xfails.iter().find(|xfail| sees_races || xfail.kind != Some(Kind::Race));
    let Attempt { notes, worst_errors, output, cached_kernels, unchecked, .. } = attempt;
    let result = TrialResult { notes, worst_errors, output, cached_kernels, unchecked, ..TrialResult::default() };
    match (attempt.outcome, unmet) {
        (Outcome::Skipped(message), _) => TrialResult { status: Status::Skipped, message, ..result },
        (Outcome::Passed(Passed { benches, .. }), None) => TrialResult { status: Status::Passed, benches, ..result },
        (Outcome::Passed(Passed { benches, .. }), Some(xfail)) => TrialResult {
            status: Status::Xpassed,
            message: format!("it passed, but is expected to fail: {}", xfail.reason),
            place: Some(Place::of(&xfail.span)),
            help: Some("if the fault is mended, remove the `xfail` or narrow its condition".to_owned()),
            benches,
            ..result
        },
        (Outcome::Failed(failure), _) => {
            let expected = xfails.iter().find(|xfail| xfail.covers(&failure, &result.output));
            let expected = expected.map(|xfail| xfail.reason.clone());
            let Failure { kind, message, help, mismatch, benches, .. } = *failure;
            let status = if expected.is_some() { Status::Xfailed } else { Status::Failed };
            TrialResult {
                status,
                kind: Some(kind),
                message,
                help,
                mismatch,
                benches,
                expected,
                place: attempt.place.as_ref().map(Place::of),
                ..result
            }
        }
    }
}

pub(super) fn merits_retry(result: &TrialResult) -> bool {
    result.status == Status::Failed && result.kind != Some(Kind::Spec)
}

/// A failure that passes on a later try is flaky, and keeps its details.
pub(super) fn after_retry(first: TrialResult, retry: &TrialResult, tries: u32) -> TrialResult {
    match retry.status {
        Status::Passed | Status::Xpassed => {
            TrialResult { status: Status::Flaky, message: format!("{}{PASSED_ON_TRY}{tries})", first.message), ..first }
        }
        _ => first,
    }
}
