//! What a failure says beside its verdict.

use serde_json::{Value, json};

use crate::reports::suite::{PASSES, project, read, run, wait_for};
use crate::support::{Fault, Outcome, Project, StandIn, Test, signal, tests};

pub fn tests() -> Vec<Test> {
    tests![
        a_failure_names_its_round_its_callers_and_its_writer: [],
        a_kernel_that_only_reads_is_not_the_writer: [StandIn],
        indexed_inputs_and_a_pattern_are_shown: [],
        showing_an_input_changes_no_verdict: [],
        a_pattern_claims_nothing_of_elements_that_were_not_judged: [],
        poison_is_named_and_counted: [],
        a_pass_records_its_worst_error: [],
        a_failure_that_needs_earlier_trials_repeats_with_them: [StandIn],
        a_hung_copy_is_not_blamed_on_a_kernel: [StandIn],
        a_suspended_run_does_not_time_out: [],
        a_long_compilation_shows_progress: [Hiprtc],
        reports_say_which_error_stopped_the_run: [],
    ]
}

fn notes<'a>(outcome: &'a Outcome, name: &str) -> &'a Value {
    &outcome.result(name)["notes"]
}

fn a_failure_names_its_round_its_callers_and_its_writer() {
    let spec = r#"steps s { buffer y i32 4; compute y "k == 37 ? 0 : k"; expect y v; }
check loop { repeat 100 as=k { do s v=k; }; }
check parts { buffer x u8 9 fill=0; repeat 3 { memset "x[..4]" 1; }; memset "x[4..]" 2; expect x 2; }
check nothing { buffer x u32 9; assert "got(x)[2] == 1"; }
check nested { buffer x u8 6
    repeat 3 as=r { repeat 2 as=j { memset "x[2 * r + j..2 * r + j + 1]" 1; }; }; assert "got(x)[2] == 5"; }"#;
    let outcome = run(&project(&[spec]), "");
    let expected = json!([
        "in `do s v=k` at a.kdl:2",
        "in `repeat 100 as=k` at a.kdl:2, with k=37",
        "the last step to write `y[0]` is `compute y \"k == 37 ? 0 : k\"` at a.kdl:1, with k=37",
    ]);
    assert_eq!(*notes(outcome.prints("  note: in `repeat 100 as=k` at a.kdl:2, with k=37\n"), "a::loop"), expected);
    let expected = "the last step to write `x[0]` is `memset \"x[..4]\" 1` at a.kdl:3, in round 3 of 3";
    assert_eq!(*notes(&outcome, "a::parts"), json!([expected]));
    assert_eq!(*notes(&outcome, "a::nothing"), json!(["no step writes `x[2]` after `buffer x u32 9` at a.kdl:4"]));
    let expected =
        "the last step to write `x[2]` is `memset \"x[2 * r + j..2 * r + j + 1]\" 1` at a.kdl:6, with j=0, with r=1";
    assert_eq!(*notes(&outcome, "a::nested"), json!([expected]));
    // An error in the spec does so too, whether planning finds it or a look at the values does.
    for step in [r#"memset "x[k..k + 1]" 1"#, r#"write x "x[k]""#] {
        let spec = format!("check c {{ buffer x u8 4 fill=1; repeat 9 as=k {{ {step}; }}; expect x 1; }}");
        run(&project(&[&spec]), "").exits(2).prints("note: in `repeat 9 as=k` at a.kdl:1, with k=4");
    }
}

fn a_kernel_that_only_reads_is_not_the_writer() {
    let spec = r##"kernel k { cpp #"__global__ void k(const int* x, int* y) { *y = *x; }"#; }
check c { buffer x i32 1 fill=1; buffer y i32 1; launch k x y grid=1 block=1; expect x 2; }"##;
    let outcome = project(&[spec]).gpuspec(["run", "a.kdl", "--device", "hip"]).with(&StandIn::new("gfx942")).run();
    assert_eq!(
        *notes(&outcome, "a::c"),
        json!(["the last step to write `x[0]` is `buffer x i32 1 fill=1` at a.kdl:2"])
    );
}

