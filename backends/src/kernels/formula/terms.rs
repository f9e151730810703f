//! Lowers a formula's terms at one position.

use super::convert::convert;
use super::ir::{Ir, Value};
use super::kernel::CUT_SHORT;
use crate::Elem;
use crate::formula::{Formula, Op, Term};
use crate::kernels::call::KernelLimits;
use crate::undefined::Undefined;

/// How far an innermost reduction is unrolled on a device that limits loop iterations.
const COUNTERS_PER_ROUND: u64 = 8;

/// A tensor as the kernel sees it.
pub(super) struct Operand<'a> {
    pub(super) elem: Elem,
    pub(super) array: Value<'a>,
    pub(super) start: Value<'a>,
    pub(super) length: Value<'a>,
    pub(super) shape: Vec<Value<'a>>,
    /// The tensor is shorter than the range being computed, so a read at the current position needs a bounds check.
    pub(super) short: bool,
}

/// The first fault that a thread met. `slot` is the kind of fault. Until there is a fault, `position` is one past the
/// last position of the dispatch.
#[derive(Clone, Copy)]
pub(super) struct Fault<'a> {
    pub(super) slot: Value<'a>,
    pub(super) position: Value<'a>,
}

#[derive(Clone)]
pub(super) struct Lowering<'a> {
    pub(super) ir: &'a Ir,
    pub(super) limits: KernelLimits,
    pub(super) tensors: &'a [Operand<'a>],
    pub(super) scalars: &'a [Value<'a>],
    pub(super) first_fault: Fault<'a>,
    pub(super) position: Value<'a>,
    pub(super) counters: Vec<Value<'a>>,
}

/// Whether `test` holds for the formula or any part of it.
pub(super) fn contains(formula: &Formula, test: &impl Fn(&Formula) -> bool) -> bool {
    let within = |part: &Formula| contains(part, test);
    test(formula)
        || match &formula.term {
            Term::Position | Term::Axis(_) | Term::Scalar(_) | Term::Counter(_) => false,
            Term::Load { indices: parts, .. } | Term::Apply(_, parts) => parts.iter().any(within),
            Term::Cast(part) | Term::Reinterpret(part) => within(part),
            Term::Select(parts) => parts.iter().any(within),
            Term::Reduce { from, to, body, .. } => within(from) || within(to) || within(body),
        }
}

/// Whether this term itself becomes a loop.
pub(super) fn is_loop(formula: &Formula) -> bool {
    match formula.term {
        Term::Apply(op, _) => op == Op::Rem && formula.elem.is_float(),
        ref term => matches!(term, Term::Reduce { .. }),
    }
}

