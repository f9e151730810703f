//! An earlier report, whose failures are expected.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;

use super::model::{Change, ChangeKind, Changes, DeviceRecord, PASSED_ON_TRY, Report, Status, TrialResult};
use super::text::escape_controls;
use super::{json, merge};
use crate::outcome::Kind;

/// The reason that a result gives when a baseline has excused it. Stored reports are recognised by these words.
const EXCUSE: &str = "it fails in the baseline too";
/// A failure with more than this many times the wrong elements is a new one.
const MORE_ELEMENTS: u64 = 10;
/// So is one whose worst error has grown by more than this many powers of two.
const MORE_DOUBLINGS: usize = 10;

#[derive(Debug)]
pub(crate) struct Baseline {
    file: String,
    no_new_skips: bool,
    devices: Vec<DeviceRecord>,
    /// For each trial, the latest result on each device.
    trials: BTreeMap<String, Vec<Past>>,
}

#[derive(Clone, Copy, Debug)]
struct Past {
    device: usize,
    status: Status,
    kind: Option<Kind>,
    extent: Option<Extent>,
}

/// How bad a failure is, where it counts elements.
#[derive(Clone, Copy, Debug)]
struct Extent {
    wrong: u64,
    /// The worst error's entry in the histogram, which has one for each power of two.
    worst: Option<usize>,
}

impl Extent {
    fn of(result: &TrialResult) -> Option<Extent> {
        let mismatch = result.mismatch.as_ref()?;
        // The error of an unwritten element is only that of its poison.
        let worst = mismatch.ulp_histogram.len().checked_sub(1).filter(|_| result.kind == Some(Kind::Mismatch));
        Some(Extent { wrong: mismatch.wrong, worst })
    }
}

impl Past {
    /// Says how `result` is far worse than this failure, if it is.
    fn growth(self, result: &TrialResult) -> Option<String> {
        let (then, now) = self.extent.zip(Extent::of(result)).filter(|_| self.kind == result.kind)?;
        if now.wrong > then.wrong.saturating_mul(MORE_ELEMENTS) {
            return Some(format!("its wrong elements went from {} to {}", then.wrong, now.wrong));
        }
        (now.worst? > then.worst? + MORE_DOUBLINGS).then(|| "its worst error grew over 1,000 times".to_owned())
    }

    /// An expected failure counts as a failure, so that a report judged against a baseline can be the next baseline.
    fn failed(self) -> bool {
        self.status.is_failure() || self.status == Status::Xfailed
    }
}

impl Baseline {
    pub fn load(path: &Path, no_new_skips: bool) -> Result<Baseline, String> {
        let report = json::load(path).map_err(|problem| format!("the baseline {problem}"))?;
        let file = path.display().to_string();
        if !report.complete && report.results.iter().all(|result| result.status == Status::NotRun) {
            return Err(escape_controls(&format!(
                "the baseline {file} is of a run that finished no check. Use an earlier one"
            )));
        }
        Ok(Baseline { no_new_skips, ..Baseline::new(file, report) })
    }

    pub(super) fn new(file: String, report: Report) -> Baseline {
        let mut baseline = Baseline { file, no_new_skips: false, devices: Vec::new(), trials: BTreeMap::new() };
        for run in merge::split(report) {
            for record in &run.devices {
                let same = |known: &DeviceRecord| known.is_like(record) && closeness(known, record) == (true, true);
                let device = baseline.devices.iter().position(same).unwrap_or_else(|| {
                    baseline.devices.push(record.clone());
                    baseline.devices.len() - 1
                });
                for result in run.results_on(record) {
                    let pasts = baseline.trials.entry(result.name.clone()).or_default();
                    pasts.retain(|past| past.device != device);
                    pasts.push(Past { device, status: result.status, kind: result.kind, extent: Extent::of(result) });
                }
            }
        }
        baseline
    }

