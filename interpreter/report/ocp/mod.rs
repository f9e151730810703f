//! The Open Compute Project's Test and Validation output, version 2.0: a line of JSON for each artifact.
//!
//! It holds one run, with a step for each trial on each device, and one for each device's health. It is written from the
//! report, and takes its times from there.

mod health;

use std::io;

use chrono::{DateTime, SecondsFormat};
use serde_json::{Value, json};

use super::model::{DeviceRecord, Report, Status, TrialResult};
use super::text::{self, escape_controls, escape_controls_in_lines};
use super::{Exit, OnDevice};
use crate::outcome::Bench;

pub(super) fn render(report: &Report) -> io::Result<Vec<u8>> {
    let opening = [json!({ "schemaVersion": { "major": 2, "minor": 0 } }), of_run(start(report))];
    let mut concerns = report.concerns_by_device();
    let steps = report.by_device().into_iter().flat_map(|OnDevice { device, results, .. }| {
        let health = health::step(device, &concerns.remove(device.id.as_str()).unwrap_or_default());
        results.into_iter().map(|result| step(result, device)).chain((!health.is_empty()).then_some(health))
    });
    let steps = steps.enumerate().flat_map(|(index, step)| {
        step.into_iter().map(move |mut artifact| {
            artifact["testStepId"] = format!("step{index}").into();
            json!({ "testStepArtifact": artifact })
        })
    });
    let rest = steps.chain(end(report).into_iter().map(of_run));

    let started = report.started_millis();
    let ended = started.saturating_add((report.seconds * 1e3) as i64);
    let timed = opening.into_iter().map(|line| (line, started)).chain(rest.map(|line| (line, ended)));
    let mut bytes = Vec::new();
    for (number, (mut line, millis)) in timed.enumerate() {
        line["sequenceNumber"] = number.into();
        line["timestamp"] = timestamp(millis).into();
        serde_json::to_writer(&mut bytes, &line)?;
        bytes.push(b'\n');
    }
    Ok(bytes)
}

fn timestamp(millis: i64) -> String {
    DateTime::from_timestamp_millis(millis).unwrap_or_default().to_rfc3339_opts(SecondsFormat::Millis, true)
}

fn of_run(artifact: Value) -> Value {
    json!({ "testRunArtifact": artifact })
}

fn log(severity: &str, message: &str) -> Value {
    json!({ "log": { "severity": severity, "message": escape_controls_in_lines(message) } })
}

fn error(symptom: &str, message: &str) -> Value {
    json!({ "error": { "symptom": symptom, "message": escape_controls_in_lines(message) } })
}

fn start(report: &Report) -> Value {
    let host = report.devices.iter().map(|device| device.host.as_str()).find(|host| !host.is_empty());
    let machine = escape_controls(host.unwrap_or("unknown"));
    let (mut hardware, mut software) = (Vec::new(), Vec::new());
    for device in &report.devices {
        let [id, host] = [&device.id, &device.host].map(|text| escape_controls(text));
        hardware.push(json!({
            "hardwareInfoId": id,
            "name": escape_controls(&device.name) + if device.is_software() { " (not a GPU)" } else { "" },
            "location": id,
            "version": escape_controls(&device.arch),
            "computerSystem": host,
        }));
        let versions = [("driver", &device.driver), ("compiler", &device.compiler)];
        for (role, version) in versions.into_iter().filter(|(_, version)| !version.is_empty()) {
            software.push(json!({
                "softwareInfoId": format!("{machine}_sw_{}", software.len()),
                "name": format!("{role} of {id}"),
                "softwareType": "SYSTEM",
                "version": escape_controls(version),
                "computerSystem": host,
            }));
        }
    }
    let mut under_test = json!({ "dutInfoId": machine });
    for (key, list) in [("hardwareInfos", hardware), ("softwareInfos", software)] {
        if !list.is_empty() {
            under_test[key] = list.into();
        }
    }
    let arguments: Vec<_> = std::env::args_os().skip(1).collect();
    json!({ "testRunStart": {
        "name": "gpuspec",
        "version": escape_controls(&report.gpuspec),
        "commandLine": arguments.join(" ".as_ref()).to_string_lossy(),
        "parameters": { "seed": report.seed },
        "dutInfo": under_test,
    } })
}

