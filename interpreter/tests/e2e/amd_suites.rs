//! The built-in suites on AMD's own runtime, compiler and maths library, with the CPU in the GPU's place.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::support::{Outcome, Project, SPECS, StandIn, Test, tests};

pub fn tests() -> Vec<Test> {
    tests![
        gfx942_passes_all_that_the_cpu_can_run: [StandIn],
        gfx1100_passes_what_differs_from_chip_to_chip: [StandIn],
        gfx950_is_asked_as_much_as_gfx942: [],
    ]
}

/// The folders whose kernels or answers depend on the chip.
const CHIPS_FOLDERS: [&str; 5] = ["fp8::", "faults::", "waves::", "shared::", "attributes::"];

/// Those that test the runtime, which is the same for every chip.
const RUNTIMES_FOLDERS: [&str; 8] =
    ["memory::", "streams::", "allocators::", "events::", "graphs::", "rectangles::", "calls::", "errors::"];

/// The faults of ROCm 6.3's runtime.
const KNOWN: [&str; 11] = [
    "errors::allocation::freeing device memory as pinned memory",
    "errors::capture::a stream works again once its spoilt capture has ended",
    "errors::host-memory::registering twice",
    "graphs::rectangles::a rectangle[nodes=#false,by='memset',slices=3]",
    "graphs::shapes::edges back and forth between two branches[nodes=#false]",
    "launch::cooperative::in a graph[nodes=#false]",
    "launch::cooperative::in a graph[nodes=#true]",
    "launch::printing::a string that is cut short",
    "rectangles::boxes::bytes[by='memset',whole-rows]",
    "rectangles::memory::a memset[pinned]",
    "rectangles::memory::a memset[registered]",
];

fn run(chip: &str, options: &[&str]) -> Outcome {
    Project::new().gpuspec(["run", SPECS, "--device", "hip"]).args(options).with(&StandIn::new(chip)).patiently()
}

fn names<'a>(outcome: &'a Outcome, status: &str) -> Vec<&'a str> {
    let results = outcome.results().iter().filter(|result| result["status"] == status);
    results.map(|result| result["name"].as_str().unwrap()).collect()
}

/// Each of the folders must have trials that pass. `known` are all the expected failures.
#[track_caller]
fn passes_in(outcome: &Outcome, folders: &[&str], known: &[&str]) {
    let known = BTreeSet::from_iter(known.iter().copied());
    assert_eq!(BTreeSet::from_iter(names(outcome, "xfailed")), known);
    let passed = names(outcome.exits(0), "passed");
    assert_eq!(folders.iter().find(|folder| !passed.iter().any(|name| name.starts_with(*folder))), None);
    assert_eq!(outcome.report["devices"][0]["hardware"], Value::Bool(false));
    outcome.passed("faults::addresses::a null pointer").passed("faults::asserts::false in one thread");
    outcome.passed("faults::endless::stopped at its deadline");
}

fn gfx942_passes_all_that_the_cpu_can_run() {
    let outcome = run("gfx942", &[]);
    passes_in(&outcome, &[&CHIPS_FOLDERS[..], &RUNTIMES_FOLDERS].concat(), &KNOWN);
    assert!(names(&outcome, "skipped").len() * 7 < names(&outcome, "passed").len(), "{outcome}");
}

fn gfx1100_passes_what_differs_from_chip_to_chip() {
    let smoke = run("gfx1100", &["--tag", "smoke"]);
    smoke.all_passed(smoke.results().len());
    let outcome = run("gfx1100", CHIPS_FOLDERS.map(|folder| ["--filter", folder]).as_flattened());
    // The chip has no fp8 hardware, so these are the faults of AMD's own header.
    let known = [
        "fp8::decode::all 256 codes[format=e5m2]",
        "fp8::encode::NaN stays NaN[format=e4m3fnuz,saturating=#true]",
        "fp8::encode::NaN stays NaN[format=e5m2fnuz,saturating=#true]",
        "fp8::overflow::not saturating[format=e5m2]",
        "fp8::overflow::rounding comes before overflow",
    ];
    passes_in(&outcome, &CHIPS_FOLDERS, &known);
}

fn gfx950_is_asked_as_much_as_gfx942() {
    let [old, new] = ["gfx942", "gfx950"].map(|chip| {
        let outcome = Project::new().gpuspec(["check", SPECS, "--target", chip]).run();
        outcome.exits(0).stdout.lines().filter(|line| line.starts_with("SKIP")).count()
    });
    assert!(0 < new && new <= old + 5 && old < 135, "gfx942 skips {old}, and gfx950 {new}");
}
