//! Runs that do not get to their end.

use std::fs;

use super::suite::{EVERY_FORMAT, PASSES, look_green, project, report, run, wait_for};
use crate::support::{Fault, Outcome, StandIn, Test, tests};

pub fn tests() -> Vec<Test> {
    tests![
        an_interrupted_run_keeps_what_had_finished: [StandIn],
        a_killed_run_leaves_no_worker_and_nothing_green: [StandIn],
        a_run_that_cannot_start_leaves_nothing_green: [],
    ]
}

const CHECKS: &str = r#"
check "1 first" { buffer x u8 4 fill=1; expect x 1; }
check "2 stuck" { buffer x u8 4 fill=1; buffer y u8 4; copy x y; expect y 1; }
check "3 last" { buffer x u8 4 fill=1; expect x 1; }
"#;

/// After a green run, sends `signal` to a runner whose worker hangs in the second check.
fn signalled(signal: i32) -> Outcome {
    let project = project(&[CHECKS]);
    run(&project, EVERY_FORMAT).all_passed(3);
    assert_eq!(look_green(&project), [true; 3]);
    let stand_in = StandIn::new("gfx942").fault(Fault::Hang, "hipMemcpyDtoD*");
    let invocation = project.gpuspec(["run", "a.kdl", "--device", "hip"]).args(EVERY_FORMAT.split(' '));
    let running = invocation.with(&stand_in).spawn();
    wait_for("the copy to hang", || stand_in.calls().into_iter().find(|call| call.faulted));
    crate::support::signal(&signal.to_string(), running.child.id());
    let outcome = running.wait();
    let alive = |process| fs::read_to_string(format!("/proc/{process}/stat")).is_ok_and(|stat| !stat.contains(") Z"));
    wait_for("the workers to end", || stand_in.calls().iter().all(|call| !alive(call.process)).then_some(()));
    assert_eq!(outcome.report["complete"], false, "{outcome}");
    assert_eq!(look_green(&project), [false; 3]);
    report(&project, "run.json").exits(1).prints("incomplete");
    outcome
}

fn an_interrupted_run_keeps_what_had_finished() {
    for signal in [libc::SIGINT, libc::SIGTERM] {
        let outcome = signalled(signal);
        outcome.exits(130).passed("a::1 first").prints("incomplete");
        outcome.has("a::2 stuck", "status", "not-run").has("a::3 last", "status", "not-run");
    }
}

fn a_killed_run_leaves_no_worker_and_nothing_green() {
    assert_eq!(signalled(libc::SIGKILL).code, None);
}

fn a_run_that_cannot_start_leaves_nothing_green() {
    for (spec, options, code) in [("check {", "", 2), (PASSES, "--device cuda:99", 3), (PASSES, "--filter none", 3)] {
        let project = project(&[PASSES]);
        run(&project, EVERY_FORMAT).all_passed(1);
        project.write("a.kdl", spec);
        run(&project, &format!("{options} {EVERY_FORMAT}")).exits(code);
        assert_eq!(look_green(&project), [false; 3], "{spec} {options}");
        assert_ne!(report(&project, "run.json").code, Some(0));
    }
}
