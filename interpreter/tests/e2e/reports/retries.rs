use super::suite::{EVERY_FORMAT, FAILS, MANY, look_green, project, run};
use crate::support::{Fault, StandIn, Test, tests};

pub fn tests() -> Vec<Test> {
    tests![
        a_pass_at_the_second_try_is_flaky: [StandIn],
        retries_do_not_excuse_a_steady_failure: [],
        fail_fast_lists_what_it_left: [],
    ]
}

fn a_pass_at_the_second_try_is_flaky() {
    let project = project(&["check cleared { buffer x u8 64 fill=1; memset x 2; expect x 2; }"]);
    let run = |stand_in: &StandIn, options: &str| {
        project.gpuspec(["run", "a.kdl", "--device", "hip"]).args(options.split_whitespace()).with(stand_in).run()
    };
    let sound = StandIn::new("gfx942");
    run(&sound, "--retries 2").all_passed(1);
    // The spec's own memset is the last of a run.
    let memsets = sound.calls().iter().filter(|call| call.name.starts_with("hipMemset")).count();
    let once = StandIn::new("gfx942").fault(Fault::Nothing, "hipMemset*").at_call(memsets);
    run(&once, "").exits(1).failed("a::cleared", "mismatch");
    let outcome = run(&once, &format!("--retries 2 {EVERY_FORMAT}"));
    outcome.exits(1).has("a::cleared", "status", "flaky").has("a::cleared", "kind", "mismatch").prints("FLAKY");
    assert_eq!(look_green(&project), [false; 3]);
}

fn retries_do_not_excuse_a_steady_failure() {
    run(&project(&[FAILS]), "--retries 3").exits(1).failed("a::bad", "mismatch");
}

fn fail_fast_lists_what_it_left() {
    let project = project(&[FAILS, MANY]);
    let outcome = run(&project, "--fail-fast");
    outcome.exits(1).failed("a::bad", "mismatch").has("a::many[n=11]", "status", "not-run");
    assert_eq!(outcome.results().len(), 12);
    // An expected failure stops nothing.
    run(&project, "--json old.json").exits(1);
    run(&project, "--fail-fast --baseline old.json").exits(0).passed("a::many[n=11]");
}
