//! Compares what the device holds with what an `expect` or an `assert` says.

mod assert;
mod batch;
mod compare;
mod expect;
mod explain;
mod inputs;
mod judged;
mod on_device;
mod pattern;
mod readings;
mod shown;
mod survey;
#[cfg(test)]
mod tests;

pub(crate) use inputs::parts_read;
pub(super) use inputs::{download_inputs, held_for, read_scalars};
pub(crate) use judged::Judged;
pub(super) use readings::Readings;

use super::ledger::Ledger;
use super::memory::DeviceMemory;
use super::poison::{PoisonMatches, PoisonTracker};
use super::protocol::StepResult;
use crate::outcome::WorstError;
use crate::plan::model::{Action, Plan, Step, StepId};

/// The judge of one step.
pub(super) struct Judge<'a, 'pass> {
    pub plan: &'a Plan,
    pub step: StepId,
    /// What the passes before this one have left open at this step. `None` in the first pass.
    pub earlier: Option<&'a PoisonMatches>,
    pub memory: &'a mut DeviceMemory<'pass>,
    pub ledger: &'a Ledger,
    pub poison: &'a PoisonTracker<'pass>,
    pub readings: &'a Readings,
}

impl Judge<'_, '_> {
    /// Whether the step that was just judged is a condition that held without a look at the device.
    pub fn has_read_nothing(&self, step: &Step) -> bool {
        self.readings.take().is_empty() && step.effects().is_condition
    }

    /// An `expect` that passes with a tolerance gives its worst error.
    #[deny(clippy::wildcard_enum_match_arm)]
    pub fn judge(&mut self, action: &Action) -> StepResult<Option<WorstError>> {
        match action {
            Action::Expect(expectation) => self.expect(expectation),
            Action::Assert(assertion) => self.assert(assertion).map(|()| None),
            Action::Allocate { .. }
            | Action::Free { .. }
            | Action::Write { .. }
            | Action::Memset { .. }
            | Action::Copy { .. }
            | Action::Poison(_)
            | Action::Compute { .. }
            | Action::Builtin { .. }
            | Action::Launch { .. }
            | Action::Cube { .. }
            | Action::Host { .. }
            | Action::Call(_)
            | Action::Stream(_)
            | Action::Record { .. }
            | Action::Wait { .. }
            | Action::Graph { .. }
            | Action::Replay { .. }
            | Action::Sync(_)
            | Action::Bench { .. } => Ok(None),
        }
    }
}
