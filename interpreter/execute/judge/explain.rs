//! From a tally of wrong elements to a failure that a person can act on.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use gpuspec_backends::Elem;

use super::batch::{BatchJudge, Sample, Tally, constant_bound};
use crate::expr::{self, Layout, Number, Tree};
use crate::outcome::{Element, ErrorMap, Failure, Kind, Mismatch, WorstError};
use crate::plan::model::{Rule, Tolerance};

/// Errors this small are most likely rounding.
const ROUNDING_ULPS: f64 = 16.0;
/// Unless fewer than one element in so many has them: that looks like a flipped bit, which no tolerance should excuse.
const ROUNDING_SHARE: u64 = 10_000;
const MAP_CELLS: u64 = 64;
const NAMED_UNITS: usize = 4;

pub(super) fn empty_map(layout: &Layout) -> ErrorMap {
    let elements = layout.elements();
    let width = match layout.shape[..] {
        [_, .., last] if last > 1 && last < elements => last,
        _ => elements.isqrt().next_power_of_two().max(MAP_CELLS).min(elements.next_power_of_two()),
    };
    let height = elements.div_ceil(width);
    let cell = |length: u64| length.div_ceil(MAP_CELLS).next_power_of_two();
    ErrorMap { width, height, cell_width: cell(width), cell_height: cell(height), cells: Vec::new() }
}

/// The shortest text that gives these bits back.
pub(super) fn value(elem: Elem, bits: u64) -> String {
    match (elem, expr::decode(elem, &[bits]).get(0)) {
        (Elem::Bool, Number::Integer(truth @ (0 | 1))) => (truth == 1).to_string(),
        (_, Number::Float(value)) if elem != Elem::F64 => format!("{:?}", value as f32),
        (_, number) => number.to_string(),
    }
}

fn value_and_bits(elem: Elem, bits: u64) -> String {
    let digits = 2 + 2 * elem.size();
    if elem == Elem::Bool { value(elem, bits) } else { format!("{} {bits:#0digits$x}", value(elem, bits)) }
}

fn tolerance_words(tolerance: &Tolerance) -> String {
    let number = |bound: &Tree| {
        constant_bound(bound).map(|bound| {
            if (0.01..1e7).contains(&bound) || bound == 0.0 { bound.to_string() } else { format!("{bound:e}") }
        })
    };
    let named = |name: &str, bound: &Option<Tree>| {
        bound.as_ref().map(|bound| number(bound).map_or(format!("its `{name}`"), |bound| format!("{name}={bound}")))
    };
    let near = [named("abs", &tolerance.abs), named("rel", &tolerance.rel)]
        .into_iter()
        .flatten()
        .collect::<Vec<_>>()
        .join(" ");
    let ulp = tolerance
        .ulp
        .as_ref()
        .map(|bound| number(bound).map_or("its `ulp`".to_owned(), |bound| format!("{bound} ulp")));
    [Some(near).filter(|near| !near.is_empty()), ulp].into_iter().flatten().collect::<Vec<_>>().join(" and ")
}

/// The end of a message: `, from SM 17`, or `, from 2 SMs: 17 (40 wrong), 3 (1 wrong)`.
fn unit_words(word: &str, units: &BTreeMap<i128, u64>) -> String {
    let mut units = Vec::from_iter(units);
    units.sort_by_key(|(_, wrong)| Reverse(**wrong));
    let worst = Vec::from_iter(units.iter().take(NAMED_UNITS).map(|(unit, wrong)| format!("{unit} ({wrong} wrong)")));
    match units[..] {
        [] => String::new(),
        [(only, _)] => format!(", from {word} {only}"),
        _ => {
            let more = if units.len() > NAMED_UNITS { ", …" } else { "" };
            format!(", from {} {word}s: {}{more}", units.len(), worst.join(", "))
        }
    }
}

