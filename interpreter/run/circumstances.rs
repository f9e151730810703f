//! What the plan can add to a failure: how its step was reached, which step made the values, and what a hang is in.

use crate::execute::parts_read;
use crate::expr::View;
use crate::outcome::{Failure, Kind};
use crate::plan::Prepared;
use crate::plan::effects::Queue;
use crate::plan::model::{Action, Part, Plan, Step};

/// An `assert` may read many buffers.
const MOST_WRITERS: usize = 3;

/// `plan` is the prepared one as it ran, which knows what each kernel may write.
pub(super) fn notes(failure: &Failure, prepared: &Prepared, plan: &Plan) -> Vec<String> {
    let Some(step) = failure.step.and_then(|id| plan.all_steps().nth(id)) else { return Vec::new() };
    let looked_at = match (&step.action, failure.mismatch.as_ref().and_then(|it| it.elements.first())) {
        _ if !failure.kind.is_wrong_result() => Vec::new(),
        (Action::Expect(expectation), Some(first)) => {
            vec![Part::flat(expectation.part.buffer, first.index..first.index + 1)]
        }
        (Action::Assert(assertion), _) => {
            parts_read(&plan.buffers, &[&assertion.condition], View::Got, 0..1).into_iter().take(MOST_WRITERS).collect()
        }
        _ => Vec::new(),
    };
    let writer = |part: &Part| {
        let earlier = plan.steps_that_happen().take_while(|earlier| earlier.id < step.id);
        let writer = earlier.filter(|earlier| earlier.effects().writes.iter().any(|it| it.overlaps(part))).last()?;
        let (name, place) = (&plan.buffers[part.buffer].name, prepared.places[writer.id].cite());
        let what = if part.elements() == 1 { format!("{name}[{}]", part.range.start) } else { name.clone() };
        let round = prepared.callers.round(writer.caller);
        Some(match writer.action {
            Action::Allocate { contents: None, .. } | Action::Poison(_) => {
                format!("no step writes `{what}` after {place}{round}")
            }
            // Nothing tells which of their arguments these only read.
            Action::Call(_) | Action::Cube { .. } => format!("the last step that may write `{what}` is {place}{round}"),
            _ => format!("the last step to write `{what}` is {place}{round}"),
        })
    };
    prepared.callers.lines(step.caller).into_iter().chain(looked_at.iter().filter_map(writer)).collect()
}

/// Help for a timeout that no kernel of the spec's can have caused.
pub(super) fn help_for_a_stuck_transfer(failure: &Failure, plan: &Plan) -> Option<String> {
    let at = failure.step.filter(|_| failure.kind == Kind::Timeout)?;
    // Work on the main queue has been waited for, so only this step's and the streams' can still be running.
    let may_be_running = |step: &&Step| step.id == at || matches!(step.effects().queue, Queue::Stream(_));
    let mut suspects = plan.all_steps().take_while(|step| step.id <= at).filter(may_be_running);
    (!suspects.any(runs_code)).then(|| {
        "no kernel of the check's was running, so the driver or the device is stuck, or is too slow for this much data; \
         `gpuspec doctor` tests the device, and `timeout SECONDS` or `--timeout` allows more"
            .to_owned()
    })
}

fn runs_code(step: &Step) -> bool {
    let is_code = matches!(
        step.action,
        Action::Compute { .. } | Action::Builtin { .. } | Action::Launch { .. } | Action::Cube { .. } | Action::Call(_)
    );
    is_code || step.effects().steps.iter().any(runs_code)
}
