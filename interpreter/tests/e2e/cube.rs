//! A crate's own `#[cube]` kernels. This binary plays the example crate's test, and that of a crate with faults.

use std::process::ExitCode;

use crate::harness::VARIABLE;
use crate::support::{Invocation, Outcome, Project, StandIn, Test, tests};

mod example {
    include!("../../../examples/cube-kernels/tests/cube.rs");

    pub fn run() -> std::process::ExitCode {
        main()
    }
}

mod faulty {
    use cubecl::prelude::*;

    #[cube(launch_unchecked)]
    fn ramp(output: &mut Array<u32>, count: u32, #[comptime] slope: u32) {
        if UNIT_POS < count {
            output[UNIT_POS as usize] = slope * UNIT_POS;
        }
    }

    /// It forgets to clear its shared memory.
    #[cube(launch)]
    fn stale(output: &mut Array<u32>) {
        let mut shared = SharedMemory::<u32>::new(32usize);
        shared[UNIT_POS as usize] += 1;
        sync_cube();
        output[UNIT_POS as usize] = shared[31 - UNIT_POS as usize];
    }

    gpuspec::harness!("specs", {
        ramp => |step| {
            let (output, count, slope) = (step.array(0), step.scalar(1), step.define("slope"));
            // SAFETY: a count past the end reaches only the buffer's guard bytes.
            unsafe { ramp::launch_unchecked(step.client(), step.grid(), step.block(), output, count, slope) }
        },
        stale => |step| stale::launch(step.client(), CubeCount::new_single(), CubeDim::new_1d(32), step.array(0)),
        idle => |step| drop(step.array(0)),
        panics => |step| assert!(step.scalar::<u32>(0) == 0, "planted"),
        allocates => |step| drop(step.client().create_from_slice(&[0; 4])),
    });

    pub fn run() -> std::process::ExitCode {
        main()
    }
}

mod taken_name {
    gpuspec::harness!("specs", { softmax => |step| drop(step.array(0)) });

    pub fn run() -> std::process::ExitCode {
        main()
    }
}

pub fn play(package: &str) -> Option<ExitCode> {
    match package {
        "example" => Some(example::run()),
        "faulty" => Some(faulty::run()),
        "taken name" => Some(taken_name::run()),
        _ => None,
    }
}

pub fn tests() -> Vec<Test> {
    tests![
        the_example_passes_on_lavapipe_and_is_skipped_on_cpu: [Lavapipe],
        the_example_passes_on_both_hip_runtimes: [StandIn],
        faults_are_caught_on_lavapipe: [Lavapipe],
        faults_are_caught_on_both_hip_runtimes: [StandIn],
        the_example_passes_and_faults_are_caught_on_the_gpu: [NvidiaGpu],
        a_type_that_was_not_built_is_refused: [],
        a_built_in_kernels_name_is_refused: [],
    ]
}

const EXAMPLE: &str = include_str!("../../../examples/cube-kernels/specs/kernels.kdl");

const FAULTS: &str = r#"
    steps ramp { buffer y u32 8; launch ramp y (u32)count grid=1 block=32 { define slope=slope; }; expect y "2 * i"; }
    check "passed: sound" { do ramp count=8 slope=2; }
    check "mismatch: a wrong slope" { do ramp count=8 slope=3; }
    check "unwritten: one short" { do ramp count=7 slope=2; }
    check "unwritten: nothing is launched" { buffer y u32 8; launch idle y; expect y 0; }
    check "crash: a panic" { buffer y u32 1 fill=0; launch panics (u32)1; expect y 0; }
    check "passed: a part" {
        buffer y u32 192 fill=7
        launch ramp "y[64..72]" (u32)8 grid=1 block=32 { define slope=1; }
        expect y "i >= 64 && i < 72 ? i - 64 : 7"
    }
    check "spec: an argument is left out" { buffer y u32 1; launch ramp y grid=1 block=1 { define slope=1; }; expect y 0; }
    check "spec: a scalar of another type" { buffer y u32 1; launch ramp y (i32)1 grid=1 block=1 { define slope=1; }; expect y 0; }
    check "spec: an argument too many" { buffer y u32 1 fill=0; launch idle y y; expect y 0; }
    check "spec: a grid that is ignored" { buffer y u32 1 fill=0; launch idle y grid=1; expect y 0; }
    check "spec: a define that is ignored" { buffer y u32 1 fill=0; launch idle y { define n=1; }; expect y 0; }"#;

