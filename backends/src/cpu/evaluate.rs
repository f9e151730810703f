//! Evaluates a formula for many positions at once, one term at a time. Each value is held as its raw bits in a `u64`.

use std::ops::Range;

use super::memory::View;
use super::operators::{apply, cast, first_undefined, fold};
use crate::formula::{Formula, Op, Term};
use crate::undefined::Undefined;
use crate::{DeviceError, Elem, Scalar};

/// Enough positions to hide the cost of walking the formula, and few enough to stay in the cache.
pub(super) const LANES: usize = 1024;

type Column = Result<Vec<u64>, DeviceError>;

pub(super) fn evaluate(formula: &Formula, tensors: &[View<'_>], scalars: &[Scalar], positions: Range<usize>) -> Column {
    let lanes = Lanes { positions: positions.map(|position| position as u64).collect(), counters: Vec::new() };
    Evaluator { tensors, scalars }.column(formula, &lanes)
}

/// The places at which a term is wanted: each has a position, and a value for each enclosing counter.
struct Lanes {
    positions: Vec<u64>,
    counters: Vec<Vec<u64>>,
}

impl Lanes {
    fn pick(&self, lanes: &[usize]) -> Lanes {
        let pick = |column: &Vec<u64>| lanes.iter().map(|&lane| column[lane]).collect();
        Lanes { positions: pick(&self.positions), counters: self.counters.iter().map(pick).collect() }
    }

    fn refuse(&self, lane: Option<usize>, undefined: Undefined) -> Result<(), DeviceError> {
        lane.map_or(Ok(()), |lane| Err(undefined.at(self.positions[lane])))
    }
}

struct Evaluator<'a> {
    tensors: &'a [View<'a>],
    scalars: &'a [Scalar],
}

impl Evaluator<'_> {
    fn column(&self, formula: &Formula, lanes: &Lanes) -> Column {
        Ok(match &formula.term {
            Term::Position => lanes.positions.clone(),
            Term::Axis(axis) => {
                let shape = self.tensors[0].shape;
                let stride: u64 = shape[axis + 1..].iter().product();
                lanes.positions.iter().map(|position| position / stride % shape[*axis]).collect()
            }
            Term::Scalar(index) => vec![self.scalars[*index].bits; lanes.positions.len()],
            Term::Counter(depth) => lanes.counters[*depth].clone(),
            Term::Load { tensor, indices } => self.load(&self.tensors[*tensor], indices, lanes)?,
            Term::Cast(value) => cast(value.elem, formula.elem, self.column(value, lanes)?),
            Term::Reinterpret(value) if formula.elem == Elem::Bool => {
                cast(Elem::U8, formula.elem, self.column(value, lanes)?)
            }
            Term::Reinterpret(value) => self.column(value, lanes)?,
            Term::Apply(op, operands) => {
                let elem = operands[0].elem;
                let columns = operands.iter().map(|operand| self.column(operand, lanes));
                let columns = columns.collect::<Result<Vec<_>, _>>()?;
                if let Some((lane, undefined)) = first_undefined(*op, elem, &columns) {
                    return Err(undefined.at(lanes.positions[lane]));
                }
                apply(*op, elem, &columns)
            }
            Term::Select(parts) => self.select(parts, lanes)?,
            Term::Reduce { op, from, to, body } => self.reduce(*op, from, to, body, lanes)?,
        })
    }

    fn load(&self, tensor: &View<'_>, indices: &[Formula], lanes: &Lanes) -> Column {
        let length = [tensor.len() as u64];
        if indices.is_empty() {
            lanes.refuse(lanes.positions.iter().position(|&position| position >= length[0]), Undefined::Index)?;
            return Ok(tensor.gather(lanes.positions.iter().map(|&position| position as usize)));
        }
        let extents = if indices.len() == 1 { &length } else { tensor.shape };
        let mut flat = vec![0; lanes.positions.len()];
        for (index, &extent) in indices.iter().zip(extents) {
            let column = self.column(index, lanes)?;
            let outside = |&bits: &u64| !(0..i128::from(extent)).contains(&index.elem.integer_from_bits(bits));
            lanes.refuse(column.iter().position(outside), Undefined::Index)?;
            flat.iter_mut().zip(column).for_each(|(flat, index)| *flat = *flat * extent + index);
        }
        Ok(tensor.gather(flat.into_iter().map(|index| index as usize)))
    }

    fn select(&self, [condition, then, otherwise]: &[Formula; 3], lanes: &Lanes) -> Column {
        let mut values = self.column(condition, lanes)?;
        let (chosen, others): (Vec<_>, Vec<_>) = (0..values.len()).partition(|&lane| values[lane] != 0);
        for (side, picked) in [(then, chosen), (otherwise, others)] {
            if picked.len() == values.len() {
                return self.column(side, lanes);
            }
            if !picked.is_empty() {
                let column = self.column(side, &lanes.pick(&picked))?;
                picked.into_iter().zip(column).for_each(|(lane, value)| values[lane] = value);
            }
        }
        Ok(values)
    }

    /// Evaluates a fold over a range. The body runs on batches of (lane, counter value) pairs, so the
    /// batches are full whether the ranges are long or short.
    fn reduce(&self, op: Op, from: &Formula, to: &Formula, body: &Formula, lanes: &Lanes) -> Column {
        let counter = from.elem;
        let bounds = self.column(from, lanes)?.into_iter().zip(self.column(to, lanes)?);
        let ranges: Vec<_> =
            bounds.map(|(from, to)| counter.integer_from_bits(from)..counter.integer_from_bits(to)).collect();
        if op.identity().is_none() {
            lanes.refuse(ranges.iter().position(Range::is_empty), Undefined::EmptyRange)?;
        }
        let bits = |value: u8| body.elem.float_format().map_or(value.into(), |format| format.encode(value.into()));
        let mut totals = vec![op.identity().map(bits); ranges.len()];
        let mut pairs = ranges
            .into_iter()
            .enumerate()
            .flat_map(|(lane, range)| range.map(move |count| (lane, Scalar::new(counter, count as u64).bits)));
        loop {
            let (owners, counts): (Vec<_>, Vec<_>) = pairs.by_ref().take(LANES).unzip();
            if owners.is_empty() {
                return Ok(totals.into_iter().flatten().collect());
            }
            let mut inner = lanes.pick(&owners);
            inner.counters.push(counts);
            for (lane, value) in owners.into_iter().zip(self.column(body, &inner)?) {
                totals[lane] = Some(totals[lane].map_or(value, |total| fold(op, body.elem, total, value)));
            }
        }
    }
}
