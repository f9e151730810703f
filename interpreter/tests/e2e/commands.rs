//! The commands and options that choose what runs, and where.

use std::fs::{self, File};
use std::time::Duration;

use crate::support::{Project, StandIn, Test, tests};

pub fn tests() -> Vec<Test> {
    tests![
        the_smoke_checks_need_no_files: [],
        trials_are_chosen_by_name_and_tag: [],
        choosing_nothing_or_skipping_everything_is_no_pass: [],
        a_missing_device_is_one_line_and_no_fallback: [],
        the_default_device_is_the_machines_gpu: [StandIn],
        a_gpu_that_does_not_start_is_no_reason_for_another_device: [StandIn],
        all_is_every_device_that_is_listed: [Lavapipe],
        a_guard_is_skipped_here_and_shown_to_run_on_its_chip: [],
        an_unknown_target_is_an_error_only_under_strict: [],
        the_repeat_line_repeats: [],
        a_new_spec_passes_and_overwrites_nothing: [Lavapipe],
        the_lists_list: [],
        the_steps_say_what_the_device_compares: [],
        a_bench_is_timed_only_when_asked_and_its_steps_count_once: [],
        a_rate_below_its_floor_is_slow: [],
        a_bench_waits_until_it_has_the_device_alone: [],
    ]
}

const SUITE: &str = r#"
check "small" { tags quick; each n 1 2; buffer x u8 n fill=n; expect x n; }
check "small change" { buffer x u8 1 fill=1; expect x 1; }
check "for gfx942" { if gfx942; buffer x u8 1 fill=1; expect x 1; }
"#;

fn suite() -> Project {
    Project::new().file("suite/a/b.kdl", SUITE)
}

fn the_smoke_checks_need_no_files() {
    let outcome = Project::new().gpuspec(["run", "--device", "cpu"]).run();
    outcome.exits(0).prints("no GPU was tested");
    let listed = |more: &[&str]| Project::new().gpuspec(["list"]).args(more).run().stdout.lines().count();
    assert_eq!(outcome.results().len(), listed(&["--tag", "smoke"]));
    assert!(listed(&["--tag", "smoke,full"]) > listed(&[]));
}

fn trials_are_chosen_by_name_and_tag() {
    let list = |more: &[&str]| suite().gpuspec(["list", "suite"]).args(more).run().stdout;
    assert_eq!(list(&["--filter", "small"]), "a::b::small[n=1]\na::b::small[n=2]\na::b::small change\n");
    assert_eq!(list(&["--filter", "small", "--skip", "n="]), "a::b::small change\n");
    assert_eq!(list(&["--exact", "--filter", "a::b::small[n=2]", "--filter", "a::b::small"]), "a::b::small[n=2]\n");
    assert_eq!(list(&["--tag", "quick", "--set", "n=1 << 3"]), "a::b::small[n=1 << 3]\n");
    assert_eq!(suite().gpuspec(["list", "suite/a/b.kdl", "--filter", "change"]).run().stdout, "b::small change\n");
}

fn choosing_nothing_or_skipping_everything_is_no_pass() {
    let run = |more: &[&str]| suite().gpuspec(["run", "suite", "--device", "cpu"]).args(more).run();
    run(&["--filter", "large"]).exits(3).prints("none of the 4 trials was chosen");
    run(&["--tag", "qiuck"]).exits(3).prints("their tags are quick");
    run(&["--filter", "gfx942"]).exits(3).prints("every check was skipped");
    run(&["--set", "m=1"]).exits(2).prints("no `let`, `each` or `cases` has the name `m`");
    run(&["nowhere"]).exits(2).prints("cannot read nowhere");
}

fn a_missing_device_is_one_line_and_no_fallback() {
    for device in ["cuda:99", "hip:99", "wgpu:99"] {
        let outcome = suite().gpuspec(["run", "suite", "--device", device]).env("RUST_BACKTRACE", "1").run();
        outcome.exits(3).prints("`gpuspec doctor`").has("a::b::small change", "status", "not-run");
        assert_eq!((outcome.stdout.lines().count(), outcome.stderr.lines().count()), (0, 1), "{outcome}");
    }
}

