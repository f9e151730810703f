//! The inputs that are shown beside a wrong element.

use super::explain;
use crate::expr::{Evaluator, Input, Layout, Positions, Term, Tree, View};
use crate::plan::model::Expectation;

const MOST_INPUTS: usize = 4;

/// A read of a buffer that gives one value for each element under test.
pub(super) struct Shown<'a> {
    input: Input,
    read: &'a Tree,
}

/// In the order written. A read that depends on a range's counter has many values for one element, and is left out.
pub(super) fn inputs<'a>(expectation: &'a Expectation, layouts: &[Layout]) -> Vec<Shown<'a>> {
    let subject = Input { buffer: expectation.part.buffer, view: View::Got };
    let mut shown: Vec<Shown<'a>> = Vec::new();
    for read in expectation.trees().into_iter().flat_map(Tree::nodes) {
        if let Term::Read(input, _) = read.term
            && shown.len() < MOST_INPUTS
            && !(input == subject && read.operands.is_empty())
            && !layouts[input.buffer].is_host
            && input.view != View::Reference
            && !read.nodes().any(|node| matches!(node.term, Term::Counter(_)))
            && shown.iter().all(|known| known.read != read)
        {
            shown.push(Shown { input, read });
        }
    }
    shown
}

impl Shown<'_> {
    /// As `x`, or as `x[…]` where the formula gives an index.
    pub fn heading(&self, layouts: &[Layout]) -> String {
        self.input.describe(layouts) + if self.read.operands.is_empty() { "" } else { "[…]" }
    }

    /// As `1.5`, or with its index as `[14] 1.5`. It is `-` where there is none, as on a side of `?:` that was not taken.
    pub fn value(&self, evaluator: &Evaluator<'_>, layouts: &[Layout], position: u64) -> String {
        let (elem, at) = (layouts[self.input.buffer].elem, &Positions::one(position));
        let Ok(bits) = evaluator.bits(self.read, elem, at) else { return "-".to_owned() };
        let indices =
            self.read.operands.iter().flat_map(|index| evaluator.values(index, at)).map(|it| it.get(0).to_string());
        match (Vec::from_iter(indices).join(", "), explain::value(elem, bits[0])) {
            (indices, value) if indices.is_empty() => value,
            (indices, value) => format!("[{indices}] {value}"),
        }
    }
}
