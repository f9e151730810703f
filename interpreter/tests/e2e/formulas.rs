//! Random formulas, from their text: each device must agree with the host's reference, and so with every other.

use proptest::prelude::*;
use proptest::sample::select;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;

use crate::support::{Project, Test, tests};

const EACH_TYPE: usize = 20;

pub fn tests() -> Vec<Test> {
    tests![cpu_agrees_with_the_reference: [], lavapipe_agrees_with_the_reference: [Lavapipe]]
}

/// Each `A`, `B` and `C` of a form becomes a formula.
fn formulas(leaves: &'static [&'static str], forms: &'static [&'static str]) -> impl Strategy<Value = String> {
    select(leaves).prop_map(str::to_owned).prop_recursive(3, 24, 3, move |inner| {
        (select(forms), [inner.clone(), inner.clone(), inner])
            .prop_map(|(form, [a, b, c])| format!("({})", form.replace('A', &a).replace('B', &b).replace('C', &c)))
    })
}

/// Remainders are of unsigned operands, since Vulkan leaves the others open.
#[rustfmt::skip]
const INTEGER_FORMS: &[&str] = &[
    "A + B", "A - B", "A * B", "A & B", "A | B", "A ^ B", "~A", "-A", "A / ((B & 0xff) + 1)",
    "u32(A) % ((u32(B) & 0xff) + 1)", "(A + a) << (B & 31)", "(A + a) >> (B & 31)", "min(A, B)", "max(A, B)",
    "A < B ? C : a", "A == B || C > b ? 1 : 2", "popcount(A ^ a)", "clz(A ^ b)", "clamp(A, B, C)", "i32(A)", "u32(A)",
    "i64(A)", "b[u32(A) % 64]", "sum(k in 0..(A & 3), a[k] ^ B)", "div_ceil(A & 0xffff, 7)",
];

/// On small whole numbers these are exact in f32, so no tolerance is needed.
#[rustfmt::skip]
const FLOAT_FORMS: &[&str] = &[
    "A + B", "A - B", "A * b", "-A", "abs(A)", "min(A, B)", "max(A, B)", "floor(A * 0.25)", "ceil(A * 0.5)",
    "round(A * 0.5)", "trunc(A * 0.25)", "fma(A, a, B)", "A <= B ? C : a", "f32(i32(A * 0.5))",
    "max(k in 0..3, a[k] + A)",
];

fn spec() -> String {
    let mut runner = TestRunner::deterministic();
    let mut spec = String::new();
    for (elem, fill, forms) in [
        ("i32", "randint(-(1 << 31), 1 << 31)", INTEGER_FORMS),
        ("u32", "randint(0, 1 << 32)", INTEGER_FORMS),
        ("i64", "randint(-(1 << 63), 1 << 63)", INTEGER_FORMS),
        ("f32", "randint(-9, 10)", FLOAT_FORMS),
    ] {
        let formulas = formulas(&["a", "b", "a[63 - i]", "i", "3"], forms);
        let long = std::iter::repeat_with(|| formulas.new_tree(&mut runner).unwrap().current());
        for (index, formula) in long.filter(|formula| formula.len() > 12).take(EACH_TYPE).enumerate() {
            spec += &format!(
                r#"check "{elem} {index}" {{
                    buffer a {elem} 64 fill="{fill}"
                    buffer b {elem} 64 fill="{fill}"
                    buffer y {elem} 64
                    compute y "{formula} + a"
                    expect y "reference(y)"
                }}
                "#
            );
        }
    }
    spec
}

fn cpu_agrees_with_the_reference() {
    Project::new().file("a.kdl", spec()).gpuspec(["run", "a.kdl", "--device", "cpu"]).run().all_passed(4 * EACH_TYPE);
}

fn lavapipe_agrees_with_the_reference() {
    let project = Project::new().file("a.kdl", spec());
    project.gpuspec(["run", "a.kdl", "--device", "wgpu"]).with_lavapipe().run().all_passed(4 * EACH_TYPE);
}
