//! Whether one element is right.

use gpuspec_backends::{Elem, FloatFormat};

use crate::expr::Number;

/// A tolerance at one element.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Bounds {
    pub abs: Option<f64>,
    pub rel: Option<f64>,
    pub ulp: Option<f64>,
}

impl Bounds {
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
        if got == wanted.bits || self.bitwise {
            return got == wanted.bits;
        }
        if let Some(format) = self.format {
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
        let near = bounds.abs.unwrap_or(0.0) + bounds.rel.map_or(0.0, |rel| rel * wanted.exact.to_f64().abs());
        let is_near = bounds.abs.or(bounds.rel).is_some() && distance <= near;
        distance.is_finite() && (is_near || bounds.ulp.is_some_and(|ulp| distance / self.ulp(wanted.exact) <= ulp))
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