fn the_default_device_is_the_machines_gpu() {
    let stand_in = StandIn::new("gfx942");
    let outcome = suite().gpuspec(["run", "suite"]).with(&stand_in).run();
    // Where these tests run beside an NVIDIA GPU, that comes first.
    assert!(["hip:0", "cuda:0"].contains(&outcome.exits(0).report["devices"][0]["id"].as_str().unwrap()), "{outcome}");
}

fn a_gpu_that_does_not_start_is_no_reason_for_another_device() {
    let stand_in = StandIn::new("gfx942").fault(crate::support::Fault::Abort, "hipGetDeviceCount");
    let outcome = suite().gpuspec(["run", "suite"]).with(&stand_in).env("CUDA_VISIBLE_DEVICES", "").run();
    assert!(outcome.exits(3).prints("`gpuspec doctor`").results().is_empty(), "{outcome}");
}

fn all_is_every_device_that_is_listed() {
    let project = suite();
    let listed = project.gpuspec(["devices"]).with_lavapipe().run().stdout;
    let mut listed: Vec<&str> = listed.lines().filter_map(|line| line.split(' ').next()).collect();
    listed.retain(|id| id.contains(':'));
    let outcome = project.gpuspec(["run", "suite", "--device", "all", "--device", "cpu"]).with_lavapipe().run();
    let ran: Vec<&str> = outcome.exits(0).report["devices"]
        .as_array()
        .unwrap()
        .iter()
        .filter_map(|device| device["id"].as_str())
        .collect();
    assert!(ran == listed && ran.ends_with(&["wgpu:0", "cpu:0"]), "{outcome}");
    assert_eq!(outcome.results().len(), 4 * ran.len());
}

fn a_guard_is_skipped_here_and_shown_to_run_on_its_chip() {
    let project = suite();
    project
        .gpuspec(["run", "suite", "--device", "cpu"])
        .run()
        .exits(0)
        .skipped("a::b::for gfx942", "`if gfx942` does not hold on cpu");
    let outcome = project.gpuspec(["check", "suite", "--target", "gfx942", "--target", "sm_90"]).run();
    outcome.exits(0).prints("RUN   a::b::for gfx942  (gfx942)").prints("gfx942: 4 would run, 0 would be skipped");
    outcome.prints("SKIP  a::b::for gfx942  (sm_90)  `if gfx942` does not hold on cuda sm_90");
    project.gpuspec(["check", "suite", "--target", "voodoo"]).run().exits(2).prints("voodoo");
}

fn an_unknown_target_is_an_error_only_under_strict() {
    let project = Project::new().file("a.kdl", SUITE.replace("if gfx942", "if gfx1399"));
    for command in [&["check", "a.kdl"][..], &["run", "a.kdl", "--device", "cpu"]] {
        project.gpuspec(command).run().exits(0).prints("`gfx1399` is no target that gpuspec knows");
        project.gpuspec(command).args(["--strict"]).run().exits(2);
    }
}

fn the_repeat_line_repeats() {
    let spec = r#"let n 4
        check "it's $HOME; `odd`" { buffer x u32 n fill="randint(0, 1 << 30)"; expect x 0; }"#;
    let project = Project::new().file("my specs/a.kdl", spec);
    let first = project.gpuspec(["run", "my specs", "--device", "cpu", "--seed", "9", "--set", "n=2 + 1"]).run();
    let first = &first.exits(1).results()[0];
    let words = shlex::split(first["repeat"].as_str().unwrap()).unwrap();
    let again = project.gpuspec(&words[1..]).run();
    assert_eq!(again.exits(1).results()[0]["mismatch"], first["mismatch"]);
    assert_eq!(first["mismatch"]["judged"], 3);
}

fn a_new_spec_passes_and_overwrites_nothing() {
    let project = Project::new();
    project.gpuspec(["new", "checks/v1.2"]).run().exits(0).prints("gpuspec run checks/v1.2.kdl");
    project.gpuspec(["run", "checks", "--device", "wgpu"]).with_lavapipe().run().all_passed(6);
    project.write("checks/v1.2.kdl", "mine");
    project.gpuspec(["new", "checks/v1.2.kdl"]).run().exits(2).prints("is there already");
    assert_eq!(fs::read_to_string(project.path("checks/v1.2.kdl")).unwrap(), "mine");
}

