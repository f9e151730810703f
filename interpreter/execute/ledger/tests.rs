//! What the ledger is told to work out and to hold. `execute/tests/references.rs` tests its answers.

use super::needs;
use crate::sample::Sample;

/// For each step: `-` if nothing reads what it writes, `kept`, or else how many elements of its recipe are read.
/// Then, after a `!`, the buffers that it is the last to read.
fn needs(steps: &str) -> String {
    let plan = Sample::check(steps).prepared("sm_90").plan;
    let word = |need: &needs::Need| {
        let freed = need.last_reads.iter().map(|input| format!("!{}", input.describe(&plan.buffers)));
        let held = match need {
            _ if need.views.is_empty() => "-".to_owned(),
            _ if need.is_kept => "kept".to_owned(),
            _ => format!("{:.0}", need.evaluated),
        };
        held + &String::from_iter(freed)
    };
    Vec::from_iter(needs::of(&plan, &|_| true).iter().map(word)).join(" ")
}

#[test]
fn only_the_sampled_elements_of_the_last_product_are_worked_out() {
    let steps = r#"buffer a f32 1000 1000 fill=i; buffer c f32 1000 1000
        repeat 3 { launch matmul a a c; }; compute c "max(c, 0.0)"; expect c "reference(c)" sample=8 rel=0.1"#;
    assert_eq!(needs(steps), "16000 - - - 8!reference(a) 8!reference(c) -!reference(c)");
}

#[test]
fn what_is_read_again_is_kept_and_then_let_go() {
    let steps = r#"buffer x u32 100 fill=i; repeat 2 { write x "x + 1"; }; expect x "i + 2""#;
    assert_eq!(needs(steps), "kept kept!x -!x -");
    let steps = r#"buffer x u32 100 fill=i; buffer y u32 100; compute y "x + 1"; compute x "y + y[99 - i]"
        expect x "reference(x)"; expect y "i + 1""#;
    assert_eq!(needs(steps), "kept - kept!reference(x) 100!reference(y) -!reference(x) -");
}

#[test]
fn a_sum_holds_no_copy_of_its_input() {
    let steps = r#"buffer x f32 100 fill=1; buffer y f32 2
        repeat 2 as=k { launch sum x "y[k..k+1]"; }; expect y "reference(y)""#;
    assert_eq!(needs(steps), "kept - kept kept!reference(x) -!reference(y)");
    let formula = steps.replace(r#"launch sum x "y[k..k+1]""#, r#"compute "y[k..k+1]" "x[5]""#);
    assert_eq!(needs(&formula), "4 - kept kept!reference(x) -!reference(y)");
}

#[test]
fn a_chain_through_single_elements_does_not_branch() {
    let steps = r#"buffer x u32 100000 fill=i; repeat 3 { write x "x[0] + x[1]"; }; expect x 4"#;
    assert_eq!(needs(steps), "kept kept!x kept!x -!x -");
}

#[test]
fn a_long_chain_is_cut_into_short_ones() {
    let needs = needs(r#"buffer x u32 100 fill=i; repeat 1000 { compute x "x + 1"; }; expect x "reference(x)""#);
    assert!((5..50).contains(&needs.matches("kept").count()), "{needs}");
}