/// WGSL drops a write past the end, and clears shared memory.
const NATIVE_FAULTS: &str = r#"
    check "overrun: one too many" { do ramp count=9 slope=2; }
    check "mismatch: shared memory has poison" {
        buffer y u32 32
        // Another test's process may clear the poison while the first launch is being compiled.
        repeat 20 { launch stale y; expect y that="got(y) < 1000"; }
    }"#;

fn cargo_test(package: &str, spec: &str, device: &str, on: impl FnOnce(Invocation) -> Invocation) -> Outcome {
    let project = Project::new().file("specs/a.kdl", spec);
    let invocation = project.program(std::env::current_exe().unwrap(), [""; 0]).env(VARIABLE, package);
    let mut outcome = on(invocation.env("GPUSPEC_DEVICE", device).env("GPUSPEC_JSON", "report.json")).run();
    if let Ok(report) = std::fs::read(project.path("report.json")) {
        outcome.report = serde_json::from_slice(&report).unwrap();
    }
    outcome
}

fn the_example_passes_on_lavapipe_and_is_skipped_on_cpu() {
    cargo_test("example", EXAMPLE, "wgpu", Invocation::with_lavapipe)
        .exits(0)
        .passed("a::gelu[t=f32,n=1000]")
        .passed("a::row sums");
    cargo_test("example", EXAMPLE, "cpu", |it| it).skipped("a::row sums", "cpu runs no `#[cube]` kernels");
}

fn example_passes_on_both_runtimes(device: &str, on: impl Fn(Invocation) -> Invocation) {
    for runtime in ["cubecl", "driver"] {
        let run = cargo_test("example", EXAMPLE, device, |it| on(it).env("GPUSPEC_RUNTIME", runtime));
        run.exits(0).prints("6 passed; 0 failed; 0 ignored").passed("a::gelu[t=f16,n=1000]").passed("a::row sums");
        run.has("a::an if between two literals", "status", "xfailed");
    }
}

fn faults_are_caught_on_both_runtimes(device: &str, on: impl Fn(Invocation) -> Invocation) {
    for (runtime, verdict) in [("cubecl", "passed"), ("driver", "skipped")] {
        let allocates =
            format!("check \"{verdict}: memory\" {{ buffer y u32 1 fill=0; launch allocates; expect y 0; }}");
        let spec = [FAULTS, NATIVE_FAULTS, &allocates].join("\n");
        cargo_test("faulty", &spec, device, |it| on(it).env("GPUSPEC_RUNTIME", runtime)).all_as_named(14);
    }
}

fn the_example_passes_on_both_hip_runtimes() {
    let stand_in = StandIn::new("gfx942");
    example_passes_on_both_runtimes("hip", |it| it.with(&stand_in));
}

fn faults_are_caught_on_lavapipe() {
    (cargo_test("faulty", FAULTS, "wgpu", Invocation::with_lavapipe).exits(1).all_as_named(11))
        .mentions("a::spec: an argument is left out", "message", "takes argument 2 as a scalar (u32)")
        .mentions("a::spec: a grid that is ignored", "message", "`idle` never takes `grid=`")
        .mentions("a::crash: a panic", "message", "planted");
}

fn faults_are_caught_on_both_hip_runtimes() {
    let stand_in = StandIn::new("gfx942");
    faults_are_caught_on_both_runtimes("hip", |it| it.with(&stand_in));
}

fn the_example_passes_and_faults_are_caught_on_the_gpu() {
    example_passes_on_both_runtimes("cuda", |it| it);
    faults_are_caught_on_both_runtimes("cuda", |it| it);
}

fn a_type_that_was_not_built_is_refused() {
    let spec = EXAMPLE.replace("each t f32 f16", "each t f64");
    cargo_test("example", &spec, "cpu", |it| it).exits(2).prints("`gelu` was built for f32, f16, and not for `f64`");
}

fn a_built_in_kernels_name_is_refused() {
    cargo_test("taken name", EXAMPLE, "cpu", |it| it).exits(2).prints("cannot name a kernel `softmax`");
}
