//! A merged report back to the reports that it was made of.

use std::collections::{HashMap, HashSet};

use crate::report::model::{Change, Report};

/// The report of each run, oldest first. `report` must have passed the checks of `json::load`.
pub(in crate::report) fn split(mut report: Report) -> Vec<Report> {
    if report.runs.is_empty() {
        return vec![report];
    }
    // A report that was marked incomplete after its merge stays so.
    let marked = !report.complete && report.gaps.is_empty();
    // A change goes with the first run that has its device. The missing devices belong to no run.
    let (mut changed, mut new_devices) = (HashMap::<String, Vec<Change>>::new(), HashSet::new());
    if let Some(changes) = &mut report.changes {
        changes.trials.drain(..).for_each(|change| changed.entry(change.device.clone()).or_default().push(change));
        new_devices.extend(changes.new_devices.drain(..));
        changes.missing_devices.clear();
    }
    let mut parts = Vec::new();
    for run in report.runs {
        let local_id = |column: &str| Some(run.devices[run.columns.iter().position(|id| id == column)?].id.clone());
        let mut results = Vec::new();
        for &position in &run.results {
            let mut result = std::mem::take(&mut report.results[position]);
            result.device = local_id(&result.device).unwrap_or_default();
            results.push(result);
        }
        let mut changes = report.changes.clone();
        for (column, device) in run.columns.iter().zip(&run.devices) {
            let Some(changes) = &mut changes else { break };
            let own = changed.remove(column).into_iter().flatten();
            changes.trials.extend(own.map(|change| Change { device: device.id.clone(), ..change }));
            changes.new_devices.extend(new_devices.contains(column).then(|| device.id.clone()));
        }
        parts.push(Report {
            format: report.format,
            complete: run.complete && !marked,
            gpuspec: run.gpuspec,
            seed: run.seed,
            started: run.started,
            seconds: run.seconds,
            shard: run.shard,
            devices: run.devices,
            gaps: run.gaps,
            results,
            changes,
            other: report.other.clone().into_iter().chain(run.other).collect(),
            ..Report::default()
        });
    }
    parts
}
