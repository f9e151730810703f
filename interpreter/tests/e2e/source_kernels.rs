//! Users' own kernels: their arguments, their faults and their compilers.

use crate::support::{Fault, Outcome, Project, StandIn, Test, tests};

pub fn tests() -> Vec<Test> {
    tests![
        launches_work_with_64_lanes: [StandIn],
        launches_work_with_32_lanes: [StandIn],
        each_fault_gets_its_kind_and_harms_no_other_check: [StandIn],
        only_the_wanted_failure_of_the_step_itself_passes: [StandIn],
        a_crashed_compiler_is_not_a_wanted_compile_error: [StandIn],
        printf_is_shown_with_its_check: [StandIn],
        arguments_that_do_not_fit_are_refused_before_the_launch: [StandIn],
        arguments_that_do_not_fit_are_refused_for_cuda: [Nvrtc],
        hiprtc_errors_point_at_their_line: [Hiprtc],
        nvrtc_errors_point_at_their_line: [Nvrtc],
        nvrtc_does_not_go_to_the_driver_for_its_own_cache: [Nvrtc, StandIn],
        naga_errors_point_at_their_line: [Lavapipe],
        a_compiler_that_crashes_is_reported_as_that: [StandIn],
        a_wgsl_overrun_is_seen: [Lavapipe],
    ]
}

fn run_on(stand_in: &StandIn, project: &Project, spec: &str) -> Outcome {
    project.gpuspec(["run", spec, "--device", "hip"]).with(stand_in).run()
}

fn launches_work_with_64_lanes() {
    run_on(&StandIn::new("gfx90a"), &Project::new().example("launches.kdl"), ".").all_passed(9);
}

fn launches_work_with_32_lanes() {
    run_on(&StandIn::new("gfx1100"), &Project::new().example("launches.kdl"), ".").all_passed(9);
}

fn each_fault_gets_its_kind_and_harms_no_other_check() {
    let run = run_on(&StandIn::new("gfx942"), &Project::new().example("faults.kdl"), ".");
    run.exits(1)
        .failed("faults::one element too far", "overrun")
        .mentions("faults::one element too far", "message", "`out`")
        .failed("faults::wild write", "fault")
        .mentions("faults::wild write", "output", "Memory access fault by GPU")
        .failed("faults::device assert", "fault")
        .mentions("faults::device assert", "output", "out[0] == 42")
        .failed("faults::endless loop", "timeout")
        .failed("faults::syntax error", "compile");
    for fault in ["overrun", "wild write", "assert", "loop", "syntax error"] {
        run.passed(&format!("faults::sound after the {fault}"));
    }
}

fn only_the_wanted_failure_of_the_step_itself_passes() {
    let project = Project::new().example("faults.kdl").example("fails.kdl");
    let run = run_on(&StandIn::new("gfx942"), &project, "fails.kdl");
    assert_eq!(run.exits(1).results().len(), 19, "{run}");
    for name in run.results().iter().map(|result| result["name"].as_str().unwrap()) {
        let (verdict, _) = name.trim_start_matches("fails::").split_once(':').unwrap();
        run.has(name, "status", verdict);
    }
}

fn a_crashed_compiler_is_not_a_wanted_compile_error() {
    let project = Project::new().example("faults.kdl").example("fails.kdl");
    let stand_in = StandIn::new("gfx942").fault(Fault::Abort, "hiprtcCompileProgram");
    let command = project.gpuspec(["run", "fails.kdl", "--device", "hip", "--filter", "passed: compile"]);
    command.with(&stand_in).run().exits(1).failed("fails::passed: compile", "crash");
}

