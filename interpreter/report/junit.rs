//! JUnit XML: a suite for each device, and a case for each trial.

use std::io;
use std::time::Duration;

use chrono::DateTime;
use quick_junit::{NonSuccessKind, TestCase, TestCaseStatus, TestSuite};

use super::model::{DeviceRecord, Report, Status, TrialResult};
use super::text::{self, escape_controls, escape_controls_in_lines};
use super::{Concern, OnDevice};

pub(super) fn render(report: &Report) -> io::Result<Vec<u8>> {
    let mut junit = quick_junit::Report::new("gpuspec");
    junit.set_time(duration(report.seconds));
    junit.timestamp = DateTime::parse_from_rfc3339(&report.started).ok();
    // A CI server sees only cases, so whatever else spoils the run has to be one.
    let mut concerns = report.concerns_by_device();
    for on in report.by_device() {
        let mut suite = suite(report, &on);
        add_concerns(&mut suite, concerns.remove(on.device.id.as_str()).unwrap_or_default());
        junit.add_test_suite(suite);
    }
    let shortfalls = report.shortfalls();
    if !shortfalls.is_empty() {
        let mut status = TestCaseStatus::non_success(NonSuccessKind::Error);
        status.set_type(if report.complete { "untested" } else { "incomplete" });
        status.set_message(escape_controls(&shortfalls.join("; ")));
        let mut case = TestCase::new("the run is complete", status);
        case.set_classname("gpuspec");
        let mut suite = TestSuite::new("gpuspec");
        suite.add_test_case(case);
        junit.add_test_suite(suite);
    }
    junit.to_string().map(String::into_bytes).map_err(io::Error::other)
}

fn suite(report: &Report, OnDevice { device, results, seed }: &OnDevice) -> TestSuite {
    let mut suite = TestSuite::new(escape_controls(&device.title()));
    suite.set_time(duration(results.iter().map(|result| result.seconds).sum()));
    for (name, value) in [
        ("backend", &device.backend),
        ("arch", &device.arch),
        ("hardware", &device.hardware.to_string()),
        ("driver", &device.driver),
        ("compiler", &device.compiler),
        ("host", &device.host),
        ("gpuspec", &report.gpuspec),
        ("seed", &seed.to_string()),
    ] {
        suite.add_property((name, escape_controls(value).as_str()));
    }
    suite.add_test_cases(results.iter().map(|result| case(result, device)));
    suite
}

fn add_concerns(suite: &mut TestSuite, concerns: Vec<Concern<'_>>) {
    let (failures, warnings): (Vec<_>, Vec<_>) = concerns.into_iter().partition(|concern| concern.fails);
    let lines = |all: &[Concern<'_>]| Vec::from_iter(all.iter().map(|it| escape_controls(&it.message))).join("\n");
    if let Some(first) = failures.first() {
        let mut status = TestCaseStatus::non_success(NonSuccessKind::Failure);
        status.set_type(escape_controls(first.subject)).set_message(escape_controls(&first.message));
        status.set_description(lines(&failures));
        let mut case = TestCase::new("the device is healthy", status);
        case.set_classname(escape_controls(first.device));
        suite.add_test_case(case);
    }
    if !warnings.is_empty() {
        suite.set_system_err(lines(&warnings));
    }
}

fn case(result: &TrialResult, device: &DeviceRecord) -> TestCase {
    let mut status = match result.status {
        Status::Passed => TestCaseStatus::success(),
        Status::Failed | Status::Xpassed | Status::Flaky => TestCaseStatus::non_success(NonSuccessKind::Failure),
        Status::NotRun => TestCaseStatus::non_success(NonSuccessKind::Error),
        Status::Skipped | Status::Xfailed => TestCaseStatus::skipped(),
    };
    status.set_type(result.verdict_word());
    status.set_message(escape_controls(&match (&result.expected, result.status) {
        (Some(expected), Status::Xfailed) => format!("failed as expected: {expected}"),
        _ => result.message.clone(),
    }));
    if result.status.ran() && result.status != Status::Passed {
        status.set_description(spaced(&text::failure(result, device, false)));
    }
    let mut case = TestCase::new(escape_controls(&result.name), status);
    // Servers tell cases apart by class and name, and not by suite.
    case.set_classname(escape_controls(&device.id)).set_time(duration(result.seconds));
    if !result.output.is_empty() {
        case.set_system_out(spaced(&escape_controls_in_lines(&result.output)));
    }
    for bench in &result.benches {
        for (name, value, _) in bench.figures() {
            case.add_property((format!("bench.{}.{name}", bench.line), value.to_string()));
        }
        case.add_property((format!("bench.{}.clock", bench.line), bench.clock.name().to_owned()));
    }
    for worst in &result.worst_errors {
        case.add_property((format!("tolerance_used.{}", escape_controls(&worst.place)), worst.share.to_string()));
    }
    if let Some(rounds) = &result.rounds {
        case.add_property(("rounds", rounds.ran.to_string().as_str()));
        case.add_property(("failed_rounds", rounds.failed.to_string().as_str()));
    }
    if let Some(runtime) = &result.runtime {
        case.add_property(("runtime", escape_controls(runtime).as_str()));
    }
    if !result.cached_kernels.is_empty() {
        case.add_property(("cached_kernels", escape_controls(&result.cached_kernels.join(", ")).as_str()));
    }
    case
}

/// quick-junit drops tabs along with escape sequences.
fn spaced(text: &str) -> String {
    text.replace('\t', "    ")
}

fn duration(seconds: f64) -> Duration {
    Duration::try_from_secs_f64(seconds).unwrap_or_default()
}
