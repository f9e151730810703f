//! Kernels whose bugs leave their results right: guard bytes, shared memory's poison, and `--sanitize`.

use crate::support::{Fault, Outcome, Project, StandIn, Test, tests};

pub fn tests() -> Vec<Test> {
    tests![
        an_ordinary_run_finds_most_on_every_seed: [StandIn],
        shared_memory_fails_because_of_its_poison: [StandIn],
        a_write_at_the_far_end_of_a_long_guard_is_found: [StandIn],
        sanitize_finds_the_rest: [StandIn],
        a_driver_without_virtual_memory_is_named: [StandIn],
        what_a_backend_cannot_check_is_named: [Lavapipe],
        a_tools_finding_fails_its_trial_at_its_line: [StandIn, Nvrtc],
        a_race_is_named_when_it_spoils_the_results_too: [StandIn, Nvrtc],
        a_tool_that_is_not_watching_is_named: [StandIn, Nvrtc],
        a_reference_needs_a_pointer_to_const: [StandIn],
    ]
}

fn run_luck(stand_in: &StandIn, options: &[&str]) -> Outcome {
    Project::new().example("luck.kdl").gpuspec(["run", ".", "--device", "hip"]).args(options).with(stand_in).run()
}

#[track_caller]
fn has_the_verdicts_of_its_names(outcome: &Outcome, is_sanitized: bool) {
    assert_eq!(outcome.results().len(), 40, "{outcome}");
    for name in outcome.results().iter().map(|result| result["name"].as_str().unwrap()) {
        let mut verdicts = name["luck::".len()..].split(':').next().unwrap().split(", ");
        match if is_sanitized { verdicts.last() } else { verdicts.next() }.unwrap() {
            "passed" => outcome.passed(name),
            kind => outcome.failed(name, kind),
        };
    }
}

fn an_ordinary_run_finds_most_on_every_seed() {
    for (seed, runtime) in (0..10).zip(["auto", "cubecl"].into_iter().cycle()) {
        let outcome = run_luck(&StandIn::new("gfx942"), &["--seed", &seed.to_string(), "--runtime", runtime]);
        has_the_verdicts_of_its_names(&outcome, false);
        // It runs twice, with both patterns of guard bytes.
        outcome.has("luck::passed: an addition in place", "output", "nudged\n");
    }
}

fn shared_memory_fails_because_of_its_poison() {
    for bytes in [0, 4] {
        let without_poison = StandIn::new("gfx942").fault(Fault::Nothing, "hipModuleLaunchKernel").at_call(1);
        run_luck(&without_poison, &["--filter", &format!("never zeroed[bytes={bytes}]")]).all_passed(1);
    }
}