impl BatchJudge<'_> {
    pub fn explain(&self, tally: Tally) -> Failure {
        let (expectation, Tally { judged, wrong, poisoned, .. }) = (self.expectation, &tally);
        // One wrong byte in 256 equals its poison by chance; a wider element hardly ever does.
        let is_unwritten = *poisoned > 0 && (self.layout.elem.size() >= 4 || 2 * poisoned >= *wrong);
        let count = if is_unwritten { *poisoned } else { *wrong };
        let [are, were] = if count == 1 { ["is", "was"] } else { ["are", "were"] };
        let verdict = match &expectation.rule {
            _ if is_unwritten && wrong > poisoned => {
                format!("{were} never written, and {} more wrong", wrong - poisoned)
            }
            _ if is_unwritten => format!("{were} never written"),
            Rule::Holds(_) => format!("{} not meet the condition", if count == 1 { "does" } else { "do" }),
            Rule::Equals(_, tolerance) if tolerance.bounds().next().is_some() => {
                format!("{are} outside {}", tolerance_words(tolerance))
            }
            Rule::Equals(..) => format!("{are} wrong"),
        };
        let sampled = if *judged < expectation.part.elements() { " sampled" } else { "" };
        let allowance =
            if expectation.outliers > 0 { format!("; {} may be", expectation.outliers) } else { String::new() };
        let plural = if *judged == 1 { "" } else { "s" };
        let units = expectation.unit.as_ref().map(|(word, _)| unit_words(word, &tally.units)).unwrap_or_default();
        let message = format!(
            "{count} of {judged}{sampled} element{plural} of `{}` {verdict}{allowance}{units}",
            expectation.part.describe(self.layouts)
        );
        let kind = if is_unwritten { Kind::Unwritten } else { Kind::Mismatch };
        let is_exact = matches!(&expectation.rule, Rule::Equals(_, tolerance) if tolerance.bounds().next().is_none() && !tolerance.bitwise);
        let is_rounding = is_exact
            && self.layout.elem.is_float()
            && wrong.saturating_mul(ROUNDING_SHARE) >= *judged
            && tally.worst.as_ref().is_some_and(|worst| (0.5..=ROUNDING_ULPS).contains(&worst.ulps));
        let help = is_rounding.then(|| "the device rounds after each operation and the host only once; if that is all this is, allow for it with `ulp=`, `abs=` or `rel=`".to_owned());
        Failure { help, mismatch: Some(self.mismatch(tally)), ..Failure::new(kind, message) }
    }

    /// Of an expectation that has passed. It has none unless it has a tolerance.
    pub fn worst_error(&self, tally: &Tally) -> Option<WorstError> {
        let Rule::Equals(_, tolerance) = &self.expectation.rule else { return None };
        tolerance.bounds().next().map(|_| WorstError {
            place: String::new(),
            buffer: self.layout.name.clone(),
            share: tally.closest_call.as_ref().map_or(0.0, |(share, _)| *share),
            element: tally.closest_call.as_ref().map(|(_, sample)| self.element(sample, true)),
            outliers: tally.wrong,
        })
    }

    fn mismatch(&self, tally: Tally) -> Mismatch {
        let worst = tally.worst.as_ref().filter(|_| tally.wrong > 1).map(|worst| worst.index);
        let (shape, part) = (&self.layout.shape, &self.expectation.part);
        let pattern =
            tally.common.and_then(|it| it.words(shape, part, tally.judged, |bits| value(self.layout.elem, bits)));
        let mut samples = tally.first;
        samples.extend(tally.worst.filter(|worst| samples.iter().all(|sample| sample.index != worst.index)));
        Mismatch {
            buffer: self.layout.name.clone(),
            shape: self.layout.shape.clone(),
            judged: tally.judged,
            wrong: tally.wrong,
            inputs: self.shown.iter().map(|input| input.heading(self.layouts)).collect(),
            elements: samples
                .iter()
                .map(|sample| self.element(sample, worst == Some(sample.index) && !sample.is_poison))
                .collect(),
            map: ErrorMap {
                cells: tally.cells.into_iter().map(|((row, column), count)| [row, column, count]).collect(),
                ..self.map.clone()
            },
            ulp_histogram: tally.histogram,
            pattern,
        }
    }

    fn element(&self, sample: &Sample, worst: bool) -> Element {
        let elem = self.layout.elem;
        Element {
            index: sample.index,
            inputs: sample.inputs.clone(),
            expected: match sample.wanted {
                None => "the condition".to_owned(),
                // The type cannot hold the value, so its rounding would show as equal to the wrong element.
                Some(wanted) if wanted.bits == sample.got => wanted.exact.to_string(),
                Some(wanted) => value_and_bits(elem, wanted.bits),
            },
            got: value_and_bits(elem, sample.got),
            error: self.error(sample),
            worst,
        }
    }

    /// In the tolerance's own terms.
    fn error(&self, sample: &Sample) -> String {
        let (Rule::Equals(_, tolerance), Some(wanted), false) =
            (&self.expectation.rule, sample.wanted, sample.is_poison)
        else {
            return if sample.is_poison { "unwritten" } else { "-" }.to_owned();
        };
        let distance = self.comparator.distance(sample.got, wanted.exact);
        match distance {
            _ if !distance.is_finite() => "not finite".to_owned(),
            0.0 => "the sign".to_owned(),
            _ if !self.layout.elem.is_float() => format!("{distance}"),
            _ if tolerance.ulp.is_none() && tolerance.abs.is_some() || sample.ulps >= 1e6 => format!("{distance:.2e}"),
            _ if tolerance.ulp.is_none() && tolerance.rel.is_some() => {
                format!("{:.2e} relative", distance / wanted.exact.to_f64().abs())
            }
            _ if sample.ulps < 4.0 => format!("{:.2} ulp", sample.ulps),
            _ => format!("{:.1} ulp", sample.ulps),
        }
    }
}
