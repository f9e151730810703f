//! Judges a batch of elements against an expectation, and keeps the tally.

use std::collections::BTreeMap;

use gpuspec_backends::Elem;

use super::compare::{Bounds, Comparator, Wanted};
use super::pattern::Common;
use super::shown::{self, Shown};
use super::{Readings, explain};
use crate::execute::ledger::{Packed, Stored};
use crate::execute::poison::PoisonScanner;
use crate::expr::{
    self, Column, Elements, EvalError, Evaluator, Input, Layout, Memo, Number, NumberClass, Positions, Tree, View,
    in_lane,
};
use crate::outcome::ErrorMap;
use crate::plan::model::{Data, Expectation, Part, Rule, Tolerance};

/// How many of the first wrong elements are kept to be shown.
const SHOWN: usize = 8;
/// Far more than a GPU has. A `unit=` that reads garbage could give a number for every element.
const MOST_UNITS: usize = 4096;
pub(super) const HISTOGRAM_ENTRIES: usize = 34;
/// Above this, an f64 cannot hold every integer.
const LARGEST_EXACT: f64 = (1u64 << 53) as f64;

/// A wrong element.
#[derive(Clone)]
pub(super) struct Sample {
    pub index: u64,
    pub got: u64,
    /// Absent under a condition.
    pub wanted: Option<Wanted>,
    /// Infinite where it is no number.
    pub ulps: f64,
    pub is_poison: bool,
    pub inputs: Vec<String>,
}

#[derive(Default)]
pub(super) struct Tally {
    pub judged: u64,
    pub wrong: u64,
    /// The wrong elements that equal their poison.
    pub poisoned: u64,
    pub first: Vec<Sample>,
    pub worst: Option<Sample>,
    pub cells: BTreeMap<(u64, u64), u64>,
    pub histogram: Vec<u64>,
    /// The wrong elements of each compute unit, under `unit=`.
    pub units: BTreeMap<i128, u64>,
    pub common: Option<Box<Common>>,
    /// The right element that uses the most of its tolerance, after that share.
    pub closest_call: Option<(f64, Sample)>,
}

impl Tally {
    /// `later` is of later positions.
    pub fn join(mut self, later: Tally) -> Tally {
        self.judged += later.judged;
        self.wrong += later.wrong;
        self.poisoned += later.poisoned;
        self.first.extend(later.first);
        self.first.truncate(SHOWN);
        self.worst = [self.worst, later.worst]
            .into_iter()
            .flatten()
            .reduce(|worst, other| if other.ulps > worst.ulps { other } else { worst });
        for (cell, count) in later.cells {
            *self.cells.entry(cell).or_default() += count;
        }
        self.common = self.common.into_iter().chain(later.common).reduce(|own, later| Box::new(own.join(*later)));
        self.closest_call = self
            .closest_call
            .into_iter()
            .chain(later.closest_call)
            .reduce(|own, later| if later.0 > own.0 { later } else { own });
        later.units.into_iter().for_each(|(unit, count)| count_unit(&mut self.units, unit, count));
        self.histogram.resize(self.histogram.len().max(later.histogram.len()), 0);
        self.histogram.iter_mut().zip(later.histogram).for_each(|(total, count)| *total += count);
        self
    }
}

fn count_unit(units: &mut BTreeMap<i128, u64>, unit: i128, count: u64) {
    if units.len() < MOST_UNITS || units.contains_key(&unit) {
        *units.entry(unit).or_default() += count;
    }
}

pub(super) struct BatchJudge<'a> {
    pub layouts: &'a [Layout],
    pub layout: &'a Layout,
    pub expectation: &'a Expectation,
    pub comparator: Comparator,
    /// The inputs that are shown beside a wrong element.
    pub shown: Vec<Shown<'a>>,
    /// With no cells yet.
    pub map: ErrorMap,
    scanner: PoisonScanner,
    readings: &'a Readings,
    memo: Memo,
}

