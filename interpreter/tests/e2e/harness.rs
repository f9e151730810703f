//! `gpuspec::harness!`, as another crate has it. This binary plays that crate's test when a variable tells it to.

use std::fs;

use crate::support::{Invocation, Project, Test, tests};

pub const VARIABLE: &str = "E2E_AS_HARNESS";

mod another_crate {
    gpuspec::harness!();

    pub fn run() -> std::process::ExitCode {
        main()
    }
}
pub use another_crate::run as play;

pub fn tests() -> Vec<Test> {
    tests![
        each_trial_is_a_test_and_a_skip_is_ignored_with_its_reason: [],
        a_filter_runs_only_its_trials_and_a_wrong_value_fails_them: [],
        options_come_from_variables: [],
        a_wrong_spec_or_no_spec_fails: [],
        a_missing_device_fails: [],
        nextest_lists_a_guarded_check_as_ignored: [],
        nextest_never_takes_a_skip_for_a_pass: [],
        nextest_runs_the_trial_that_it_listed: [],
        one_trial_reads_only_its_own_file: [],
        cargo_bench_holds_a_rate_to_its_floor: [],
        a_snapshot_notices_a_check_that_turns_into_a_skip: [],
    ]
}

const MATRIX: &str = r#"
check "product" {
    each n 1 3
    buffer a f32 n n fill=2
    buffer c f32 n n
    launch matmul a a c
    expect c "4 * n"
}"#;
const GUARDED: &str = r#"check "fnuz" { if gfx942 reason="only it has fnuz"; buffer x u8 1 fill=1; expect x 1; }"#;

fn package() -> Project {
    Project::new().file("specs/matrix/square.kdl", MATRIX).file("specs/chips.kdl", GUARDED)
}

fn cargo_test(package: &Project, arguments: &[&str]) -> Invocation {
    let invocation = package.program(std::env::current_exe().unwrap(), arguments);
    invocation.env(VARIABLE, "1").env("GPUSPEC_DEVICE", "cpu").env("INSTA_WORKSPACE_ROOT", package.path(""))
}

fn each_trial_is_a_test_and_a_skip_is_ignored_with_its_reason() {
    let outcome = cargo_test(&package(), &[]).run();
    outcome.exits(0).prints("2 passed; 0 failed; 1 ignored").prints("matrix::square::product[n=3] ... ok");
    outcome.prints("ignored (only it has fnuz: `if gfx942` does not hold on cpu)").prints("no GPU is tested");
}

fn a_filter_runs_only_its_trials_and_a_wrong_value_fails_them() {
    let package = package();
    cargo_test(&package, &["matrix"]).run().exits(0).prints("2 passed; 0 failed; 0 ignored; 0 measured; 1 filtered");
    package.write("specs/matrix/square.kdl", MATRIX.replace("4 * n", "i == 8 ? 13 : 4 * n"));
    let outcome = cargo_test(&package, &["matrix"]).run();
    outcome.exits(1).prints("1 passed; 1 failed").prints("1 of 9 elements of `c` is wrong");
    outcome.prints("repeat: gpuspec run specs --device cpu:0 --exact --filter 'matrix::square::product[n=3]'");
}

fn options_come_from_variables() {
    let package = package();
    let invocation = cargo_test(&package, &["matrix"]).env("GPUSPEC_SET", "n=5").env("GPUSPEC_JSON", "out.json");
    invocation.env("GPUSPEC_SEED", "7").run().exits(0).prints("product[n=5] ... ok").prints("1 passed");
    let report: serde_json::Value = serde_json::from_slice(&fs::read(package.path("out.json")).unwrap()).unwrap();
    assert_eq!((&report["seed"], &report["results"][0]["status"]), (&7.into(), &"passed".into()));
    cargo_test(&package, &[]).env("GPUSPEC_DEVICE", "cdua").run().exits(2).prints("write cuda, hip, wgpu or cpu");
}

