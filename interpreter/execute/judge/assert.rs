//! `assert`.

use super::{Judge, download_inputs};
use crate::execute::ledger::borrowed;
use crate::execute::protocol::StepResult;
use crate::expr::{EvalError, Evaluator, Number, NumberClass, Positions, Tree};
use crate::outcome::{Failure, Kind};
use crate::plan::model::{Assertion, Side};

impl Judge<'_, '_> {
    pub(super) fn assert(&mut self, assertion: &Assertion) -> StepResult {
        let condition = &assertion.condition;
        let mut inputs = download_inputs(self.memory, self.poison, &[condition], &[], 0..1)?;
        inputs.extend(self.ledger.inputs([condition]));
        let inputs = borrowed(&inputs);
        let value = |tree: &Tree| {
            Ok::<_, EvalError>(
                Evaluator::new(&self.plan.buffers, &[], &inputs).values(tree, &Positions::one(0))?.get(0),
            )
        };
        let holds = self.readings.during(
            &inputs,
            |input| assertion.from_device.contains(input),
            |inputs| Evaluator::new(&self.plan.buffers, &[], inputs).values(condition, &Positions::one(0)),
        );
        if holds?.get(0) != Number::Integer(0) {
            return Ok(());
        }
        let sides = assertion.sides.iter().filter_map(|(text, side)| {
            let value = match side {
                Side::Number(tree) if tree.class == NumberClass::Bool => {
                    (value(tree).ok()? != Number::Integer(0)).to_string()
                }
                Side::Number(tree) => value(tree).ok()?.to_string(),
                Side::Text(text) => format!("'{text}'"),
            };
            (value != *text).then(|| format!("`{text}` is {value}"))
        });
        let sides = sides.collect::<Vec<_>>().join(", and ");
        Err(Failure::new(
            Kind::Assert,
            if sides.is_empty() { "this does not hold".to_owned() } else { format!("this does not hold: {sides}") },
        )
        .into())
    }
}
