use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use gpuspec_backends::Backend;
use regex::Regex;

use super::advice::advice_from;
use super::diagnose::{Finding, Severity, Verdict, diagnose};
use super::evidence::{Device, Evidence, Rung, RungOutcome, Step};
use super::scrub::Scrubber;
use super::{file, render};

fn in_project(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

fn evidence(name: &str) -> Evidence {
    file::load(&in_project(&format!("interpreter/tests/evidence/{name}.json"))).unwrap()
}

fn folder(kind: &str) -> Vec<(String, Evidence)> {
    let files = fs::read_dir(in_project("interpreter/tests/evidence").join(kind)).unwrap();
    let names = files.map(|file| file.unwrap().path().file_stem().unwrap().to_string_lossy().into_owned());
    let all: Vec<_> = names.map(|name| (name.clone(), evidence(&format!("{kind}/{name}")))).collect();
    assert!(!all.is_empty());
    all
}

fn snapshot(name: &str, text: &str) {
    crate::snapshot::assert("doctor", name, text);
}

fn conclusion(evidence: &Evidence) -> String {
    let findings = diagnose(evidence);
    render::conclusion(evidence, &findings, Verdict::of(evidence, &findings))
}

fn ids(findings: &[Finding]) -> Vec<&str> {
    findings.iter().map(|finding| finding.id).collect()
}

fn id_in(name: &str) -> &str {
    name.split('.').next().unwrap()
}

#[test]
fn each_file_gives_the_finding_in_its_name() {
    for (kind, severity) in [("faults", Severity::Fault), ("warnings", Severity::Warning)] {
        for (name, evidence) in folder(kind) {
            let findings = diagnose(&evidence);
            assert_eq!(ids(&findings), [id_in(&name)], "{name}");
            assert_eq!(findings[0].severity, severity, "{name}");
            assert!(!findings[0].evidence.is_empty() && !findings[0].fixes.is_empty(), "{name}");
            assert_eq!(Verdict::of(&evidence, &findings) == Verdict::Broken, severity == Severity::Fault, "{name}");
            snapshot(&name, &render::finding(&findings[0]));
        }
    }
}

#[test]
fn sound_machines_give_no_finding() {
    for (kind, verdict) in [("healthy", Verdict::Healthy), ("no-gpu", Verdict::NoGpu)] {
        for (name, evidence) in folder(kind) {
            assert_eq!(diagnose(&evidence), [], "{name}");
            assert_eq!(Verdict::of(&evidence, &[]), verdict, "{name}");
        }
    }
}

#[test]
fn every_finding_has_an_evidence_file_and_a_row_in_the_manual() {
    let made = Regex::new(r#"Finding::new\(\s*"([^"]+)""#).unwrap();
    let mut in_code = BTreeSet::new();
    for source in fs::read_dir(in_project("interpreter/doctor/diagnose")).unwrap() {
        let text = fs::read_to_string(source.unwrap().path()).unwrap();
        in_code.extend(made.captures_iter(&text).map(|found| found[1].to_owned()));
    }
    let tested = ["faults", "warnings"].into_iter().flat_map(folder).map(|(name, _)| id_in(&name).to_owned());
    assert_eq!(in_code, tested.collect());
    let manual = fs::read_to_string(in_project("docs/doctor.md")).unwrap();
    assert_eq!(in_code.iter().find(|id| !manual.contains(&format!("`{id}`"))), None);
}

#[test]
fn risky_advice_is_given_only_on_its_evidence() {
    let allowed = [
        ("usermod", &["not-in-group"][..]),
        ("--group-add", &["not-in-group.container"]),
        ("HSA_ENABLE_SDMA", &["sdma-hang"]),
        (
            "HSA_OVERRIDE_GFX_VERSION=1",
            &["blas-lacks-chip.gfx1012", "blas-lacks-chip.gfx1031", "blas-lacks-chip.gfx1103"],
        ),
    ];
    for (name, evidence) in ["faults", "warnings"].into_iter().flat_map(folder) {
        let text = conclusion(&evidence);
        for (advice, files) in allowed {
            assert_eq!(text.contains(advice), files.contains(&name.as_str()), "{advice} for {name}");
        }
    }
}

#[test]
fn a_failure_at_any_rung_is_a_fault() {
    let rungs =
        [Rung::Open, Rung::Memset, Rung::Download, Rung::Compile, Rung::Wait, Rung::BuiltIn, Rung::Blas, Rung::Smoke];
    for (name, healthy) in folder("healthy") {
        for (rung, outcome) in rungs.into_iter().flat_map(|rung| {
            [RungOutcome::Failed, RungOutcome::Wrong, RungOutcome::Hung, RungOutcome::Crashed]
                .map(|outcome| (rung, outcome))
        }) {
            let mut evidence = healthy.clone();
            let device = evidence.runtimes.iter_mut().flat_map(|runtime| &mut runtime.devices).next().unwrap();
            device.steps.push(Step::new(rung, outcome, "planted"));
            assert_eq!(Verdict::of(&evidence, &diagnose(&evidence)), Verdict::Broken, "{name} {rung:?} {outcome:?}");
        }
    }
}

#[test]
fn a_gpu_that_was_not_verified_is_not_healthy() {
    let mut evidence = evidence("healthy/nvidia-partitions");
    evidence.runtimes[0].devices[0].steps[0].rung = Rung::Wait;
    assert_eq!(Verdict::of(&evidence, &[]), Verdict::NoGpu);
    evidence.interrupted = true;
    assert_eq!(Verdict::of(&evidence, &[]), Verdict::Interrupted);
}

#[test]
fn the_ending_names_what_run_will_use() {
    for (name, ending) in [
        ("no-gpu/bare", "will use cpu:0"),
        ("no-gpu/lavapipe", "will use wgpu:0 llvmpipe (not hardware)"),
        ("healthy/wsl", "will use cuda:0 GeForce RTX 4090"),
        ("faults/library-missing.rocm", "will stop at hip"),
    ] {
        assert!(conclusion(&evidence(name)).contains(ending), "{name}");
    }
}

#[test]
fn whole_output() {
    for name in ["faults/not-in-group", "faults/sdma-hang", "faults/blas-lacks-chip.gfx1103", "no-gpu/lavapipe"] {
        let evidence = evidence(name);
        snapshot(&format!("whole.{}", name.replace('/', ".")), &(render::ladder(&evidence) + &conclusion(&evidence)));
    }
}

#[test]
fn evidence_cannot_drive_the_terminal_or_the_shell() {
    let mut evidence = evidence("faults/not-in-group");
    evidence.machine.variables.insert("HSA_X".into(), "\x1b[2J\nFAULT forged".into());
    evidence.machine.nodes.iter_mut().for_each(|node| node.group = Some("x; reboot".into()));
    let text = render::ladder(&evidence) + &conclusion(&evidence);
    assert!(text.contains(r#"HSA_X="\u{1b}[2J\nFAULT forged""#), "{text}");
    assert!(text.contains("usermod -aG 'x; reboot' "), "{text}");
}

#[test]
fn saved_evidence_has_no_names() {
    let environment = [("USER", "wait"), ("HOME", "/data/people/m.okafor/")].map(|(a, b)| (a.into(), b.into()));
    let scrubber = Scrubber::new(&environment.into(), "rig-7.lab.example");
    let mut evidence = evidence("faults/unexplained");
    let private = "/data/people/m.okafor/lib:/home/other/lib:/scratch/wait/wait/x:/nfs/rig-7/lib:/mnt/m.okafor_env";
    evidence.machine.variables.insert("LD_LIBRARY_PATH".into(), private.into());
    evidence.runtimes[0].devices[0].steps[0].output = "rig-7.lab.example: awaiting /data/people/m.okafor".into();
    let saved = file::parse(file::to_json(&evidence, &scrubber).as_bytes()).unwrap();
    let public = "~/lib:/home/<user>/lib:/scratch/<user>/<user>/x:/nfs/<host>/lib:/mnt/<user>_env";
    assert_eq!(saved.machine.variable("LD_LIBRARY_PATH"), Some(public));
    let step = &saved.runtimes[0].devices[0].steps[0];
    assert_eq!((step.rung, step.output.as_str()), (Rung::Wait, "<host>: awaiting ~"));
}

#[test]
fn saving_keeps_the_diagnosis_even_for_a_user_named_nvidia() {
    let scrubber = Scrubber::new(&[("USER".into(), "nvidia".into())].into(), "dev");
    for (name, evidence) in folder("faults") {
        let saved = file::parse(file::to_json(&evidence, &scrubber).as_bytes()).unwrap();
        assert_eq!(diagnose(&saved), diagnose(&evidence), "{name}");
    }
}

#[test]
fn added_keys_are_ignored_and_other_files_are_refused() {
    assert!(file::parse(br#"{"doctor_format": 1, "later": [1], "machine": {"later": {}}}"#).is_ok());
    for (text, reason) in [
        ("", "EOF"),
        ("[]", "no `doctor_format`"),
        (r#"{"format": 1, "results": []}"#, "no `doctor_format`"),
        (r#"{"doctor_format": 2}"#, "it has format 2"),
        ("{\"doctor_format\": 1,\n\"runtimes\": 3}", "line 2"),
    ] {
        let error = file::parse(text.as_bytes()).unwrap_err();
        assert!(error.contains(reason), "{error}");
    }
}

#[test]
fn a_known_error_in_a_check_gets_the_same_advice() {
    let evidence = evidence("faults/blas-lacks-chip.gfx1031");
    let device = &evidence.devices(Backend::Hip)[0];
    let advice = advice_from(&evidence, "hipblasGemmEx: invalid device function", Backend::Hip, device).unwrap();
    let finding = &diagnose(&evidence)[0];
    assert!(advice.starts_with(&format!("{}\n{}", finding.cause, finding.fixes.join("\n"))), "{advice}");
}

#[test]
fn a_checks_own_mistake_gets_no_advice() {
    let device = Device { arch: "sm_90".into(), ..Device::default() };
    let evidence = evidence("faults/override-empty");
    for message in [
        "3 of 8 elements of `y` are wrong",
        "CUDA_ERROR_ILLEGAL_ADDRESS",
        "Memory access fault by GPU node-1",
        "cannot open source file \"mine.h\"",
        "ld.lld: error: undefined symbol: cube_root",
    ] {
        for backend in Backend::ALL {
            assert_eq!(advice_from(&evidence, message, backend, &device), None, "{message}");
        }
    }
}
