//! Work on the host that would take too long.

use std::fs;

use crate::reports::suite::{PASSES, project, wait_for};
use crate::support::{Test, signal, tests};

pub fn tests() -> Vec<Test> {
    tests![
        a_range_with_no_end_in_sight_fails_its_check_alone: [],
        host_work_ends_at_its_limit_and_is_no_expected_timeout: [],
        long_host_work_says_so_and_can_be_interrupted: [],
        constants_in_a_loop_are_refused_and_can_be_interrupted: [],
    ]
}

const RUN: [&str; 4] = ["run", "a.kdl", "--device", "cpu"];
/// Each of its ranges is within the limit.
const ENDLESS: &str =
    "check endless { xfail kind=timeout; buffer x u32 64 fill=\"sum(k in 0..(1 << 36) + i, 0 * k)\"; expect x 0; }\n";

fn a_range_with_no_end_in_sight_fails_its_check_alone() {
    let outcome = project(&[&ENDLESS.replace("36", "40"), PASSES]).gpuspec(RUN).run();
    outcome.exits(2).failed("a::endless", "spec").prints("over the limit of 2^38").passed("a::good");
}

fn host_work_ends_at_its_limit_and_is_no_expected_timeout() {
    let outcome = project(&[ENDLESS, PASSES]).gpuspec(RUN).args(["--host-timeout", "1", "--save", "saved"]).run();
    outcome.exits(2).failed("a::endless", "spec").prints("the host's work was not done within 1 s").passed("a::good");
    outcome.mentions("a::endless", "repeat", "--host-timeout 1");
}

fn long_host_work_says_so_and_can_be_interrupted() {
    let project = project(&[ENDLESS]);
    let script = r#"exec "$0" run a.kdl --device cpu --json run.json 2>errors"#;
    let running = project.program("sh", ["-c", script, env!("CARGO_BIN_EXE_gpuspec"), "--json", "run.json"]).spawn();
    let errors = || fs::read_to_string(project.path("errors")).unwrap_or_default();
    wait_for("the notice", || errors().contains("s of at most 600, and is at a.kdl:1").then_some(()));
    signal("TERM", running.child.id());
    running.wait().exits(130).has("a::endless", "status", "not-run");
}

fn constants_in_a_loop_are_refused_and_can_be_interrupted() {
    let constants = r#"repeat 40000 { let a "sum(k in 0..10000000, k)"; }; buffer x u32 4 fill=1; expect x 1"#;
    let project = project(&[&format!("check c {{ {constants}; }}")]);
    project.gpuspec(["check", "a.kdl"]).run().exits(2).prints("over the limit of 500,000,000 terms together");
    let running = project.gpuspec(RUN).args(["--json", "run.json"]).spawn();
    wait_for("the run to begin", || project.path("run.json").exists().then_some(()));
    signal("TERM", running.child.id());
    running.wait().exits(130).has("a::c", "status", "not-run");
}