fn a_wrong_spec_or_no_spec_fails() {
    let wrong = package().file("specs/wrong.kdl", "check c { bufer x u8 1; }");
    cargo_test(&wrong, &[]).run().exits(2).prints("did you mean `buffer`");
    cargo_test(&Project::new().file("specs/notes.txt", ""), &[]).run().exits(3).prints("holds no .kdl file");
}

fn a_missing_device_fails() {
    cargo_test(&package(), &[]).env("GPUSPEC_DEVICE", "cpu:1").run().exits(3).prints("there is no cpu:1");
}

fn nextest_lists_a_guarded_check_as_ignored() {
    let list = |more: &[&str]| {
        cargo_test(&package(), &["--list", "--format", "terse"]).args(more).env("NEXTEST", "1").run().stdout
    };
    assert_eq!(
        list(&[]),
        "chips::fnuz: test\nmatrix::square::product[n=1]: test\nmatrix::square::product[n=3]: test\n"
    );
    assert_eq!(list(&["--ignored"]), "chips::fnuz: test\n");
}

fn nextest_never_takes_a_skip_for_a_pass() {
    let package = package();
    let run = |more: &[&str]| cargo_test(&package, &["--exact", "chips::fnuz"]).args(more).env("NEXTEST", "1").run();
    run(&[]).exits(1).prints("only it has fnuz");
    run(&["--ignored"]).exits(1).prints("only it has fnuz");
}

fn nextest_runs_the_trial_that_it_listed() {
    for (variable, value) in [("GPUSPEC_PICK", "2"), ("GPUSPEC_SHARD", "2/3")] {
        let package = package();
        let run = |arguments: &[&str]| cargo_test(&package, arguments).env("NEXTEST", "1").env(variable, value).run();
        let listed = run(&["--list", "--format", "terse"]).stdout;
        let name = listed.strip_suffix(": test\n").unwrap();
        run(&["--exact", name]).exits(0).prints("1 passed");
    }
}

fn one_trial_reads_only_its_own_file() {
    let package = package().file("specs/broken.kdl", "check {{{");
    cargo_test(&package, &["--exact", "matrix::square::product[n=1]"]).run().exits(0).prints("1 passed");
    cargo_test(&package, &["matrix"]).run().exits(2).prints("broken.kdl");
}

fn cargo_bench_holds_a_rate_to_its_floor() {
    let spec = r#"check rate { buffer x u8 64; bench bytes=64 at-least=1e18 { memset x 1; }; expect x 1; }"#;
    let package = Project::new().file("specs/a.kdl", spec);
    cargo_test(&package, &[]).run().exits(0).prints("1 passed");
    cargo_test(&package, &["--bench"]).run().exits(1).prints("is below the floor");
}

fn a_snapshot_notices_a_check_that_turns_into_a_skip() {
    let package = package();
    let snapshot = package.path("snapshots/specs/cpu/matrix__square.snap");
    cargo_test(&package, &[]).run().exits(0);
    assert!(!snapshot.exists(), "a snapshot is made only when insta is asked for one");
    cargo_test(&package, &[]).env("INSTA_UPDATE", "always").run().exits(0);
    assert!(fs::read_to_string(&snapshot).unwrap().contains("passed matrix::square::product[n=3]"));
    cargo_test(&package, &[]).run().exits(0);
    package.write("specs/matrix/square.kdl", format!("if gpu\n{MATRIX}"));
    cargo_test(&package, &[]).env("INSTA_UPDATE", "new").run().exits(1).prints("skipped matrix::square::product[n=3]");
    assert!(snapshot.with_extension("snap.new").exists(), "`cargo insta review` has nothing to show");
    fs::rename(package.path("snapshots/specs/cpu"), package.path("snapshots/specs/cuda-sm_90")).unwrap();
    cargo_test(&package, &[]).run().exits(0).prints("no snapshots were compared");
}
