use serde_json::Value;

use super::suite::{EVERY_FORMAT, FAILS, PASSES, SKIPS, look_green, project, read, report, run};
use crate::support::{Outcome, Test, tests};

pub fn tests() -> Vec<Test> {
    tests![
        each_night_is_the_next_ones_baseline: [],
        changes_are_listed_apart: [],
        what_was_not_selected_is_not_missing: [],
        a_bad_baseline_stops_the_run: [],
        an_excused_failure_is_judged_afresh: [],
        a_failure_that_has_grown_is_new: [],
        new_skips_fail_the_run_on_request: [],
    ]
}

fn changes(outcome: &Outcome) -> Vec<String> {
    let changes = outcome.report["changes"]["trials"].as_array().unwrap_or_else(|| panic!("no changes\n{outcome}"));
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let mut changes: Vec<_> = changes.iter().map(|it| text(&it["change"]) + " " + &text(&it["name"])).collect();
    changes.sort();
    changes
}

fn each_night_is_the_next_ones_baseline() {
    let project = project(&[PASSES, FAILS]);
    run(&project, "--json 0.json").exits(1);
    run(&project, "--baseline 0.json --json 0.json").exits(2).prints("would be lost");
    for night in 1..=2 {
        let outcome = run(&project, &format!("--baseline {}.json --json {night}.json", night - 1));
        outcome.exits(0).has("a::bad", "status", "xfailed").prints("no change since the baseline");
    }
    project.write("a.kdl", "check bad { assert \"1 == 2\"; }");
    run(&project, "--baseline 2.json").exits(1).failed("a::bad", "assert");
}

fn changes_are_listed_apart() {
    let project = project(&[PASSES, FAILS, &PASSES.replace("good", "gone"), &PASSES.replace("good", "hidden")]);
    run(&project, "--json old.json").exits(1);
    let swapped = [FAILS.replace("bad", "good"), PASSES.replace("good", "bad")].concat();
    project.write("a.kdl", swapped + "check hidden { skip \"not today\"; assert \"1 == 1\"; }");
    run(&project, "--json new.json").exits(1);
    for outcome in [run(&project, "--baseline old.json"), report(&project, "new.json --baseline old.json --json -")] {
        outcome.exits(1).prints("new failures since the baseline:\n  a::good");
        let expected = ["fixed a::bad", "missing a::gone", "new-failure a::good", "newly-skipped a::hidden"];
        assert_eq!(changes(&outcome), expected);
    }
}

fn what_was_not_selected_is_not_missing() {
    let tagged = "check tagged { tags quick; assert \"1 == 1\"; }\n";
    let project = project(&[PASSES, FAILS, tagged, &PASSES.replace("good", "gone")]);
    run(&project, "--json old.json").exits(1);
    project.write("a.kdl", [PASSES, FAILS, tagged].concat());
    for options in ["--filter good", "--skip gone --skip bad"] {
        assert_eq!(changes(run(&project, &format!("--baseline old.json {options}")).exits(0)), [""; 0], "{options}");
    }
    assert!(changes(&run(&project, "--baseline old.json --tag quick")).iter().all(|change| change.contains("gone")));
    for shard in 1..=2 {
        run(&project, &format!("--baseline old.json --shard {shard}/2 --json {shard}.json")).exits(0);
    }
    assert_eq!(changes(report(&project, "1.json 2.json --json -").exits(0)), ["missing a::gone"]);
}

fn a_bad_baseline_stops_the_run() {
    let project = project(&[PASSES]).file("notes.json", "[1, 2]");
    run(&project, "--baseline nowhere.json").exits(2).prints("the baseline nowhere.json cannot be read");
    run(&project, "--baseline notes.json").exits(2).prints("is not a gpuspec report");
    assert_eq!(read(&project, "notes.json"), "[1, 2]");
}

fn an_excused_failure_is_judged_afresh() {
    let project = project(&[&PASSES.replace("good", "bad"), PASSES]);
    run(&project, "--json green.json").exits(0);
    project.write("a.kdl", FAILS.to_owned() + &PASSES.replace('{', "{ xfail;"));
    run(&project, "--json red.json").exits(1);
    run(&project, "--baseline red.json --json excused.json").exits(0);
    let afresh = report(&project, "excused.json --baseline green.json --json -");
    afresh.exits(1).failed("a::bad", "mismatch").has("a::good", "status", "xpassed");
    assert_eq!(changes(&afresh), ["new-failure a::bad", "new-failure a::good"]);
    report(&project, "excused.json --baseline red.json").exits(0).prints("no change");
    report(&project, "excused.json").exits(0);
}

fn a_failure_that_has_grown_is_new() {
    let project = project(&["let n 1; let by 1; check c { buffer x i32 4096 fill=\"i < n ? by : 0\"; expect x 0; }"]);
    run(&project, "--json old.json").exits(1);
    run(&project, "--baseline old.json --set n=10 --set by=1000").exits(0).prints("no change");
    run(&project, "--baseline old.json --set by=5000").exits(1).prints("worst error grew over 1,000 times");
    run(&project, "--set n=4096 --json new.json").exits(1);
    for outcome in [run(&project, "--baseline old.json --set n=4096"), report(&project, "new.json --baseline old.json")]
    {
        outcome.exits(1).prints("new failures since the baseline").prints("wrong elements went from 1 to 4096");
    }
    run(&project, "--baseline new.json").exits(0);
}

fn new_skips_fail_the_run_on_request() {
    let other = PASSES.replace("good", "other");
    let project = project(&[PASSES, SKIPS, &other]);
    run(&project, "--json old.json").exits(0);
    run(&project, "--no-new-skips").exits(2).prints("Add --baseline");
    let strictly = |options: &str| run(&project, &format!("--baseline old.json --no-new-skips {options}"));
    strictly("").exits(0);
    strictly("--filter good").exits(0);
    project.write("a.kdl", [PASSES, &other].concat());
    strictly("").exits(0).prints("missing since the baseline");
    for lost in ["", &other.replace('{', "{ skip \"not today\";")] {
        project.write("a.kdl", [PASSES, SKIPS, lost].concat());
        run(&project, "--baseline old.json --json lenient.json").exits(0);
        strictly(EVERY_FORMAT).exits(1).prints("1 trial ran in the baseline, and not now");
        assert_eq!(look_green(&project), [false; 3]);
        report(&project, "run.json").exits(1);
        report(&project, "lenient.json --baseline old.json --no-new-skips").exits(1);
    }
    project.write("old.json", read(&project, "old.json").replace("\"backend\": \"cpu\"", "\"backend\": \"cuda\""));
    strictly("").exits(1).prints("none of the baseline's devices");
}
