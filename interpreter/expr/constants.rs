//! Working out what is constant while a plan is made.

use super::column::Positions;
use super::evaluate::{EvalError, Evaluator};
use super::tree::{Number, NumberClass, Term, Tree, needs_integers};
use super::value::Numeric;
use crate::spec::Span;
use gpuspec_backends::formula::Op;

/// The most terms that the sums of one constant may have.
const CONSTANT_FUEL: u64 = 10_000_000;

/// With the value comes the number of terms in its sums.
pub(super) fn evaluate_once(tree: &Tree) -> Result<(Number, u64), EvalError> {
    let evaluator = Evaluator::new(&[], &[], &[]).with_fuel(CONSTANT_FUEL);
    Ok((evaluator.values(tree, &Positions::one(0))?.get(0), CONSTANT_FUEL - evaluator.fuel()))
}

/// Replaces an operation on literals with its result. An operation that fails is left unfolded, since it may never be
/// evaluated. Arithmetic on a conversion is also left unfolded, because a device formula needs the conversion's type.
pub(super) fn fold(tree: Tree) -> Tree {
    let can_fold = match tree.class {
        NumberClass::Bool => tree
            .nodes()
            .all(|node| matches!(node.term, Term::Constant(_) | Term::Convert(..) | Term::Apply(_) | Term::Maths(..))),
        _ => {
            matches!(tree.term, Term::Apply(_) | Term::Maths(..))
                && tree.operands.iter().all(|operand| operand.constant().is_some())
        }
    };
    match can_fold.then(|| evaluate_once(&tree)) {
        Some(Ok((number, _))) => Tree { class: tree.class, ..Tree::number(number) },
        _ => tree,
    }
}

/// Applies an operator, and records any integer division whose dropped fraction would affect the result.
pub(super) fn combine(op: Op, operands: Vec<Numeric>, span: impl FnOnce() -> Span) -> Numeric {
    let inherited = operands.iter().find_map(|operand| operand.drops_fraction.clone());
    let tree = Tree::apply(op, operands.into_iter().map(|operand| operand.tree).collect::<Vec<_>>());
    let drops_fraction = match op {
        Op::Div if tree.class == NumberClass::Integer => {
            let is_exact = fold(Tree::apply(Op::Eq, [Tree::apply(Op::Rem, tree.operands.clone()), Tree::integer(0)]));
            if is_exact == Tree::truth(true) { inherited } else { Some(span()) }
        }
        Op::Rem | Op::Floor | Op::Trunc => None,
        _ if needs_integers(op) => None,
        _ => inherited,
    };
    Numeric { tree: fold(tree), drops_fraction }
}