impl<'a> Lowering<'a> {
    pub(super) fn lower(&self, formula: &Formula) -> Value<'a> {
        match &formula.term {
            Term::Position => convert(self.position, formula.elem),
            Term::Axis(axis) => {
                let shape = &self.tensors[0].shape;
                let stride = shape[axis + 1..].iter().copied().reduce(|stride, extent| stride * extent);
                let count = stride.map_or(self.position, |stride| self.position / stride);
                convert(if *axis == 0 { count } else { count % shape[*axis] }, formula.elem)
            }
            Term::Scalar(index) => self.scalars[*index],
            Term::Counter(depth) => self.counters[*depth],
            Term::Load { tensor, indices } => self.load(&self.tensors[*tensor], indices),
            Term::Cast(value) => convert(self.lower(value), formula.elem),
            Term::Reinterpret(value) if value.elem == Elem::Bool || formula.elem == Elem::Bool => {
                convert(self.lower(value), formula.elem)
            }
            Term::Reinterpret(value) => self.lower(value).reinterpret(formula.elem),
            Term::Apply(op, operands) => {
                self.apply(*op, &operands.iter().map(|operand| self.lower(operand)).collect::<Vec<_>>())
            }
            Term::Select(parts) => {
                let [condition, then, otherwise] = &**parts;
                let result = self.zeroed(formula.elem);
                self.ir.branch(
                    self.lower(condition),
                    || result.set(self.lower(then)),
                    || result.set(self.lower(otherwise)),
                );
                result
            }
            Term::Reduce { op, from, to, body } => self.reduce(*op, self.lower(from), self.lower(to), body),
        }
    }

    /// Notes a fault where `condition` holds. There is no branch, so the compiler can still batch the loads around it.
    pub(super) fn fault(&self, slot: usize, condition: Value<'a>) {
        let first = self.first_fault;
        let is_first = condition & self.position.below(first.position);
        first.slot.set(is_first.select(first.slot.integer(slot as u64), first.slot));
        first.position.set(is_first.select(self.position, first.position));
    }

    /// Runs `body` for each round up to an unsigned count.
    pub(super) fn repeat(&self, rounds: Value<'a>, body: impl FnOnce(Value<'a>)) {
        let range = [rounds.integer(0), rounds, rounds.integer(1)];
        if self.limits.rounds.is_none() {
            return self.ir.range(range, body);
        }
        let left = self.ir.mutable(rounds);
        self.ir.range(range, |round| {
            body(round);
            left.set(left - 1);
        });
        self.fault(CUT_SHORT, !left.is_zero());
    }

    fn zeroed(&self, elem: Elem) -> Value<'a> {
        self.ir.mutable(convert(self.ir.integer(Elem::U32, 0), elem))
    }

    fn load(&self, tensor: &Operand<'a>, indices: &[Formula]) -> Value<'a> {
        let flat = match indices {
            [] if tensor.short => self.within(self.position, tensor.length),
            [] => self.position,
            [index] => self.within(self.lower(index), tensor.length),
            [first, rest @ ..] => {
                let first = self.within(self.lower(first), tensor.shape[0]);
                let axes = rest.iter().zip(&tensor.shape[1..]);
                axes.fold(first, |flat, (index, &extent)| flat * extent + self.within(self.lower(index), extent))
            }
        };
        convert(tensor.array.load(tensor.start + flat), tensor.elem)
    }

    /// Returns the index if it is below `extent`. Otherwise it records a fault and returns 0. A negative index is
    /// compared as a huge unsigned one, so it is out of range too.
    fn within(&self, index: Value<'a>, extent: Value<'a>) -> Value<'a> {
        let common = if index.elem.size() > extent.elem.size() { index.elem.unsigned() } else { extent.elem };
        let index = convert(index, common);
        let inside = index.below(extent.to(common));
        self.fault(Undefined::Index as usize, !inside);
        inside.select(index.to(extent.elem), extent.integer(0))
    }

    fn reduce(&self, op: Op, from: Value<'a>, to: Value<'a>, body: &Formula) -> Value<'a> {
        let (first, empty) = (from.bits(), to.at_most(from));
        if op.identity().is_none() {
            self.fault(Undefined::EmptyRange as usize, empty);
        }
        let count = empty.select(first.integer(0), to.bits() - first);
        let total = self.zeroed(body.elem);
        if op == Op::Mul {
            total.set(convert(first.integer(1), body.elem));
        }
        let take = |step: Value<'a>| {
            let mut inner = self.clone();
            inner.counters.push((first + step).to(from.elem));
            let value = inner.lower(body);
            let folded = self.apply(op, &[total, value]);
            total.set(if op.identity().is_some() { folded } else { step.is_zero().select(value, folded) });
        };
        if self.limits.rounds.is_none() || contains(body, &is_loop) {
            self.repeat(count, take);
        } else {
            let rounds = count / COUNTERS_PER_ROUND + (count % COUNTERS_PER_ROUND).min(count.integer(1));
            self.repeat(rounds, |round| {
                for offset in 0..COUNTERS_PER_ROUND {
                    let step = round * COUNTERS_PER_ROUND + offset;
                    self.ir.when(step.below(count), || take(step));
                }
            });
        }
        total
    }
}
