//! The inputs that are shown beside a wrong element.

use super::explain;
use crate::expr::{Evaluator, Input, Layout, Positions, Term, Tree, View};
use crate::plan::model::Expectation;

const MOST_INPUTS: usize = 4;

/// A read of a buffer that gives one value for each element under test.
pub(super) struct Shown<'a> {
    input: Input,
    read: &'a Tree,
    /// For a read from the device, each `?:` that leads to it, and which side. Such a read fails the check if it meets
    /// poison, so showing it must read no element that the formula did not.
    conditions: Vec<(&'a Tree, bool)>,
}

/// In the order written. A read that depends on a range's counter has many values for one element, and is left out.
pub(super) fn inputs<'a>(expectation: &'a Expectation, layouts: &[Layout]) -> Vec<Shown<'a>> {
    let subject = Input { buffer: expectation.part.buffer, view: View::Got };
    let mut shown: Vec<Shown<'a>> = Vec::new();
    for found in expectation.trees().into_iter().flat_map(|tree| reads(tree, &[])) {
        let Shown { input, read, .. } = found;
        if shown.len() < MOST_INPUTS
            && !(input == subject && read.operands.is_empty())
            && !layouts[input.buffer].is_host
            && input.view != View::Reference
            && !read.nodes().any(|node| matches!(node.term, Term::Counter(_)))
            && shown.iter().all(|known| known.read != read)
        {
            shown.push(found);
        }
    }
    shown
}

fn reads<'a>(tree: &'a Tree, conditions: &[(&'a Tree, bool)]) -> Vec<Shown<'a>> {
    let is_from_device = |read: &Tree| read.reads().any(|(input, _)| input.view == View::Got);
    let mut found = Vec::new();
    if let Term::Read(input, _) = tree.term {
        let conditions = if is_from_device(tree) { conditions.to_vec() } else { Vec::new() };
        found.push(Shown { input, read: tree, conditions });
    }
    for (index, operand) in tree.operands.iter().enumerate() {
        let side = (tree.term == Term::Select && index > 0).then(|| (&tree.operands[0], index == 1));
        found.extend(reads(operand, &[conditions, side.as_slice()].concat()));
    }
    // A range may be empty, and then nothing in it is read.
    found.retain(|it| !(matches!(tree.term, Term::Reduce(_)) && is_from_device(it.read)));
    found
}

impl Shown<'_> {
    /// As `x`, or as `x[…]` where the formula gives an index.
    pub fn heading(&self, layouts: &[Layout]) -> String {
        self.input.describe(layouts) + if self.read.operands.is_empty() { "" } else { "[…]" }
    }

    /// As `1.5`, or with its index as `[14] 1.5`. It is `-` where there is none, as on a side of `?:` that was not taken.
    pub fn value(&self, evaluator: &Evaluator<'_>, layouts: &[Layout], position: u64) -> String {
        let (elem, at) = (layouts[self.input.buffer].elem, &Positions::one(position));
        let holds = |condition: &Tree| Some(evaluator.values(condition, at).ok()?.get(0).to_f64() != 0.0);
        let is_read = self.conditions.iter().all(|(condition, side)| holds(condition) == Some(*side));
        let Some(Ok(bits)) = is_read.then(|| evaluator.bits(self.read, elem, at)) else { return "-".to_owned() };
        let indices =
            self.read.operands.iter().flat_map(|index| evaluator.values(index, at)).map(|it| it.get(0).to_string());
        match (Vec::from_iter(indices).join(", "), explain::value(elem, bits[0])) {
            (indices, value) if indices.is_empty() => value,
            (indices, value) => format!("[{indices}] {value}"),
        }
    }
}
