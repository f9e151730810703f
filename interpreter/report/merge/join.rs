//! Joins the reports of several runs into one report.

use std::collections::{BTreeSet, HashMap};

use super::{columns, split};
use crate::report::Baseline;
use crate::report::model::{Change, Changes, FORMAT, Report, Run, TrialResult};
use crate::report::outliers::Outliers;

pub(crate) struct Merged {
    pub report: Report,
    /// The runs that were given more than once, and count once.
    pub duplicates: Vec<String>,
}

/// With a baseline, the results are judged against it, and its changes replace any that the reports had.
/// Rates are compared if `outliers` gives a share in per cent, or else by the strictest that the reports were held to.
pub(crate) fn merge(reports: Vec<Report>, baseline: Option<&Baseline>, outliers: Option<f64>) -> Merged {
    let outliers = outliers.or(reports.iter().flat_map(|it| &it.outliers).map(|it| it.percent).reduce(f64::min));
    let (mut runs, mut duplicates) = (Vec::<Report>::new(), Vec::new());
    let missing = reports.iter().flat_map(|report| &report.changes).flat_map(|changes| &changes.missing_devices);
    let missing_devices: BTreeSet<String> = missing.cloned().collect();
    // Only runs that agree in these are compared in full.
    let mut alike: HashMap<_, Vec<usize>> = HashMap::new();
    for run in reports.into_iter().flat_map(split) {
        let shard = run.shard.as_ref().map(|shard| shard.index);
        let alike = alike.entry((run.started.clone(), run.seconds.to_bits(), hosts(&run), shard)).or_default();
        if alike.iter().any(|&known| is_same_run(&runs[known], &run)) {
            duplicates.push(describe(&run));
        } else {
            alike.push(runs.len());
            runs.push(run);
        }
    }
    // The order of the files makes no difference.
    runs.sort_by_cached_key(|run| (run.started_millis(), run.shard.as_ref().map(|shard| shard.index), hosts(run)));
    if let Some(baseline) = baseline {
        // Judge before joining, while each device still has its own id and a single host.
        runs.iter_mut().for_each(|run| baseline.judge_all(run));
    }
    let mut report = match runs.as_slice() {
        [only] if only.shard.is_none() => only.clone(),
        _ => join(&runs, missing_devices),
    };
    if let Some(baseline) = baseline {
        baseline.compare(&mut report, &|_| true);
    }
    report.outliers = outliers.map(|percent| Outliers::of(&report, percent));
    Merged { report, duplicates }
}

fn join(runs: &[Report], missing_devices: BTreeSet<String>) -> Report {
    let columns = columns::columns(runs);
    let devices = columns::records(&columns);
    let mut column_of: HashMap<(usize, &str), usize> = HashMap::new();
    for (index, column) in columns.iter().enumerate() {
        column_of.extend(column.members.iter().map(|member| ((member.position, member.device.id.as_str()), index)));
    }
    let new_id = |run: usize, id: &str| column_of.get(&(run, id)).map_or(id, |&index| &devices[index].id).to_owned();

    let mut records = Vec::new();
    let mut results = Vec::new();
    let mut changes: Option<Changes> = None;
    for (position, run) in runs.iter().enumerate() {
        records.push(record(run, run.devices.iter().map(|device| new_id(position, &device.id)).collect()));
        let column = |result: &TrialResult| column_of.get(&(position, result.device.as_str())).copied();
        results.extend(run.results.iter().map(|result| (column(result), position, result)));
        if let Some(own) = &run.changes {
            add_changes(changes.get_or_insert_default(), own, |id| new_id(position, id));
        }
    }
    if let Some(changes) = &mut changes {
        changes.baseline = distinct(runs.iter().flat_map(|run| &run.changes).map(|own| own.baseline.as_str()));
        changes.trials.sort_by(|a, b| (&a.device, &a.name).cmp(&(&b.device, &b.name)));
        changes.new_devices.sort();
        changes.new_devices.dedup();
        changes.missing_devices = missing_devices.into_iter().collect();
    }
    results.sort_by_key(|(column, _, result)| (*column, &result.name));
    for (position, (_, run, _)) in results.iter().enumerate() {
        records[*run].results.push(position);
    }
    let results = results
        .into_iter()
        .map(|(_, run, result)| TrialResult { device: new_id(run, &result.device), ..result.clone() })
        .collect();

    let unfinished = runs.iter().filter(|run| !run.complete).map(|run| {
        format!(
            "{} did not finish{}",
            describe(run),
            run.gaps.first().map(|why| format!(": {why}")).unwrap_or_default()
        )
    });
    let lost = columns::gaps(&columns, &devices, runs);
    // A run with no device has no results, so list it as a gap or it would go unnoticed.
    let idle = runs.iter().filter(|run| run.complete && run.devices.is_empty());
    let gaps: Vec<String> =
        unfinished.chain(lost).chain(idle.map(|run| format!("{} had no device", describe(run)))).collect();
    Report {
        format: FORMAT,
        complete: gaps.is_empty(),
        gpuspec: distinct(runs.iter().map(|run| run.gpuspec.as_str())),
        seed: runs.first().map_or(0, |run| run.seed),
        started: runs.first().map(|run| run.started.clone()).unwrap_or_default(),
        seconds: runs.iter().map(|run| run.seconds).sum::<f64>().min(f64::MAX),
        devices,
        results,
        changes,
        gaps,
        runs: records,
        ..Report::default()
    }
}

fn record(run: &Report, columns: Vec<String>) -> Run {
    Run {
        complete: run.complete,
        gpuspec: run.gpuspec.clone(),
        seed: run.seed,
        started: run.started.clone(),
        seconds: run.seconds,
        shard: run.shard.clone(),
        devices: run.devices.clone(),
        gaps: run.gaps.clone(),
        columns,
        results: Vec::new(),
        other: run.other.clone(),
    }
}

fn add_changes(all: &mut Changes, own: &Changes, new_id: impl Fn(&str) -> String) {
    all.trials.extend(own.trials.iter().map(|change| Change { device: new_id(&change.device), ..change.clone() }));
    all.no_new_skips |= own.no_new_skips;
    all.new_devices.extend(own.new_devices.iter().map(|id| new_id(id)));
}

fn is_same_run(one: &Report, other: &Report) -> bool {
    fn sorted(run: &Report) -> Vec<&TrialResult> {
        let mut results: Vec<_> = run.results.iter().collect();
        results.sort_by_key(|result| (&result.device, &result.name));
        results
    }
    record(one, Vec::new()) == record(other, Vec::new()) && sorted(one) == sorted(other)
}

fn describe(run: &Report) -> String {
    let mut text =
        run.shard.as_ref().map_or("the run".to_owned(), |shard| format!("shard {}/{}", shard.index, shard.count));
    for (word, detail) in [("on", &hosts(run)), ("of", &run.started)] {
        if !detail.is_empty() {
            text += &format!(" {word} {detail}");
        }
    }
    text
}

fn hosts(run: &Report) -> String {
    distinct(run.devices.iter().map(|device| device.host.as_str()))
}

/// Each value once, with commas between.
pub(super) fn distinct<'a>(values: impl Iterator<Item = &'a str>) -> String {
    let mut values: Vec<&str> = values.filter(|value| !value.is_empty()).collect();
    values.sort_unstable();
    values.dedup();
    values.join(", ")
}
