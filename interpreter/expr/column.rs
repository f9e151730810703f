//! The values of one expression in many lanes at once.

use std::borrow::Cow;
use std::ops::Range;

use super::simd;
use super::tree::Number;

/// The lanes in one batch: enough to amortise the walk over the tree, and few enough to stay in the CPU's cache.
pub(crate) const LANES: usize = 2048;

/// One value for each lane, or a single value that applies to every lane. Integers are exact, and use `Wide` only when
/// one of them does not fit an i64.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Column {
    Small(Vec<i64>),
    Wide(Vec<i128>),
    Float(Vec<f64>),
}

impl Column {
    pub fn single(number: Number) -> Column {
        match number {
            Number::Integer(value) => Column::from_wide(vec![value]),
            Number::Float(value) => Column::Float(vec![value]),
        }
    }

    pub fn from_wide(values: Vec<i128>) -> Column {
        if values.iter().all(|&value| i64::try_from(value).is_ok()) {
            Column::Small(simd::map(&values, |value| value as i64))
        } else {
            Column::Wide(values)
        }
    }

    pub fn lanes(&self) -> usize {
        match self {
            Column::Small(values) => values.len(),
            Column::Wide(values) => values.len(),
            Column::Float(values) => values.len(),
        }
    }

    pub fn get(&self, lane: usize) -> Number {
        match self {
            Column::Small(values) => Number::Integer(in_lane(values, lane).into()),
            Column::Wide(values) => Number::Integer(in_lane(values, lane)),
            Column::Float(values) => Number::Float(in_lane(values, lane)),
        }
    }

    pub fn floats(&self) -> Cow<'_, [f64]> {
        match self {
            Column::Small(values) => simd::map(values, |value| value as f64).into(),
            Column::Wide(values) => simd::map(values, |value| value as f64).into(),
            Column::Float(values) => values.into(),
        }
    }

    pub fn into_float(self) -> Column {
        match self {
            Column::Float(_) => self,
            _ => Column::Float(self.floats().into_owned()),
        }
    }

    /// Floats are truncated.
    pub fn wide(&self) -> Cow<'_, [i128]> {
        match self {
            Column::Small(values) => simd::map(values, i128::from).into(),
            Column::Wide(values) => values.into(),
            Column::Float(values) => simd::map(values, |value| value as i128).into(),
        }
    }

    /// The low 64 bits of each integer.
    pub fn into_low_bits(self) -> Vec<i64> {
        match self {
            Column::Small(values) => values,
            _ => simd::map(&self.wide(), |value| value as i64),
        }
    }

    pub fn pick(&self, lanes: &[usize]) -> Column {
        match self {
            _ if self.lanes() == 1 => self.clone(),
            Column::Small(values) => Column::Small(simd::map(lanes, |lane| values[lane])),
            Column::Wide(values) => Column::Wide(simd::map(lanes, |lane| values[lane])),
            Column::Float(values) => Column::Float(simd::map(lanes, |lane| values[lane])),
        }
    }

    /// Concatenates columns. Each comes with its number of lanes, because a single value may stand for many.
    pub fn join(pieces: &[(Column, usize)]) -> Column {
        if pieces.iter().any(|(piece, _)| matches!(piece, Column::Float(_))) {
            Column::Float(
                pieces.iter().flat_map(|(piece, lanes)| spread(piece.floats().into_owned(), *lanes)).collect(),
            )
        } else {
            Column::from_wide(
                pieces.iter().flat_map(|(piece, lanes)| spread(piece.wide().into_owned(), *lanes)).collect(),
            )
        }
    }
}

pub(crate) fn in_lane<T: Copy>(values: &[T], lane: usize) -> T {
    values[if values.len() == 1 { 0 } else { lane }]
}

/// Repeats a single value for every lane. A column that already has a value for each lane is returned unchanged.
pub(crate) fn spread<T: Copy>(values: Vec<T>, lanes: usize) -> Vec<T> {
    match values[..] {
        [value] if lanes != 1 => vec![value; lanes],
        _ => values,
    }
}

/// Flat positions in a buffer, one for each lane. There is always at least one.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Positions {
    Run(Range<u64>),
    List(Vec<u64>),
}

impl Positions {
    pub fn one(position: u64) -> Positions {
        Positions::Run(position..position + 1)
    }

    pub fn lanes(&self) -> usize {
        match self {
            Positions::Run(run) => (run.end - run.start) as usize,
            Positions::List(list) => list.len(),
        }
    }

    pub fn get(&self, lane: usize) -> u64 {
        match self {
            Positions::Run(run) => run.start + if self.lanes() == 1 { 0 } else { lane as u64 },
            Positions::List(list) => in_lane(list, lane),
        }
    }

    pub fn map<R: Copy + Default>(&self, f: impl Fn(u64) -> R) -> Vec<R> {
        match self {
            Positions::Run(run) => simd::count(run.start, self.lanes(), f),
            Positions::List(list) => simd::map(list, f),
        }
    }

    /// From the least position to just past the greatest.
    pub fn bounds(&self) -> Range<u64> {
        match self {
            Positions::Run(run) => run.clone(),
            Positions::List(list) => {
                let (least, greatest) =
                    list.iter().fold((u64::MAX, 0), |(least, greatest), &at| (least.min(at), greatest.max(at)));
                least..greatest + 1
            }
        }
    }

    pub fn shifted(&self, by: i64) -> Cow<'_, Positions> {
        match self {
            _ if by == 0 => Cow::Borrowed(self),
            Positions::Run(run) => {
                Cow::Owned(Positions::Run(run.start.wrapping_add_signed(by)..run.end.wrapping_add_signed(by)))
            }
            Positions::List(_) => Cow::Owned(Positions::List(self.map(|position| position.wrapping_add_signed(by)))),
        }
    }

    pub fn slice(&self, lanes: Range<usize>) -> Positions {
        match self {
            Positions::Run(run) => Positions::Run(run.start + lanes.start as u64..run.start + lanes.end as u64),
            Positions::List(list) => Positions::List(list[lanes].to_vec()),
        }
    }
}
