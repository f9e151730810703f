//! The values of a check that has failed, worked out again with no device.

use super::judge::Judged;
use super::ledger::{Absent, Ledger, Origin, out_of_reach};
use super::protocol::LARGEST_ARRAY;
use crate::expr::EvalError;
use crate::outcome::{Held, Kind};
use crate::plan::model::{Action, Part, Plan, StepId};

/// The most uploads whose values are kept, and their bytes together.
const MOST_UPLOADS: usize = 1000;
const MOST_BYTES: u64 = 4 * LARGEST_ARRAY;

pub(crate) struct Arrays {
    pub given: Vec<Given>,
    /// `None` unless an `expect` failed on its values. The error says why they are not to be had.
    pub judged: Option<Result<Judged, String>>,
}

/// What one step uploads.
pub(crate) struct Given {
    pub step: StepId,
    pub part: Part,
    /// The error says why they are not to be had.
    pub bytes: Result<Vec<u8>, String>,
}

impl Arrays {
    /// Follows the plan up to the step that failed, or with none to its end.
    pub fn of(plan: &Plan, failed: Option<StepId>, kind: Option<Kind>, held: &[Held]) -> Arrays {
        let held = kind.is_some_and(Kind::is_wrong_result).then_some(held);
        let mut ledger = Ledger::new(plan, &|step| held.is_some() && failed == Some(step));
        let (mut arrays, mut room) = (Arrays { given: Vec::new(), judged: None }, MOST_BYTES);
        // A step that the worker's host could not work out is not tried again.
        let end = failed.map_or(usize::MAX, |failed| failed + usize::from(kind != Some(Kind::Spec)));
        let counts = Vec::from_iter(plan.steps.iter().filter_map(|step| step.sustain()?.count));
        for step in plan.steps_that_happen().take_while(|step| step.id < end) {
            let origin = step.effects().uploads.map(|(part, data)| {
                let (layout, size) = (&plan.buffers[part.buffer], part.size(&plan.buffers));
                if counts.contains(&part.buffer) {
                    return out_of_reach(layout.elem);
                }
                let origin = ledger.prepare_upload(step.id, part, data, Vec::new()).map(|upload| upload.origin);
                let bytes = || {
                    if size > room.min(LARGEST_ARRAY) || arrays.given.len() >= MOST_UPLOADS {
                        return Err("it is over the limit on what is saved".to_owned());
                    }
                    let mut bytes = vec![0; size as usize];
                    origin.clone().and_then(|origin| origin.fill(part, &mut bytes)).map_err(why_not).map(|()| bytes)
                };
                if let Some(bytes) = (!layout.is_host).then(bytes) {
                    room -= bytes.as_ref().map_or(0, |_| size);
                    arrays.given.push(Given { step: step.id, part: part.clone(), bytes });
                }
                origin.unwrap_or_else(|error| Origin::new(Absent(layout.elem, error), 0))
            });
            if let (Action::Expect(expectation), Some(held)) = (&step.action, held.filter(|_| failed == Some(step.id)))
            {
                arrays.judged = Some(Judged::of(plan, step.id, expectation, &ledger, held));
            }
            ledger.record(step, origin);
        }
        arrays
    }
}

pub(super) fn why_not(error: EvalError) -> String {
    match error {
        EvalError::Wrong { message, .. } => message,
        EvalError::OutOfReach => "it depends on what the device held or did earlier".to_owned(),
    }
}