fn indexed_inputs_and_a_pattern_are_shown() {
    let spec = r#"check strided {
        buffer x i32 2000 fill="10 * i"; buffer y i32 1000
        compute y "x[2 * i] + (i % 32 == 5 ? 0 : 1)"
        expect y "x[2 * i] + 1 + (i > 5 ? 0 * x[i - 6] : 0) + 0 * sum(k in 0..2, x[k])"
    }
    check tile {
        buffer m f32 128 96 fill="i0 / 16 == 5 && i1 / 16 == 3 ? 0 : 1"; buffer v f32 96 fill=1
        expect m "v[i1]"
    }"#;
    let outcome = run(&project(&[spec]), "");
    let mismatch = &outcome.result("a::strided")["mismatch"];
    let inputs = [&mismatch["inputs"], &mismatch["elements"][0]["inputs"], &mismatch["elements"][1]["inputs"]];
    assert_eq!(json!(inputs), json!([["x[…]", "x[…]"], ["[10] 100", "-"], ["[74] 740", "[31] 310"]]));
    outcome.prints("note: the wrong elements are every 32nd, from 5 to 997");
    outcome.prints("note: the wrong elements are rows 80 to 95 of columns 48 to 63, and all hold 0.0");
}

fn showing_an_input_changes_no_verdict() {
    let spec = r#"check c {
        each allowed 0 2
        buffer x u32 8; memset "x[..4]" 0
        buffer y u32 8 fill="i == 2 || i == 6 ? 9 : 0"
        expect y "(i < 4 ? got(x)[i] : 0) + sum(k in 0..(i < 4 ? 1 : 0), got(x)[i / 1])" abs=1 outliers=allowed
    }"#;
    let outcome = run(&project(&[spec]), "");
    outcome.failed("a::c[allowed=0]", "mismatch").passed("a::c[allowed=2]");
    let elements = &outcome.result("a::c[allowed=0]")["mismatch"]["elements"];
    assert_eq!(json!([elements[0]["inputs"], elements[1]["inputs"]]), json!([["0"], ["-"]]));
}

fn a_pattern_claims_nothing_of_elements_that_were_not_judged() {
    let spec = r#"check sample { buffer x u32 100000 fill="i >= 90000 ? i : 1"; expect x 1 sample=100; }
    check rectangle { buffer m u32 64 64 fill="randint(0, 3)"; expect "m[0..64, 0..8]" 1; }"#;
    let outcome = run(&project(&[spec]), "");
    outcome.prints("note: the wrong elements of the sample all lie from 9").failed("a::rectangle", "mismatch");
    assert_eq!(outcome.result("a::rectangle")["mismatch"]["pattern"], Value::Null);
}

fn poison_is_named_and_counted() {
    let spec = r#"check input { buffer x f32 8; buffer y f32 8; compute y "2 * x"; expect y 1; }
    check condition { buffer y f32 1000; compute "y[..768]" 1; expect y that="got(y) > 0"; }"#;
    let outcome = run(&project(&[spec]), "");
    outcome.failed("a::input", "mismatch").mentions("a::input", "help", "8 elements of `x` were never written");
    outcome.has("a::condition", "message", "232 of 1000 elements of `y` were never written");
}

fn a_pass_records_its_worst_error() {
    let spec = r#"check c {
        repeat 3 as=k { buffer x f64 5000 fill="i == 4100 && k == 1 ? 1.375 : 1.125"; expect x 1 abs=0.5; }
        buffer y f32 9 fill="i == 7 ? 50 : 1"; expect y 1 ulp=2 outliers=1
        expect "y[..7]" 1
    }"#;
    let outcome = run(&project(&[spec]), "");
    let worst =
        &outcome.all_passed(1).prints("worst error 3.75e-1, 75% of its tolerance").result("a::c")["worst_errors"];
    assert_eq!(
        json!([worst[0]["place"], worst[0]["share"], worst[0]["element"]["index"]]),
        json!(["a.kdl:2", 0.75, 4100])
    );
    assert_eq!(worst[1], json!({ "place": "a.kdl:3", "buffer": "y", "share": 0.0, "element": null, "outliers": 1 }));
    assert_eq!(worst.get(2), None);
}

