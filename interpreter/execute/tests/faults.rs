//! Checks that pass on a sound device, and must not on a faulty one.

use gpuspec_backends::Elem;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

use super::faulty::Fault::{self, Counts, CountsHalf, Drops, Flips, Lacks};
use super::faulty::run;
use crate::execute::memory::STAGING_BYTES;
use crate::expr::LANES;
use crate::plan::GUARD_BYTES;
use crate::sample::Sample;

const PILE_OF_COPIES: &str = r#"buffer pile u8 40; repeat 32 as=k { copy "pile[k + 8..k + 9]" "pile[0..1]"; }"#;
/// Connects `y` to that pile.
const JOIN_PILE: &str = r#"copy "y[0..1]" "pile[0..sizeof(t)]""#;
const ON_DEVICE: &str = "buffer x u32 9000; compute x i; expect x i on=device";

#[test]
fn each_fault_is_noticed() {
    for (steps, faults, verdict) in [
        ("buffer x u32 9 fill=0; expect x 0", &[Drops("write")][..], "overrun"),
        ("buffer x u32 9 fill=0; expect x 0", &[Drops("read")], "overrun"),
        ("buffer x u8 \"5 MiB\" fill=0; expect x 0", &[Drops("long write")], "mismatch"),
        ("stream s; buffer x u32 9; write x 0 stream=s; expect x 0", &[Drops("write on a stream")], "unwritten"),
        ("buffer x u32 9; memset x 0; expect x 0", &[Drops("memset")], "unwritten"),
        ("buffer x u32 9 fill=0; buffer y u32 9; copy x y; expect y x", &[Drops("copy")], "unwritten"),
        ("buffer x f32 9; compute x #nan; expect x #nan", &[Drops("compute")], "unwritten"),
        ("buffer x f32 9 fill=1; compute x \"2 * x\"; expect x \"2 * x\"", &[Drops("compute")], "mismatch"),
        ("buffer x f32 9; launch iota x; expect x \"reference(x)\" abs=1e38", &[Drops("builtin")], "unwritten"),
        ("buffer x u8 9; compute x 1; assert \"got(x)[8] >= 0\"", &[Drops("compute")], "unwritten"),
        ("buffer x u8 \"5 MiB\"; memset x 0; expect \"x[0..1]\" 0", &[Drops("copy")], "mismatch: the poison"),
        ("buffer x u8 9; compute x 1; expect x 1", &[Flips(9, 1)], "overrun: something wrote after the end of `x`"),
        ("buffer x u8 9; compute x 1; expect x 1", &[Flips(-1, 1)], "overrun: something wrote before the start"),
        (ON_DEVICE, &[Drops("compute")], "unwritten"),
        (ON_DEVICE, &[Flips(18_000, 1)], "mismatch: 1 of 9000"),
        (ON_DEVICE, &[Counts(0)], "mismatch: the device found 0 of"),
        (ON_DEVICE, &[CountsHalf], "mismatch: the device found"),
        (ON_DEVICE, &[Lacks("compute")], "skipped: no compute here"),
        ("buffer x u8 9; compute x 1; expect x 1; free x", &[Flips(9, 1)], "overrun: something wrote after the end"),
        (
            "buffer x u8 9 guard=\"8 KiB\"; compute x 1; expect x 1",
            &[Flips(9 + 8191, 1)],
            "overrun: something wrote after",
        ),
        (
            "buffer x u8 9 guard=\"1 MiB\"; compute x 1; expect x 1",
            &[Flips(-1 << 20, 1)],
            "overrun: something wrote before",
        ),
        ("buffer x u8 9 guard=1; compute x 1; expect x 1", &[Flips(9, 1)], "overrun: something wrote after the end"),
        // With no guard bytes to show a lost upload, the poison under it must.
        ("buffer x u8 9 guard=0 fill=0; expect x 0", &[Drops("write")], "mismatch: the poison"),
        ("buffer x u32 9 guard=0; memset x 0; expect x 0", &[Drops("memset")], "unwritten"),
        ("stream s; buffer x u32 9; compute x 0 stream=s; expect x 0", &[Drops("compute")], "unwritten"),
        ("stream s; buffer x u32 9; launch iota x stream=s; sync s; expect x i", &[Drops("builtin")], "unwritten"),
        // A skip never hides a failure that came before it.
        ("buffer x u8 9; compute x 1; expect x 1", &[Flips(0, 2), Lacks("release")], "mismatch"),
        ("buffer x u8 9; compute x 1; memset x 1; expect x 1", &[Flips(9, 1), Lacks("memset")], "overrun"),
    ] {
        let sample = Sample::check(steps);
        assert_eq!(run(&sample, &[Fault::None]), "passed", "{steps}");
        let outcome = run(&sample, faults);
        assert!(outcome.starts_with(verdict), "{steps} with {faults:?}: {outcome}");
    }
}

