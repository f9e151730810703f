use std::sync::Arc;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::samples::{gpu, result, rich, run, snapshot};
use crate::report::model::{Place, Status, TrialResult};
use crate::report::text;
use crate::spec::{Location, SourceFile, Span};

fn place(text: &str, part: &str) -> Place {
    let start = text.find(part).unwrap();
    let file = Arc::new(SourceFile::new(Location::Disk("a.kdl".into()), text.into()));
    Place::of(&Span { file, range: start..start + part.len() })
}

fn shown(place: Place) -> String {
    text::failure(&TrialResult { place: Some(place), ..result("a", Status::Failed) }, &gpu("cuda:0", ""), false)
}

#[test]
fn every_status_reads_well() {
    let report = rich();
    let (mut failures, mut lines) = (Vec::new(), Vec::new());
    for crate::report::OnDevice { device, results, .. } in report.by_device() {
        lines.extend(results.iter().map(|result| text::line(result, device, false)));
        let failed = results.iter().filter(|result| result.status.is_failure());
        failures.extend(failed.map(|result| text::failure(result, device, false)));
    }
    snapshot("failures", &failures.join("\n\n"));
    snapshot("lines", &lines.join("\n"));
    snapshot("summary", &text::summary(&report, false));
    snapshot("stable", &text::stable(&report.results));
    assert!(text::summary(&report, true).contains('\x1b'));
}

#[test]
fn the_summary_says_when_no_gpu_was_tested() {
    let mut report = run("n1", 1, &[("a", Status::Passed)]);
    assert!(!text::summary(&report, false).contains("no GPU"));
    report.results[0].host_only = true;
    assert!(text::summary(&report, false).ends_with("no GPU was tested: the checks that ran use no device"));
    report.results[0].host_only = false;
    report.devices[0].hardware = false;
    assert!(text::summary(&report, false).ends_with("no GPU was tested: cuda:0 runs in software"));
}

#[test]
fn a_place_keeps_its_lines() {
    let place = place("one\r\ntwo é {\r\n  three\r\n} four\r\nfive", "{\r\n  three\r\n}");
    assert_eq!((place.line, place.parts()), (2, ["two é ", "{\r\n  three\r\n}", " four"]));
    snapshot("several-lines", &shown(place));
}

#[test]
fn a_huge_line_is_cut_and_keeps_its_column() {
    let filler = "é".repeat(500_000);
    let found = place(&format!("\n{filler}here{filler}"), "here");
    assert!(found.text.len() < 400 && found.parts()[1] == "here");
    assert!(shown(found).contains("[a.kdl:2:500001]"));
    assert!(place(&filler, &filler).text.len() < 2000);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn any_place_from_a_file_shows_harmlessly(
        text in "[a é漢\t\r\n\x1b\u{301}\u{9b}]{0,12}",
        offset in 0..30usize,
        length in prop_oneof![0..30usize, Just(usize::MAX)],
        line in prop_oneof![0..3usize, Just(usize::MAX)],
    ) {
        let shown = shown(Place { file: "a\x1b".into(), line, cut: line, text, offset, length });
        prop_assert!(shown.chars().all(|c| c == '\n' || !c.is_control()), "{shown:?}");
    }
}
