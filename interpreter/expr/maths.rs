//! The functions of C's `math.h` that only the host has. They are references for a device's own.

use std::f64::consts::{FRAC_2_SQRT_PI, PI};

use gpuspec_backends::Elem;
use serde::{Deserialize, Serialize};

use super::column::Column;
use super::simd::{map, zip};
use super::tree::NumberClass;

/// A place in [`FUNCTIONS`].
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Maths(usize);

enum Form {
    Unary(fn(f64) -> f64),
    Binary(fn(f64, f64) -> f64),
    Test(fn(f64) -> bool),
    NextAfter,
}

#[rustfmt::skip]
const FUNCTIONS: &[(&str, Form)] = {
    use Form::*;
    &[
        ("asinh", Unary(libm::asinh)), ("acosh", Unary(libm::acosh)), ("atanh", Unary(libm::atanh)),
        ("sinpi", Unary(sinpi)), ("cospi", Unary(cospi)),
        ("log1p", Unary(libm::log1p)), ("expm1", Unary(libm::expm1)), ("log10", Unary(libm::log10)),
        ("exp10", Unary(|x| 10f64.powf(x))), ("cbrt", Unary(libm::cbrt)), ("hypot", Binary(libm::hypot)),
        ("erfc", Unary(libm::erfc)), ("erfinv", Unary(erfinv)),
        ("lgamma", Unary(libm::lgamma)), ("tgamma", Unary(libm::tgamma)),
        ("fmod", Binary(libm::fmod)), ("remainder", Binary(libm::remainder)), ("copysign", Binary(libm::copysign)),
        ("ldexp", Binary(ldexp)), ("scalbn", Binary(ldexp)), ("logb", Unary(logb)), ("nextafter", NextAfter),
        ("rint", Unary(f64::round_ties_even)), ("nearbyint", Unary(f64::round_ties_even)),
        ("fabs", Unary(f64::abs)), ("fmin", Binary(f64::min)), ("fmax", Binary(f64::max)), ("fdim", Binary(libm::fdim)),
        ("isfinite", Test(f64::is_finite)), ("signbit", Test(f64::is_sign_negative)),
    ]
};

impl Maths {
    pub(super) fn all() -> impl Iterator<Item = Maths> {
        (0..FUNCTIONS.len()).map(Maths)
    }

    pub(super) fn name(self) -> &'static str {
        FUNCTIONS[self.0].0
    }

    pub(super) fn operands(self) -> usize {
        if matches!(FUNCTIONS[self.0].1, Form::Unary(_) | Form::Test(_)) { 1 } else { 2 }
    }

    pub(super) fn class(self) -> NumberClass {
        if matches!(FUNCTIONS[self.0].1, Form::Test(_)) { NumberClass::Bool } else { NumberClass::Float }
    }

    pub(super) fn apply(self, elem: Elem, operands: &[Column]) -> Column {
        let (a, b) = (operands[0].floats(), operands[operands.len() - 1].floats());
        match FUNCTIONS[self.0].1 {
            Form::Unary(function) => Column::Float(map(&a, function)),
            Form::Binary(function) => Column::Float(zip(&a, &b, function)),
            Form::Test(test) => Column::Small(map(&a, |a| test(a).into())),
            Form::NextAfter => Column::Float(zip(&a, &b, |a, b| next_after(elem, a, b))),
        }
    }
}

/// The sine of π times `x`, some quarter turns on. The reduction is exact, so whole and half numbers give exact values.
fn sine_of_half_turns(x: f64, quarters: i64) -> f64 {
    let nearest = (x % 2.0 * 2.0).round();
    let angle = (x % 2.0 - nearest / 2.0) * PI;
    let quadrant = nearest as i64 + quarters;
    let value = if quadrant % 2 == 0 { angle.sin() } else { angle.cos() };
    // Adding zero turns -0 into 0.
    (if quadrant & 2 == 0 { value } else { -value }) + 0.0
}

fn sinpi(x: f64) -> f64 {
    x.signum() * sine_of_half_turns(x.abs(), 0)
}

fn cospi(x: f64) -> f64 {
    sine_of_half_turns(x.abs(), 1)
}

fn ldexp(x: f64, exponent: f64) -> f64 {
    libm::scalbn(x, exponent as i32)
}

fn logb(x: f64) -> f64 {
    if x.is_finite() && x != 0.0 { libm::ilogb(x).into() } else { x.abs().log2() }
}

/// By Newton's method. In the tails it works on the logarithm of `erfc`, which keeps the digits that `erf` has lost.
fn erfinv(y: f64) -> f64 {
    let (size, rest) = (y.abs(), 1.0 - y.abs());
    let slope = |x: f64| FRAC_2_SQRT_PI * (-x * x).exp();
    let x = match size {
        ..0.5 => (0..6).fold(size / FRAC_2_SQRT_PI, |x, _| x - (libm::erf(x) - size) / slope(x)),
        0.5..1.0 => (0..7).fold((-rest.ln()).sqrt(), |x, _| x + (libm::erfc(x) / rest).ln() * libm::erfc(x) / slope(x)),
        1.0 => f64::INFINITY,
        _ => f64::NAN,
    };
    x.copysign(y)
}

fn next_after(elem: Elem, from: f64, towards: f64) -> f64 {
    let format = elem.float_format().expect("the resolver chooses a float type");
    let from = format.round(from);
    match from.partial_cmp(&towards) {
        None => f64::NAN,
        Some(std::cmp::Ordering::Equal) => towards,
        _ if from == 0.0 => format.decode(1).copysign(towards),
        _ if (towards > from) == (from > 0.0) => format.decode(format.encode(from) + 1),
        _ => format.decode(format.encode(from) - 1),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_functions_that_libm_lacks_match_known_values() {
        for (got, known) in [
            (erfinv(1e-300), 8.86226925452758e-301),
            (erfinv(0.25), 0.2253120550121781),
            (erfinv(0.5), 0.4769362762044699),
            (erfinv(-0.9), -1.1630871536766743),
            (erfinv(1.0 - 2f64.powi(-53)), 5.863584748755168),
            (sinpi(1e15 + 0.25), std::f64::consts::FRAC_1_SQRT_2),
            (cospi(-2.0 / 3.0), -0.4999999999999999),
        ] {
            assert!(got.to_bits().abs_diff(f64::to_bits(known)) <= 2, "{got:e} against {known:e}");
        }
        let exact =
            [sinpi(3.0), sinpi(-2.0), sinpi(1.5), cospi(0.5), cospi(1e300), erfinv(-0.0), erfinv(-1.0), logb(0.0)];
        let known = [0.0, -0.0, -1.0, 0.0, 1.0, -0.0, f64::NEG_INFINITY, f64::NEG_INFINITY];
        assert_eq!(exact.map(f64::to_bits), known.map(f64::to_bits));
        assert!([erfinv(1.5), erfinv(f64::NAN), sinpi(f64::INFINITY), cospi(f64::NAN)].iter().all(|it| it.is_nan()));
    }

    #[test]
    fn nextafter_takes_one_step_of_its_type() {
        let edges = [0.0, -0.0, 1e-45, -1e-45, 1.0, -1.0, f32::MAX, f32::MIN, f32::INFINITY, f32::NEG_INFINITY];
        for (from, towards) in edges.into_iter().flat_map(|from| edges.map(|towards| (from, towards))) {
            let ours = next_after(Elem::F32, from.into(), towards.into());
            assert_eq!(ours.to_bits(), f64::from(libm::nextafterf(from, towards)).to_bits(), "{from} {towards}");
        }
    }
}