/// It is never kept whole on the host, and goes each way in more than one chunk.
#[test]
fn a_large_buffer_is_judged_past_its_first_chunk() {
    let elements = STAGING_BYTES / 8 + 3;
    let sample = Sample::check(&format!(r#"buffer x u64 {elements} fill=i; compute "x[0..1]" 0; expect x x"#));
    let outcome = run(&sample, &[Flips(STAGING_BYTES as i64 + 8, 1)]);
    assert_eq!(outcome, format!("mismatch: 1 of {elements} elements of `x` is wrong"));
}

#[test]
fn no_fixed_count_hides_an_error_from_the_host() {
    let sample = Sample::check(ON_DEVICE);
    for count in 0..10 {
        assert!(run(&sample, &[Flips(18_000, 1), Counts(count)]).starts_with("mismatch"), "{count}");
    }
}

/// Whichever value the poison has, one of these expects just that.
#[test]
fn an_unwritten_byte_that_equals_the_right_value_fails() {
    // Whole words are searched in a quicker way.
    for (length, value) in [5, 8].into_iter().flat_map(|length| (0..256).map(move |value| (length, value))) {
        let steps = format!(r#"buffer x u8 {length} fill=v; poison "x[3..4]"; memset x v; expect x v"#);
        let sample = Sample::check(&format!("let v {value}; {steps}"));
        assert_eq!(run(&sample, &[Fault::None]), "passed");
        assert!(run(&sample, &[Drops("memset")]).starts_with("unwritten"), "{length} {value}");
    }
}

#[test]
fn an_unwritten_byte_is_found_on_either_side_of_a_batch_boundary() {
    for (at, value) in [LANES - 1, LANES].into_iter().flat_map(|at| (0..256).map(move |value| (at, value))) {
        let steps = format!(r#"buffer x u8 {} fill=v; poison "x[{at}..{at} + 1]"; memset x v; expect x v"#, 2 * LANES);
        let outcome = run(&Sample::check(&format!("let v {value}; {steps}")), &[Drops("memset")]);
        assert!(outcome.starts_with("unwritten"), "{at} {value}: {outcome}");
    }
}

#[test]
fn poison_is_found_after_any_number_of_copies() {
    let elems = [Elem::U8, Elem::I16, Elem::U32, Elem::F16, Elem::F32, Elem::F64];
    // The second piles up enough poisons in one element to make the poison uniform.
    for (elem, copies) in
        elems.into_iter().flat_map(|elem| [(elem, String::new()), (elem, format!("{PILE_OF_COPIES}; {JOIN_PILE}"))])
    {
        let any = "got(y) == got(y)";
        for last in [
            format!(r#"expect y that="{any}""#),
            format!(r#"expect "y[1..]" that="{any}" sample=2"#),
            r#"expect y 1 abs=1e300"#.to_owned(),
            r#"expect y 1 outliers=1"#.to_owned(),
            r#"assert "got(y)[299] == got(y)[299]""#.to_owned(),
            format!(r#"buffer z {elem} 300; write z "got(y)"; expect z z"#),
            format!(r#"buffer z {elem} 300; copy y z; expect z "got(y)""#),
        ] {
            let sample = Sample::check(&format!(
                r#"let t {elem}; buffer y {elem} 300
                buffer sound {elem} 1; compute sound 1
                buffer doubtful {elem} 1; launch iota doubtful start=1
                repeat 299 as=k {{ copy sound "y[k..k + 1]"; }}
                copy doubtful "y[299..]"
                {copies}
                {last}"#
            ));
            assert_eq!(run(&sample, &[Fault::None]), "passed", "{elem}: {last}");
            let outcome = run(&sample, &[Drops("builtin")]);
            assert_eq!(outcome, "unwritten: element 299 of `y` was never written", "{elem}: {last}");
        }
    }
}

/// Whichever value the poison has, one of these expects just that.
#[test]
fn an_outlier_does_not_hide_a_byte_that_many_copies_left_unwritten() {
    for value in 0..256 {
        let sample = Sample::check(&format!(
            r#"buffer y u8 264
            buffer sound u8 1; compute sound {value}
            buffer doubtful u8 1; memset doubtful {value}
            repeat 263 as=k {{ copy sound "y[k..k + 1]"; }}
            copy doubtful "y[263..]"
            expect y {value} outliers=1"#
        ));
        assert_eq!(run(&sample, &[Drops("memset")]), "unwritten: element 263 of `y` was never written", "{value}");
    }
}

#[test]
fn a_pile_of_copies_does_not_make_other_unwritten_buffers_equal() {
    let steps =
        r#"buffer a u32 9; buffer b u32 9; buffer d u32 9; memset a 1; memset b 1; compute d "a ^ b"; expect d 0"#;
    let sample = Sample::check(&format!("{PILE_OF_COPIES}; {steps}"));
    assert_eq!(run(&sample, &[Fault::None]), "passed");
    assert!(run(&sample, &[Drops("memset")]).starts_with("mismatch"));
}

#[test]
fn a_wrong_value_after_many_copies_is_a_mismatch() {
    let steps =
        r#"buffer x u32 1; compute x 1; buffer y u32 300; repeat 300 as=k { copy x "y[k..k + 1]"; }; expect y 1"#;
    assert!(run(&Sample::check(steps), &[Flips(0, 2)]).starts_with("mismatch: 300 of 300"));
}

#[test]
fn a_floor_holds_though_a_fault_ends_the_check() {
    for end in ["", "sync fails=fault"] {
        let mut sample = Sample::check(&format!("buffer x u8 9; bench bytes=9 at-least=1e30 {{ memset x 0; }}; {end}"));
        sample.settings.bench = true;
        assert!(run(&sample, &[Fault::None]).starts_with("slow"), "{end}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 150, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_changed_bit_anywhere_is_found(
        elem in select(&Elem::ALL[..]),
        length in prop_oneof![1..70u64, 2040..2056u64, 8100..9000u64],
        (place, side) in (any::<Index>(), 0..3),
        bit in 0..8u8,
        form in select(&["1", "1 on=device", "\"reference(x)\" ulp=0", "that=\"got(x) == 1\""][..]),
    ) {
        let (bytes, guard) = (length as i64 * elem.size() as i64, place.index(GUARD_BYTES as usize) as i64);
        let offset = [place.index(bytes as usize) as i64, -1 - guard, bytes + guard][side as usize];
        let sample = Sample::check(&format!("buffer x {elem} {length} fill=0; compute x 1; expect x {form}"));
        let outcome = run(&sample, &[Flips(offset, 1 << bit)]);
        prop_assert!(outcome.starts_with(if side == 0 { "mismatch: 1 of" } else { "overrun" }), "{outcome}");
    }
}
