//! `gpuspec hunt`, on compilers that are sound and on ones with a fault planted in them.

use std::fs;
use std::process::Command;

use crate::support::{Fault, Invocation, Outcome, Project, StandIn, Test, signal, tests};

pub fn tests() -> Vec<Test> {
    tests![
        a_sound_compiler_gives_no_finding: [StandIn],
        a_planted_miscompile_is_found_shrunk_and_then_known: [StandIn],
        a_compiler_that_crashes_is_a_finding_and_the_hunt_goes_on: [StandIn],
        a_compiler_that_hangs_is_a_finding: [StandIn],
        a_function_that_the_compiler_lacks_is_no_finding: [StandIn],
        a_fault_that_needs_several_programs_is_kept_too: [StandIn],
        a_fault_that_does_not_come_again_fails_the_hunt: [StandIn],
        nvrtc_compiles_every_program_and_a_launch_that_does_nothing_is_found: [StandIn, Nvrtc],
        nagas_faults_are_found_and_the_suites_know_them: [Lavapipe],
        whatever_is_found_on_cuda_is_genuine: [NvidiaGpu],
        formulas_are_right_on_the_cpu: [],
        an_interrupted_hunt_says_what_it_has_done: [],
        wrong_options_are_refused: [],
    ]
}

const KNOWN: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/specs/compilers");

fn hunt(project: &Project, device: &str, count: u32) -> Invocation {
    project.gpuspec(["hunt", "--out", "found", "--device", device, "--count", &count.to_string()])
}

fn rewriting(from: &str, to: &str) -> StandIn {
    StandIn::new("gfx942").set("STAND_IN_REWRITE", from).set("STAND_IN_REWRITE_AS", to)
}

fn specs(project: &Project) -> Vec<String> {
    let names =
        fs::read_dir(project.path("found")).unwrap().map(|file| file.unwrap().file_name().into_string().unwrap());
    let mut specs: Vec<String> = names.filter(|name| name.ends_with(".kdl")).collect();
    specs.sort();
    specs
}

fn text(project: &Project, spec: &str) -> String {
    fs::read_to_string(project.path("found").join(spec)).unwrap()
}

/// Each finding fails and each control passes, and g++ agrees with what each expects.
fn assert_genuine(project: &Project, run: &Outcome) {
    let is_control = |result: &&serde_json::Value| result["name"].as_str().unwrap().contains("::control: ");
    let (controls, findings): (Vec<_>, Vec<_>) = run.exits(1).results().iter().partition(is_control);
    assert!(findings.len() == specs(project).len() && findings.iter().all(|it| it["status"] == "failed"), "{run}");
    assert!(controls.iter().all(|it| it["status"] == "passed"), "{run}");
    for proof in specs(project).iter().map(|spec| spec.replace(".kdl", ".cpp")) {
        let command = text(project, &proof).lines().nth(1).unwrap().trim_start_matches('/').replace("FILE", &proof);
        let ended = Command::new("sh").args(["-c", &command]).current_dir(project.path("found")).output().unwrap();
        assert!(ended.status.success() && ended.stdout == b"as expected\n", "{proof}: {ended:?}");
    }
}

fn a_sound_compiler_gives_no_finding() {
    let project = Project::new();
    let run = hunt(&project, "hip", 1000).with(&StandIn::new("gfx942")).run();
    run.exits(0).prints("1000 programs in").prints("0 failed; 0 new kinds");
    assert!(specs(&project).is_empty());
}

fn a_planted_miscompile_is_found_shrunk_and_then_known() {
    // Only the optimiser has it.
    let (project, faulty) = (Project::new(), rewriting(" ^ ", "\n#ifdef __OPTIMIZE__\n|\n#else\n^\n#endif\n"));
    hunt(&project, "hip", 100).with(&faulty).run().exits(1).prints("NEW   found/mismatch_bitwise-16.kdl");
    let found = text(&project, "mismatch_bitwise-16.kdl");
    assert!(found.starts_with("// `u16(a ^ "), "{found}");
    assert!(found.contains("check \"control: with the optimiser off\"") && found.lines().count() < 32, "{found}");
    assert_genuine(&project, &project.gpuspec(["run", "found", "--device", "hip", "--no-cache"]).with(&faulty).run());
    let sound = StandIn::new("gfx942");
    project.gpuspec(["run", "found", "--device", "hip", "--no-cache"]).with(&sound).run().all_passed(2);

    let again = hunt(&project, "hip", 100).args(["--known", "found"]).with(&faulty).run();
    again.exits(0).prints("KNOWN mismatch bitwise:16").prints("0 new kinds");

    // A kind whose spec passes here hides nothing, and nothing that was found earlier is overwritten.
    project.write("mended.kdl", "// kind: mismatch bitwise:16\ncheck c { buffer x u8 1 fill=1; expect x 1; }");
    hunt(&project, "hip", 100).args(["--known", "mended.kdl"]).with(&faulty).run().exits(1);
    assert_eq!(specs(&project), ["mismatch_bitwise-16.kdl", "mismatch_bitwise-16_2.kdl"]);
}

fn a_compiler_that_crashes_is_a_finding_and_the_hunt_goes_on() {
    let (project, faulty) = (Project::new(), rewriting(" ^ ", " _Pragma(\"clang __debug llvm_fatal_error\") ^ "));
    let run = hunt(&project, "hip", 40).with(&faulty).run();
    run.exits(1).prints("NEW   found/crash_bitwise-16.kdl").prints("the compiler crashed");
    run.prints("\n40 programs in");
    assert_genuine(&project, &project.gpuspec(["run", "found", "--device", "hip"]).with(&faulty).run());
}

