//! The host's evaluator: a tree's value at many positions at once.

use std::cell::Cell;

use gpuspec_backends::Elem;
use gpuspec_backends::formula::Op;

use super::column::{Column, Positions, spread};
use super::memo::Memo;
use super::tree::{Conversion, Input, Layout, Number, NumberClass, Term, Tree, View};
use super::{arithmetic, convert, random, simd};

/// More terms than any device has bytes.
const LONGEST_RANGE: i128 = 1 << 38;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum EvalError {
    /// An error in the spec.
    Wrong { message: String, help: String },
    /// The value cannot be computed here: it needs data from a device, or more work than the fuel allows.
    OutOfReach,
}

impl EvalError {
    pub fn wrong(message: impl Into<String>, help: impl Into<String>) -> EvalError {
        EvalError::Wrong { message: message.into(), help: help.into() }
    }
}

/// Anything that has an element at each position. A single value in an answer stands for every lane.
pub(crate) trait Elements: Send + Sync {
    fn elem(&self) -> Elem;

    fn bits(&self, at: &Positions) -> Result<Vec<u64>, EvalError>;

    fn values(&self, at: &Positions) -> Result<Column, EvalError> {
        Ok(convert::decode(self.elem(), &self.bits(at)?))
    }
}

pub(crate) struct Evaluator<'a> {
    pub(super) layouts: &'a [Layout],
    /// The shape of the buffer that the positions lie in.
    pub(super) shape: &'a [u64],
    inputs: &'a [(Input, &'a dyn Elements)],
    /// How many more terms its sums may have.
    fuel: Cell<u64>,
    has_limit: bool,
    own_memo: Memo,
    shared_memo: Option<&'a Memo>,
}

/// The lanes that are being computed. If `positions` has only one entry, all lanes share that position.
#[derive(Clone)]
pub(super) struct Lanes {
    pub count: usize,
    pub positions: Positions,
    pub counters: Vec<Column>,
}

impl Lanes {
    fn at(positions: &Positions) -> Lanes {
        Lanes { count: positions.lanes(), positions: positions.clone(), counters: Vec::new() }
    }

    pub fn pick(&self, lanes: &[usize]) -> Lanes {
        Lanes {
            count: lanes.len(),
            positions: Positions::List(simd::map(lanes, |lane| self.positions.get(lane))),
            counters: self.counters.iter().map(|counter| counter.pick(lanes)).collect(),
        }
    }
}

pub(super) type Evaluated<T = Column> = Result<T, EvalError>;

