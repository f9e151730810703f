//! Tries an `expect` or an `assert` with each damage that it ought to notice, for `audit`.
//!
//! Each damage is undone at once, so one pass tries them all, in every round of every loop. Only those that go
//! unnoticed here need a run of their own.

use std::ops::Range;

use super::Judge;
use super::expect::{Chosen, is_element_wise};
use crate::execute::protocol::{Halt, StepResult};
use crate::execute::sabotage;
use crate::expr::{BufferId, View};
use crate::outcome::{Damage, Harm, Kind, Probe};
use crate::plan::model::{Action, Data, Expectation, Part, Rule};

/// Damage to more than this is not undone, and so is left to a run of its own.
const MOST_SAVED_BYTES: u64 = 64 << 20;

impl Judge<'_, '_> {
    pub fn survey(&mut self, action: &Action) -> StepResult<Vec<Probe>> {
        let damages = match action {
            Action::Expect(expectation) => damages_for(expectation),
            // Zeros are left out, because they are what a residual should be.
            Action::Assert(assertion) => {
                self.assert(assertion)?;
                // Damage to the device does not reach what the host took from it earlier.
                let read = self.readings.take().into_iter().filter(|(input, _)| input.view == View::Got);
                read.flat_map(|(input, elements)| far_off(input.buffer, elements.map(|at| at..at + 1).into())).collect()
            }
            _ => Vec::new(),
        };
        damages.into_iter().filter_map(|damage| self.probe(action, damage).transpose()).collect()
    }

    /// `None` where the damage would change nothing.
    fn probe(&mut self, action: &Action, damage: Damage) -> StepResult<Option<Probe>> {
        let part = Part::flat(damage.buffer, damage.elements.clone());
        let region = self.memory.region(&part);
        if region.bytes > MOST_SAVED_BYTES {
            return Ok(Some(Probe { step: self.step, damage, is_noticed: false }));
        }
        self.memory.restart_clock();
        let saved = self.memory.download(&part)?;
        if !sabotage::apply(&damage, self.memory)? {
            return Ok(None);
        }
        let judged = match action {
            Action::Expect(expectation) if part.elements() == 1 && is_element_wise(expectation) => {
                self.expect_on_host(expectation, &Chosen::Only(part.range.clone().collect()))
            }
            _ => self.judge(action),
        };
        let is_noticed = match judged {
            Err(Halt::Failed(it)) if it.kind.is_wrong_result() || it.kind == Kind::Spec => true,
            judged => judged.map(|_| false)?,
        };
        self.memory.call(|device| device.write(region, &saved, None))?;
        Ok(Some(Probe { step: self.step, damage, is_noticed }))
    }
}

fn damages_for(expectation: &Expectation) -> Vec<Damage> {
    let part @ Part { buffer, .. } = &expectation.part;
    // The fewest elements whose damage the expectation promises to find.
    let count = expectation.outliers + 1;
    let spare = expectation.part.elements() - count;
    let skipped = match expectation.sample {
        None => vec![spare / 2, 0, spare],
        Some(_) if count == 1 => vec![spare, 0],
        Some(_) => Vec::new(),
    };
    let places = skipped.into_iter().map(|skipped| part.position(skipped)..part.position(skipped + count - 1) + 1);
    // Zeroing is no fault where the expected value is zero, as it is for a residual.
    let expects_zero = matches!(&expectation.rule,
        Rule::Equals(Data::Formula(tree), _) if tree.constant().is_some_and(|value| value.to_f64() == 0.0));
    let zeroed = Damage { buffer: *buffer, elements: part.range.clone(), axes: part.ranges(), harm: Harm::Zero };
    let zeroed = (!expects_zero).then_some(zeroed);
    zeroed.into_iter().chain(far_off(*buffer, places.collect())).collect()
}

/// Each place once, in both directions.
fn far_off(buffer: BufferId, places: Vec<Range<u64>>) -> Vec<Damage> {
    let distinct = places.iter().enumerate().filter(|(index, place)| !places[..*index].contains(place));
    let both = |(_, place): (usize, &Range<u64>)| {
        [Harm::TooHigh, Harm::TooLow].map(|harm| Damage { buffer, elements: place.clone(), axes: Vec::new(), harm })
    };
    distinct.flat_map(both).collect()
}
