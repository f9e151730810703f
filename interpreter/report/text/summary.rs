//! The end of a run: counts, and whatever qualifies them.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use super::style::{BOLD, RED, YELLOW, paint, style_of};
use super::{escape_controls, sensor_lines, units};
use crate::report::model::{ChangeKind, Changes, DeviceRecord, Report, Status};
use crate::report::{Concern, OnDevice};

/// The longest list shown; the report files hold the rest.
const LISTED: usize = 30;
/// As many as one machine may have.
const MOST_SENSOR_LOGS: usize = 16;

pub(crate) fn summary(report: &Report, color: bool) -> String {
    let mut page = Page { lines: Vec::new(), color };
    for (heading, status) in [("skipped", Status::Skipped), ("not run", Status::NotRun)] {
        let results = report.results.iter().filter(|result| result.status == status);
        page.reasons(heading, results.map(|result| &result.message));
    }
    page.reasons("not checked", report.results.iter().flat_map(|result| &result.unchecked));
    let benches = report.results.iter().flat_map(|result| {
        result.benches.iter().map(|bench| format!("{}  ({})  {}", result.name, result.device, units::bench(bench)))
    });
    page.list("benchmarks", benches.collect(), usize::MAX);
    if let Some(changes) = &report.changes {
        page.changes(changes);
    }
    let failed = report.results.iter().filter(|result| result.status.is_failure()).map(|result| {
        let rounds = result.rounds.as_ref().map(|it| format!(" in {} of {} rounds", it.failed, it.ran));
        format!("{}  ({}, {}{})", result.name, result.device, result.verdict_word(), rounds.unwrap_or_default())
    });
    page.sensors(report);
    let concerns = report.concerns();
    let lines = |fails: bool| concerns.iter().filter(|it| it.fails == fails).map(Concern::line).collect();
    page.list("warnings", lines(false), LISTED);
    page.list("failed", failed.collect(), LISTED);
    page.list("failed devices", lines(true), LISTED);
    if let Some(outliers) = report.outliers.as_ref().filter(|it| it.slow.is_empty() && it.compared > 0) {
        let (devices, percent) = (outliers.compared, outliers.percent);
        page.lines.push(format!("none of {devices} devices has a rate over {percent}% below its model's median"));
    }
    let failing = BTreeSet::from_iter(concerns.iter().filter(|it| it.fails).map(|it| it.device));
    report.by_device().iter().for_each(|device| page.device(device, failing.contains(device.device.id.as_str())));
    page.lines.extend(cached(report));
    page.lines.extend(no_gpu(report).map(|note| paint(&escape_controls(&note), YELLOW, color)));
    page.lines.extend(report.shortfalls().iter().map(|shortfall| paint(&escape_controls(shortfall), RED, color)));
    page.lines.join("\n")
}

/// Says so where checks ran, but none of them on a GPU.
pub(in crate::report) fn no_gpu(report: &Report) -> Option<String> {
    let used = |it: &OnDevice| it.results.iter().any(|result| result.status.ran() && !result.host_only);
    let used: Vec<&DeviceRecord> = report.by_device().into_iter().filter(used).map(|it| it.device).collect();
    if used.iter().any(|device| device.hardware) || !report.results.iter().any(|result| result.status.ran()) {
        return None;
    }
    let ids: Vec<&str> = used.iter().map(|device| device.id.as_str()).collect();
    Some(match ids.as_slice() {
        [] => "no GPU was tested: the checks that ran use no device".to_owned(),
        [id] => format!("no GPU was tested: {id} runs in software"),
        _ => format!("no GPU was tested: {} run in software", ids.join(", ")),
    })
}

fn cached(report: &Report) -> Option<String> {
    let kernels = report.results.iter().flat_map(|result| result.cached_kernels.iter().map(String::as_str));
    let names: Vec<&str> = kernels.collect::<BTreeSet<_>>().into_iter().collect();
    let checks = report.results.iter().filter(|result| !result.cached_kernels.is_empty()).count();
    let more = if names.len() > 5 { ", …" } else { "" };
    let (names, count) = (escape_controls(&names[..names.len().min(5)].join(", ")), units::counted(checks, "check"));
    (checks > 0).then(|| format!("kernels from the cache did not test the compiler, in {count}: {names}{more}"))
}

