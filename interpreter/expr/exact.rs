//! The comparison for `on=device`: a formula that provably gives the host's verdict, or none.
//!
//! The host's integers are exact, and a device's wrap. So each integer here carries its least and greatest possible
//! value, and each operation is done in a type that holds its operands and its result. Floats are only moved, chosen
//! between, or made from integers that they hold exactly, since a device rounds after each operation.

use std::ops::Range;

use gpuspec_backends::Elem::{self, Bool, I32, I64, U32, U64};
use gpuspec_backends::formula::{Formula, Op, Term as Typed};

use super::arithmetic::keeps_low_bits;
use super::column::Positions;
use super::evaluate::Evaluator;
use super::tree::{BufferId, Conversion, Layout, Number, NumberClass, Term, Tree, gives_truth};
use super::typing::{DeviceFormula, Operand, Typing, cast, to_bits};

/// The most terms that the sums in a constant may have.
const FUEL: u64 = 100_000;

/// The least and the greatest value.
type Limits = (i128, i128);

/// A formula whose type holds every value within the limits.
struct Integer {
    formula: Formula,
    limits: Limits,
}

/// The formula that is true where `buffer` has just the bits that the host would expect of `tree`. `computes` are the
/// device's types.
pub(crate) fn exact_comparison(
    tree: &Tree,
    layouts: &[Layout],
    buffer: BufferId,
    positions: Range<u64>,
    computes: &[Elem],
) -> Option<DeviceFormula> {
    let elem = layouts[buffer].elem;
    let typing = Typing::new(layouts, buffer, positions.end);
    let mut exact = Exact { typing, shape: &layouts[buffer].shape, positions, computes };
    // A value that does not fit the buffer equals no element, so the host is asked, and refuses it.
    let sides = match elem.is_float() {
        true => [exact.float_bits(tree, elem)?, any_value(to_bits(exact.load(buffer, elem, &[])?))?],
        false => [exact.integer(tree, None)?, any_value(exact.load(buffer, elem, &[])?)?],
    };
    let comparison = exact.apply(Op::Eq, sides.into(), None)?;
    let formula = exact.typing.finish(comparison.formula);
    let can_run = formula.types().all(|elem| computes.contains(&elem));
    can_run.then_some(formula)
}

struct Exact<'a> {
    typing: Typing<'a>,
    shape: &'a [u64],
    positions: Range<u64>,
    computes: &'a [Elem],
}

impl Exact<'_> {
    /// With `modulo`, the value need only be right in as many low bits as that type has, because a cast drops the rest.
    fn integer(&mut self, tree: &Tree, modulo: Option<Elem>) -> Option<Integer> {
        if is_constant(tree) {
            let value = constants().values(tree, &Positions::one(0)).ok()?.get(0);
            // A whole float is not enough: beside it, the host would compute in f64.
            let Number::Integer(value) = value else { return None };
            return self.constant(value);
        }
        let position = |term, limits| Some(Integer { formula: Formula { elem: self.typing.position, term }, limits });
        match (tree.term, &tree.operands[..]) {
            (Term::Position, _) => {
                position(Typed::Position, (self.positions.start.into(), (self.positions.end - 1).into()))
            }
            (Term::Axis(axis), _) => position(Typed::Axis(axis), (0, (self.shape[axis] - 1).into())),
            (Term::Read(input, elem), indices) => any_value(self.load(input.buffer, elem, indices)?),
            (Term::Apply(op), operands) => {
                let modulo = modulo.filter(|_| keeps_low_bits(op));
                let operands = operands.iter().map(|operand| self.integer(operand, modulo)).collect::<Option<_>>()?;
                self.apply(op, operands, modulo)
            }
            (Term::Select, [condition, then, otherwise]) => {
                let sides = [self.integer(then, None)?, self.integer(otherwise, None)?];
                self.select(condition, sides)
            }
            (Term::Convert(Conversion::Cast, elem), [operand]) if elem.is_integer() => {
                let Integer { formula, limits } =
                    self.integer(operand, Some(if elem.size() == 8 { U64 } else { U32 }))?;
                let formula = cast(formula, elem);
                if holds(elem, limits) { Some(Integer { formula, limits }) } else { any_value(formula) }
            }
            (Term::Convert(Conversion::Bits, elem), [operand]) if elem.is_float() => self.float_bits(operand, elem),
            _ => None,
        }
    }

    /// The bits of `tree` once it is stored as the float type `elem`.
    fn float_bits(&mut self, tree: &Tree, elem: Elem) -> Option<Integer> {
        if is_constant(tree) {
            return self.constant(constants().bits(tree, elem, &Positions::one(0)).ok()?[0].into());
        }
        match (tree.term, &tree.operands[..]) {
            (Term::Read(input, has), indices) if has == elem => {
                any_value(to_bits(self.load(input.buffer, elem, indices)?))
            }
            (Term::Convert(Conversion::FromBits, to), [bits]) if to == elem => {
                self.integer(bits, None).filter(|bits| holds(elem.unsigned(), bits.limits))
            }
            (Term::Convert(Conversion::Cast, to), [value]) if to == elem && value.class != NumberClass::Float => {
                self.float_bits(value, elem)
            }
            (Term::Select, [condition, then, otherwise]) => {
                let sides = [self.float_bits(then, elem)?, self.float_bits(otherwise, elem)?];
                self.select(condition, sides)
            }
            _ => {
                let Integer { formula, limits } = self.integer(tree, None)?;
                let is_exact = elem.float_format()?.ulp(limits.0.abs().max(limits.1.abs()) as f64) <= 1.0;
                (is_exact && !elem.is_minifloat())
                    .then(|| any_value(to_bits(cast(cast(formula, self.type_for(&[limits])?), elem))))?
            }
        }
    }

    fn constant(&mut self, value: i128) -> Option<Integer> {
        let limits = (value, value);
        Some(Integer { formula: self.typing.scalar(self.type_for(&[limits])?, value as u64), limits })
    }

    /// An index out of range is an error in the spec on both sides.
    fn load(&mut self, buffer: BufferId, elem: Elem, indices: &[Tree]) -> Option<Formula> {
        let index = |index: &Tree| {
            let Integer { formula, limits } = self.integer(index, None)?;
            Some(Operand::Typed(cast(formula, [I32, I64].into_iter().find(|&elem| holds(elem, limits))?)))
        };
        let indices = indices.iter().map(index).collect::<Option<_>>()?;
        // A device loads any byte but 0 as true, poison too.
        (elem != Bool).then(|| Formula { elem, term: self.typing.load(buffer, indices) })
    }

    fn select(&mut self, condition: &Tree, [then, otherwise]: [Integer; 2]) -> Option<Integer> {
        let condition = cast(self.integer(condition, None)?.formula, Bool);
        let limits = (then.limits.0.min(otherwise.limits.0), then.limits.1.max(otherwise.limits.1));
        let elem = self.type_for(&[limits])?;
        let term = Typed::Select(Box::new([condition, cast(then.formula, elem), cast(otherwise.formula, elem)]));
        Some(Integer { formula: Formula { elem, term }, limits })
    }

    fn apply(&self, op: Op, operands: Vec<Integer>, modulo: Option<Elem>) -> Option<Integer> {
        let (a, b) = (operands[0].limits, operands[operands.len() - 1].limits);
        let exact = limits_of(op, a, b).and_then(|limits| {
            // A shift's count must be below the type's width.
            let shifted_one = if matches!(op, Op::Shl | Op::Shr) { (0, 1 << b.1) } else { b };
            Some((if op == Op::Not { Bool } else { self.type_for(&[a, shifted_one, limits])? }, limits))
        });
        let (elem, limits) = match (exact, modulo) {
            (Some(exact), _) if modulo.is_none_or(|modulo| exact.0.size() <= modulo.size()) => exact,
            (_, modulo) => (modulo?, modulo?.integer_range()?),
        };
        let term = Typed::Apply(op, operands.into_iter().map(|operand| cast(operand.formula, elem)).collect());
        Some(Integer { formula: Formula { elem: if gives_truth(op) { Bool } else { elem }, term }, limits })
    }

    /// The narrowest type of the device's that holds all these.
    fn type_for(&self, limits: &[Limits]) -> Option<Elem> {
        let fits = |elem: &Elem| self.computes.contains(elem) && limits.iter().all(|&limits| holds(*elem, limits));
        [I32, U32, I64, U64].into_iter().find(fits)
    }
}