    /// Makes a failure expected if the baseline has it too. What another baseline said of it does not count.
    pub fn judge(&self, result: &mut TrialResult, device: &DeviceRecord) {
        if result.status == Status::Xfailed && result.expected.take_if(|why| why == EXCUSE).is_some() {
            result.status = match result.kind {
                None => Status::Xpassed,
                Some(_) if result.message.contains(PASSED_ON_TRY) => Status::Flaky,
                Some(_) => Status::Failed,
            };
        }
        if !result.status.is_failure() || result.kind == Some(Kind::Spec) {
            return;
        }
        // If several baseline devices match equally well, all must have failed in this way. Otherwise one bad card
        // would excuse the same failure on every card of its model.
        let pasts = self.closest(&result.name, device);
        let is_same = |past: &Past| past.failed() && past.kind == result.kind && past.growth(result).is_none();
        if !pasts.is_empty() && pasts.iter().all(is_same) {
            result.status = Status::Xfailed;
            result.expected = Some(EXCUSE.to_owned());
        }
    }

    pub(super) fn judge_all(&self, report: &mut Report) {
        for device in &report.devices {
            let results = report.results.iter_mut().filter(|result| result.device == device.id);
            results.for_each(|result| self.judge(result, device));
        }
    }

    /// Stores what changed in the judged report. `selected` tells whether a trial was this run's to run.
    pub fn compare(&self, report: &mut Report, selected: &dyn Fn(&str) -> bool) {
        let mut changes =
            Changes { baseline: self.file.clone(), no_new_skips: self.no_new_skips, ..Changes::default() };
        for device in &report.devices {
            if !self.devices.iter().any(|known| known.is_like(device)) {
                changes.new_devices.push(device.id.clone());
            }
            let mut note = |change, name: &str, past: Option<Past>, growth| {
                let (was, was_kind) = (past.map(|past| past.status), past.and_then(|past| past.kind));
                changes.trials.push(Change {
                    change,
                    name: name.to_owned(),
                    device: device.id.clone(),
                    was,
                    was_kind,
                    growth,
                });
            };
            // If the closest baseline devices disagree, compare against one that did not fail.
            let past = |name: &str| self.closest(name, device).into_iter().min_by_key(|past| past.failed());
            for result in report.results_on(device) {
                let past = past(&result.name);
                let change = match result.status {
                    status if status.is_failure() => ChangeKind::NewFailure,
                    Status::Passed if past.is_some_and(Past::failed) => ChangeKind::Fixed,
                    Status::Skipped if past.is_some_and(|past| past.status.ran()) => ChangeKind::NewlySkipped,
                    _ => continue,
                };
                let growth = self.closest(&result.name, device).into_iter().find_map(|past| past.growth(result));
                note(change, &result.name, past, growth);
            }
            let present: HashSet<&str> = report.results_on(device).map(|result| result.name.as_str()).collect();
            for name in self.trials.keys().filter(|name| !present.contains(name.as_str()) && selected(name)) {
                if let Some(past) = past(name) {
                    note(ChangeKind::Missing, name, Some(past), None);
                }
            }
        }
        for known in &self.devices {
            let here = report.devices.iter().any(|device| device.is_like(known) && closeness(known, device).0);
            if !here && !changes.missing_devices.contains(&known.title()) {
                changes.missing_devices.push(known.title());
            }
        }
        report.changes = Some(changes);
    }

    /// The trial's baseline results on the devices of the same model that best match `device`.
    /// A matching id counts most, then a matching host.
    fn closest(&self, name: &str, device: &DeviceRecord) -> Vec<Past> {
        let pasts =
            self.trials.get(name).into_iter().flatten().filter(|past| self.devices[past.device].is_like(device));
        let rank = |past: &Past| closeness(&self.devices[past.device], device);
        let best = pasts.clone().map(rank).max();
        pasts.filter(|past| Some(rank(past)) == best).copied().collect()
    }
}

fn closeness(one: &DeviceRecord, other: &DeviceRecord) -> (bool, bool) {
    (one.local_id() == other.local_id(), one.host == other.host)
}