struct Page {
    lines: Vec<String>,
    color: bool,
}

impl Page {
    fn list(&mut self, heading: &str, items: Vec<String>, most: usize) {
        if items.is_empty() {
            return;
        }
        self.lines.push(paint(&format!("{heading}:"), BOLD, self.color));
        self.lines.extend(items.iter().take(most).map(|item| format!("  {}", escape_controls(item))));
        if items.len() > most {
            self.lines.push(format!("  … and {} more", items.len() - most));
        }
    }

    fn reasons<'a>(&mut self, heading: &str, reasons: impl Iterator<Item = &'a String>) {
        let mut counts: BTreeMap<&str, usize> = BTreeMap::new();
        for reason in reasons {
            *counts.entry(reason.lines().next().unwrap_or("no reason was recorded")).or_default() += 1;
        }
        let mut counts: Vec<_> = counts.into_iter().collect();
        counts.sort_by_key(|(_, count)| Reverse(*count));
        self.list(heading, counts.iter().map(|(reason, count)| format!("{count:4}  {reason}")).collect(), LISTED);
    }

    fn changes(&mut self, changes: &Changes) {
        let before = self.lines.len();
        for (kind, heading) in [
            (ChangeKind::NewFailure, "new failures since the baseline"),
            (ChangeKind::Fixed, "fixed since the baseline"),
            (ChangeKind::Missing, "missing since the baseline"),
            (ChangeKind::NewlySkipped, "newly skipped since the baseline"),
        ] {
            let items = changes.trials.iter().filter(|change| change.change == kind).map(|change| {
                let was = change.was.map_or("not there", Status::name);
                let how = change.was_kind.map(|kind| format!(": {}", kind.name())).unwrap_or_default();
                let growth = change.growth.as_ref().map(|growth| format!("; {growth}")).unwrap_or_default();
                format!("{}  ({}, was {was}{how}{growth})", change.name, change.device)
            });
            self.list(heading, items.collect(), LISTED);
        }
        self.list("devices that the baseline lacks", changes.new_devices.clone(), LISTED);
        self.list("devices that only the baseline has", changes.missing_devices.clone(), LISTED);
        if self.lines.len() == before {
            self.lines.push(format!("no change since the baseline {}", escape_controls(&changes.baseline)));
        }
    }

    /// For a fleet, it only counts those that are missing.
    fn sensors(&mut self, report: &Report) {
        let logs = Vec::from_iter(report.devices.iter().flat_map(|it| it.sensors.iter().map(move |log| (&it.id, log))));
        if logs.len() > MOST_SENSOR_LOGS {
            let missing = logs.iter().flat_map(|(_, log)| &log.missing).map(|(name, why)| format!("{name} ({why})"));
            return self.reasons("missing sensors", Vec::from_iter(missing).iter());
        }
        for (id, log) in logs {
            let source = if log.source.is_empty() { String::new() } else { format!(", from {}", log.source) };
            self.list(&escape_controls(&format!("sensors of {id}{source}")), sensor_lines(log), usize::MAX);
        }
    }

    /// `has_failed` says that it has a concern which fails the run.
    fn device(&mut self, OnDevice { device, results, .. }: &OnDevice, has_failed: bool) {
        let results = results.iter();
        let mut counts = Vec::new();
        for status in Status::ALL {
            match results.clone().filter(|result| result.status == status).count() {
                0 if status == Status::Passed => counts.push("0 passed".to_owned()),
                0 => {}
                count => counts.push(paint(&format!("{count} {}", status.name()), style_of(status), self.color)),
            }
        }
        let rounds = results.clone().filter_map(|result| Some(result.rounds.as_ref()?.ran)).max().filter(|it| *it > 0);
        let rounds =
            rounds.map(|most| format!(", over {}", units::counted(most as usize, "round"))).unwrap_or_default();
        let verdict = if has_failed { paint("; the device failed", RED, self.color) } else { String::new() };
        let time = units::time(results.map(|result| result.seconds).sum());
        let title = paint(&escape_controls(&device.title()), BOLD, self.color);
        let software = if device.is_software() { " (not a GPU)" } else { "" };
        self.lines.push(format!("{title}{software}: {} in {time}{rounds}{verdict}", counts.join(", ")));
    }
}
