//! Tries a plan's expressions on the host, at both ends of each buffer, where indices and ranges go wrong.

use super::contents::{Absent, Source, borrowed};
use super::ledger::{COSTLY, Ledger};
use crate::expr::{EvalError, Evaluator, Input, Positions, Tree, View};
use crate::plan::Prepared;
use crate::plan::model::{Action, Data, Part, Rule};
use crate::spec::Problem;

const END_LANES: u64 = 128;
const FUEL: u64 = 50_000;
const MOST_STEPS: usize = 1000;

/// What this misses is still found when the check runs.
pub(crate) fn dry_run(prepared: &Prepared) -> Result<(), Problem> {
    let mut ledger = Ledger::new(&prepared.plan.buffers);
    for (step, place) in prepared.plan.steps.iter().zip(&prepared.places).take(MOST_STEPS) {
        if step.fails.is_none()
            && let Err(EvalError::Wrong { message, help }) = try_step(&mut ledger, &step.action)
        {
            return Err(Problem::at(place, message).help(help));
        }
    }
    Ok(())
}

fn try_step(ledger: &mut Ledger, action: &Action) -> Result<(), EvalError> {
    match action {
        Action::Allocate { buffer, contents: Some(data) } => {
            give(ledger, &Part::whole(*buffer, &ledger.layouts), data)?
        }
        Action::Write { to, data, .. } => give(ledger, to, data)?,
        Action::Memset { to, byte, .. } => ledger.give_byte(to, *byte),
        Action::Copy { from, to, .. }
            if ledger.contents(Input { buffer: from.buffer, view: View::Given }).cost() > COSTLY =>
        {
            ledger.give(to, Source::new(Absent(ledger.layouts[to.buffer].elem, EvalError::OutOfReach), 0))
        }
        Action::Copy { from, to, .. } => ledger.copy(from, to),
        Action::Poison(part) => ledger.forget(part),
        Action::Compute { to, kernel, .. } => try_tree(ledger, &kernel.reference(), Some(to), false)?,
        Action::Expect(expectation) => {
            for (index, tree) in expectation.trees().into_iter().enumerate() {
                let is_expected_value = index == 0 && matches!(expectation.rule, Rule::Equals(Data::Formula(_), _));
                try_tree(ledger, tree, Some(&expectation.part), is_expected_value)?;
            }
        }
        Action::Assert(assertion) => try_tree(ledger, &assertion.condition, None, false)?,
        _ => {}
    }
    Ok(())
}

fn give(ledger: &mut Ledger, part: &Part, data: &Data) -> Result<(), EvalError> {
    let mut source = ledger.source(part, data, Vec::new());
    if let Data::Formula(tree) = data {
        try_tree(ledger, tree, Some(part), true)?;
        if source.cost > COSTLY || tree.reads_view(View::Reference) {
            source = Source::new(Absent(source.elements.elem(), EvalError::OutOfReach), 0);
        }
    }
    ledger.give(part, source);
    Ok(())
}

fn try_tree(ledger: &Ledger, tree: &Tree, over: Option<&Part>, is_stored: bool) -> Result<(), EvalError> {
    let mut inputs = ledger.inputs([tree]);
    inputs.retain(|(input, _)| input.view == View::Given);
    let (inputs, range) = (borrowed(&inputs), over.map_or(0..1, |part| part.range.clone()));
    let layout = over.map(|part| &ledger.layouts[part.buffer]);
    let lanes = if tree.has_reduction() { 1 } else { END_LANES };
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
