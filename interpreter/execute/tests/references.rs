//! Random steps on the `cpu` device, which does all the work that the ledger may leave out.

use proptest::prelude::*;
use proptest::sample::select;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;

use super::faulty::{Fault, run};
use crate::sample::Sample;

/// `A`, `B` and `C` become three buffers in some order, and `P` and `Q` parts of one length.
const STEPS: &[&str] = &[
    r#"compute A "A * 3 + B""#,
    r#"compute "A[P]" "A + B[63 - i] + C[5]""#,
    r#"compute A "sum(k in 0..8, B[i0, k] ^ C[k, i1])""#,
    r#"repeat 90 { compute "A[P]" "A * 5 + 1"; }"#,
    r#"write "A[P]" "u32(reference(A) + reference(B))""#,
    r#"write A "u32(A + B[63 - i])""#,
    r#"write "A[2..5, 1..7]" "u32(C + i)""#,
    r#"memset "A[P]" 7"#,
    r#"copy "B[P]" "A[Q]""#,
    r#"copy "B[0..3, 2..6]" "A[5..8, 0..4]""#,
    "copy B A",
    "launch matmul B C A",
    r#"launch add "B[P]" "C[Q]" "A[Q]""#,
    r#"launch sum "B[P]" "A[9..10]""#,
    r#"expect "A[P]" "reference(A)""#,
    r#"expect A "reference(A)" sample=3"#,
    r#"assert "got(A)[9] == reference(A)[9]""#,
];

fn step() -> impl Strategy<Value = String> {
    (select(STEPS), Just(["x", "y", "z"]).prop_shuffle(), [0..32, 0..32, 1..33]).prop_map(|(step, names, [p, q, n])| {
        let step = step.replace('P', &format!("{p}..{}", p + n)).replace('Q', &format!("{q}..{}", q + n));
        "ABC".chars().zip(names).fold(step, |step, (letter, name)| step.replace(letter, name))
    })
}

#[test]
fn the_reference_is_what_the_device_holds_whatever_is_read_of_it() {
    let (mut runner, endings) = (TestRunner::deterministic(), ["", "sample=4"]);
    for round in 0..400 {
        let steps = proptest::collection::vec(step(), 1..14).new_tree(&mut runner).unwrap().current().join("\n");
        let buffers = ["x", "y", "z"].map(|name| format!("buffer {name} u32 8 8 fill=\"randint(0, 1000)\"\n")).concat();
        let ending = format!("compute x \"x + 1\"; expect x \"reference(x)\" {}", endings[round % 2]);
        let sample = Sample::check(&format!("{buffers}{steps}\n{ending}"));
        assert_eq!(run(&sample, &[Fault::None]), "passed", "{steps}");
        let dropped = run(&sample, &[Fault::Drops("compute")]);
        assert!(dropped.starts_with("mismatch") || dropped.starts_with("assert"), "{steps}: {dropped}");
    }
}

#[test]
fn a_sample_of_each_built_in_kernel_needs_only_its_own_inputs() {
    for (shapes, launch) in [
        (["40 30", "30 50", "1", "40 50"], "matmul a b out"),
        (["40 30", "50 30", "50", "40 50"], "linear a b c out"),
        (["2 3 9 9", "20 3 3 3", "20", "2 20 9 9"], "conv2d a b c out padding=1"),
        (["40 30", "1", "1", "30"], "mean a out axis=0"),
        (["40 30", "1", "1", "40 30"], "softmax a out"),
        (["40 30", "30", "30", "40 30"], "layer_norm a b c out"),
        (["5 9 24", "1", "1", "5 9 8"], "attention a out heads=2"),
    ] {
        let buffer = |(name, shape)| format!("buffer {name} f32 {shape} fill=\"normal(0, 1)\"; ");
        let buffers = String::from_iter(["a", "b", "c", "out"].into_iter().zip(shapes).map(buffer));
        let sample =
            Sample::check(&format!("{buffers}launch {launch}; expect out \"reference(out)\" sample=4 abs=1e-4"));
        assert_eq!(run(&sample, &[Fault::None]), "passed", "{launch}");
        assert!(run(&sample, &[Fault::Drops("builtin")]).starts_with("mismatch"), "{launch}");
    }
}