fn a_failure_that_needs_earlier_trials_repeats_with_them() {
    let spec = r#"check "left out" { buffer x u8 1 fill=1; expect x 1; }
        check leaks { buffer kept u64 1 memory=pageable; call hipMalloc kept (u64)"600 MiB"; expect kept that="got(kept) != 0"; }
        check wrong { buffer x u8 1 fill=1; expect x 2; }
        check large { buffer x u8 "600 MiB" memory=device; memset "x[..1]" 1; expect "x[..1]" 1; }"#;
    let (project, stand_in) = (project(&[spec]), StandIn::new("gfx942"));
    let outcome = project.gpuspec(["run", "a.kdl", "--device", "hip", "--skip", "left"]).with(&stand_in).run();
    outcome.failed("a::large", "allocation").prints("so it is flaky or depends on the 2 trials that ran before it");
    outcome.has("a::wrong", "repeat", "gpuspec run a.kdl --device hip:0 --exact --filter a::wrong");
    let repeat = "gpuspec run a.kdl --device hip:0 --jobs 1 --pick 2-4";
    outcome.has("a::large", "repeat", repeat);
    project.gpuspec(repeat.split(' ').skip(1)).with(&stand_in).run().failed("a::large", "allocation");
    run(&project, "--pick 5").exits(2).prints("these paths have 4");
    assert_eq!(project.gpuspec(["list", "--pick", "1-3"]).run().exits(0).stdout.lines().count(), 3);
}

fn a_hung_copy_is_not_blamed_on_a_kernel() {
    let hung = |before: &str| {
        let spec = format!(
            "check c {{ timeout 0.5; stream s; buffer x u8 4 fill=1; buffer y u8 4; {before}; copy x y stream=s; expect y 1; }}"
        );
        let stand_in = StandIn::new("gfx942").fault(Fault::Hang, "hipMemcpyDtoD*");
        project(&[&spec]).gpuspec(["run", "a.kdl", "--device", "hip", "--runtime", "driver"]).with(&stand_in).run()
    };
    hung("compute x 1").failed("a::c", "timeout").mentions("a::c", "help", "no kernel of the check's was running");
    hung("compute x 1 stream=s").failed("a::c", "timeout").mentions("a::c", "help", "a kernel that never ends");
}

/// Ctrl-Z stops the runner alone, and a scheduler stops its workers too.
fn a_suspended_run_does_not_time_out() {
    let spec =
        r#"check c { timeout 1; buffer x u32 65536 fill=0; sustain 4 as=n { compute x "x + 1"; }; expect x "n[0]"; }"#;
    let project = project(&[PASSES, spec]);
    let running =
        project.gpuspec(["run", "a.kdl", "--device", "cpu", "--json", "run.json", "--host-timeout", "1"]).spawn();
    let is_drafted = || std::fs::read_to_string(project.path("run.json")).is_ok_and(|it| it.contains("passed"));
    wait_for("the second check", || is_drafted().then_some(()));
    let runner = running.child.id().to_string();
    let threads = std::fs::read_dir(format!("/proc/{runner}/task")).unwrap().flatten();
    let workers = threads.filter_map(|thread| std::fs::read_to_string(thread.path().join("children")).ok());
    let all = format!("{runner} {}", Vec::from_iter(workers).join(" "));
    assert_ne!(all.trim(), runner);
    signal("STOP", &all);
    std::thread::sleep(std::time::Duration::from_millis(1500));
    signal("CONT", &all);
    running.wait().all_passed(2);
}

fn a_long_compilation_shows_progress() {
    let spec = r##"kernel k { cpp #"#include "slow.h""#; }
        check c { buffer x i32 1; launch k x grid=1 block=1; expect x 1; }"##;
    // The compiler waits for its header until the line has been seen.
    let project: Project = project(&[spec]);
    assert!(std::process::Command::new("mkfifo").arg(project.path("slow.h")).status().unwrap().success());
    let running = project.gpuspec(["check", "a.kdl", "--compile", "--target", "gfx942", "--no-cache"]).spawn();
    wait_for("a line of progress", || {
        running.stderr().contains("compiling for gfx942: 0 of 1 kernel done").then_some(())
    });
}

fn reports_say_which_error_stopped_the_run() {
    for (spec, options, words) in [
        ("check c {\n  bufer x u8 1\n}", "", "a.kdl:2: "),
        ("check c { buffer x u8 1 fill=1; expect x widht; }", "", "a.kdl:1: `widht` is not known here"),
        (PASSES, "--baseline none.json", "the baseline none.json cannot be read"),
    ] {
        let project = project(&[spec]);
        run(&project, &format!("--html run.html --junit run.xml {options}")).exits(2);
        assert!(
            ["run.html", "run.xml"].iter().all(|file| read(&project, file).contains(&format!("incomplete: {words}"))),
            "{words}"
        );
    }
}
