//! What the wrong elements have in common. That often names the fault: a tail that a grid misses, one tile, one lane.

use crate::plan::model::Part;

/// A pattern within blocks is looked for in those of up to so many elements, as many as a block has threads.
const LONGEST_PERIOD: usize = 1024;
/// Fewer elements would fit many patterns by chance.
const FEWEST: u64 = 4;

/// Numbers that all lie on `first`, `first + stride`, … up to `last`. The stride of a single number is 0.
#[derive(Clone, Copy, PartialEq)]
struct Progression {
    first: u64,
    last: u64,
    stride: u64,
}

impl Progression {
    fn of(number: u64) -> Progression {
        Progression { first: number, last: number, stride: 0 }
    }

    fn join(self, other: Progression) -> Progression {
        let stride =
            if self.stride == 1 { 1 } else { gcd(gcd(self.stride, other.stride), self.first.abs_diff(other.first)) };
        Progression { first: self.first.min(other.first), last: self.last.max(other.last), stride }
    }

    fn count(self) -> u64 {
        (self.last - self.first).checked_div(self.stride).unwrap_or(0) + 1
    }

    /// As `rows 80 to 95`, or `every 2nd row from 1 to 63`.
    fn words(self, noun: &str) -> String {
        match self {
            Progression { first, stride: 0, .. } => format!("{noun} {first}"),
            Progression { first, last, stride: 1 } => format!("{noun}s {first} to {last}"),
            Progression { first, last, .. } if self.count() == 2 => format!("{noun}s {first} and {last}"),
            Progression { first, last, stride } => format!("every {} {noun} from {first} to {last}", ordinal(stride)),
        }
    }
}

/// A summary of some wrong elements, whose size does not depend on their number.
#[derive(Clone)]
pub(super) struct Common {
    count: u64,
    flat: Progression,
    axes: Vec<Progression>,
    /// Whether any position leaves each remainder of the longest period.
    remainders: [u64; LONGEST_PERIOD / 64],
    /// The bits that all hold, if they hold the same.
    got: Option<u64>,
    /// Likewise the bits in which they differ from their expected values.
    flipped: Option<u64>,
}

impl Common {
    pub fn new(position: u64, shape: &[u64], got: u64, expected: Option<u64>) -> Common {
        let (flat, flipped) = (Progression::of(position), expected.map(|expected| expected ^ got));
        let mut axes = Vec::from_iter(indices(position, shape).map(Progression::of));
        axes.reverse();
        let mut remainders = [0; _];
        remainders[position as usize % LONGEST_PERIOD / 64] = 1 << (position % 64);
        Common { count: 1, flat, axes, remainders, got: Some(got), flipped }
    }

    pub fn add(&mut self, position: u64, shape: &[u64], got: u64, expected: Option<u64>) {
        self.count += 1;
        self.flat = self.flat.join(Progression::of(position));
        for (axis, index) in self.axes.iter_mut().rev().zip(indices(position, shape)) {
            *axis = axis.join(Progression::of(index));
        }
        self.remainders[position as usize % LONGEST_PERIOD / 64] |= 1 << (position % 64);
        self.got = self.got.filter(|all| *all == got);
        self.flipped = self.flipped.filter(|all| Some(*all) == expected.map(|expected| expected ^ got));
    }

    pub fn join(mut self, other: Common) -> Common {
        self.count += other.count;
        self.flat = self.flat.join(other.flat);
        self.axes.iter_mut().zip(other.axes).for_each(|(axis, other)| *axis = axis.join(other));
        self.remainders.iter_mut().zip(other.remainders).for_each(|(own, other)| *own |= other);
        self.got = self.got.filter(|_| self.got == other.got);
        self.flipped = self.flipped.filter(|_| self.flipped == other.flipped);
        self
    }