/// The limits of an operation's result. `b` is `a` for a unary one. `None` where a device might not agree with the host.
fn limits_of(op: Op, a: Limits, b: Limits) -> Option<Limits> {
    // For an operation that only rises or only falls with each operand.
    let corners = |operation: fn(i128, i128) -> Option<i128>| {
        let values = [operation(a.0, b.0)?, operation(a.0, b.1)?, operation(a.1, b.0)?, operation(a.1, b.1)?];
        values.into_iter().min().zip(values.into_iter().max())
    };
    let power_above = 1 << (128 - (!a.0).max(a.1).max(!b.0).max(b.1).leading_zeros());
    let is_count = 0 <= b.0 && b.1 < 64;
    match op {
        Op::Add => corners(i128::checked_add),
        Op::Sub => corners(i128::checked_sub),
        Op::Mul => corners(i128::checked_mul),
        Op::Min => corners(|a, b| Some(a.min(b))),
        Op::Max => corners(|a, b| Some(a.max(b))),
        Op::Neg => Some((-a.1, -a.0)),
        Op::BitNot => Some((!a.1, !a.0)),
        Op::Abs if a.0 < 0 => Some((0, a.1.max(-a.0))),
        // Vulkan leaves the remainder of a negative number undefined.
        Op::Div if a.0 >= 0 && b.0 > 0 => corners(i128::checked_div),
        Op::Rem if a.0 >= 0 && b.0 > 0 => Some((0, a.1.min(b.1 - 1))),
        Op::Shl if a.0 >= 0 && is_count => corners(|a, b| a.checked_mul(1 << b)),
        Op::Shr if is_count => corners(|a, b| Some(a >> b)),
        Op::BitAnd if a.0 >= 0 || b.0 >= 0 => {
            Some((0, [a, b].into_iter().filter(|it| it.0 >= 0).map(|it| it.1).min()?))
        }
        Op::BitAnd | Op::BitOr | Op::BitXor => Some((if a.0.min(b.0) < 0 { -power_above } else { 0 }, power_above - 1)),
        _ => gives_truth(op).then_some((0, 1)).filter(|_| !matches!(op, Op::IsNan | Op::IsInf)),
    }
}

/// An integer of which only its type is known. `None` for a float.
fn any_value(formula: Formula) -> Option<Integer> {
    formula.elem.integer_range().map(|limits| Integer { formula, limits })
}

fn holds(elem: Elem, (least, greatest): Limits) -> bool {
    elem.integer_range().is_some_and(|range| range.0 <= least && greatest <= range.1)
}

fn is_constant(tree: &Tree) -> bool {
    !tree.needs_elements() && !tree.nodes().any(|node| matches!(node.term, Term::Random(_)))
}

fn constants() -> Evaluator<'static> {
    Evaluator::new(&[], &[], &[]).with_fuel(FUEL)
}
