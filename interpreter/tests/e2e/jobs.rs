//! Several workers on one device. The checks call a library through which they meet, so no test rests on a race.

use std::process::Command;

use crate::support::{Fault, Outcome, Project, StandIn, Test, tests};

pub fn tests() -> Vec<Test> {
    tests![
        workers_run_side_by_side_and_the_results_keep_their_order: [StandIn],
        the_other_workers_end_before_a_large_check: [StandIn],
        a_timeout_in_company_is_tried_alone: [StandIn],
        an_allocation_that_fails_alone_too_is_a_failure: [StandIn],
        a_failure_stops_the_run_before_its_turn_to_be_shown: [StandIn],
        test_threads_are_workers: [StandIn],
        a_wrong_number_is_refused: [],
    ]
}

const LIBRARY: &str = r#"
#include <dirent.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* The living workers that have come to a meeting, less this one. */
int others(void) {
    int count = 0;
    DIR* met = opendir("met");
    for (struct dirent* it; (it = readdir(met));) {
        int worker = atoi(it->d_name);
        count += worker > 0 && worker != getpid() && kill(worker, 0) == 0;
    }
    closedir(met);
    return count;
}

int meet(int workers) {
    char name[32];
    sprintf(name, "met/%d", getpid());
    fclose(fopen(name, "w"));
    while (others() + 1 < workers && access("all met", F_OK)) usleep(1000);
    return fclose(fopen("all met", "w"));
}

/* Takes this long alone, and never ends while a file says that the device is shared. */
int work(int milliseconds) {
    if (unlink("shared") == 0) pause();
    return usleep(1000 * milliseconds);
}
"#;

/// Its first three checks end only once three workers are in them at the same time. The second is wrong.
fn project(more: &str) -> Project {
    let spec = r#"library own { cpp file="own.so"; }
        check meet { each k 1 2 3; call meet (i32)3 from=own; buffer x u8 1 fill=k; expect x "k == 2 ? 0 : k"; }
        "#;
    let project =
        Project::new().file("own.c", LIBRARY).file("met/.keep", "").file("specs/a.kdl", spec.to_owned() + more);
    let mut build = Command::new("cc");
    assert!(
        build
            .args(["-shared", "-fPIC", "own.c", "-o", "specs/own.so"])
            .current_dir(project.path(""))
            .status()
            .unwrap()
            .success()
    );
    project
}

fn run(project: &Project, stand_in: &StandIn) -> Outcome {
    let outcome = project.gpuspec(["run", "specs", "--device", "hip", "--jobs", "3"]).with(stand_in).run();
    outcome.exits(1).passed("a::meet[k=1]").failed("a::meet[k=2]", "mismatch").passed("a::meet[k=3]");
    outcome
}

fn workers_run_side_by_side_and_the_results_keep_their_order() {
    let more = r#"check slow { call work (i32)300 from=own; buffer x u8 1 fill=1; expect x 1; }
        check quick { each k 1 2 3 4 5 6; buffer x u8 1 fill=k; expect x k; }"#;
    let (project, stand_in) = (project(more), StandIn::new("gfx942"));
    let outcome = run(&project, &stand_in);
    let names = Vec::from_iter(outcome.results().iter().map(|result| result["name"].as_str().unwrap()));
    assert_eq!(names, Vec::from_iter(project.gpuspec(["list", "specs"]).run().stdout.lines()));
    assert!(names.iter().map(|name| outcome.stdout.find(name).unwrap()).is_sorted(), "{outcome}");
    assert_eq!(outcome.results().iter().filter(|result| result["status"] == "passed").count(), 9);
}

fn the_other_workers_end_before_a_large_check() {
    let more =
        |size| format!("check next {{ call others from=own; buffer x u8 {size}; memset x 1; expect x 1 sample=9; }}");
    let stand_in = StandIn::new("gfx942").set("STAND_IN_MEMORY", (128 << 20).to_string());
    // It is under a quarter of the memory, and over a worker's share.
    run(&project(&more(24 << 20)), &stand_in).passed("a::next");
    run(&project(&more(1 << 10)), &stand_in).failed("a::next", "call");
}

fn a_timeout_in_company_is_tried_alone() {
    let after = |milliseconds, terms| {
        let judged = format!("buffer x u8 1 fill=0; expect x \"sum(k in 0..{terms} + i, 0 * k)\"");
        let work = format!("check work {{ timeout 3; call work (i32){milliseconds} from=own; {judged}; }}");
        run(&project(&work).file("shared", ""), &StandIn::new("gfx942"))
    };
    // Three such checks together would miss the deadline.
    after(1500, 1).passed("a::work");
    // The host's time is no part of the deadline, so it explains nothing.
    after(0, 1 << 29).has("a::work", "status", "flaky").has("a::work", "kind", "timeout");
}

fn an_allocation_that_fails_alone_too_is_a_failure() {
    let project = Project::new().file("a.kdl", "check c { each k 1 2 3; buffer x u8 8 fill=k; expect x k; }");
    let refusing = StandIn::new("gfx942").fault(Fault::Fail, "hipMalloc").set("STAND_IN_FAULT_STATUS", "2");
    let outcome = project.gpuspec(["run", ".", "--device", "hip", "-j", "2"]).with(&refusing).run();
    (1..=3).for_each(|k| _ = outcome.exits(1).failed(&format!("a::c[k={k}]"), "allocation"));
}

fn a_failure_stops_the_run_before_its_turn_to_be_shown() {
    let spec = r#"library own { cpp file="own.so"; }
        check c { each k 1 2; call meet (i32)2 from=own; call work (i32)"k == 1 ? 1000 : 0" from=own; buffer x u8 1 fill=k; expect x 1; }
        check later { buffer x u8 1 fill=1; expect x 1; }"#;
    let (project, stand_in) = (project("").file("specs/a.kdl", spec), StandIn::new("gfx942"));
    let outcome = project.gpuspec(["run", "specs", "--device", "hip", "-j", "2", "--fail-fast"]).with(&stand_in).run();
    outcome.exits(1).passed("a::c[k=1]").failed("a::c[k=2]", "mismatch").has("a::later", "status", "not-run");
}

fn test_threads_are_workers() {
    let (project, stand_in) = (project(""), StandIn::new("gfx942"));
    let test = project.program(std::env::current_exe().unwrap(), ["--test-threads", "3"]).with(&stand_in);
    let outcome = test.env(crate::harness::VARIABLE, "1").env("GPUSPEC_DEVICE", "hip").run();
    outcome.exits(1).prints("[k=1] ... ok\ntest a::meet[k=2] ... FAILED\ntest a::meet[k=3] ... ok");
}

fn a_wrong_number_is_refused() {
    Project::new().gpuspec(["run", "--jobs", "0"]).run().exits(2).prints("0 is not in 1..=1024");
}
