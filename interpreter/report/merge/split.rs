//! A merged report back to the reports that it was made of.

use crate::report::model::{Changes, Report};

/// The report of each run, oldest first. `report` must have passed the checks of `json::load`.
pub(in crate::report) fn split(mut report: Report) -> Vec<Report> {
    if report.runs.is_empty() {
        return vec![report];
    }
    // A report that was marked incomplete after its merge stays so.
    let marked = !report.complete && report.gaps.is_empty();
    let mut parts = Vec::new();
    for run in report.runs {
        let local_id = |column: &str| Some(run.devices[run.columns.iter().position(|id| id == column)?].id.clone());
        let mut results = Vec::new();
        for &position in &run.results {
            let mut result = std::mem::take(&mut report.results[position]);
            result.device = local_id(&result.device).unwrap_or_default();
            results.push(result);
        }
        // A change goes with the first run that has its device.
        let changes = report.changes.as_mut().map(|changes| {
            let mut trials: Vec<_> =
                changes.trials.extract_if(.., |change| local_id(&change.device).is_some()).collect();
            for change in &mut trials {
                change.device = local_id(&change.device).unwrap_or_default();
            }
            let new_devices = changes.new_devices.iter().filter_map(|id| local_id(id)).collect();
            let (baseline, missing_devices) = (changes.baseline.clone(), changes.missing_devices.clone());
            Changes { baseline, trials, new_devices, missing_devices, no_new_skips: changes.no_new_skips }
        });
        parts.push(Report {
            format: report.format,
            complete: run.complete && !marked,
            gpuspec: run.gpuspec,
            seed: run.seed,
            started: run.started,
            seconds: run.seconds,
            shard: run.shard,
            devices: run.devices,
            results,
            changes,
            other: report.other.clone().into_iter().chain(run.other).collect(),
            ..Report::default()
        });
    }
    parts
}
