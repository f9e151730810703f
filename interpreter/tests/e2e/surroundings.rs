//! What happens around a run: its variables, its files, its neighbours and the signals that it gets.

use std::fs::{self, File};
use std::process::Command;

use crate::reports::suite::{FAILS, PASSES, project, wait_for};
use crate::support::{Fault, Project, StandIn, Test, signal, tests};

pub fn tests() -> Vec<Test> {
    tests![
        an_empty_variable_counts_as_unset: [],
        a_run_needs_no_temporary_folder: [],
        a_run_outlives_its_executable: [],
        nohup_is_respected: [],
        a_signal_that_comes_twice_loses_no_results: [],
        a_frozen_worker_does_not_block_an_interruption: [],
        a_missing_device_hides_nothing_from_an_audit: [],
        an_interrupted_audit_blames_no_device: [StandIn],
        a_device_that_cannot_be_described_takes_no_other_with_it: [StandIn],
        a_backend_that_does_not_start_takes_no_other_with_it: [StandIn],
    ]
}

const RUN: [&str; 4] = ["run", "a.kdl", "--device", "cpu"];

/// Starts `words` while the device is taken, and calls `meanwhile` with the runner and its worker once it says that it waits.
fn held_up(project: &Project, words: &str, meanwhile: impl FnOnce(u32, &str, File)) -> crate::support::Outcome {
    let lock = File::create(project.path("gpuspec-host.lock")).unwrap();
    lock.lock().unwrap();
    let script = format!("exec {words} run a.kdl --device cpu --json run.json 2>errors");
    let shell = project.program("sh", ["-c", &script, env!("CARGO_BIN_EXE_gpuspec"), "--json", "run.json"]);
    let running = shell.env("TMPDIR", project.path("")).spawn();
    let errors = || fs::read_to_string(project.path("errors")).unwrap_or_default();
    wait_for("the notice", || errors().contains("waiting for cpu:0").then_some(()));
    let runner = running.child.id();
    let stats = fs::read_dir("/proc").unwrap().filter_map(|it| fs::read_to_string(it.ok()?.path().join("stat")).ok());
    let worker = stats.into_iter().find(|stat| stat.split(' ').nth(3) == Some(&runner.to_string())).unwrap();
    meanwhile(runner, worker.split(' ').next().unwrap(), lock);
    running.wait()
}

fn an_empty_variable_counts_as_unset() {
    let project = project(&[PASSES]);
    let names = "DEVICE SEED SET FILTER SKIP TAG SHARD TIMEOUT RETRIES BASELINE JUNIT HTML OCP CACHE_DIR BENCH WORKER";
    let run = project.gpuspec(["run", "a.kdl"]).env("TMPDIR", "");
    names.split(' ').fold(run, |run, name| run.env(&format!("GPUSPEC_{name}"), "")).run().all_passed(1);
    assert_eq!(fs::read_dir(project.path("")).unwrap().count(), 1, "the run left files in the working folder");
}

fn a_run_needs_no_temporary_folder() {
    let project = project(&[PASSES]);
    project.gpuspec(RUN).env("TMPDIR", project.path("none")).run().all_passed(1);
}

fn a_run_outlives_its_executable() {
    let project = project(&[&PASSES.replace("good", "first"), PASSES]);
    assert!(
        Command::new("cp").arg(env!("CARGO_BIN_EXE_gpuspec")).arg(project.path("copy")).status().unwrap().success()
    );
    let outcome = held_up(&project, "./copy", |_, worker, _lock| {
        fs::remove_file(project.path("copy")).unwrap();
        signal("KILL", worker);
    });
    outcome.failed("a::first", "crash").passed("a::good");
}

fn nohup_is_respected() {
    held_up(&project(&[PASSES]), r#"nohup "$0""#, |runner, _, _lock| signal("HUP", runner)).all_passed(1);
}

fn a_signal_that_comes_twice_loses_no_results() {
    let twice = |runner, _: &str, _lock| signal("TERM", format!("{runner}; kill -HUP {runner}"));
    let many =
        "check many { each a 0 1 2 3 4 5 6 7 8 9; each b 0 1 2 3 4 5 6 7 8 9; buffer x u8 1 fill=1; expect x 1; }";
    assert_eq!(held_up(&project(&[many]), r#""$0""#, twice).exits(130).results().len(), 100);
}

fn a_frozen_worker_does_not_block_an_interruption() {
    // Its plan is larger than a socket holds.
    let long = "check long { buffer x u8 4; repeat 20000 as=k { write x \"k % 7\"; expect x \"k % 7\"; }; }";
    let outcome = held_up(&project(&[long]), r#""$0""#, |runner, worker, lock| {
        signal("STOP", worker);
        drop(lock);
        std::thread::sleep(std::time::Duration::from_millis(300));
        signal("INT", runner);
    });
    outcome.exits(130).has("a::long", "status", "not-run");
}

fn a_missing_device_hides_nothing_from_an_audit() {
    for (spec, code) in [(FAILS, 1), (PASSES, 3)] {
        let project = project(&[spec]);
        let outcome = project.gpuspec(["audit", "a.kdl", "--device", "cuda:99,cpu"]).run();
        outcome.exits(code).prints("cuda:99").prints("audited");
    }
}

fn an_interrupted_audit_blames_no_device() {
    for device in ["hip", "all"] {
        let (project, stand_in) = (project(&[PASSES]), StandIn::new("gfx942").fault(Fault::Hang, "hipGetDeviceCount"));
        let audit = project.gpuspec(["audit", "a.kdl", "--device", device]);
        let running = audit.with(&stand_in).spawn();
        wait_for("the start to hang", || stand_in.calls().into_iter().find(|call| call.faulted));
        signal("INT", running.child.id());
        assert_eq!(running.wait().exits(130).stderr, "");
    }
}

fn a_device_that_cannot_be_described_takes_no_other_with_it() {
    for wedged in [0, 1] {
        let stand_in = StandIn::with_devices(&["gfx942"; 3]).fault(Fault::Abort, "hipGetDeviceProp*").on_device(wedged);
        let outcome = project(&[PASSES]).gpuspec(["run", "a.kdl", "--device", "all"]).with(&stand_in).run();
        outcome.exits(3).prints(&format!("hip:{wedged} does not start"));
        for index in 0..3 {
            let result = outcome.first_result_on(&format!("hip:{index}"));
            assert_eq!(result["status"], if index == wedged { "not-run" } else { "passed" }, "{outcome}");
        }
    }
}

fn a_backend_that_does_not_start_takes_no_other_with_it() {
    let stand_in = StandIn::new("gfx942").fault(Fault::Abort, "hipGetDeviceCount");
    let outcome = project(&[PASSES]).gpuspec(["run", "a.kdl", "--device", "all"]).with(&stand_in).run();
    outcome.exits(3).prints("hip does not start");
    for (device, status) in [("hip:0", "not-run"), ("cpu:0", "passed")] {
        let result = outcome.first_result_on(device);
        assert_eq!(result["status"], status, "{outcome}");
    }
}
