//! Works out which of a kernel's outputs depend on given elements of its inputs.

use std::collections::BTreeMap;
use std::sync::Arc;

use gpuspec_backends::formula::Op;
use gpuspec_backends::{Builtin, Elem};
use roaring::RoaringTreemap;

use crate::execute::batches;
use crate::execute::judge::parts_read;
use crate::execute::ledger::{Inputs, Origin, Stored, borrowed, reference};
use crate::execute::memory::DeviceMemory;
use crate::execute::protocol::StepResult;
use crate::expr::{BufferId, Elements, EvalError, Evaluator, Fold, Input, NumberClass, Positions, Term, Tree, View};
use crate::plan::model::Part;

pub(super) enum Kernel {
    /// The formula's reference, which reads every buffer in that view.
    Formula(Tree),
    Builtin(Builtin),
}

/// NaN at these elements. The rest are ordinary numbers that differ, so that no kernel makes a NaN from them.
struct Marks(RoaringTreemap);

impl Elements for Marks {
    fn elem(&self) -> Elem {
        Elem::F64
    }

    fn bits(&self, at: &Positions) -> Result<Vec<u64>, EvalError> {
        Ok(at.map(|at| if self.0.contains(at) { f64::NAN } else { 1.0 + (at % 7) as f64 }.to_bits()))
    }
}

/// The elements of `output` that depend on a `poisoned` element. The device holds the inputs still.
pub(super) fn outputs(
    kernel: &Kernel,
    inputs: &[Part],
    output: &Part,
    poisoned: BTreeMap<BufferId, RoaringTreemap>,
    memory: &mut DeviceMemory<'_>,
) -> StepResult<RoaringTreemap> {
    let layouts = memory.layouts;
    let marks = |buffer: BufferId| Marks(poisoned.get(&buffer).cloned().unwrap_or_default());
    match kernel {
        Kernel::Formula(tree) => {
            let Some(count) = count_marks(tree, &poisoned) else { return Ok(RoaringTreemap::new()) };
            let marked = |&buffer: &BufferId| (Input { buffer, view: View::Given }, Arc::new(marks(buffer)) as Arc<_>);
            let mut read: Inputs = poisoned.keys().map(marked).collect();
            // Indices and conditions decide what is read, and need the real values.
            for part in parts_read(layouts, &[&count], View::Reference, output.range.clone()) {
                let held =
                    Stored { elem: layouts[part.buffer].elem, start: part.range.start, bytes: memory.download(&part)? };
                read.push((Input { buffer: part.buffer, view: View::Reference }, Arc::new(held)));
            }
            positions_where(output, |at| {
                let counts =
                    Evaluator::new(layouts, &layouts[output.buffer].shape, &borrowed(&read)).values(&count, at);
                // Poison that is used as an index or a divisor can make the formula undefined.
                Ok(counts.map_or(vec![true], |counts| counts.floats().iter().map(|&count| count != 0.0).collect()))
            })
        }
        // Every output reads some of each input, and the reference of a large product would take long.
        Kernel::Builtin(_) if inputs.iter().any(|part| is_all_marked(part, &poisoned)) => {
            positions_where(output, |_| Ok(vec![true]))
        }
        // A NaN reaches just those outputs that depend on it.
        Kernel::Builtin(kernel) => {
            let operand = |part: &Part| reference::Operand {
                source: Origin { shift: part.range.start as i64, ..Origin::new(marks(part.buffer), 0) },
                shape: part.shape(layouts),
            };
            let operands = inputs.iter().map(operand).collect();
            let results = reference::of(*kernel, Elem::F64, operands, output.elements() as f64)?;
            positions_where(output, |at| {
                let values = results.values(&at.shifted(-(output.range.start as i64)))?;
                Ok(values.floats().iter().map(|value| value.is_nan()).collect())
            })
        }
    }
}

fn is_all_marked(part: &Part, poisoned: &BTreeMap<BufferId, RoaringTreemap>) -> bool {
    let mut all = RoaringTreemap::new();
    all.insert_range(part.range.clone());
    poisoned.get(&part.buffer).is_some_and(|marked| marked.is_superset(&all))
}

/// `test` answers for each lane, or once for all.
fn positions_where(
    part: &Part,
    test: impl Fn(&Positions) -> Result<Vec<bool>, EvalError> + Sync,
) -> StepResult<RoaringTreemap> {
    let batch = |at: &Positions| {
        let answers = crate::expr::spread(test(at)?, at.lanes());
        Ok((0..at.lanes()).filter(|&lane| answers[lane]).map(|lane| at.get(lane)).collect::<RoaringTreemap>())
    };
    Ok(batches::fold(&Positions::Run(part.range.clone()), true, batch, |a, b| a | b)?)
}

/// A tree that is not 0 where `tree` reads a marked element. It finds the marks in the given view of each buffer.
/// `None` if `tree` names no buffer that has any.
fn count_marks(tree: &Tree, poisoned: &BTreeMap<BufferId, RoaringTreemap>) -> Option<Tree> {
    let mut counts: Vec<Option<Tree>> = tree.operands.iter().map(|operand| count_marks(operand, poisoned)).collect();
    let own = match (tree.term, &mut counts[..]) {
        (Term::Read(Input { buffer, .. }, _), _) if poisoned.contains_key(&buffer) => Some(Tree::apply(
            Op::IsNan,
            [Tree::read(Input { buffer, view: View::Given }, Elem::F64, tree.operands.clone())],
        )),
        // Only the side that is chosen is read.
        (Term::Select, [_, then, otherwise]) if then.is_some() || otherwise.is_some() => {
            let [then, otherwise] = [then, otherwise].map(|side| side.take().unwrap_or(Tree::integer(0)));
            Some(Tree::select(tree.operands[0].clone(), then, otherwise))
        }
        (Term::Reduce(_), [_, _, body]) => body.take().map(|body| {
            let operands = [tree.operands[0].clone(), tree.operands[1].clone(), body];
            Tree::new(NumberClass::Integer, Term::Reduce(Fold::of(Op::Add)), operands)
        }),
        _ => None,
    };
    counts.into_iter().chain([own]).flatten().reduce(|a, b| Tree::apply(Op::Add, [a, b]))
}