    /// `judged` elements of `part` were looked at. `value` puts an element's bits into words.
    pub fn words(&self, shape: &[u64], part: &Part, judged: u64, value: impl Fn(u64) -> String) -> Option<String> {
        let places = (1 < self.count && self.count < judged)
            .then(|| self.exactly(shape, part).or_else(|| self.roughly(shape, part)));
        let values = match (self.got, self.flipped) {
            _ if self.count < FEWEST => None,
            (Some(got), _) => Some(format!("all hold {}", value(got))),
            (_, Some(bits)) if bits.is_power_of_two() => Some(format!("differ only in bit {}", bits.ilog2())),
            _ => None,
        };
        let claims = Vec::from_iter(places.flatten().into_iter().chain(values));
        let which = if judged < part.elements() { " of the sample" } else { "" };
        (!claims.is_empty()).then(|| format!("the wrong elements{which} {}", claims.join(", and ")))
    }

    /// A set that holds all the wrong elements, and no others.
    fn exactly(&self, shape: &[u64], part: &Part) -> Option<String> {
        let (Progression { first, last, stride }, count) = (self.flat, self.count);
        let is_box = shape.len() > 1 && self.axes.iter().map(|axis| axis.count()).product::<u64>() == count;
        Some(match stride {
            _ if is_box => format!("are {}", self.box_words(shape, |axis| axis)?),
            _ if self.flat.count() != count => return None,
            1 if last + 1 == part.range.end => format!("are the tail: the last {count}, from {first} on"),
            1 if first == part.range.start => format!("are the first {count}"),
            1 => format!("are those from {first} to {last}"),
            _ if count < FEWEST => return None,
            _ => format!("are every {}, from {first} to {last}", ordinal(stride)),
        })
    }

    /// A set that holds them all, and at most half of the others.
    fn roughly(&self, shape: &[u64], part: &Part) -> Option<String> {
        let (Progression { first, last, .. }, half) = (self.flat, part.elements() / 2);
        let solid = |axis: Progression| Progression { stride: axis.stride.min(1), ..axis };
        if self.count < FEWEST {
            None
        } else if shape.len() > 1 && self.axes.iter().map(|axis| solid(*axis).count()).product::<u64>() <= half {
            Some(format!("all lie in {}", self.box_words(shape, solid)?))
        } else {
            // A rectangle has a period of its own.
            let within_periods = self.within_periods().filter(|_| !part.is_rectangle());
            within_periods.or_else(|| (last - first < half).then(|| format!("all lie from {first} to {last}")))
        }
    }

    /// The axes that are not whole.
    fn box_words(&self, shape: &[u64], widen: impl Fn(Progression) -> Progression) -> Option<String> {
        let axes = self.axes.iter().map(|axis| widen(*axis)).zip(shape).enumerate();
        let narrow = axes.filter(|(_, (axis, length))| axis.count() < **length);
        let words = narrow.map(|(index, (axis, _))| match shape.len() - index {
            1 => axis.words("column"),
            2 => axis.words("row"),
            _ => axis.words(&format!("i{index} value")),
        });
        Some(Vec::from_iter(words).join(" of ")).filter(|words| !words.is_empty())
    }

    /// The same stretch of each block, as when some lanes of every wave are wrong.
    fn within_periods(&self) -> Option<String> {
        let remainders = || (0..LONGEST_PERIOD).filter(|at| self.remainders[at / 64] >> (at % 64) & 1 == 1);
        let stretch = |period: usize| {
            let within = || remainders().map(move |remainder| remainder % period);
            let (low, high) = (within().min()?, within().max()?);
            let share = (high - low + 1) as f64 / period as f64;
            // It must show in several blocks, and be too narrow to have come about by chance.
            let is_sure =
                self.flat.last - self.flat.first >= 2 * period as u64 && share.powf(self.count as f64 - 2.0) < 1e-3;
            (share <= 0.5 && is_sure).then_some((share, period, low, high))
        };
        let periods = (1..=LONGEST_PERIOD.ilog2()).map(|power| 1 << power);
        let (_, period, low, high) = periods.filter_map(stretch).min_by(|a, b| a.0.total_cmp(&b.0))?;
        let stretch = if low == high { format!("equal to {low}") } else { format!("from {low} to {high}") };
        Some(format!("all have i % {period} {stretch}"))
    }
}

/// From the last axis to the first.
fn indices(mut position: u64, shape: &[u64]) -> impl Iterator<Item = u64> {
    shape.iter().rev().map(move |length| {
        let index = position % length;
        position /= length;
        index
    })
}