impl<'a> BatchJudge<'a> {
    pub fn new(
        layouts: &'a [Layout],
        expectation: &'a Expectation,
        scanner: PoisonScanner,
        readings: &'a Readings,
    ) -> BatchJudge<'a> {
        let layout = &layouts[expectation.part.buffer];
        let comparator = match &expectation.rule {
            Rule::Equals(_, tolerance) => Comparator::new(layout.elem, tolerance.bitwise, tolerance.signed_zero),
            Rule::Holds(_) => Comparator::new(layout.elem, false, false),
        };
        BatchJudge {
            layouts,
            layout,
            expectation,
            comparator,
            shown: shown::inputs(expectation, layouts),
            map: explain::empty_map(layout),
            scanner,
            readings,
            memo: Memo::default(),
        }
    }

    /// `held` is the buffer under test, as the device holds it.
    pub fn batch(
        &self,
        at: &Positions,
        held: &Stored<&[u8]>,
        inputs: &[(Input, &dyn Elements)],
    ) -> Result<Tally, EvalError> {
        let evaluator = Evaluator::new(self.layouts, &self.layout.shape, inputs).with_memo(&self.memo);
        if self.is_plainly_right(&evaluator, at, held)? {
            return Ok(Tally { judged: at.lanes() as u64, ..Tally::default() });
        }
        let got = held.bits(at)?;
        let poisoned = self.scanner.scan(at, &got);
        let mut closest_call = None;
        let wrong = match &self.expectation.rule {
            Rule::Equals(data, tolerance) => {
                self.unequal(&evaluator, (data, tolerance), at, &got, &mut closest_call)?
            }
            Rule::Holds(condition) => {
                let holds = self.readings.during(
                    inputs,
                    |input| input.view == View::Got,
                    |inputs| {
                        Evaluator::new(self.layouts, &self.layout.shape, inputs)
                            .with_memo(&self.memo)
                            .values(condition, at)
                    },
                );
                let holds = holds?.into_low_bits();
                let fails = |lane: usize| in_lane(&holds, lane) == 0;
                // Where some poison fails the condition, the rest is unwritten too, though it happens to meet it.
                let is_unwritten = self.layout.elem.size() >= 4 && poisoned.iter().any(|&lane| fails(lane));
                let is_wrong = |&lane: &usize| fails(lane) || (is_unwritten && poisoned.binary_search(&lane).is_ok());
                (0..got.len()).filter(is_wrong).map(|lane| (lane, None)).collect()
            }
        };
        let mut tally = Tally { judged: got.len() as u64, wrong: wrong.len() as u64, ..Tally::default() };
        let sample = |lane: usize, wanted: Option<Wanted>| {
            let ulps = wanted.map_or(0.0, |wanted| {
                self.comparator.distance(got[lane], wanted.exact) / self.comparator.ulp(wanted.exact)
            });
            let (ulps, is_poison) =
                (if ulps.is_nan() { f64::INFINITY } else { ulps }, poisoned.binary_search(&lane).is_ok());
            Sample { index: at.get(lane), got: got[lane], wanted, ulps, is_poison, inputs: Vec::new() }
        };
        tally.closest_call = closest_call.map(|(share, lane, wanted)| (share, sample(lane, Some(wanted))));
        // No unit has made an element that was never written.
        let made = wrong.iter().filter(|(lane, _)| poisoned.binary_search(lane).is_err());
        tally.units = self.units(&evaluator, made.map(|(lane, _)| at.get(*lane)));
        wrong.into_iter().for_each(|(lane, wanted)| self.count(&mut tally, sample(lane, wanted)));
        for sample in tally.first.iter_mut().chain(&mut tally.worst) {
            sample.inputs =
                self.shown.iter().map(|input| input.value(&evaluator, self.layouts, sample.index)).collect();
        }
        Ok(tally)
    }

    /// A unit that cannot be worked out is left out, since that must not hide the wrong elements.
    fn units(&self, evaluator: &Evaluator<'_>, positions: impl Iterator<Item = u64>) -> BTreeMap<i128, u64> {
        let mut units = BTreeMap::new();
        let Some((_, tree)) = &self.expectation.unit else { return units };
        let at = Positions::List(positions.collect());
        if let Some(Ok(numbers)) = (at.lanes() > 0).then(|| evaluator.values(tree, &at)) {
            (0..at.lanes()).filter_map(|lane| numbers.get(lane).whole()).for_each(|it| count_unit(&mut units, it, 1));
        }
        units
    }

    /// The short way for most batches of a large buffer: the bytes are those of an exact formula, and none is poison.
    fn is_plainly_right(
        &self,
        evaluator: &Evaluator<'_>,
        at: &Positions,
        held: &Stored<&[u8]>,
    ) -> Result<bool, EvalError> {
        let (Rule::Equals(Data::Formula(tree), tolerance), Positions::Run(run)) = (&self.expectation.rule, at) else {
            return Ok(false);
        };
        let (elem, size) = (self.layout.elem, self.layout.elem.size());
        let bytes = &held.bytes[(run.start - held.start) as usize * size..][..at.lanes() * size];
        Ok(tolerance.bounds().next().is_none()
            && self.scanner.is_surely_clear(run.start, bytes)
            && expr::holds(size, bytes, &evaluator.bits(tree, elem, at)?))
    }

    /// The wrong lanes, each with the value that it should have. `closest_call` gets the right one that uses the most of
    /// its tolerance, after that share.
    fn unequal(
        &self,
        evaluator: &Evaluator<'_>,
        (data, tolerance): (&Data, &Tolerance),
        at: &Positions,
        got: &[u64],
        closest_call: &mut Option<(f64, usize, Wanted)>,
    ) -> Result<Vec<(usize, Option<Wanted>)>, EvalError> {
        let (elem, part) = (self.layout.elem, &self.expectation.part);
        let (bits, exact) = expected(evaluator, (elem, part), data, tolerance, at)?;
        let roundings_are_right =
            tolerance.listed.is_empty() && exact.as_ref().is_none_or(|exact| self.comparator.holds_all(exact));
        if roundings_are_right && bits == got {
            return Ok(Vec::new());
        }
        let exact = exact.unwrap_or_else(|| expr::decode(elem, &bits));
        let exact = |lane: usize| match tolerance.listed.get(part.number(at.get(lane)) as usize) {
            Some(listed) => *listed,
            // So large a float has no fraction, and may be an integer that was rounded on its way through a `?:`.
            None if elem.is_integer() && exact.get(lane).to_f64().abs() >= LARGEST_EXACT => {
                Number::Integer(elem.integer_from_bits(bits[lane]))
            }
            None => exact.get(lane),
        };
        let bound = |bound: &Option<Tree>| {
            bound.as_ref().map(|tree| Ok(evaluator.values(tree, at)?.floats().into_owned())).transpose()
        };
        let [abs, rel, ulp]: [Option<Vec<f64>>; 3] =
            [bound(&tolerance.abs)?, bound(&tolerance.rel)?, bound(&tolerance.ulp)?];
        let mut wrong = Vec::new();
        for lane in (0..got.len()).filter(|&lane| !roundings_are_right || got[lane] != bits[lane]) {
            let here = |bound: &Option<Vec<f64>>| bound.as_deref().map(|bound| in_lane(bound, lane));
            let wanted = Wanted { exact: exact(lane), bits: bits[lane] };
            let bounds = Bounds { abs: here(&abs), rel: here(&rel), ulp: here(&ulp) };
            if !self.comparator.accepts(got[lane], wanted, bounds) {
                wrong.push((lane, Some(wanted)));
            } else if bounds.is_infinite() && !self.comparator.accepts(got[lane], wanted, Bounds::default()) {
                return Err(EvalError::wrong(
                    format!("the tolerance is infinite at element {}, so any number would pass there", at.get(lane)),
                    "keep it finite, with `min(…)` or `?:`",
                ));
            } else {
                let share = self.comparator.share(got[lane], wanted, bounds);
                if share > closest_call.map_or(0.0, |(most, ..)| most) {
                    *closest_call = Some((share, lane, wanted));
                }
            }
        }
        Ok(wrong)
    }

    fn count(&self, tally: &mut Tally, sample: Sample) {
        let map = &self.map;
        let (shape, expected) = (&self.layout.shape, sample.wanted.map(|wanted| wanted.bits));
        match &mut tally.common {
            Some(common) => common.add(sample.index, shape, sample.got, expected),
            None => tally.common = Some(Box::new(Common::new(sample.index, shape, sample.got, expected))),
        }
        tally.poisoned += u64::from(sample.is_poison);
        *tally
            .cells
            .entry((sample.index / map.width / map.cell_height, sample.index % map.width / map.cell_width))
            .or_default() += 1;
        if sample.wanted.is_some() {
            let entry = (sample.ulps.log2().ceil().max(0.0) as usize).min(HISTOGRAM_ENTRIES - 1);
            tally.histogram.resize(tally.histogram.len().max(entry + 1), 0);
            tally.histogram[entry] += 1;
            if tally.worst.as_ref().is_none_or(|worst| sample.ulps > worst.ulps) {
                tally.worst = Some(sample.clone());
            }
        }
        if tally.first.len() < SHOWN {
            tally.first.push(sample);
        }
    }
}

