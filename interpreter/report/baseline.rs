//! An earlier report, whose failures are expected.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::Path;

use super::device::Model;
use super::model::{Change, ChangeKind, Changes, DeviceRecord, PASSED_ON_TRY, Report, Status, TrialResult};
use super::text::escape_controls;
use super::{OnDevice, json, merge};
use crate::outcome::Kind;

/// The reason that a result gives when a baseline has excused it. Stored reports are recognised by these words.
pub(super) const EXCUSE: &str = "it fails in the baseline too";
/// A failure with more than this many times the wrong elements is a new one.
const MORE_ELEMENTS: u64 = 10;
/// So is one whose worst error has grown by more than this many powers of two.
const MORE_DOUBLINGS: usize = 10;

#[derive(Debug)]
pub(crate) struct Baseline {
    file: String,
    no_new_skips: bool,
    devices: Vec<DeviceRecord>,
    /// A number for each group that its devices are in.
    groups: HashMap<Group, usize>,
    /// For each trial and group, the latest result on each device, less those that say nothing new.
    trials: BTreeMap<String, HashMap<usize, Vec<Past>>>,
}

/// The devices of one model, or those of them that have one id, or one host, or both.
#[derive(Debug, PartialEq, Eq, Hash)]
struct Group {
    model: Model,
    id: Option<String>,
    host: Option<String>,
}

impl Group {
    /// The best match comes first. An id counts for more than a host.
    fn all_of(device: &DeviceRecord) -> [Group; 4] {
        [(true, true), (true, false), (false, true), (false, false)].map(|(has_id, has_host)| Group {
            model: device.model(),
            id: has_id.then(|| device.local_id().to_owned()),
            host: has_host.then(|| device.host.clone()),
        })
    }
}

#[derive(Clone, Copy, Debug)]
struct Past {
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

    /// Whether it ended as `other` did, and whatever is far worse than that is far worse than this too.
    fn covers(self, other: Past) -> bool {
        let is_no_worse = |own: Extent, other: Extent| {
            own.wrong <= other.wrong && other.worst.is_none_or(|other| own.worst.is_some_and(|own| own <= other))
        };
        (self.status, self.kind) == (other.status, other.kind)
            && other.extent.is_none_or(|other| self.extent.is_some_and(|own| is_no_worse(own, other)))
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
        let (runs, (mut devices, mut groups, mut all)) = (merge::split(report), (vec![], HashMap::new(), vec![]));
        for OnDevice { device, results, .. } in runs.iter().flat_map(Report::by_device) {
            let known = groups.len();
            let numbers = Group::all_of(device).map(|group| {
                let next = groups.len();
                *groups.entry(group).or_insert(next)
            });
            devices.extend((groups.len() > known).then(|| device.clone()));
            all.extend(results.into_iter().map(|result| (numbers, result)));
        }
        let latest: HashMap<_, usize> =
            all.iter().enumerate().map(|(place, (numbers, result))| ((numbers[0], &result.name), place)).collect();
        let mut trials: BTreeMap<String, HashMap<usize, Vec<Past>>> = BTreeMap::new();
        for (_, (numbers, result)) in
            all.iter().enumerate().filter(|(place, it)| latest[&(it.0[0], &it.1.name)] == *place)
        {
            let past = Past { status: result.status, kind: result.kind, extent: Extent::of(result) };
            let by_group = trials.entry(result.name.clone()).or_default();
            for number in numbers {
                let pasts = by_group.entry(*number).or_default();
                pasts.extend((!pasts.iter().any(|known| known.covers(past))).then_some(past));
            }
        }
        Baseline { file, no_new_skips: false, devices, groups, trials }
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
        if !result.status.is_failure() || result.kind == Some(Kind::Spec) || result.has_several_rounds() {
            return;
        }
        // If several baseline devices match equally well, all must have failed in this way. Otherwise one bad card
        // would excuse the same failure on every card of its model.
        let pasts = self.closest(&result.name, &self.groups_of(device));
        let is_same = |past: &Past| past.failed() && past.kind == result.kind && past.growth(result).is_none();
        if !pasts.is_empty() && pasts.iter().all(is_same) {
            result.status = Status::Xfailed;
            result.expected = Some(EXCUSE.to_owned());
        }
    }

    pub(super) fn judge_all(&self, report: &mut Report) {
        let devices: HashMap<&String, &DeviceRecord> = report.devices.iter().map(|it| (&it.id, it)).collect();
        for result in &mut report.results {
            if let Some(device) = devices.get(&result.device) {
                self.judge(result, device);
            }
        }
    }

    /// Stores what changed in the judged report. `selected` tells whether a trial was this run's to run.
    pub fn compare(&self, report: &mut Report, selected: &dyn Fn(&str) -> bool) {
        let mut changes =
            Changes { baseline: self.file.clone(), no_new_skips: self.no_new_skips, ..Changes::default() };
        for OnDevice { device, results, .. } in report.by_device() {
            let groups = &self.groups_of(device);
            if groups.is_empty() {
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
            let past = |name: &str| self.closest(name, groups).iter().copied().min_by_key(|past| past.failed());
            for result in &results {
                let past = past(&result.name);
                let change = match result.status {
                    status if status.is_failure() => ChangeKind::NewFailure,
                    Status::Passed if past.is_some_and(Past::failed) => ChangeKind::Fixed,
                    Status::Skipped if past.is_some_and(|past| past.status.ran()) => ChangeKind::NewlySkipped,
                    _ => continue,
                };
                let growth = self.closest(&result.name, groups).iter().find_map(|past| past.growth(result));
                note(change, &result.name, past, growth);
            }
            let present: HashSet<&str> = results.iter().map(|result| result.name.as_str()).collect();
            for name in self.trials.keys().filter(|name| !present.contains(name.as_str()) && selected(name)) {
                if let Some(past) = past(name) {
                    note(ChangeKind::Missing, name, Some(past), None);
                }
            }
        }
        let here: HashSet<_> = report.devices.iter().map(|device| (device.model(), device.local_id())).collect();
        let missing = self.devices.iter().filter(|known| !here.contains(&(known.model(), known.local_id())));
        let mut titles = HashSet::new();
        changes.missing_devices = missing.map(DeviceRecord::title).filter(|it| titles.insert(it.clone())).collect();
        report.changes = Some(changes);
    }

    /// Those of the device's groups that the baseline has.
    fn groups_of(&self, device: &DeviceRecord) -> Vec<usize> {
        Group::all_of(device).iter().filter_map(|group| self.groups.get(group).copied()).collect()
    }

    /// The trial's results in the first of these groups that has any.
    fn closest(&self, name: &str, groups: &[usize]) -> &[Past] {
        let pasts = self.trials.get(name).and_then(|by_group| groups.iter().find_map(|group| by_group.get(group)));
        pasts.map_or(&[], Vec::as_slice)
    }
}
