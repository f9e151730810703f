//! `FloatFormat` against published tables, and against its own laws.

use gpuspec_backends::{Elem, FloatFormat};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

fn format(elem: Elem) -> FloatFormat {
    elem.float_format().unwrap()
}

/// Each row's format, and its other columns.
fn rows(table: &'static str) -> Vec<(Elem, Vec<&'static str>)> {
    let row = |line: &'static str| {
        let (name, columns) = line.split_once('\t').unwrap();
        (Elem::from_name(name.strip_suffix("fn").unwrap_or(name)).unwrap(), columns.split('\t').collect())
    };
    table.lines().skip(1).map(row).collect()
}

fn hex(text: &str) -> u64 {
    u64::from_str_radix(&text[2..], 16).unwrap()
}

fn f32_value(text: &str) -> f64 {
    f32::from_bits(hex(text) as u32).into()
}

#[test]
fn every_code_decodes_as_in_the_table() {
    let rows = rows(include_str!("data/decode.tsv"));
    assert_eq!(rows.len(), 1424);
    for (elem, row) in rows {
        let (got, want) = (format(elem).decode(hex(row[0])), f32_value(row[1]));
        assert!(got.to_bits() == want.to_bits() || got.is_nan() && want.is_nan(), "{elem} {row:?}: {got}");
    }
}

#[test]
fn every_input_encodes_as_in_the_table() {
    let rows = rows(include_str!("data/encode.tsv"));
    assert_eq!(rows.len(), 5403);
    for (elem, row) in rows {
        assert_eq!(format(elem).encode(f32_value(row[0])), hex(row[2]), "{elem} {row:?}");
    }
}

#[test]
fn saturation_matches_the_vendors() {
    let mut compared = 0;
    for (elem, row) in rows(include_str!("data/encode.tsv")) {
        let value = f32_value(row[0]);
        // CUDA rounds e8m0 up, HIP keeps an infinity, and each has its own NaN.
        let vendors = [(row[3], !value.is_nan() && elem != Elem::E8m0), (row[4], value.is_finite())];
        for (code, _) in vendors.into_iter().filter(|&(code, applies)| applies && code != "-") {
            assert_eq!(format(elem).encode_saturating(value), hex(code), "{elem} {row:?}");
            compared += 1;
        }
    }
    assert!(compared > 5000, "only {compared} codes were compared");
}

#[test]
fn saturation_keeps_nan_and_bounds_infinity() {
    for (elem, most) in
        [(Elem::E4m3, 448.0), (Elem::E5m2Fnuz, 57344.0), (Elem::F16, 65504.0), (Elem::E8m0, 2f64.powi(127))]
    {
        assert_eq!(format(elem).decode(format(elem).encode_saturating(f64::INFINITY)), most);
        assert!(format(elem).decode(format(elem).encode_saturating(f64::NAN)).is_nan());
    }
}

#[test]
fn sixteen_bit_codes_decode_as_half_does() {
    for code in 0..=u16::MAX {
        for (elem, want) in
            [(Elem::F16, half::f16::from_bits(code).to_f64()), (Elem::Bf16, half::bf16::from_bits(code).to_f64())]
        {
            let got = format(elem).decode(code.into());
            assert!(got.to_bits() == want.to_bits() || got.is_nan() && want.is_nan(), "{elem} {code:#x}: {got}");
        }
    }
}

/// A detour through f32 would take each neighbour of a midpoint for the midpoint itself.
#[test]
fn sixteen_bit_formats_round_once() {
    for (elem, infinity) in [(Elem::F16, 0x7c00), (Elem::Bf16, 0x7f80)] {
        let format = format(elem);
        for code in 0..infinity {
            let midpoint = format.decode(code) + format.ulp(format.decode(code)) / 2.0;
            let got = [midpoint.next_down(), midpoint, midpoint.next_up()].map(|value| format.encode(value));
            assert_eq!(got, [code, code + code % 2, code + 1], "{elem} above {code:#x}");
            assert_eq!(format.encode(-midpoint.next_up()), 0x8000 | (code + 1));
        }
    }
}

#[test]
fn the_ends_of_the_wide_formats() {
    let (single, double) = (format(Elem::F32), format(Elem::F64));
    assert_eq!(
        [single.max(), single.least(), single.ulp(1.0)],
        [f32::MAX, f32::from_bits(1), f32::EPSILON].map(f64::from)
    );
    assert_eq!([double.max(), double.least(), double.ulp(1.0)], [f64::MAX, f64::from_bits(1), f64::EPSILON]);
    assert_eq!(double.ulp(f64::INFINITY), f64::MAX - f64::MAX.next_down());
}

fn narrow_float() -> impl Strategy<Value = Elem> {
    prop::sample::select(Elem::ALL.into_iter().filter(|elem| elem.is_float() && elem.size() < 8).collect::<Vec<_>>())
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 4000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_number_survives_a_round_trip(elem in narrow_float(), bits: u64) {
        let code = gpuspec_backends::Scalar::new(elem, bits).bits;
        let value = format(elem).decode(code);
        prop_assert!(value.is_nan() || format(elem).encode(value) == code);
    }

    #[test]
    fn no_neighbour_is_nearer_than_the_rounded_value(elem in narrow_float(), place in 0.0..1.0) {
        let format = format(elem);
        let value = format.least() * (format.max() / format.least()).powf(place);
        let code = format.encode(value);
        let error = |code: u64| (format.decode(code) - value).abs();
        prop_assert!(error(code) <= format.ulp(value) / 2.0);
        prop_assert!([code.saturating_sub(1), code + 1].into_iter().all(|other| error(other).is_nan() || error(other) >= error(code)));
    }

    #[test]
    fn any_f64_gives_a_code_of_the_format(elem in narrow_float(), bits: u64) {
        let (format, value) = (format(elem), f64::from_bits(bits));
        prop_assert_eq!(format.encode(value) >> (8 * elem.size()), 0);
        let saturated = format.decode(format.encode_saturating(value));
        prop_assert!(saturated.is_finite() || value.is_nan() || (elem == Elem::E8m0 && value <= 0.0));
    }
}