/// The bits that the elements should have, and the values before rounding where those can differ and matter.
pub(super) fn expected(
    evaluator: &Evaluator<'_>,
    (elem, part): (Elem, &Part),
    data: &Data,
    tolerance: &Tolerance,
    at: &Positions,
) -> Result<(Vec<u64>, Option<Column>), EvalError> {
    let is_loose = tolerance.bounds().next().is_some();
    let rounded = |exact: Column| Ok((expr::spread(expr::store(elem, &exact)?, at.lanes()), Some(exact)));
    match data {
        Data::Formula(tree) if is_loose && elem.is_float() => rounded(evaluator.values(tree, at)?),
        Data::Formula(tree) => {
            let has_fractions = is_loose && tree.class == NumberClass::Float;
            Ok((evaluator.bits(tree, elem, at)?, has_fractions.then(|| evaluator.values(tree, at)).transpose()?))
        }
        Data::Listed { elem: listed, bytes } => {
            let stored = Packed { elem: *listed, part: part.clone(), bytes: bytes.clone() };
            if *listed == elem { Ok((stored.bits(at)?, None)) } else { rounded(stored.values(at)?) }
        }
    }
}

/// The constant that a bound is, if it is one.
pub(super) fn constant_bound(bound: &Tree) -> Option<f64> {
    bound.constant().map(Number::to_f64)
}
