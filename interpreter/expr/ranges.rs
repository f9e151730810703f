//! `sum`, `prod`, `min`, `max`, `argmin` and `argmax` on the host.

use std::collections::HashMap;
use std::ops::Range;

use gpuspec_backends::formula::Op;

use super::column::{Column, LANES, in_lane};
use super::evaluate::{EvalError, Evaluated, Evaluator, Lanes};
use super::tree::{Fold, Number, NumberClass, Term, Tree};
use super::{arithmetic, simd};

/// A range with fewer terms costs less to work out than to look up.
const LONG: i128 = 64;

impl Evaluator<'_> {
    /// Works a long range out once for all the lanes, of this batch and others, in which it must have the same value.
    pub(super) fn range(&self, fold: Fold, range: &Tree, lanes: &Lanes) -> Evaluated {
        let Some(columns) = self.dependencies(range, lanes) else { return self.reduce(fold, &range.operands, lanes) };
        let (mut firsts, mut keys, mut known) = (Vec::new(), Vec::<Vec<i128>>::new(), HashMap::new());
        let mut places: Vec<usize> = Vec::new();
        for lane in 0..columns.iter().map(Vec::len).max().unwrap_or(1) {
            let key = || columns.iter().map(|column| in_lane(column, lane));
            let previous = places.last().copied().filter(|&place| key().eq(keys[place].iter().copied()));
            places.push(previous.unwrap_or_else(|| {
                *known.entry(Vec::from_iter(key())).or_insert_with_key(|key| {
                    firsts.push(lane);
                    keys.push(key.clone());
                    keys.len() - 1
                })
            }));
        }
        let work_out =
            |new: &[usize]| self.reduce(fold, &range.operands, &lanes.pick(&simd::map(new, |it| firsts[it])));
        let values = self.memo().ranges(range, keys, work_out)?;
        Ok(Column::join(&Vec::from_iter(values.into_iter().map(|value| (Column::single(value), 1)))).pick(&places))
    }

    /// The values that tell one evaluation of the range from another. `None` where none is likely to come twice.
    fn dependencies(&self, range: &Tree, lanes: &Lanes) -> Option<Vec<Vec<i128>>> {
        let length = range.operands[1].constant().zip(range.operands[0].constant());
        let is_short = length.is_some_and(|(to, from)| to.to_f64() - from.to_f64() < LONG as f64);
        if is_short && !range.operands[2].has_reduction() {
            return None;
        }
        let (outer, mut parts) = (lanes.counters.len(), Vec::new());
        gather_fixed(range, outer, &mut parts);
        let uses = |term: Term| parts.iter().any(|part| part.nodes().any(|node| node.term == term));
        let keeps_position = |part: &&Tree| {
            let loses_bits = |node: &Tree| matches!(node.term, Term::Apply(Op::Div | Op::Rem | Op::Shr | Op::BitAnd));
            part.nodes().any(|node| node.term == Term::Position) && !part.nodes().any(loses_bits)
        };
        let uses_all_axes = (0..self.shape.len()).all(|axis| self.shape[axis] == 1 || uses(Term::Axis(axis)));
        if (uses_all_axes || parts.iter().any(keeps_position)) && (0..outer).all(|depth| uses(Term::Counter(depth))) {
            return None;
        }
        // A part that fails may be one that `?:` keeps from being evaluated.
        let values = parts.into_iter().map(|part| match self.evaluate(part, lanes).ok()? {
            Column::Float(values) => Some(simd::map(&values, |value| value.to_bits().into())),
            integers => Some(integers.wide().into_owned()),
        });
        values.collect()
    }

    /// A short range that all lanes share is vectorised across the lanes, and any other across the counter. Both ways
    /// fold the terms in the same order.
    fn reduce(&self, fold: Fold, operands: &[Tree], lanes: &Lanes) -> Evaluated {
        let bounds = self.all(&operands[..2], lanes)?;
        let (from, to, body) = (bounds[0].wide(), bounds[1].wide(), &operands[2]);
        if let ([from], [to], false) = (&from[..], &to[..], fold.gives_counter)
            && (1..=8 * lanes.count as i128).contains(&to.saturating_sub(*from))
        {
            self.spend((to - from) * lanes.count as i128)?;
            let mut inner = lanes.clone();
            let mut term = |counter: i128| {
                inner.counters.truncate(lanes.counters.len());
                inner.counters.push(Column::from_wide(vec![counter]));
                self.evaluate(body, &inner)
            };
            let first = term(*from)?;
            return (from + 1..*to).try_fold(first, |total, counter| {
                let term = term(counter)?;
                if fold.keeps_nan {
                    return Ok(Column::Float(simd::zip(&total.floats(), &term.floats(), |a, b| {
                        extreme(fold.op, a, b)
                    })));
                }
                if fold.wraps {
                    return Ok(Column::Small(arithmetic::wrapping(
                        fold.op,
                        total.into_low_bits(),
                        term.into_low_bits(),
                    )));
                }
                arithmetic::apply(fold.op, vec![total, term])
            });
        }
        let totals = (0..lanes.count).map(|lane| {
            let range = in_lane(&from, lane)..in_lane(&to, lane);
            Ok((self.reduce_lane(fold, body, range, lanes.pick(&[lane]))?, 1))
        });
        Ok(Column::join(&totals.collect::<Evaluated<Vec<_>>>()?))
    }

    fn reduce_lane(&self, fold: Fold, body: &Tree, range: Range<i128>, mut lanes: Lanes) -> Evaluated {
        let Range { start: from, end: to } = range;
        self.spend(to.saturating_sub(from))?;
        let (mut total, mut best) = (fold.op.identity().map(|value| Number::Integer(value.into())), from);
        for start in (from..to).step_by(LANES) {
            lanes.count = (to - start).min(LANES as i128) as usize;
            lanes.counters.push(Column::from_wide(simd::count(0, lanes.count, |offset| start + i128::from(offset))));
            let terms = self.evaluate(body, &lanes)?;
            lanes.counters.pop();
            for lane in 0..lanes.count {
                let folded = total.map_or(Ok(terms.get(lane)), |total| join(fold, total, terms.get(lane)))?;
                if fold.gives_counter && !total.is_some_and(|total| is_same(total, folded)) {
                    best = start + lane as i128;
                }
                total = Some(folded);
            }
        }
        let total = total.ok_or_else(|| {
            EvalError::wrong(
                format!("{from}..{to} is empty, so it has no least or greatest value"),
                "the upper bound is excluded",
            )
        })?;
        Ok(Column::single(if fold.gives_counter { Number::Integer(best) } else { total }))
    }
}