/// Guard bytes this long are read in another way than short ones.
fn a_write_at_the_far_end_of_a_long_guard_is_found() {
    let spec = r##"
        kernel poke { cpp #"__global__ void poke(unsigned char* y, int at) { y[at] = 0; }"#; }
        check c {
            cases { inside at=0; before at=-131072; after at=131072; }
            buffer y u8 1 guard=131072 fill=1
            launch poke y (i32)at grid=1 block=1
            expect y 0
        }"##;
    let project = Project::new().file("a.kdl", spec);
    let outcome = project.gpuspec(["run", ".", "--device", "hip"]).with(&StandIn::new("gfx942")).run();
    outcome.passed("a::c[inside]").failed("a::c[before]", "overrun").failed("a::c[after]", "overrun");
}

fn sanitize_finds_the_rest() {
    let outcome = run_luck(&StandIn::new("gfx942"), &["--sanitize"]);
    has_the_verdicts_of_its_names(&outcome, true);
    for (by, side) in [(1, "past the end"), (-1, "before the start")] {
        let name = format!("luck::passed, fault: a read whose value is dropped[n=63,by={by}]");
        outcome.mentions(&name, "message", side).mentions(&name, "repeat", "--sanitize");
        assert!(outcome.result(&name)["place"]["text"].as_str().unwrap().contains("launch peek"), "{outcome}");
    }
    outcome.prints("not checked:\n     4  races and barriers: hip has no tool for them");
    outcome.prints("   1  reads within 16 bytes past a buffer's end");
}

fn a_driver_without_virtual_memory_is_named() {
    for call in ["hipMemGetAllocationGranularity", "hipMemCreate"] {
        let outcome =
            run_luck(&StandIn::new("gfx942").fault(Fault::Fail, call), &["--sanitize", "--filter", "dropped"]);
        outcome.all_passed(4).prints(&format!("4  stray accesses: {call}"));
    }
}

fn what_a_backend_cannot_check_is_named() {
    let project = Project::new().file("a.kdl", "check c { buffer x u32 4; compute x i; expect x i; }");
    let run = |option| project.gpuspec(["run", ".", "--device", "wgpu,cpu", option]).with_lavapipe().run();
    run("--sanitize").all_passed(2).prints("wgpu has no unmapped pages").prints("cpu has no unmapped pages");
    assert!(!run("--quiet").all_passed(2).stdout.contains("not checked"));
}

/// The stand-in for CUDA runs no kernel, so these expect what they were given.
const WATCHED: &str = r##"
kernel sound { cuda #"__global__ void sound(int* x) { __shared__ volatile int s; s = *x; *x = s; }"#; }
kernel racy {
    cuda #"""
        __global__ void racy(int* x) {
            __shared__ volatile int s[2];
            s[threadIdx.x] = *x;
            *x = s[1 - threadIdx.x];
        }
        """#
}
steps both { buffer x i32 1 fill=1; launch sound x grid=1 block=1; launch k x grid=1 block=2; expect x 1; }
check before { do both k=sound; }
check guilty { do both k=racy; }
check later { do both k=sound; }
check known { xfail kind=race; do both k=racy; }
"##;

const RACE: &str = "========= Warning: Race reported between Read access at _Z4racyPi+0xc0 in kernel:4
=========     and Write access at _Z4racyPi+0x40 in kernel:3 [8 hazards]";

fn run_watched(tool: &str, report: &str, options: &[&str]) -> Outcome {
    run_spec_watched(WATCHED, tool, report, options)
}

fn run_spec_watched(spec: &str, tool: &str, report: &str, options: &[&str]) -> Outcome {
    let stand_in = StandIn::new("gfx942").with_cuda().set("STAND_IN_REPORT_TOOL", tool).set("STAND_IN_REPORT", report);
    Project::new().file("a.kdl", spec).gpuspec(["run", ".", "--device", "cuda"]).args(options).with(&stand_in).run()
}

fn a_tools_finding_fails_its_trial_at_its_line() {
    let barrier = "========= Barrier error detected. Divergent thread(s) in warp.
=========     at _Z4racyPi+0x80 in kernel:4";
    for (tool, report, words) in [("racecheck", RACE, "a read and a write"), ("synccheck", barrier, "Divergent")] {
        let outcome = run_watched(tool, report, &["--sanitize"]);
        outcome.exits(1).passed("a::before").failed("a::guilty", "race").passed("a::later");
        outcome.has("a::known", "status", "xfailed").mentions("a::guilty", "message", words);
        outcome.mentions("a::guilty", "message", "`racy`").prints("a.kdl:8:");
        assert!(!outcome.stdout.contains("not checked"), "{outcome}");
    }
    run_watched("racecheck", RACE, &[]).all_passed(4);
    run_watched("neither", RACE, &["--sanitize"]).passed("a::guilty").has("a::known", "status", "xpassed");
}

fn a_race_is_named_when_it_spoils_the_results_too() {
    let spec = WATCHED.replace("expect x 1", "expect x 2") + "check wrong { xfail kind=mismatch; do both k=racy; }";
    let outcome = run_spec_watched(&spec, "racecheck", RACE, &["--sanitize"]);
    outcome.failed("a::guilty", "race").mentions("a::guilty", "message", "1 of 1 element of `x` is wrong");
    outcome.failed("a::later", "mismatch").failed("a::known", "mismatch").has("a::wrong", "status", "xfailed");
}

fn a_tool_that_is_not_watching_is_named() {
    let outcome = run_watched("racecheck", "========= Error: Device not supported, for _Z4racyPi", &["--sanitize"]);
    outcome.all_passed(4).prints("2  races and barriers: compute-sanitizer says `Error: Device not supported");

    let project = Project::new().file("a.kdl", WATCHED).file("compute-sanitizer", "#!/bin/sh\nexit 9\n");
    let stand_in = StandIn::new("gfx942").with_cuda().set("STAND_IN_REPORT", "none").set("PATH", project.path(""));
    let run = || project.gpuspec(["run", ".", "--device", "cuda", "--sanitize"]).with(&stand_in).run();
    std::fs::set_permissions(project.path("compute-sanitizer"), std::os::unix::fs::PermissionsExt::from_mode(0o755))
        .unwrap();
    run().all_passed(4).prints("4  races and barriers: compute-sanitizer does not start").prints("exit status: 9");
}

fn a_reference_needs_a_pointer_to_const() {
    let spec = r##"
        kernel idle { cpp #"__global__ void idle(const int* x, int* y) {}"#; }
        steps idle { buffer x i32 4; buffer y i32 4; compute x i; compute y i; launch idle x "y[2..]" grid=1 block=1; }
        check read { do idle; expect x "reference(x)"; }
        check beside { do idle; expect "y[..2]" "reference(y)"; }
        check rewritten { do idle; compute y "x + 1"; expect y "reference(y)"; }
        check written { do idle; expect y "reference(y)"; }
        check condition { do idle; expect y that="got(y) == reference(y)"; }
        check copied { do idle; copy y x; expect x "reference(x)"; }
        check computed { do idle; compute x "y + 1"; expect x "reference(x)"; }
        check summed { do idle; buffer z i32 1; launch sum y z; expect z "reference(z)"; }"##;
    let project = Project::new().file("a.kdl", spec);
    let outcome = project.gpuspec(["run", ".", "--device", "hip"]).with(&StandIn::new("gfx942")).run();
    outcome.exits(2).passed("a::read").passed("a::beside").passed("a::rewritten");
    for name in ["written", "condition", "copied", "computed", "summed"].map(|name| format!("a::{name}")) {
        outcome.failed(&name, "spec").mentions(&name, "message", "`y` that a source kernel may have written");
    }
}
