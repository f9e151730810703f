//! Checks that cannot fail, because their conditions name `got` and never read it, as over an empty range.

use crate::expr::{Evaluator, Number, Positions};
use crate::plan::Prepared;
use crate::plan::effects::Observation;
use crate::plan::model::{Action, Plan, Step};
use crate::spec::Problem;

pub(super) const MESSAGE: &str = "this holds without reading any element from the device, so the check cannot fail";
pub(super) const HELP: &str = "look for an empty range, or for a `||` or `?:` that never reaches `got`";
const FUEL: u64 = 50_000;

/// The first step that ought to observe the device, if none of those does.
pub(super) fn first_vacuous(plan: &Plan, reads_nothing: impl Fn(&Step) -> bool) -> Option<&Step> {
    let mut observers = plan.all_steps().filter(|step| match step.effects().observes {
        Some(Observation::Device) => true,
        Some(Observation::Rate) => plan.timed,
        Some(Observation::Host) | None => false,
    });
    observers.next().filter(|first| reads_nothing(first) && observers.all(&reads_nothing))
}

/// Finds those that need no buffer's values to tell. The others are found when they run.
pub(crate) fn vacuous_check(prepared: &Prepared) -> Option<Problem> {
    let holds_unread = |step: &Step| {
        let Action::Assert(assertion) = &step.action else { return false };
        let evaluator = Evaluator::new(&prepared.plan.buffers, &[], &[]).with_fuel(FUEL);
        evaluator.values(&assertion.condition, &Positions::one(0)).is_ok_and(|it| it.get(0) != Number::Integer(0))
    };
    first_vacuous(&prepared.plan, holds_unread).map(|step| Problem::at(&prepared.places[step.id], MESSAGE).help(HELP))
}