/// Collects the largest parts of a range that are plain arithmetic on the position and on the `outer` counters.
fn gather_fixed<'t>(tree: &'t Tree, outer: usize, parts: &mut Vec<&'t Tree>) {
    static POSITION: Tree = Tree { class: NumberClass::Integer, term: Term::Position, operands: Vec::new() };
    let is_plain = |node: &Tree| match node.term {
        Term::Counter(depth) => depth < outer,
        Term::Read(..) | Term::Scan(..) | Term::Reduce(_) | Term::Random(_) => false,
        _ => true,
    };
    let part = match tree.term {
        Term::Constant(_) => return,
        Term::Read(..) | Term::Scan(..) if tree.operands.is_empty() => &POSITION,
        _ if tree.nodes().all(is_plain) => tree,
        term => {
            parts.extend(matches!(term, Term::Random(_)).then_some(&POSITION));
            return tree.operands.iter().for_each(|operand| gather_fixed(operand, outer, parts));
        }
    };
    parts.push(part);
}

fn is_same(a: Number, b: Number) -> bool {
    a == b || (a.to_f64().is_nan() && b.to_f64().is_nan())
}

fn extreme(op: Op, a: f64, b: f64) -> f64 {
    if a.is_nan() || (if op == Op::Min { a < b } else { a > b }) { a } else { b }
}

pub(super) fn too_wide() -> EvalError {
    EvalError::wrong("this sum needs more than 128 bits", "wrap its terms, as `u64(…)`")
}

fn join(fold: Fold, total: Number, term: Number) -> Evaluated<Number> {
    Ok(match (fold.op, total, term) {
        (op, a, b) if fold.keeps_nan => Number::Float(extreme(op, a.to_f64(), b.to_f64())),
        (_, Number::Integer(a), Number::Integer(b)) if fold.wraps => Number::Integer(a.wrapping_mul(b)),
        (Op::Add, Number::Integer(a), Number::Integer(b)) => Number::Integer(a.checked_add(b).ok_or_else(too_wide)?),
        (Op::Mul, Number::Integer(a), Number::Integer(b)) => Number::Integer(a.checked_mul(b).ok_or_else(|| {
            EvalError::wrong("this product needs more than 128 bits", "multiply floats, as `f64(…)`")
        })?),
        (Op::Min, Number::Integer(a), Number::Integer(b)) => Number::Integer(a.min(b)),
        (_, Number::Integer(a), Number::Integer(b)) => Number::Integer(a.max(b)),
        (Op::Add, a, b) => Number::Float(a.to_f64() + b.to_f64()),
        (Op::Mul, a, b) => Number::Float(a.to_f64() * b.to_f64()),
        (Op::Min, a, b) => Number::Float(a.to_f64().min(b.to_f64())),
        (_, a, b) => Number::Float(a.to_f64().max(b.to_f64())),
    })
}
