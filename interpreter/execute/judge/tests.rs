//! The comparator against exact arithmetic.

use gpuspec_backends::{Elem, Scalar};
use num_rational::BigRational;
use num_traits::Signed;
use proptest::option;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use super::compare::{Bounds, Comparator, Wanted};
use crate::expr::{self, Column, Number};

fn exact(number: Number) -> Option<BigRational> {
    match number {
        Number::Integer(value) => Some(BigRational::from_integer(value.into())),
        Number::Float(value) => BigRational::from_float(value),
    }
}

fn decode(elem: Elem, bits: u64) -> Number {
    expr::decode(elem, &[bits]).get(0)
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 6000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    /// The expected value lies some quarters of the way from one code to the next, and the bounds are quarters of that gap, so edges are hit.
    #[test]
    fn tolerances_agree_with_exact_arithmetic(
        elem in select(&Elem::ALL[1..17]),
        code: u64,
        quarters in 0..4u8,
        steps in -4..=4i64,
        [abs, rel, ulp] in [option::of(0..16u8), option::of(0..16u8), option::of(0..16u8)],
    ) {
        let code = Scalar::new(elem, code).bits;
        let at = |steps: i64| Scalar::new(elem, code.wrapping_add_signed(steps)).bits;
        let (low, high, got) = (decode(elem, code), decode(elem, at(1)), at(steps));
        let (Some(from), Some(to)) = (exact(low), exact(high)) else { return Ok(()) };
        // The last code of a sign, or of the type, has no neighbour above it.
        if (if elem.is_float() { to.abs() <= from.abs() } else { to < from }) || low.to_f64().abs() < 1e-290 {
            return Ok(());
        }
        let gap = if elem.is_float() { high.to_f64() - low.to_f64() } else { 1.0 };
        let want = if elem.size() == 8 { low } else { Number::Float(low.to_f64() + gap * f64::from(quarters) / 4.0) };
        let wanted = Wanted { exact: want, bits: expr::store(elem, &Column::single(want)).unwrap()[0] };
        let quarter = |count: u8| f64::from(count) / 4.0;
        let bounds = Bounds {
            abs: abs.map(|count| quarter(count) * gap.abs()),
            rel: rel.map(|count| quarter(count) * 2f64.powi((gap / low.to_f64()).abs().log2().floor() as i32)),
            ulp: ulp.map(quarter),
        };

        let rational = |bound: Option<f64>| exact(Number::Float(bound.unwrap_or(0.0))).unwrap();
        let (want, rounded) = (exact(want).unwrap(), exact(decode(elem, wanted.bits)));
        let near = rational(bounds.abs) + rational(bounds.rel) * want.abs();
        let is_right = exact(decode(elem, got)).is_some_and(|got| {
            let error = (&got - &want).abs();
            Some(got) == rounded || error <= near || error <= rational(bounds.ulp) * (to - from).abs()
        });
        prop_assert_eq!(Comparator::new(elem, false, false).accepts(got, wanted, bounds), is_right);
        prop_assert_eq!(Comparator::new(elem, true, false).accepts(got, wanted, Bounds::default()), got == wanted.bits);
    }
}