fn gcd(a: u64, b: u64) -> u64 {
    if a == 0 { b } else { gcd(b % a, a) }
}

fn ordinal(number: u64) -> String {
    let ending = match (number % 100, number % 10) {
        (11..=13, _) => "th",
        (_, 1) => "st",
        (_, 2) => "nd",
        (_, 3) => "rd",
        _ => "th",
    };
    format!("{number}{ending}")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::expr::mix;

    /// The same whether the elements come one by one or in batches.
    fn words(shape: &[u64], is_wrong: impl Fn(u64) -> bool, bits: impl Fn(u64) -> [u64; 2]) -> String {
        let elements = shape.iter().product();
        let wrong = Vec::from_iter((0..elements).filter(|&i| is_wrong(i)));
        let batch = |positions: &[u64]| {
            let mut common = Common::new(positions[0], shape, bits(positions[0])[0], Some(bits(positions[0])[1]));
            positions[1..].iter().for_each(|&i| common.add(i, shape, bits(i)[0], Some(bits(i)[1])));
            common
        };
        let [whole, joined] = [wrong.len(), 3].map(|size| {
            let common = wrong.chunks(size).map(batch).reduce(Common::join).unwrap();
            common.words(shape, &Part::flat(0, 0..elements), elements, |bits| bits.to_string()).unwrap_or_default()
        });
        assert_eq!(whole, joined);
        whole.trim_start_matches("the wrong elements ").to_owned()
    }

    fn places(shape: &[u64], is_wrong: impl Fn(u64) -> bool) -> String {
        words(shape, is_wrong, |i| [i, 7 * i + 1])
    }

    #[test]
    fn exact_sets_are_named() {
        assert_eq!(places(&[1000], |i| i >= 768), "are the tail: the last 232, from 768 on");
        assert_eq!(places(&[1000], |i| i < 2), "are the first 2");
        assert_eq!(places(&[1000], |i| (256..512).contains(&i)), "are those from 256 to 511");
        assert_eq!(places(&[1000], |i| i % 32 == 5), "are every 32nd, from 5 to 997");
        assert_eq!(
            places(&[128, 128], |i| i / 128 / 16 == 5 && i % 128 / 16 == 3),
            "are rows 80 to 95 of columns 48 to 63"
        );
        assert_eq!(places(&[9, 10], |i| i % 10 == 9), "are column 9");
        assert_eq!(places(&[9, 10], |i| i / 10 % 2 == 1), "are every 2nd row from 1 to 7");
        assert_eq!(places(&[3, 4, 5], |i| i / 20 == 2 && i % 5 == 0), "are i0 value 2 of column 0");
        assert_eq!(places(&[9, 10], |i| i >= 64), "are the tail: the last 26, from 64 on");
    }

    #[test]
    fn a_set_with_holes_is_only_said_to_hold_them() {
        assert_eq!(places(&[4096], |i| i % 32 >= 16), "all have i % 32 from 16 to 31");
        assert_eq!(places(&[4096], |i| i % 32 == 5 && i != 69), "all have i % 32 equal to 5");
        assert_eq!(places(&[1000], |i| i >= 768 && i != 800), "all lie from 768 to 999");
        assert_eq!(places(&[64, 64], |i| i / 64 < 8 && i % 64 < i / 64), "all lie in rows 1 to 7 of columns 0 to 6");
    }

    #[test]
    fn values_in_common_are_named() {
        assert_eq!(words(&[8], |_| true, |i| [0, i + 1]), "all hold 0");
        assert_eq!(
            words(&[8], |i| i >= 4, |i| [i | 64, i]),
            "are the tail: the last 4, from 4 on, and differ only in bit 6"
        );
    }

    #[test]
    fn scattered_elements_have_nothing_in_common() {
        assert_eq!([places(&[1000], |i| i == 7), places(&[1000], |_| true)], ["", ""]);
        for (seed, one_in) in (0..200).zip([2, 10, 100, 200].into_iter().cycle()) {
            assert_eq!(places(&[8192], |i| mix(seed, i).is_multiple_of(one_in)), "", "{seed}");
        }
    }
}
