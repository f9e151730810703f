//! Sine and cosine of a large f32. This is several times faster than the C library, whose argument reduction must
//! handle any f64. Two in five f32 values are large, so they dominate the time of a sweep over every f32.

use std::f64::consts::FRAC_PI_2;

/// The first 256 bits of 2/π.
const TWO_OVER_PI: [u128; 2] = [0xa2f9836e_4e441529_fc2757d1_f534ddc0, 0xdb629599_3c439041_fe5163ab_debbc561];
/// The difference between π/2 and its nearest f64.
const REST_OF_HALF_PI: f64 = 6.123233995736766e-17;
const LARGE: f64 = (1u32 << 27) as f64;

pub(super) fn sin(x: f64) -> f64 {
    if is_large_f32(x) { x.signum() * sine_past(x.abs() as f32, 0) } else { x.sin() }
}

pub(super) fn cos(x: f64) -> f64 {
    if is_large_f32(x) { sine_past(x.abs() as f32, 1) } else { x.cos() }
}

fn is_large_f32(x: f64) -> bool {
    (LARGE..=f32::MAX.into()).contains(&x.abs()) && f64::from(x as f32) == x
}

/// The sine of `x` plus some quarter turns, by Payne and Hanek's reduction. It is within an ulp of the C library's.
fn sine_past(x: f32, quarters: u32) -> f64 {
    let (significand, exponent) = (x.to_bits() & 0x7f_ffff | 0x80_0000, (x.to_bits() >> 23) - 150);
    // x in quarter turns, modulo 4, with 126 bits of fraction. Earlier bits of 2/π would add only whole turns.
    let window = TWO_OVER_PI[0] << (exponent - 2) | TWO_OVER_PI[1] >> (130 - exponent);
    let turns = window.wrapping_mul(significand.into());
    let quadrant = (turns.wrapping_add(1 << 125) >> 126) as u32 + quarters;
    let (fraction, unit) = ((turns << 2) as i128, 0.5f64.powi(53));
    let high = (fraction >> 75) as i64 as f64 * unit;
    let low = ((fraction >> 22) as i64 & ((1 << 53) - 1)) as f64 * unit * unit;
    let rest = high + low;
    let angle = rest * FRAC_PI_2;
    let lost = rest.mul_add(FRAC_PI_2, -angle) + rest * REST_OF_HALF_PI + (high - rest + low) * FRAC_PI_2;
    let value = match quadrant % 2 {
        0 => angle.sin() + lost * (1.0 - angle * angle / 2.0),
        _ => angle.cos() - lost * angle,
    };
    if quadrant & 2 == 0 { value } else { -value }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_size_is_within_an_ulp_of_the_c_library() {
        // The last is the f32 that lies closest to a multiple of π/2.
        let inputs =
            (0..=u32::MAX).step_by(9973).map(f32::from_bits).chain([f32::MAX, 134217728.0, 16367173.0 * 2f32.powi(72)]);
        for x in inputs.filter(|x| x.is_finite()).map(f64::from) {
            for (ours, theirs) in [(sin(x), x.sin()), (cos(x), x.cos())] {
                assert!(ours.to_bits().abs_diff(theirs.to_bits()) <= 1, "{x:e}: {ours:e} against {theirs:e}");
            }
        }
        assert!(sin(f64::INFINITY).is_nan() && cos(f64::NAN).is_nan());
    }
}
