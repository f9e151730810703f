//! From a plan to the faults that it ought to notice.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use crate::expr::BufferId;
use crate::plan::Prepared;
use crate::plan::effects::Omission;
use crate::plan::model::{Action, Data, Expectation, Part, Rule, Sabotage, StepId};
use crate::spec::{Problem, SourceFile, Span};

pub(super) struct Fault {
    pub sabotage: Sabotage,
    /// What to say if the check passes with it.
    pub unnoticed: Problem,
}

/// A step as it is written in its file. Every round of a loop gives the same one.
type SourceStep = (*const SourceFile, usize);

fn source_step(place: &Span) -> SourceStep {
    (Arc::as_ptr(&place.file), place.range.start)
}

pub(super) fn faults(prepared: &Prepared) -> Vec<Fault> {
    let mut faults = omissions(prepared);
    faults.extend(wrong_outputs(prepared));
    faults
}

/// A step in a loop is left out of every round at once: one round of many may rightly leave no trace.
fn omissions(prepared: &Prepared) -> Vec<Fault> {
    let mut faults: Vec<Fault> = Vec::new();
    let mut known = HashMap::new();
    for (step, place) in prepared.plan.all_steps().zip(&prepared.places) {
        let Some(Omission { name, .. }) = step.effects().omission.filter(|_| !step.unobserved) else { continue };
        let at = *known.entry(source_step(place)).or_insert(faults.len());
        if at == faults.len() {
            let unnoticed = Problem::at(place, format!("the check still passes with this {name} left out"))
                .help("expect what it writes before anything writes over it; if it is meant to leave no trace, add `unobserved=\"why\"`");
            faults.push(Fault { sabotage: Sabotage::Omit(Vec::new()), unnoticed });
        }
        if let Sabotage::Omit(steps) = &mut faults[at].sabotage {
            steps.push(step.id);
        }
    }
    faults
}

/// A buffer may have several expectations in a row. A fault is planted before the first of them, so that any may catch it.
fn wrong_outputs(prepared: &Prepared) -> Vec<Fault> {
    let mut faults = Vec::new();
    let mut first_look: HashMap<BufferId, StepId> = HashMap::new();
    let (mut steps_done, mut parts_done) = (HashSet::new(), HashSet::new());
    for (step, place) in prepared.plan.all_steps().zip(&prepared.places) {
        for part in step.effects().writes {
            first_look.remove(&part.buffer);
        }
        let Action::Expect(expectation) = &step.action else { continue };
        let part = &expectation.part;
        let before = *first_look.entry(part.buffer).or_insert(step.id);
        if step.unobserved || !steps_done.insert(source_step(place)) || !parts_done.insert((before, part.clone())) {
            continue;
        }
        let name = part.describe(&prepared.plan.buffers);
        let help = "tighten the tolerance or the condition; if it is meant to be this loose, add `unobserved=\"why\"`";
        let unnoticed = Problem::at(place, format!("the check still passes with `{name}` all zeros")).help(help);
        if !expects_zero(expectation) {
            faults.push(Fault { sabotage: Sabotage::Zero { before, part: part.clone() }, unnoticed });
        }
        faults.extend(victims(expectation).map(|part| {
            let unnoticed = Problem::at(
                place,
                format!(
                    "the check still passes with element {} of `{}` far off",
                    part.range.start, prepared.plan.buffers[part.buffer].name
                ),
            );
            Fault { sabotage: Sabotage::Damage { before, part }, unnoticed: unnoticed.help(help) }
        }));
    }
    faults
}

/// Zeroing is no fault where the expected value is zero, as it is for a residual.
fn expects_zero(expectation: &Expectation) -> bool {
    matches!(&expectation.rule, Rule::Equals(Data::Formula(tree), _) if tree.constant().is_some_and(|value| value.to_f64() == 0.0))
}

/// The fewest elements whose damage the expectation promises to find.
fn victims(expectation: &Expectation) -> Option<Part> {
    let (Part { buffer, range }, count) = (&expectation.part, expectation.outliers + 1);
    let start = match expectation.sample {
        None => range.start + (expectation.part.elements() - count) / 2,
        Some(_) if count == 1 => range.end - 1,
        Some(_) => return None,
    };
    Some(Part { buffer: *buffer, range: start..start + count })
}
