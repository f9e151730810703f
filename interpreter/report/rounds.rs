//! What `run --for` keeps of a trial's many results. It does not grow with their number.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::baseline::EXCUSE;
use super::model::{Status, TrialResult};
use crate::outcome::Kind;

/// So many failures are kept, and beyond them the first of each kind.
const KEPT_FAILURES: usize = 10;
const SKIPPED_SOMETIMES: &str = "skipped in some rounds: ";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct Rounds {
    /// The rounds in which the trial ran.
    pub ran: u64,
    /// Those of them that fail the run, or would without its baseline.
    pub failed: u64,
    /// The first ten that fail it, and the first of each further kind.
    pub failures: Vec<RoundFailure>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct RoundFailure {
    /// From 1.
    pub round: u64,
    pub seed: u64,
    /// The seconds from the start of the run to the end of the trial.
    pub at: f64,
    pub kind: Option<Kind>,
    pub message: String,
    /// A command that runs the trial with this seed.
    pub repeat: Option<String>,
}

/// One time through the trials.
#[derive(Clone, Copy)]
pub(crate) struct Round {
    /// From 1.
    pub number: u64,
    pub seed: u64,
}

impl TrialResult {
    /// Adds a round's result to those of the rounds before it, of which there may be none. The details are those of the
    /// first round with the worst status, and each timing is that of the slowest round.
    ///
    /// Returns whether it is a failure that was kept.
    pub fn add_round(&mut self, new: &TrialResult, round: Round, at: f64) -> bool {
        let is_first = self.rounds.is_none();
        let (mut rounds, seconds) = (self.rounds.take().unwrap_or_default(), self.seconds + new.seconds);
        let is_kept = new.status.is_failure()
            && (rounds.failures.len() < KEPT_FAILURES || rounds.failures.iter().all(|known| known.kind != new.kind));
        rounds.ran += u64::from(new.status.ran());
        rounds.failed += u64::from(new.status.is_failure() || new.expected.as_deref() == Some(EXCUSE));
        rounds.failures.extend(is_kept.then(|| RoundFailure {
            round: round.number,
            seed: round.seed,
            at,
            kind: new.kind,
            message: new.message.clone(),
            repeat: new.repeat.clone(),
        }));

        let skip = [&*self, new].into_iter().find(|it| it.status == Status::Skipped).map(|it| it.message.clone());
        let mut unchecked = std::mem::take(&mut self.unchecked);
        if unchecked.iter().all(|why| why.starts_with(SKIPPED_SOMETIMES)) {
            unchecked.extend(new.unchecked.iter().cloned());
        }
        if rounds.ran > 0 && !unchecked.iter().any(|why| why.starts_with(SKIPPED_SOMETIMES)) {
            unchecked.extend(skip.map(|why| format!("{SKIPPED_SOMETIMES}{why}")));
        }
        let mut benches = std::mem::take(&mut self.benches);
        benches.extend(new.benches.iter().skip(benches.len()).cloned());
        for (slowest, bench) in benches.iter_mut().zip(&new.benches) {
            if bench.speed() < slowest.speed() {
                slowest.clone_from(bench);
            }
        }
        let mut errors = std::mem::take(&mut self.worst_errors);
        errors.extend(new.worst_errors.iter().skip(errors.len()).cloned());
        errors.iter_mut().zip(&new.worst_errors).for_each(|(worst, error)| worst.worsen(error));
        if is_first || new.gravity() > self.gravity() {
            self.clone_from(new);
        }
        (self.rounds, self.seconds, self.unchecked, self.benches) = (Some(rounds), seconds, unchecked, benches);
        self.worst_errors = errors;
        is_kept
    }

    /// A device that was given up in a later round must not hide behind its earlier passes.
    fn gravity(&self) -> u8 {
        match self.status {
            Status::Skipped => 0,
            Status::Passed => 1,
            Status::Xfailed => 2,
            Status::NotRun => 3,
            Status::Failed | Status::Xpassed | Status::Flaky => 4,
        }
    }

    /// The details of all rounds but one are gone, so no baseline can vouch for those.
    pub(super) fn has_several_rounds(&self) -> bool {
        self.rounds.as_ref().is_some_and(|rounds| rounds.ran > 1)
    }
}
