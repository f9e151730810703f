//! Pretended sensors, through NVML's own interface.

use serde_json::json;

use crate::reports::suite::{EVERY_FORMAT, PASSES, look_green, project, read};
use crate::support::{Outcome, Project, StandIn, Test, tests};

pub fn tests() -> Vec<Test> {
    tests![
        a_rising_error_count_or_a_slowdown_fails_the_run: [StandIn, Nvrtc],
        what_is_missing_or_only_worrying_is_said_and_passes: [StandIn, Nvrtc],
    ]
}

fn run(project: &Project, sensors: &str, options: &str) -> Outcome {
    let run = project.gpuspec(["run", "a.kdl", "--device", "cuda:all"]).args(EVERY_FORMAT.split(' '));
    run.args(options.split_whitespace()).with(&StandIn::new("gfx942").with_sensors(sensors)).run()
}

fn a_rising_error_count_or_a_slowdown_fails_the_run() {
    let project = project(&[PASSES]);
    let outcome = run(&project, "uncorrected=0,0,2", "--for 1h --fail-fast");
    outcome.exits(1).passed("a::good").prints("FAIL  cuda:0: 2 new uncorrected memory errors at 0:0");
    outcome.prints("Z), in a::good").prints("the device failed");
    assert_eq!(look_green(&project), [false; 3]);
    assert!(read(&project, "run.ocp").contains("gpuspec-uncorrected-memory-errors"));
    // However short the run is, there is a reading after its last trial.
    run(&project, "reasons=4,0x24", "--sensors").exits(1).prints("thermal slowdown at 0:0");
    run(&project, "uncorrected=0,2", "").all_passed(1);
}

fn what_is_missing_or_only_worrying_is_said_and_passes() {
    let project = project(&[PASSES]);
    let sensors = "milliwatts=649600 most_milliwatts=700000 reasons=4 corrected=1,5 replays=0,9 lanes=8 most_lanes=16";
    let outcome = run(&project, sensors, "--sensors");
    outcome.all_passed(1).prints("power: 650 W; limit 700").prints("4 new corrected memory errors");
    outcome.prints("9 new link replays").prints("8 of its 16 lanes").prints("missing: temperature, uncorrected memory");
    assert_eq!(look_green(&project), [true; 3]);
    let log = &outcome.report["devices"][0]["sensors"][0];
    assert_eq!((&log["source"], log["gauges"].get("temperature")), (&json!("NVML"), None));
    run(&project, "degrees=50,abort", "--sensors").all_passed(1).prints("no more readings of any sensor");
}
