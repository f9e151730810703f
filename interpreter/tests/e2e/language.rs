//! Specs whose right verdict is known, and files that must be accepted or refused.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::support::{Outcome, Project, Test, tests};

pub fn tests() -> Vec<Test> {
    tests![
        verdicts_on_cpu: [],
        verdicts_on_lavapipe: [Lavapipe],
        accepted_inputs_pass: [],
        refused_inputs_give_their_hints: [],
        paths_may_hold_spaces_and_accents: [],
        an_assertion_on_values_from_the_device_tests_it: [],
        set_and_seed_change_what_runs: [],
        a_timeout_is_covered_only_by_name: [],
        limits_are_refused_in_little_memory: [],
        what_is_within_the_limits_runs: [],
    ]
}

fn sample(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("interpreter/tests").join(path)
}

fn run_verdicts(device: &str) -> Outcome {
    let project = Project::new();
    let run = project.gpuspec(["run", "--device", device]).args([sample("inputs/verdicts.kdl"), sample("verdicts")]);
    let outcome = if device == "wgpu" { run.with_lavapipe().run() } else { run.run() };
    assert!(outcome.results().len() > 130, "{outcome}");
    outcome.all_as_named(outcome.results().len());
    outcome
}

fn verdicts_on_cpu() {
    run_verdicts("cpu").exits(2);
}

fn verdicts_on_lavapipe() {
    run_verdicts("wgpu").exits(2);
}

fn accepted_inputs_pass() {
    for file in fs::read_dir(sample("inputs/accepted")).unwrap() {
        Project::new().gpuspec(["run", "--device", "cpu"]).args([file.unwrap().path()]).run().all_passed(1);
    }
}

/// A sample's first line quotes its hint.
fn refused_inputs_give_their_hints() {
    for file in fs::read_dir(sample("inputs/refused")).unwrap() {
        let path = file.unwrap().path();
        let text = fs::read_to_string(&path).unwrap();
        let hint = text.lines().next().unwrap().split_once(": ").unwrap().1.trim().trim_end_matches('.');
        for command in [&["run", "--device", "cpu"][..], &["check"]] {
            let outcome = Project::new().gpuspec(command).args([&path]).run();
            outcome.exits(2);
            // The excerpt's own lines do not count.
            let said: String = outcome.stderr.lines().filter(|line| !line.contains('│')).collect();
            assert!(
                hint.split([';', '`']).all(|part| said.contains(part.trim().trim_start_matches("the "))),
                "expected `{hint}`\n{outcome}"
            );
            assert!(outcome.results().is_empty(), "{outcome}");
        }
    }
}

fn paths_may_hold_spaces_and_accents() {
    let project = Project::new()
        .file("mes tests/größe 1/für 2.kdl", "steps s { buffer x u8 1 fill=1; expect x 1; }")
        .file("mes tests/déjà vu/é.KDL", "let n 2\ninclude \"../größe 1/für {n}.kdl\"\ncheck \"ça va\" { do s; }")
        .file("mes tests/.hidden/x.kdl", "not a spec {");
    std::os::unix::fs::symlink("nowhere", project.path("mes tests/.#lock.kdl")).unwrap();
    project.gpuspec(["run", "mes tests", "--device", "cpu"]).run().all_passed(1).passed("déjà vu::é::ça va");
}

