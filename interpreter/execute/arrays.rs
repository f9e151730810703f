//! The values of a check that has failed, worked out again with no device.

use super::judge::Judged;
use super::ledger::{Absent, Ledger, Origin};
use super::protocol::LARGEST_ARRAY;
use crate::expr::EvalError;
use crate::outcome::Held;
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
    pub fn of(plan: &Plan, failed: Option<StepId>, held: Option<&[Held]>) -> Arrays {
        let (mut ledger, mut arrays) = (Ledger::new(&plan.buffers), Arrays { given: Vec::new(), judged: None });
        let mut room = MOST_BYTES;
        for step in plan.steps_that_happen().take_while(|step| failed.is_none_or(|failed| step.id <= failed)) {
            let origin = step.effects().uploads.map(|(part, data)| {
                let (layout, size) = (&plan.buffers[part.buffer], part.size(&plan.buffers));
                let origin = ledger.prepare_upload(part, data, Vec::new()).map(|upload| upload.origin);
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
                arrays.judged = Some(Judged::of(plan, step.id, expectation, &mut ledger, held));
            }
            ledger.record(&step.action, origin, true);
        }
        arrays
    }
}

pub(super) fn why_not(error: EvalError) -> String {
    match error {
        EvalError::Wrong { message, .. } => message,
        EvalError::OutOfReach => "it depends on what the device held earlier".to_owned(),
    }
}
