//! `run --for`.

use std::fs;

use serde_json::{Value, json};

use crate::reports::suite::{EVERY_FORMAT, FAILS, PASSES, SKIPS, look_green, project, read, report, run, wait_for};
use crate::support::{Fault, Outcome, Project, StandIn, Test, signal, tests};

pub fn tests() -> Vec<Test> {
    tests![
        each_round_has_its_own_seed_and_failures_repeat: [],
        a_run_that_is_cut_short_keeps_its_rounds: [],
        a_round_is_always_finished_and_nothing_is_no_round: [],
        a_device_that_is_lost_in_a_later_round_fails: [StandIn],
    ]
}

/// It fails under one seed in four.
const UNLUCKY: &str = r#"check unlucky { buffer x u8 1 fill="randint(0, 4)"; expect x that="got(x) > 0"; }
"#;

/// Goes round until the report on disk shows that `a::NAME` has this many of `key`, and then gets the signal.
fn until(project: &Project, options: &str, (name, key, count): (&str, &str, u64), end: &str) -> Outcome {
    let run = project.gpuspec(["run", "a.kdl", "--device", "cpu", "--for", "1h"]).args(EVERY_FORMAT.split(' '));
    let running = run.args(options.split_whitespace()).spawn();
    wait_for("the rounds", || {
        let draft: Value = serde_json::from_slice(&fs::read(project.path("run.json")).ok()?).unwrap();
        let result = draft["results"].as_array()?.iter().find(|result| result["name"] == format!("a::{name}"))?;
        (result["rounds"][key].as_u64()? >= count).then_some(())
    });
    signal(end, running.child.id());
    running.wait()
}

fn each_round_has_its_own_seed_and_failures_repeat() {
    let project = project(&[PASSES, UNLUCKY]);
    let outcome = until(&project, "--seed 70 --jobs 2 --save saved", ("unlucky", "failed", 20), "INT");
    let rounds = &outcome.exits(130).passed("a::good").failed("a::unlucky", "mismatch").result("a::unlucky")["rounds"];
    let failures = rounds["failures"].as_array().unwrap();
    assert!(failures.len() == 10 && rounds["ran"].as_u64() > rounds["failed"].as_u64(), "{rounds}");
    assert_eq!((outcome.stdout.matches("FAIL a::").count(), outcome.stdout.matches("PASS  a::good").count()), (10, 1));
    // The seeds that it names fail on their own, and those between them do not.
    let seeds = Vec::from_iter(failures[..3].iter().map(|failure| failure["seed"].as_u64().unwrap()));
    let failing = (70..=seeds[2]).filter(|seed| run(&project, &format!("--seed {seed}")).code == Some(1));
    assert_eq!(Vec::from_iter(failing), seeds);
    let repeat = format!("gpuspec run a.kdl --device cpu:0 --seed {} --exact --filter a::unlucky", seeds[2]);
    assert_eq!((&failures[2]["repeat"], &failures[2]["round"]), (&json!(repeat), &json!(seeds[2] - 69)));
    let saved = Vec::from_iter(fs::read_dir(project.path("saved")).unwrap().map(|entry| entry.unwrap().path()));
    assert_eq!(saved.len(), 1);
    project.gpuspec(["run", "--device", "cpu"]).args([saved[0].join("spec")]).run().exits(1);
}

fn a_run_that_is_cut_short_keeps_its_rounds() {
    let project = project(&[PASSES, FAILS]);
    let outcome = until(&project, "", ("bad", "ran", 20), "KILL");
    assert_eq!((outcome.code, &outcome.report["complete"]), (None, &json!(false)));
    outcome.passed("a::good").failed("a::bad", "mismatch");
    assert_eq!(look_green(&project), [false; 3]);
    assert!(read(&project, "run.xml").contains("failed_rounds") && read(&project, "run.json").len() < 10_000);
    report(&project, "run.json").exits(1).prints("incomplete").prints("round 10, at 0:00:").prints("with --seed 9:");
}

fn a_round_is_always_finished_and_nothing_is_no_round() {
    let both = project(&[PASSES, SKIPS]);
    let outcome = run(&both, "--for 0.000001s");
    outcome.exits(0).skipped("a::elsewhere", "gfx942").prints("over 1 round").prints("missing: all (it is not a GPU)");
    assert_eq!(outcome.result("a::good")["rounds"], json!({ "ran": 1, "failed": 0, "failures": [] }));
    assert!(run(&both, "--for 0.2s").exits(0).report["seconds"].as_f64() >= Some(0.2));
    run(&both, "--for 4h --filter elsewhere").exits(3).prints("every check was skipped");
    run(&project(&[UNLUCKY]), "--for 4h --fail-fast").exits(1);
    run(&both, "--for 90").exits(2).prints("as 90s");
    assert_eq!(run(&both, "").result("a::good").get("rounds"), None);
}

fn a_device_that_is_lost_in_a_later_round_fails() {
    let project = project(&["check copies { buffer x u8 4 fill=1; buffer y u8 4; copy x y; expect y 1; }\n", PASSES]);
    let stand_in = StandIn::new("gfx942").fault(Fault::Abort, "hipMemcpyDtoD*").at_call(3).for_good();
    let outcome = project.gpuspec(["run", "a.kdl", "--device", "hip", "--for", "4h", "-j", "1"]).with(&stand_in).run();
    outcome.exits(1).failed("a::copies", "crash").mentions("a::copies", "repeat", "--seed 2");
    outcome.has("a::good", "status", "not-run").mentions("a::good", "message", "was given up");
    assert_eq!(outcome.result("a::good")["rounds"]["ran"], 2);
}
