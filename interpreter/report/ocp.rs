//! The Open Compute Project's Test and Validation output: one run, with a step for each trial on each device.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use chrono::DateTime;
use ocptv::output as tv;
use tokio::sync::Mutex;

use super::Exit;
use super::model::{Bench, DeviceRecord, Report, Status, TrialResult};
use super::text::{self, harmless, harmless_lines};

pub(super) fn render(report: &Report) -> io::Result<Vec<u8>> {
    let lines = Arc::new(Mutex::new(Vec::new()));
    let runtime = tokio::runtime::Builder::new_current_thread().build()?;
    runtime.block_on(emit(report, lines.clone())).map_err(io::Error::other)?;
    Ok((lines.blocking_lock().join("\n") + "\n").into_bytes())
}

/// Milliseconds since 1970. The output is written afterwards, so its times are the run's own and not the present.
#[derive(Clone)]
struct Clock(Arc<AtomicI64>);

impl tv::TimestampProvider for Clock {
    fn now(&self) -> DateTime<chrono_tz::Tz> {
        DateTime::from_timestamp_millis(self.0.load(Ordering::Relaxed))
            .unwrap_or_default()
            .with_timezone(&chrono_tz::UTC)
    }
}

async fn emit(report: &Report, lines: Arc<Mutex<Vec<String>>>) -> Result<(), tv::OcptvError> {
    let started = report.started_millis();
    let clock = Clock(Arc::new(AtomicI64::new(started)));
    let config = tv::Config::builder().with_buffer_output(lines).with_timestamp_provider(Box::new(clock.clone()));
    let host = report.devices.iter().map(|device| device.host.as_str()).find(|host| !host.is_empty());
    let mut dut = tv::DutInfo::new(&harmless(host.unwrap_or("unknown")));
    let hardware: Vec<_> = report.devices.iter().map(|device| describe(&mut dut, device)).collect();
    let run = tv::TestRun::builder("gpuspec", &harmless(&report.gpuspec)).config(config.build());
    let run = run.add_parameter("seed", report.seed).build().start(dut).await?;
    clock.0.store(started.saturating_add((report.seconds * 1e3) as i64), Ordering::Relaxed);

    for (device, hardware) in report.devices.iter().zip(&hardware) {
        for result in report.results_on(device) {
            let step = run.add_step(&harmless(&format!("{} ({})", result.name, device.id))).start().await?;
            let status = trial(&step, result, device, hardware).await?;
            step.end(status).await?;
        }
    }
    if let Some(note) = text::no_gpu(report) {
        run.add_log(tv::LogSeverity::Warning, &harmless(&note)).await?;
    }
    let symptom = if report.complete { "gpuspec-untested" } else { "gpuspec-incomplete" };
    for shortfall in report.shortfalls() {
        run.add_error_msg(symptom, &harmless(&shortfall)).await?;
    }
    // The standard allows a pass or a failure only in a run that is complete.
    match report.exit() {
        Exit::Success if report.results.is_empty() => {
            run.end(tv::TestStatus::Skip, tv::TestResult::NotApplicable).await
        }
        Exit::Success => run.end(tv::TestStatus::Complete, tv::TestResult::Pass).await,
        Exit::Failed => run.end(tv::TestStatus::Complete, tv::TestResult::Fail).await,
        _ => run.end(tv::TestStatus::Error, tv::TestResult::NotApplicable).await,
    }
}

fn describe(dut: &mut tv::DutInfo, device: &DeviceRecord) -> tv::DutHardwareInfo {
    let (id, host) = (harmless(&device.id), harmless(&device.host));
    for (role, version) in [("driver", &device.driver), ("compiler", &device.compiler)] {
        if !version.is_empty() {
            let software = tv::SoftwareInfo::builder(&format!("{role} of {id}")).version(&harmless(version));
            dut.add_software_info(software.software_type(tv::SoftwareType::System).computer_system(&host).build());
        }
    }
    let name = harmless(&device.name) + if device.is_software() { " (not a GPU)" } else { "" };
    let hardware = tv::HardwareInfo::builder(&name).id(tv::Ident::Exact(id.clone())).location(&id);
    dut.add_hardware_info(hardware.version(&harmless(&device.arch)).computer_system(&host).build())
}

async fn trial(
    step: &tv::StartedTestStep,
    result: &TrialResult,
    device: &DeviceRecord,
    hardware: &tv::DutHardwareInfo,
) -> Result<tv::TestStatus, tv::OcptvError> {
    let diagnosis_type = match result.status {
        Status::Skipped => {
            step.add_log(tv::LogSeverity::Info, &harmless_lines(&result.message)).await?;
            return Ok(tv::TestStatus::Skip);
        }
        Status::NotRun => {
            step.add_error_msg("gpuspec-not-run", &harmless_lines(&result.message)).await?;
            return Ok(tv::TestStatus::Error);
        }
        Status::Passed => tv::DiagnosisType::Pass,
        Status::Xfailed => tv::DiagnosisType::Unknown,
        Status::Failed | Status::Xpassed | Status::Flaky => tv::DiagnosisType::Fail,
    };
    if !result.output.is_empty() {
        step.add_log(tv::LogSeverity::Info, &harmless_lines(&result.output)).await?;
    }
    if !result.cached_kernels.is_empty() {
        let note = format!("kernels from the cache: {}", result.cached_kernels.join(", "));
        step.add_log(tv::LogSeverity::Info, &harmless(&note)).await?;
    }
    step.add_measurement_detail(tv::Measurement::builder("duration", result.seconds).unit("s").build()).await?;
    for measurement in result.benches.iter().flat_map(|bench| measurements(bench, hardware)) {
        step.add_measurement_detail(measurement).await?;
    }
    let verdict = format!("gpuspec-{}", result.verdict_word());
    let mut diagnosis = tv::Diagnosis::builder(&verdict, diagnosis_type);
    if !result.host_only {
        diagnosis = diagnosis.hardware_info(hardware);
    }
    if result.status != Status::Passed {
        diagnosis = diagnosis.message(&text::failure(result, device, false));
    }
    if let Some(place) = &result.place {
        diagnosis = diagnosis.source(&harmless(&place.file), i32::try_from(place.line).unwrap_or(i32::MAX));
    }
    step.add_diagnosis_detail(diagnosis.build()).await?;
    Ok(tv::TestStatus::Complete)
}

fn measurements(bench: &Bench, hardware: &tv::DutHardwareInfo) -> Vec<tv::Measurement> {
    // The floor is on the first figure.
    let mut floor = bench.at_least;
    let measurements = bench.figures().map(|(name, value, unit)| {
        let name = format!("bench.{}.{name}", bench.line);
        let measurement = tv::Measurement::builder(&name, value).unit(unit).hardware_info(hardware);
        match floor.take() {
            Some(floor) => {
                measurement.add_validator(tv::Validator::builder(tv::ValidatorType::GreaterThanOrEqual, floor).build())
            }
            None => measurement,
        }
        .build()
    });
    measurements.collect()
}
