//! Functions on f32 and f64 that CubeCL lacks or gets wrong.

use std::f64::consts::{LOG2_E, SQRT_2};

use cubecl::ir::{Arithmetic, Comparison};

use super::ir::Value;
use super::terms::Lowering;
use crate::Elem;

/// The fields of an f32 or f64.
struct Layout {
    fraction_bits: u64,
    exponent_bits: u64,
}

impl Layout {
    fn of(elem: Elem) -> Layout {
        match elem {
            Elem::F64 => Layout { fraction_bits: 52, exponent_bits: 11 },
            _ => Layout { fraction_bits: 23, exponent_bits: 8 },
        }
    }

    fn bias(&self) -> u64 {
        (1 << (self.exponent_bits - 1)) - 1
    }

    fn sign(&self) -> u64 {
        1 << (self.exponent_bits + self.fraction_bits)
    }

    fn infinity(&self) -> u64 {
        self.sign() - (1 << self.fraction_bits)
    }

    /// The significand of a finite magnitude, and its biased exponent less one.
    fn split<'a>(&self, magnitude: Value<'a>) -> (Value<'a>, Value<'a>) {
        let binade = (magnitude >> self.fraction_bits).max(magnitude.integer(1)) - 1;
        (magnitude - (binade << self.fraction_bits), binade)
    }
}

/// A NaN made from a value's bits, since WGSL refuses a constant one.
fn nan_from(value: Value<'_>) -> Value<'_> {
    let layout = Layout::of(value.elem);
    (value.bits() | (layout.infinity() | 1 << (layout.fraction_bits - 1))).reinterpret(value.elem)
}

fn abs(value: Value<'_>) -> Value<'_> {
    value.unary(value.elem, Arithmetic::Abs)
}

impl<'a> Lowering<'a> {
    /// On WGSL the value is tested as an f32, because CubeCL's NaN and infinity tests for f64 have their masks swapped.
    pub(super) fn is_nan(&self, value: Value<'a>) -> Value<'a> {
        if self.limits.wgsl { value.to(Elem::F32) } else { value }.unary(Elem::Bool, Comparison::IsNan)
    }

    pub(super) fn is_inf(&self, value: Value<'a>) -> Value<'a> {
        if self.limits.wgsl && value.elem == Elem::F64 {
            return value.float(f64::MAX).below(abs(value));
        }
        value.unary(Elem::Bool, Comparison::IsInf)
    }

    /// Gives `result`, or the other operand where one is NaN. WGSL's `min` and `max` may give either.
    pub(super) fn ignoring_nan(&self, a: Value<'a>, b: Value<'a>, result: Value<'a>) -> Value<'a> {
        if self.limits.wgsl { self.is_nan(a).select(b, self.is_nan(b).select(a, result)) } else { result }
    }

    /// WGSL's `pow` takes no negative base, and CubeCL's wrapper misses negative odd exponents.
    pub(super) fn pow(&self, base: Value<'a>, exponent: Value<'a>) -> Value<'a> {
        if !self.limits.wgsl {
            return base.binary(base.elem, Arithmetic::Powf, exponent);
        }
        let magnitude = abs(base).binary(base.elem, Arithmetic::Powf, exponent);
        let is_whole = |value: Value<'a>| value.unary(value.elem, Arithmetic::Floor).equals(value);
        let signed = is_whole(exponent * exponent.float(0.5)).select(magnitude, -magnitude);
        base.below(base.integer(0)).select(is_whole(exponent).select(signed, nan_from(base)), magnitude)
    }

    /// Reads the exponent from the bits, and calls `log` only on the significand, so that a power of two is exact.
    pub(super) fn log2(&self, value: Value<'a>) -> Value<'a> {
        let layout = Layout::of(value.elem);
        let log = |value: Value<'a>| value.unary(value.elem, Arithmetic::Log);
        let (significand, binade) = layout.split(value.bits());
        // Converting the significand to a float normalises it, so subnormal inputs need no special case.
        let normal = significand.to(value.elem).bits();
        let fraction = ((normal & ((1 << layout.fraction_bits) - 1)) | (layout.bias() << layout.fraction_bits))
            .reinterpret(value.elem);
        let exponent = (binade + (normal >> layout.fraction_bits)).to(value.elem)
            - value.integer(2 * layout.bias() + layout.fraction_bits - 1);
        let high = value.float(SQRT_2).below(fraction);
        let result = high.select(exponent + 1, exponent)
            + log(high.select(fraction * value.float(0.5), fraction)) * value.float(LOG2_E);
        let ordinary = (value.bits() - 1).below(binade.integer(layout.infinity() - 1));
        ordinary.select(result, log(value))
    }

    /// C's `fmod`, which is exact: a long division of the significands.
    pub(super) fn fmod(&self, a: Value<'a>, b: Value<'a>) -> Value<'a> {
        let layout = Layout::of(a.elem);
        let [dividend, divisor] = [a, b].map(|value| value.bits() & (layout.sign() - 1));
        let infinity = dividend.integer(layout.infinity());
        let invalid = divisor.is_zero() | infinity.at_most(dividend) | infinity.below(divisor);
        let result = self.ir.mutable(invalid.select(nan_from(a), a));
        self.ir.when(!invalid & divisor.at_most(dividend), || {
            let ((significand, high), (modulus, low)) = (layout.split(dividend), layout.split(divisor));
            let (rest, distance) = (self.ir.mutable(significand % modulus), high - low);
            let step = layout.exponent_bits;
            self.repeat((distance + (step - 1)) / step, |round| {
                rest.set((rest << (distance - round * step).min(round.integer(step))) % modulus);
            });
            let shift = (rest.leading_zeros() - layout.exponent_bits).min(low);
            let magnitude = rest.is_zero().select(rest, ((low - shift) << layout.fraction_bits) + (rest << shift));
            result.set((magnitude | (a.bits() ^ dividend)).reinterpret(a.elem));
        });
        result
    }
}