fn the_steps_say_what_the_device_compares() {
    let spec = r#"check c {
        buffer x u32 8; compute x i; expect x "u32(i)" on=device
        buffer y f32 8; compute y "sin(f32(i))"; expect y "sin(f64(i))" on=device
    }"#;
    let outcome = Project::new().file("a.kdl", spec).gpuspec(["check", "a.kdl", "--target", "sm_90", "--steps"]).run();
    outcome.exits(0).prints(r#"expect y "sin(f64(i))" on=device"#);
    let marked: Vec<&str> = outcome.stdout.lines().filter(|line| line.ends_with("// the device compares")).collect();
    assert!(matches!(marked[..], [line] if line.contains("expect x")), "{outcome}");
}

fn the_lists_list() {
    let run = |arguments: &[&str]| Project::new().gpuspec(arguments).run();
    run(&["devices"]).exits(0).prints("cpu:0");
    run(&["kernels"]).exits(0).prints("conv2d x weight bias out stride=1 padding=0");
    run(&["targets"]).exits(0).prints("gfx1151").prints("sm_120");
    run(&["targets", "gfx7*"]).exits(2);
    for shell in ["bash", "zsh", "fish"] {
        run(&["completions", shell]).exits(0).prints("fail-fast");
    }
}

const COUNTER: &str = r#"
check "counter" {
    buffer x u32 1000 fill=5
    bench bytes=8000 flops=1000 {
        compute x "x + 1"
    }
    expect x 6
}"#;

fn a_bench_is_timed_only_when_asked_and_its_steps_count_once() {
    let project = Project::new().file("a.kdl", COUNTER);
    let run = |more: &[&str]| project.gpuspec(["run", "a.kdl", "--device", "cpu"]).args(more).run();
    assert!(run(&[]).all_passed(1).result("a::counter")["benches"].is_null());
    let timed = run(&["--bench"]);
    let bench = &timed.all_passed(1).prints("FLOP/s").result("a::counter")["benches"][0];
    let figure = |key: &str| bench[key].as_f64().unwrap();
    assert!(figure("line") == 4.0 && figure("samples") >= 5.0 && figure("spread") >= 0.0, "{bench}");
    assert_eq!(figure("bytes_per_second"), 8000.0 / figure("median"));
    assert_eq!(figure("flops_per_second"), 1000.0 / figure("median"));
    project.write("a.kdl", COUNTER.replace("x 6", "x 7"));
    run(&["--bench"]).exits(1).failed("a::counter", "mismatch");
}

fn a_rate_below_its_floor_is_slow() {
    let spec = r#"check rate { cases { low floor=1; high floor=1e18; }; buffer x u8 64; bench bytes=64 at-least=floor { write x i; }; }"#;
    let project = Project::new().file("a.kdl", spec);
    let run = |more: &[&str]| project.gpuspec(["run", "a.kdl", "--device", "cpu"]).args(more).run();
    run(&[]).exits(3).skipped("a::rate[high]", "needs `--bench`");
    let timed = run(&["--bench"]);
    assert_eq!(
        timed.exits(1).passed("a::rate[low]").failed("a::rate[high]", "slow").result("a::rate[high]")["benches"][0]["at_least"],
        1e18
    );
}

fn a_bench_waits_until_it_has_the_device_alone() {
    let project = Project::new().file("a.kdl", COUNTER);
    let run =
        |more: &[&str]| project.gpuspec(["run", "a.kdl", "--device", "cpu"]).args(more).env("TMPDIR", project.path(""));
    // As another run holds it during an ordinary check.
    let (lock, gate) = (
        File::create(project.path("gpuspec-host.lock")).unwrap(),
        File::create(project.path("gpuspec-host.gate")).unwrap(),
    );
    lock.lock_shared().unwrap();
    run(&[]).run().all_passed(1);
    let mut bench = run(&["--bench"]).spawn();
    // It holds the gate for as long as it waits.
    while gate.try_lock().is_ok() {
        gate.unlock().unwrap();
        assert!(bench.child.try_wait().unwrap().is_none(), "the bench ran beside another check");
        std::thread::sleep(Duration::from_millis(10));
    }
    lock.unlock().unwrap();
    bench.wait().all_passed(1);
}