fn a_compiler_that_hangs_is_a_finding() {
    let project = Project::new();
    assert!(Command::new("mkfifo").arg(project.path("endless")).status().unwrap().success());
    let faulty = rewriting("void program(", &format!("\n#include {:?}\nvoid program(", project.path("endless")));
    let run = hunt(&project, "hip", 1).args(["--timeout", "1"]).with(&faulty).run();
    run.exits(1).prints("NEW   found/timeout.kdl").prints("`a`: the kernel `program`: the compiler was not done");
}

fn a_function_that_the_compiler_lacks_is_no_finding() {
    let project = Project::new();
    let run = hunt(&project, "hip", 40).with(&rewriting(" ^ ", " ^ __newer() ^ ")).run();
    run.exits(0).prints("with a function that the compiler lacks").prints("0 failed; 0 new kinds");
    assert!(specs(&project).is_empty());
    let lacks_all = rewriting("const int k =", "__newer(); const int k =");
    hunt(&project, "hip", 2).with(&lacks_all).run().exits(3).prints("no program gave a result").prints(", 0 a second");
}

fn a_fault_that_needs_several_programs_is_kept_too() {
    // It spoils the second row of every kernel, and a program that is alone has the first.
    let (project, faulty) = (Project::new(), rewriting("(out + k)[64] =", "(out + k)[64] = 1; (void)(bool)"));
    hunt(&project, "hip", 4).with(&faulty).run().exits(1).prints("2 programs fail in one kernel, and none does alone");
    assert_eq!(specs(&project), ["mismatch_together.kdl"]);
    assert_genuine(&project, &project.gpuspec(["run", "found", "--device", "hip"]).with(&faulty).run());
}

fn a_fault_that_does_not_come_again_fails_the_hunt() {
    let project = Project::new();
    let once = StandIn::new("gfx942").fault(Fault::Nothing, "hipModuleLaunchKernel").at_call(1);
    hunt(&project, "hip", 1).with(&once).run().exits(1).prints("FLAKY 1 kernel failed once");
    assert!(specs(&project).is_empty());
}

/// The stand-in loads CUDA's kernels and runs none, so every program is wrong, and one that NVRTC refused would be a
/// kind of its own.
fn nvrtc_compiles_every_program_and_a_launch_that_does_nothing_is_found() {
    let (project, idle) = (Project::new(), StandIn::new("gfx942").with_cuda().set("STAND_IN_REPORT", "none"));
    hunt(&project, "cuda", 3000).with(&idle).run().exits(1).prints("3000 failed; 1 new kind");
    assert_eq!(specs(&project), ["mismatch.kdl"]);
}

fn nagas_faults_are_found_and_the_suites_know_them() {
    let project = Project::new();
    hunt(&project, "wgpu", 600).with_lavapipe().run().exits(1).prints("found/mismatch_convert-32.kdl");
    assert_genuine(&project, &project.gpuspec(["run", "found", "--device", "wgpu"]).with_lavapipe().run());
    hunt(&project, "wgpu", 600)
        .args(["--known", KNOWN])
        .with_lavapipe()
        .run()
        .exits(0)
        .prints("KNOWN mismatch convert:32");
}

fn whatever_is_found_on_cuda_is_genuine() {
    let project = Project::new();
    let run = hunt(&project, "cuda", 50_000).patiently();
    if run.code != Some(0) {
        assert_genuine(&project, &project.gpuspec(["run", "found", "--device", "cuda"]).run());
    }
}

fn formulas_are_right_on_the_cpu() {
    let project = Project::new();
    hunt(&project, "cpu", 5000).run().exits(0).prints("hunting with formula on cpu:0").prints("5000 programs in");
}

fn an_interrupted_hunt_says_what_it_has_done() {
    let project = Project::new();
    let running = project.gpuspec(["hunt", "--out", "found", "--device", "cpu", "--for", "1h"]).spawn();
    while !project.path("found").exists() {
        std::thread::sleep(std::time::Duration::from_millis(10));
    }
    signal("INT", running.child.id());
    running.wait().exits(130).prints("0 new kinds");
}

fn wrong_options_are_refused() {
    let project = Project::new().file("file", "").file("odd.kdl", "// kind: wrong\ncheck c { assert #true; }");
    hunt(&project, "cpu", 1).args(["--language", "wgsl"]).run().exits(2).prints("cpu:0 runs no WGSL");
    hunt(&project, "all", 1).run().exits(2).prints("a hunt takes one device");
    hunt(&project, "cpu", 1).args(["--for", "5s"]).run().exits(2).prints("cannot be used with");
    hunt(&project, "cpu", 1).args(["--known", "absent"]).run().exits(2).prints("cannot read absent");
    hunt(&project, "cpu", 1).args(["--known", "odd.kdl"]).run().exits(2).prints("odd.kdl:1:1");
    project.gpuspec(["hunt", "--out", "found", "--for", "60"]).run().exits(2).prints("as 90s, 10m or 4h");
    project.gpuspec(["hunt", "--out", "file/found", "--device", "cpu"]).run().exits(4).prints("cannot make the folder");
}