fn end(report: &Report) -> Vec<Value> {
    let mut artifacts = Vec::from_iter(text::no_gpu(report).map(|note| log("WARNING", &note)));
    let symptom = if report.complete { "gpuspec-untested" } else { "gpuspec-incomplete" };
    artifacts.extend(report.shortfalls().iter().map(|shortfall| error(symptom, shortfall)));
    // The standard allows a pass or a failure only in a run that is complete.
    let (status, result) = match report.exit() {
        Exit::Success if report.results.is_empty() => ("SKIP", "NOT_APPLICABLE"),
        Exit::Success => ("COMPLETE", "PASS"),
        Exit::Failed => ("COMPLETE", "FAIL"),
        _ => ("ERROR", "NOT_APPLICABLE"),
    };
    artifacts.push(json!({ "testRunEnd": { "status": status, "result": result } }));
    artifacts
}

fn step(result: &TrialResult, device: &DeviceRecord) -> Vec<Value> {
    let (body, status) = match result.status {
        Status::Skipped => (vec![log("INFO", &result.message)], "SKIP"),
        Status::NotRun => (vec![error("gpuspec-not-run", &result.message)], "ERROR"),
        Status::Passed => (findings(result, device, "PASS"), "COMPLETE"),
        Status::Xfailed => (findings(result, device, "UNKNOWN"), "COMPLETE"),
        Status::Failed | Status::Xpassed | Status::Flaky => (findings(result, device, "FAIL"), "COMPLETE"),
    };
    let start = json!({ "testStepStart": { "name": escape_controls(&format!("{} ({})", result.name, device.id)) } });
    [start].into_iter().chain(body).chain([json!({ "testStepEnd": { "status": status } })]).collect()
}

/// The artifacts of a trial that ran.
fn findings(result: &TrialResult, device: &DeviceRecord, diagnosis_type: &str) -> Vec<Value> {
    let hardware = escape_controls(&device.id);
    let mut artifacts = Vec::new();
    if !result.output.is_empty() {
        artifacts.push(log("INFO", &result.output));
    }
    artifacts.extend(result.runtime.iter().map(|runtime| log("INFO", &format!("runtime: {runtime}"))));
    if !result.cached_kernels.is_empty() {
        artifacts.push(log("INFO", &format!("kernels from the cache: {}", result.cached_kernels.join(", "))));
    }
    artifacts.push(json!({ "measurement": { "name": "duration", "value": result.seconds, "unit": "s" } }));
    let rounds = result.rounds.iter().flat_map(|rounds| [("rounds", rounds.ran), ("failed_rounds", rounds.failed)]);
    artifacts.extend(
        rounds.map(|(name, value)| json!({ "measurement": { "name": name, "value": value, "unit": "count" } })),
    );
    artifacts.extend(result.worst_errors.iter().map(|worst| {
        json!({ "measurement": { "name": format!("tolerance_used.{}", escape_controls(&worst.place)), "value": worst.share } })
    }));
    artifacts.extend(result.benches.iter().flat_map(|bench| measurements(bench, &hardware)));

    let mut diagnosis = json!({ "verdict": format!("gpuspec-{}", result.verdict_word()), "type": diagnosis_type });
    if !result.host_only {
        diagnosis["hardwareInfoId"] = hardware.into();
    }
    if result.status != Status::Passed {
        diagnosis["message"] = text::failure(result, device, false).into();
    }
    if let Some(place) = &result.place {
        let line = i32::try_from(place.line).unwrap_or(i32::MAX);
        diagnosis["sourceLocation"] = json!({ "file": escape_controls(&place.file), "line": line });
    }
    artifacts.push(json!({ "diagnosis": diagnosis }));
    artifacts
}

fn measurements(bench: &Bench, hardware: &str) -> impl Iterator<Item = Value> {
    // The floor is on the first figure.
    let mut floor = bench.at_least;
    bench.figures().map(move |(name, value, unit)| {
        let name = format!("bench.{}.{name}", bench.line);
        let mut measurement = json!({ "name": name, "value": value, "unit": unit, "hardwareInfoId": hardware });
        measurement["metadata"] = json!({ "clock": bench.clock });
        if let Some(floor) = floor.take() {
            measurement["validators"] = json!([{ "type": "GREATER_THAN_OR_EQUAL", "value": floor }]);
        }
        json!({ "measurement": measurement })
    })
}
