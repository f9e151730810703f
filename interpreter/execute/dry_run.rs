//! Tries a plan's expressions on the host, at both ends of each buffer, where indices and ranges go wrong.

use super::ledger::{COSTLY, Ledger, Origin, borrowed, out_of_reach};
use crate::expr::{EvalError, Evaluator, Positions, Tree, View};
use crate::plan::Prepared;
use crate::plan::model::{Action, Data, Part, Rule, Step};
use crate::spec::Problem;

const END_LANES: u64 = 128;
const FUEL: u64 = 50_000;
const MOST_STEPS: usize = 1000;

/// What this misses is still found when the check runs.
pub(crate) fn dry_run(prepared: &Prepared) -> Result<(), Problem> {
    let mut ledger = Ledger::of_recipes(&prepared.plan.buffers);
    for (step, place) in
        prepared.plan.steps_that_happen().map(|step| (step, &prepared.places[step.id])).take(MOST_STEPS)
    {
        if step.fails.is_none()
            && let Err(EvalError::Wrong { message, help }) = try_step(&mut ledger, step)
        {
            let notes = prepared.callers.lines(step.caller).into();
            return Err(Problem { notes, ..Problem::at(place, message).help(help) });
        }
    }
    Ok(())
}

#[deny(clippy::wildcard_enum_match_arm)]
fn try_step(ledger: &mut Ledger, step: &Step) -> Result<(), EvalError> {
    let mut uploaded = None;
    match &step.action {
        Action::Allocate { whole: to, contents: Some(data), .. }
        | Action::Write { to, data, .. }
        | Action::Host { whole: to, data } => {
            uploaded = Some(try_data(ledger, to, data)?);
        }
        // Recording this copy could make the ledger work out its whole source.
        Action::Copy { from, to, .. } if ledger.given(from.buffer).cost > COSTLY => {
            ledger.lose(to);
            return Ok(());
        }
        Action::Compute { to, kernel, .. } => try_tree(ledger, &kernel.reference(), Some(to), false)?,
        Action::Expect(expectation) => {
            for (index, tree) in expectation.trees().into_iter().enumerate() {
                let is_expected_value = index == 0 && matches!(expectation.rule, Rule::Equals(Data::Formula(_), _));
                try_tree(ledger, tree, Some(&expectation.part), is_expected_value)?;
            }
        }
        Action::Assert(assertion) => try_tree(ledger, &assertion.condition, None, false)?,
        // These have no expression to try.
        Action::Allocate { contents: None, .. }
        | Action::Free { .. }
        | Action::Memset { .. }
        | Action::Copy { .. }
        | Action::Poison(_)
        | Action::Builtin { .. }
        | Action::Launch { .. }
        | Action::Cube { .. }
        | Action::Call(_)
        | Action::Stream(_)
        | Action::Record { .. }
        | Action::Wait { .. }
        | Action::Graph { .. }
        | Action::Replay { .. }
        | Action::Sync(_)
        | Action::Bench { .. } => {}
    }
    ledger.record(step, uploaded);
    Ok(())
}

fn try_data(ledger: &Ledger, part: &Part, data: &Data) -> Result<Origin, EvalError> {
    let origin = ledger.origin(part, data, Vec::new());
    let Some(tree) = data.formula() else { return Ok(origin) };
    try_tree(ledger, tree, Some(part), !ledger.layouts[part.buffer].is_host)?;
    let is_too_dear = origin.cost > COSTLY || tree.reads_view(View::Reference);
    Ok(if is_too_dear { out_of_reach(ledger.layouts[part.buffer].elem) } else { origin })
}

fn try_tree(ledger: &Ledger, tree: &Tree, over: Option<&Part>, is_stored: bool) -> Result<(), EvalError> {
    let mut inputs = ledger.inputs([tree]);
    inputs.retain(|(input, _)| input.view == View::Given);
    let (inputs, range) = (borrowed(&inputs), over.map_or(0..1, |part| part.range.clone()));
    let layout = over.map(|part| &ledger.layouts[part.buffer]);
    let lanes = if tree.has_reduction() { 1 } else { END_LANES.min(over.map_or(1, Part::width)) };
    let middle = range.end.min(range.start + lanes);
    for end in [range.start..middle, middle.max(range.end.saturating_sub(lanes))..range.end]
        .into_iter()
        .filter(|end| !end.is_empty())
    {
        let evaluator =
            Evaluator::new(&ledger.layouts, layout.map_or(&[], |layout| &layout.shape), &inputs).with_fuel(FUEL);
        let result = match layout.filter(|_| is_stored) {
            Some(layout) => evaluator.bits(tree, layout.elem, &Positions::Run(end)).map(drop),
            None => evaluator.values(tree, &Positions::Run(end)).map(drop),
        };
        if result != Err(EvalError::OutOfReach) {
            result?;
        }
    }
    Ok(())
}
