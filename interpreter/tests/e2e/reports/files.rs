//! What a run prints, and where its reports go.

use std::process::{Command, Stdio};

use regex::Regex;

use super::suite::{EVERY_FORMAT, FAILS, PASSES, SKIPS, project, read, report, run};
use crate::support::{Test, tests};

pub fn tests() -> Vec<Test> {
    tests![
        runs_read_as_in_their_snapshots: [],
        the_json_says_what_ran_the_checks: [],
        standard_output_carries_the_report_alone: [],
        a_full_disk_is_an_error_and_spares_the_other_reports: [],
        a_closed_pipe_is_an_error_and_spares_the_other_reports: [],
        bad_destinations_are_refused_before_the_run: [],
        a_hostile_name_stays_text: [],
    ]
}

fn runs_read_as_in_their_snapshots() {
    let time = Regex::new(r"[0-9.]+ (ns|µs|ms|s)\b").unwrap();
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/snapshots/report");
    for (name, checks, code) in [("run-passing", PASSES, 0), ("run-failing", FAILS, 1), ("run-skipped", SKIPS, 3)] {
        let outcome = run(&project(&[checks]), "");
        let processor = outcome.exits(code).report["devices"][0]["name"].as_str().unwrap();
        let text = (outcome.stderr.clone() + &outcome.stdout).replace(&format!("cpu:0 {processor}"), "cpu:0 [name]");
        let text = text.replace(std::env::consts::ARCH, "[arch]");
        insta::with_settings!({ snapshot_path => folder, prepend_module_to_snapshot => false, omit_expression => true }, {
            insta::assert_snapshot!(name, time.replace_all(&text, "[time]"));
        });
    }
}

fn the_json_says_what_ran_the_checks() {
    let json = run(&project(&[PASSES]), "--seed 18446744073709551615").report;
    assert!(json["format"] == 1 && json["complete"] == true && json["seed"] == u64::MAX, "{json}");
    assert!(json["gpuspec"] == env!("CARGO_PKG_VERSION") && json["devices"][0]["hardware"] == false, "{json}");
    assert_eq!(json["devices"][0]["host"], gethostname::gethostname().to_str().unwrap());
    chrono::DateTime::parse_from_rfc3339(json["started"].as_str().unwrap()).unwrap();
}

fn standard_output_carries_the_report_alone() {
    let project = project(&[PASSES, FAILS]);
    let outcome = run(&project, "--json -");
    assert!(outcome.exits(1).results().len() == 2 && outcome.stderr.contains("FAIL a::bad"), "{outcome}");
    let ocp = run(&project, "--ocp -").stdout;
    assert!(ocp.lines().all(|line| serde_json::from_str::<serde_json::Value>(line).is_ok()), "{ocp}");
    let junit = project.gpuspec(["run", "a.kdl", "--device", "cpu"]).env("GPUSPEC_JUNIT", "-").run().stdout;
    assert!(junit.starts_with("<?xml") && junit.trim_end().ends_with("</testsuites>"), "{junit}");
}

fn a_full_disk_is_an_error_and_spares_the_other_reports() {
    let project = project(&[PASSES]);
    let ran = run(&project, "--junit /dev/full --json run.json");
    for outcome in [ran, report(&project, "run.json --junit /dev/full --json again.json")] {
        outcome.exits(4).prints("cannot write the --junit report to /dev/full: No space left").passed("a::good");
    }
}

fn a_closed_pipe_is_an_error_and_spares_the_other_reports() {
    let project = project(&[PASSES]);
    for (arguments, file) in [
        ("run a.kdl --device cpu --html -", "0.json"),
        ("run a.kdl --device cpu", "1.json"),
        ("report 0.json --ocp -", "2.json"),
        ("report 0.json", "3.json"),
    ] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let mut command = Command::new(env!("CARGO_BIN_EXE_gpuspec"));
        command.args(arguments.split(' ')).args(["--json", file]).current_dir(project.path(""));
        let output = command.stdout(writer).stderr(Stdio::piped()).output().unwrap();
        let stderr = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.code() == Some(4) && stderr.contains("pipe"), "{arguments}: {output:?}");
        assert!(!stderr.contains("panicked") && read(&project, file).contains("a::good"), "{arguments}: {stderr}");
    }
}

fn bad_destinations_are_refused_before_the_run() {
    let project = project(&[PASSES]);
    run(&project, "--json - --junit -").exits(2).prints("both write to");
    run(&project, "--json a.kdl").exits(2).prints("looks like a spec");
    assert_eq!(read(&project, "a.kdl"), PASSES);
    let outcome = run(&project, "--html no/page.html");
    assert!(outcome.prints("its folder does not exist").results().is_empty() && outcome.code != Some(0), "{outcome}");
}

fn a_hostile_name_stays_text() {
    let project = project(&[
        &FAILS.replace("bad", r#""<img src=x> & ]]>""#),
        r#"check quiet { skip "\u{1b}[2J\u{7}"; assert "1 == 1"; }"#,
    ]);
    let outcome = run(&project, EVERY_FORMAT);
    outcome.exits(1).failed("a::<img src=x> & ]]>", "mismatch").prints(r"\u{1b}[2J\u{7}");
    let [xml, html, ocp] = ["run.xml", "run.html", "run.ocp"].map(|name| read(&project, name));
    assert!([&outcome.stdout, &outcome.stderr, &xml, &html, &ocp].iter().all(|text| !text.contains(['\x1b', '\x07'])));
    assert!(xml.contains(r#"name="a::&lt;img src=x&gt; &amp; ]]&gt;""#) && !html.contains("<img"));

    let repeat = shlex::split(outcome.result("a::<img src=x> & ]]>")["repeat"].as_str().unwrap()).unwrap();
    let again = project.gpuspec(&repeat[1..]).run();
    assert_eq!(again.failed("a::<img src=x> & ]]>", "mismatch").results().len(), 1);
}