impl<'a> Evaluator<'a> {
    pub fn new(layouts: &'a [Layout], shape: &'a [u64], inputs: &'a [(Input, &'a dyn Elements)]) -> Evaluator<'a> {
        Evaluator {
            layouts,
            shape,
            inputs,
            fuel: Cell::new(u64::MAX),
            has_limit: false,
            own_memo: Memo::default(),
            shared_memo: None,
        }
    }

    /// Shares what it works out with other evaluators of the same trees and inputs.
    pub fn with_memo(self, memo: &'a Memo) -> Evaluator<'a> {
        Evaluator { shared_memo: Some(memo), ..self }
    }

    pub(super) fn memo(&self) -> &Memo {
        self.shared_memo.unwrap_or(&self.own_memo)
    }

    /// Gives up once its sums have had this many terms.
    pub fn with_fuel(self, terms: u64) -> Evaluator<'a> {
        Evaluator { fuel: Cell::new(terms), has_limit: true, ..self }
    }

    pub(super) fn fuel(&self) -> u64 {
        self.fuel.get()
    }

    pub fn values(&self, tree: &Tree, at: &Positions) -> Evaluated {
        self.evaluate(tree, &Lanes::at(at))
    }

    /// The bits that each value has once it is stored as `elem`.
    pub fn bits(&self, tree: &Tree, elem: Elem, at: &Positions) -> Evaluated<Vec<u64>> {
        Ok(spread(self.stored(tree, elem, &Lanes::at(at))?, at.lanes()))
    }

    pub(super) fn evaluate(&self, tree: &Tree, lanes: &Lanes) -> Evaluated {
        let operands = &tree.operands[..];
        match tree.term {
            Term::Constant(number) => Ok(Column::single(number)),
            Term::Position => Ok(Column::Small(lanes.positions.map(|position| position as i64))),
            Term::Axis(axis) => {
                let stride: u64 = self.shape[axis + 1..].iter().product();
                Ok(Column::Small(lanes.positions.map(|position| (position / stride % self.shape[axis]) as i64)))
            }
            Term::Counter(depth) => Ok(lanes.counters[depth].clone()),
            Term::Read(input, _) => {
                let at = self.locate(input, operands, lanes)?;
                self.input(input)?.values(&at)
            }
            Term::Apply(op @ (Op::Clz | Op::Popcount)) => {
                Ok(arithmetic::count_bits(op, &self.evaluate(&operands[0], lanes)?, is_64_bit(&operands[0])))
            }
            Term::Apply(Op::BitAnd) if operands.iter().any(is_small_mask) => {
                Ok(Column::Small(self.low_bits(tree, lanes)?))
            }
            Term::Apply(op) => arithmetic::apply(op, self.all(operands, lanes)?),
            Term::Select => {
                Ok(of_class(tree.class, self.select(operands, lanes, |side, lanes| self.evaluate(side, lanes))?))
            }
            Term::Reduce(fold) => Ok(of_class(tree.class, self.range(fold, tree, lanes)?)),
            Term::Scan(scan, input, _) => self.scan(scan, input, operands, lanes),
            Term::Maths(function, elem) => Ok(function.apply(elem, &self.all(operands, lanes)?)),
            Term::Convert(Conversion::Bits, elem) => {
                let bits = match &operands[0] {
                    operand if operand.class == NumberClass::Float && elem.is_float() => {
                        self.stored(operand, elem, lanes)?
                    }
                    operand => self.converted(Conversion::Cast, elem, operand, lanes)?,
                };
                Ok(convert::decode(elem.unsigned(), &bits))
            }
            Term::Convert(conversion, elem) => {
                Ok(convert::decode(elem, &self.converted(conversion, elem, &operands[0], lanes)?))
            }
            Term::Random(draw) => {
                let bounds = self.all(operands, lanes)?;
                random::draw(draw, &bounds[0], &bounds[1], &lanes.positions)
            }
        }
    }

    /// Evaluates every operand. It goes on after `OutOfReach`, so that an error in a later operand is still reported.
    pub(super) fn all(&self, operands: &[Tree], lanes: &Lanes) -> Evaluated<Vec<Column>> {
        let mut columns = Vec::with_capacity(operands.len());
        for operand in operands {
            match self.evaluate(operand, lanes) {
                Err(EvalError::OutOfReach) => {}
                column => columns.push(column?),
            }
        }
        if columns.len() == operands.len() { Ok(columns) } else { Err(EvalError::OutOfReach) }
    }

    /// The bits of `tree` when stored as `elem`. A value that already has that type is copied bit for bit, because a
    /// round trip through f64 would change a signalling NaN.
    fn stored(&self, tree: &Tree, elem: Elem, lanes: &Lanes) -> Evaluated<Vec<u64>> {
        match tree.term {
            Term::Read(input, has) if has == elem => {
                let at = self.locate(input, &tree.operands, lanes)?;
                self.input(input)?.bits(&at)
            }
            Term::Convert(conversion, to) if to == elem && conversion != Conversion::Bits => {
                self.converted(conversion, elem, &tree.operands[0], lanes)
            }
            // Each side is stored on its own, so that a float on one side does not round an integer on the other.
            Term::Select if elem.is_float() || tree.class == NumberClass::Float => {
                let side =
                    |side: &Tree, lanes: &Lanes| Ok(convert::decode(Elem::I64, &self.stored(side, elem, lanes)?));
                Ok(convert::wrap(elem, self.select(&tree.operands, lanes, side)?.into_low_bits()))
            }
            _ => {
                let values = self.evaluate(tree, lanes)?;
                let lacks_nan = elem.float_format().is_some_and(|format| !format.round(f64::NAN).is_nan());
                if lacks_nan && tree.reads_view(View::Got) && values.floats().iter().any(|value| value.is_nan()) {
                    let message = format!("this is NaN, from what the device holds, and {elem} has no NaN");
                    return Err(EvalError::wrong(message, format!("write `{elem}(…)` if it may become a zero")));
                }
                convert::store(elem, &values)
            }
        }
    }

    fn converted(&self, conversion: Conversion, elem: Elem, operand: &Tree, lanes: &Lanes) -> Evaluated<Vec<u64>> {
        match conversion {
            Conversion::Saturate => Ok(convert::saturate(elem, &self.evaluate(operand, lanes)?)),
            Conversion::FromBits => convert::as_bits(elem, self.evaluate(operand, lanes)?),
            _ if elem.is_integer() && operand.class != NumberClass::Float => {
                Ok(convert::wrap(elem, self.low_bits(operand, lanes)?))
            }
            _ => convert::cast(elem, self.evaluate(operand, lanes)?),
        }
    }

    /// Evaluates an integer modulo 2^64, for callers that discard the higher bits anyway. This keeps a hash function
    /// fast, and stops it from overflowing 128 bits.
    fn low_bits(&self, tree: &Tree, lanes: &Lanes) -> Evaluated<Vec<i64>> {
        match (tree.term, &tree.operands[..]) {
            (Term::Apply(op), [a]) if arithmetic::keeps_low_bits(op) => {
                Ok(arithmetic::wrapping(op, self.low_bits(a, lanes)?, Vec::new()))
            }
            (Term::Apply(op), [a, b]) if arithmetic::keeps_low_bits(op) => {
                Ok(arithmetic::wrapping(op, self.low_bits(a, lanes)?, self.low_bits(b, lanes)?))
            }
            _ => Ok(self.evaluate(tree, lanes)?.into_low_bits()),
        }
    }

    pub(super) fn input(&self, wanted: Input) -> Evaluated<&dyn Elements> {
        self.inputs
            .iter()
            .find(|(input, _)| *input == wanted)
            .map(|(_, elements)| *elements)
            .ok_or(EvalError::OutOfReach)
    }

    pub(super) fn locate(&self, input: Input, indices: &[Tree], lanes: &Lanes) -> Evaluated<Positions> {
        let layout = &self.layouts[input.buffer];
        let out_of_range = |index: i128, length: u64, axis: Option<usize>| {
            let within = axis.map(|axis| format!(" on axis {axis}")).unwrap_or_default();
            EvalError::wrong(
                format!("index {index} is out of range: `{}` has {length} elements{within}", layout.name),
                "indices start at 0; `?:` can keep a read from happening at the edges",
            )
        };
        if indices.is_empty() {
            let end = lanes.positions.bounds().end;
            return if end <= layout.elements() {
                Ok(lanes.positions.clone())
            } else {
                Err(out_of_range((end - 1).into(), layout.elements(), None))
            };
        }
        let whole = [layout.elements()];
        let lengths = if indices.len() == 1 { &whole[..] } else { &layout.shape[..] };
        let mut flat = vec![0];
        for (axis, (index, &length)) in self.all(indices, lanes)?.into_iter().zip(lengths).enumerate() {
            let is_inside = matches!(&index, Column::Small(index) if simd::union(index, |index| u64::from(index as u64 >= length)) == 0);
            if !is_inside && let Some(&outside) = index.wide().iter().find(|index| !(0..length.into()).contains(*index))
            {
                return Err(out_of_range(outside, length, (indices.len() > 1).then_some(axis)));
            }
            flat = simd::zip(&flat, &index.into_low_bits(), |flat: u64, index| {
                flat.wrapping_mul(length).wrapping_add(index as u64)
            });
        }
        Ok(Positions::List(flat))
    }

    /// Each side is computed only in the lanes that chose it.
    fn select(&self, operands: &[Tree], lanes: &Lanes, side: impl Fn(&Tree, &Lanes) -> Evaluated) -> Evaluated {
        let condition = self.evaluate(&operands[0], lanes)?.into_low_bits();
        let (yes, no): (Vec<usize>, Vec<usize>) = (0..condition.len()).partition(|&lane| condition[lane] != 0);
        if no.is_empty() || yes.is_empty() {
            return side(&operands[if no.is_empty() { 1 } else { 2 }], lanes);
        }
        let both = Column::join(&[
            (side(&operands[1], &lanes.pick(&yes))?, yes.len()),
            (side(&operands[2], &lanes.pick(&no))?, no.len()),
        ]);
        let mut order = vec![0; condition.len()];
        for (place, &lane) in yes.iter().chain(&no).enumerate() {
            order[lane] = place;
        }
        Ok(both.pick(&order))
    }

    pub(super) fn spend(&self, terms: i128) -> Evaluated<()> {
        let left = u64::try_from(terms.max(0)).ok().and_then(|terms| self.fuel.get().checked_sub(terms));
        self.fuel.set(left.unwrap_or(0));
        if terms > LONGEST_RANGE && !self.has_limit {
            let message = format!("a range of {terms} terms is over the limit of 2^38, and would take the host hours");
            return Err(EvalError::wrong(message, "check its bounds, or write the sum in closed form"));
        }
        left.map(drop).ok_or(EvalError::OutOfReach)
    }
}

fn of_class(class: NumberClass, column: Column) -> Column {
    if class == NumberClass::Float { column.into_float() } else { column }
}

fn is_small_mask(tree: &Tree) -> bool {
    matches!(tree.constant(), Some(Number::Integer(mask)) if (0..=i64::MAX.into()).contains(&mask))
}

/// Whether C would compute it in 64 bits.
fn is_64_bit(tree: &Tree) -> bool {
    match tree.term {
        Term::Read(_, elem) | Term::Scan(_, _, elem) | Term::Convert(_, elem) => elem.size() == 8,
        Term::Apply(Op::Clz | Op::Popcount) => false,
        Term::Apply(Op::Shl | Op::Shr) if tree.operands[0].constant().is_none() => is_64_bit(&tree.operands[0]),
        Term::Select => tree.operands[1..].iter().any(is_64_bit),
        _ => tree.class != NumberClass::Bool && tree.operands.iter().any(is_64_bit),
    }
}