fn printf_is_shown_with_its_check() {
    let spec = r##"
        kernel say { cpp #"__global__ void say(int* out, int n) { printf("number %d\n", n); *out = 1; }"#; }
        check says {
            each n 1 2
            buffer out i32 1
            launch say out (i32)n grid=1 block=1
            expect out n
        }"##;
    let run = run_on(&StandIn::new("gfx942"), &Project::new().file("a.kdl", spec), ".");
    run.passed("a::says[n=1]").failed("a::says[n=2]", "mismatch").prints("number 2");
    for n in [1, 2] {
        let output = run.result(&format!("a::says[n={n}]"))["output"].as_str();
        assert_eq!(output.map(str::trim), Some(&*format!("number {n}")), "{run}");
    }
}

/// Launches of `(float* out, int n)`.
const MISFITS: [(&str, &str); 6] = [
    ("too few", "out"),
    ("too many", "out (i32)1 (i32)1"),
    ("too wide", "out (i64)1"),
    ("float for integer", "out (f32)1"),
    ("buffer for scalar", "out out"),
    ("scalar for buffer", "(u64)1 (i32)1"),
];

fn launch_with(name: &str, arguments: &str) -> String {
    format!(
        r##"kernel put {{ cpp #"__global__ void put(float* out, int n) {{ *out = n; }}"#; }}
        check "{name}" {{ buffer out f32 1; launch put {arguments} grid=1 block=1; expect out 1; }}"##
    )
}

fn misfits() -> Project {
    let add = |project: Project, (name, arguments)| project.file(&format!("{name}.kdl"), launch_with(name, arguments));
    MISFITS.into_iter().fold(Project::new(), add)
}

fn arguments_that_do_not_fit_are_refused_before_the_launch() {
    let stand_in = StandIn::new("gfx942");
    let run = run_on(&stand_in, &misfits(), ".");
    for (name, _) in MISFITS {
        run.exits(2).failed(&format!("{name}::{name}"), "spec");
    }
    assert!(stand_in.calls().iter().all(|call| call.name != "hipModuleLaunchKernel"));
    run_on(&stand_in, &Project::new().file("a.kdl", launch_with("fits", "out (i32)1")), ".").all_passed(1);
}

fn arguments_that_do_not_fit_are_refused_for_cuda() {
    let project = misfits().file("fits.kdl", launch_with("fits", "out (i32)1"));
    let check = |path| project.gpuspec(["check", path, "--compile", "--target", "sm_90"]).run();
    let all = check(".");
    for (name, _) in MISFITS {
        all.prints(&format!("{name}.kdl:2:")).exits(2);
    }
    check("fits.kdl").exits(0);
}

/// The errors are in line 4 and line 9 of the spec, and in line 3 of the file.
fn misspelt() -> Project {
    let spec = r##"kernel inline {
    cpp #"""
        __global__ void inline_(int* out) {
            *out = misspelt;
        }
        """# entry=inline_
    wgsl #"""
        @group(0) @binding(0) var<storage, read_write> out: array<i32>;
        @compute @workgroup_size(1) fn inline_() { out[0] = misspelt; }
        """# entry=inline_
}
kernel filed { cpp file="filed.cu"; }
check inline { buffer out i32 1; launch inline out grid=1 block=1; expect out 1; }
check filed { buffer out i32 1; launch filed out grid=1 block=1; expect out 1; }
"##;
    Project::new()
        .file("a.kdl", spec)
        .file("filed.cu", "\n__global__ void filed(int* out) {\n  *out = unheard_of;\n}\n")
}

fn errors_point_at_their_line(target: &str) {
    let project = misspelt();
    let check = project.gpuspec(["check", "a.kdl", "--compile", "--target", target]).run();
    assert_ne!(check.code, Some(0), "{check}");
    check.prints("a.kdl:4:").prints("misspelt").prints("filed.cu:3:").prints("unheard_of");
}

fn hiprtc_errors_point_at_their_line() {
    errors_point_at_their_line("gfx942");
}

fn nvrtc_errors_point_at_their_line() {
    errors_point_at_their_line("sm_90");
}

/// The driver here aborts as it is loaded. It takes the stand-in's g++ to build.
fn nvrtc_does_not_go_to_the_driver_for_its_own_cache() {
    let project =
        Project::new().example("first-kernel.kdl").file("driver.cpp", "#include <cstdlib>\nint loaded = (abort(), 0);");
    project.program("g++", ["-shared", "-fPIC", "driver.cpp", "-o", "libcuda.so.1"]).run().exits(0);
    let inherited = std::env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
    let folders = std::env::join_paths([project.path("")].into_iter().chain(std::env::split_paths(&inherited)));
    let check = project.gpuspec(["check", ".", "--compile", "--target", "sm_90", "--no-cache"]);
    check.env("LD_LIBRARY_PATH", folders.unwrap()).run().exits(0);
}

fn naga_errors_point_at_their_line() {
    let project = misspelt();
    let run = project.gpuspec(["run", "a.kdl", "--device", "wgpu"]).with_lavapipe().run();
    run.exits(1).failed("a::inline", "compile").prints("a.kdl:9:").skipped("a::filed", "no source for wgpu");
}

fn a_compiler_that_crashes_is_reported_as_that() {
    let project = Project::new().example("first-kernel.kdl");
    let stand_in = StandIn::new("gfx942").fault(Fault::Abort, "hiprtcCompileProgram");
    let check = project.gpuspec(["check", ".", "--compile", "--target", "gfx942"]).with(&stand_in).run();
    check.exits(1).prints("compiler crashed");
    let run = run_on(&stand_in, &project, ".");
    let name = "first-kernel::step by step";
    run.exits(1).failed(name, "crash").mentions(name, "message", "compiler crashed");
}

fn a_wgsl_overrun_is_seen() {
    let spec = r##"
        kernel fill {
            wgsl #"""
                @group(0) @binding(0) var<storage, read_write> out: array<u32>;
                @compute @workgroup_size(N) fn fill(@builtin(local_invocation_index) t: u32) { out[t] = 7u; }
                """#
        }
        check fills {
            each n 33 32
            buffer out u32 32
            launch fill out grid=1 { define N=n; }
            expect out 7
        }"##;
    let project = Project::new().file("a.kdl", spec);
    let run = project.gpuspec(["run", ".", "--device", "wgpu"]).with_lavapipe().run();
    run.exits(1).failed("a::fills[n=33]", "overrun").passed("a::fills[n=32]");
}