fn an_assertion_on_values_from_the_device_tests_it() {
    let spec = r#"
        check sound { buffer y f32 4; compute y 1; host error 4 fill="abs(got(y) - 1)"; assert "error[3] < 0.1"; }
        check other { skip "so that the first must count as a test of the device"; assert #true; }"#;
    Project::new().file("a.kdl", spec).gpuspec(["run", ".", "--device", "cpu"]).run().exits(0).passed("a::sound");
}

fn set_and_seed_change_what_runs() {
    let spec = "let want 1
        check set { each n 1 2; buffer x i32 1 fill=n; expect x want; }
        check seed { buffer x i32 1 fill=\"randint(0, 1 << 30)\"; expect x -1; }";
    let project = Project::new().file("a.kdl", spec);
    let run = |arguments: &[&str]| project.gpuspec(["run", "a.kdl", "--device", "cpu"]).args(arguments).run();
    run(&[]).passed("a::set[n=1]").failed("a::set[n=2]", "mismatch");
    run(&["--set", "want=2"]).failed("a::set[n=1]", "mismatch").passed("a::set[n=2]");
    run(&["--set", "n=3+4", "--set", "want=7", "--filter", "set"]).all_passed(1).passed("a::set[n=3+4]");
    run(&["--set", "wand=2"]).exits(2).prints("did you mean `want`?");
    let drawn = |seed: &str| run(&["--seed", seed]).result("a::seed")["mismatch"]["elements"][0]["got"].clone();
    assert!(drawn("1").is_string() && drawn("1") == drawn("1") && drawn("1") != drawn("2"));
}

fn a_timeout_is_covered_only_by_name() {
    let spec = "timeout 0.05
        steps hang { buffer x i64 1; compute x \"sum(k in 0..1 << 50, k)\"; expect x 0; }
        check unnamed { xfail reason=known; do hang; }
        check named { xfail reason=known kind=timeout; do hang; }";
    let outcome = Project::new().file("a.kdl", spec).gpuspec(["run", "a.kdl", "--device", "cpu"]).run();
    outcome.exits(1).failed("a::unnamed", "timeout").has("a::named", "status", "xfailed");
}

fn limits_are_refused_in_little_memory() {
    let check = |steps: &str| format!("check c {{ buffer x i32 1 fill=1; {steps}; expect x 1; }}\n");
    let each = |name: &str| format!("each {name} 0 1 2 3 4 5 6 7 8 9");
    let doubling: String = (0..40).map(|k| format!("steps s{k} {{ do s{0}; do s{0}; }}\n", k + 1)).collect();
    let chain: String = (0..70).map(|k| format!("steps s{k} {{ do s{}; }}\n", k + 1)).collect();
    let long_sum = vec![format!("({})", ["x"; 100].join("+")); 100].join("+");
    for (spec, words) in [
        (" ".repeat((4 << 20) + 1), "limit of 4 MiB"),
        ("if cpu {".repeat(65) + &"}".repeat(65), "64 levels"),
        (check(&["a", "b", "c", "d", "e", "f", "g", "h", "j"].map(each).join("; ")), "100,000 trials"),
        (check("repeat 1e18 { sync; }"), "100,000 steps"),
        (doubling + "steps s40 { sync; }\n" + &check("do s0"), "100,000 steps"),
        (chain + "steps s70 { sync; }\n" + &check("do s0"), "limit of 64"),
        (check(&format!("repeat 9000 {{ write x \"{long_sum}\"; }}")), "1,000,000 terms"),
        (check(&format!("write x \"{}1{}\"", "(".repeat(100_000), ")".repeat(100_000))), "128 levels"),
        (check(&format!("write x \"{}\"", ["1"; 100_000].join("+"))), "256 operations"),
        (check("let n \"sum(a in 0..1e9, sum(b in 0..1e9, 1))\""), "10,000,000 terms"),
        ("steps a { do b; }\nsteps b { do a; }\n".to_owned() + &check("do a"), "a → b → a"),
        ("include \"./a.kdl\"\n".to_owned() + &check("sync"), "includes itself"),
    ] {
        let project = Project::new().file("a.kdl", spec);
        // Stacks count towards the cap though they are never touched, so their number is fixed and their 80 MiB added.
        let output = Command::new("sh")
            .args(["-c", "ulimit -d 280000 && exec \"$0\" check a.kdl", env!("CARGO_BIN_EXE_gpuspec")])
            .env("RAYON_NUM_THREADS", "2")
            .current_dir(project.path(""))
            .output()
            .unwrap();
        let said = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.code() == Some(2) && said.contains(words), "{words}: {}\n{said}", output.status);
    }
}

fn what_is_within_the_limits_runs() {
    let deep = format!("{}x{}", "abs(".repeat(120), ")".repeat(120));
    let spec = format!(
        "check deep {{ buffer x i32 9000 fill=-1; {} compute x \"{deep}\"; {} expect x \"{deep} * reference(x)\"; }}
        check doubled {{
            if gfx900
            buffer x u8 \"1 << 35\" fill=1
            repeat 35 as=k {{ copy \"x[0..1 << k]\" \"x[1 << k..2 << k]\"; }}
            expect x 1
        }}",
        "if cpu {".repeat(60),
        "};".repeat(60),
    );
    let outcome = Project::new().file("a.kdl", spec).gpuspec(["run", "a.kdl", "--device", "cpu"]).run();
    outcome.exits(0).passed("a::deep").skipped("a::doubled", "gfx900");
}
