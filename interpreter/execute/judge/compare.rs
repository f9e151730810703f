//! Whether one element is right.

use gpuspec_backends::{Elem, FloatFormat};

use crate::expr::{Column, Number, simd};

/// A tolerance at one element.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Bounds {
    pub abs: Option<f64>,
    pub rel: Option<f64>,
    pub ulp: Option<f64>,
}

impl Bounds {
    /// The distance that `abs` and `rel` allow together.
    fn near(self, wanted: Wanted) -> f64 {
        self.abs.unwrap_or(0.0) + self.rel.map_or(0.0, |rel| rel * wanted.exact.to_f64().abs())
    }

    pub fn is_infinite(self) -> bool {
        [self.abs, self.rel, self.ulp].contains(&Some(f64::INFINITY))
    }
}

/// The value that an element should have.
#[derive(Clone, Copy, Debug)]
pub(super) struct Wanted {
    pub exact: Number,
    /// Its bits, once it is rounded to the buffer's type.
    pub bits: u64,
}

#[derive(Clone, Copy)]
pub(super) struct Comparator {
    elem: Elem,
    format: Option<FloatFormat>,
    bitwise: bool,
    signed_zero: bool,
}

impl Comparator {
    pub fn new(elem: Elem, bitwise: bool, signed_zero: bool) -> Comparator {
        Comparator { elem, format: elem.float_format(), bitwise, signed_zero }
    }

    #[inline]
    pub fn accepts(&self, got: u64, wanted: Wanted, bounds: Bounds) -> bool {
        if self.bitwise {
            return got == wanted.bits;
        }
        let rounding_counts = self.rounding_counts(wanted, bounds);
        if got == wanted.bits && rounding_counts {
            return true;
        }
        if let Some(format) = self.format.filter(|_| rounding_counts) {
            let (got, rounded) = (format.decode(got), format.decode(wanted.bits));
            if got == rounded {
                // Equal values with different bits are the two zeros.
                return !self.signed_zero;
            }
            if got.is_nan() && rounded.is_nan() {
                return true;
            }
        }
        let distance = self.distance(got, wanted.exact);
        let is_near = bounds.abs.or(bounds.rel).is_some() && distance <= bounds.near(wanted);
        distance.is_finite() && (is_near || bounds.ulp.is_some_and(|ulp| distance / self.ulp(wanted.exact) <= ulp))
    }

    /// How much of its tolerance an accepted element uses, up to 1. One that is right as a rounding uses none.
    #[inline]
    pub fn share(&self, got: u64, wanted: Wanted, bounds: Bounds) -> f64 {
        let allowed = bounds.near(wanted).max(bounds.ulp.map_or(0.0, |ulp| ulp * self.ulp(wanted.exact)));
        Some(self.distance(got, wanted.exact) / allowed)
            .filter(|share| *share <= 1.0 && got != wanted.bits)
            .unwrap_or(0.0)
    }

    /// Whether the expected value's rounding is right too. A value that the type cannot hold becomes NaN, infinity or the
    /// largest number, none of which is near it. An overflow to infinity counts as a rounding under a relative tolerance,
    /// and under `abs=0`, which asks for the rounded value itself.
    #[inline]
    fn rounding_counts(&self, wanted: Wanted, bounds: Bounds) -> bool {
        let is_relative = bounds.rel.or(bounds.ulp).is_some();
        let Some(format) = self.format.filter(|_| is_relative || bounds.abs.is_some()) else { return true };
        let (exact, rounded) = (wanted.exact.to_f64(), format.decode(wanted.bits));
        match (exact.is_nan(), rounded.is_infinite()) {
            (true, _) => rounded.is_nan(),
            (_, true) => is_relative || bounds.abs == Some(0.0) || exact.is_infinite(),
            _ => (rounded - exact).abs() <= format.ulp(rounded) / 2.0,
        }
    }

    /// True if every one of these values is sure to round to a number near it.
    pub fn holds_all(&self, values: &Column) -> bool {
        let Some(format) = self.format else { return true };
        let max = format.max();
        !self.elem.is_minifloat() && simd::union(&values.floats(), |value| u64::from(value.abs() > max)) == 0
    }

    /// Not finite where either value is not.
    #[inline]
    pub fn distance(&self, got: u64, wanted: Number) -> f64 {
        let exact = |wanted: i128| self.elem.integer_from_bits(got).saturating_sub(wanted) as f64;
        match (self.format, wanted) {
            (Some(format), _) => (format.decode(got) - wanted.to_f64()).abs(),
            (None, Number::Integer(wanted)) => exact(wanted).abs(),
            // Whole parts first: an f64 cannot hold every 64-bit integer.
            (None, Number::Float(wanted)) => (exact(wanted.trunc() as i128) - wanted.fract()).abs(),
        }
    }

    #[inline]
    pub fn ulp(&self, at: Number) -> f64 {
        self.format.map_or(1.0, |format| format.ulp(at.to_f64()))
    }
}
