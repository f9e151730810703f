//! What has come of a run on one device so far.

use std::time::{Instant, SystemTime};

use gpuspec_backends::DeviceId;

use super::device_runner::{Shared, bare_record};
use crate::process::is_interrupted;
use crate::report::Round;
use crate::report::model::{DeviceRecord, Status, TrialResult};
use crate::report::sensors::{SensorEvent, SensorLog};
use crate::sensors::{Answer, Recorder};
use crate::spec::Trial;

pub(super) struct Gathered<'a> {
    pub record: DeviceRecord,
    /// Why it did not start.
    pub unusable: Option<String>,
    trials: &'a [Trial],
    shared: &'a Shared,
    began: Instant,
    /// Of the first trials.
    results: Vec<TrialResult>,
    /// In all rounds together.
    finished: usize,
    sensors: Option<Recorder>,
}

/// A moment of this run, in RFC 3339.
pub(super) fn written(time: Instant) -> String {
    chrono::DateTime::<chrono::Utc>::from(SystemTime::now() - time.elapsed())
        .to_rfc3339_opts(chrono::SecondsFormat::Millis, true)
}

impl<'a> Gathered<'a> {
    pub fn new(id: DeviceId, trials: &'a [Trial], shared: &'a Shared, began: Instant) -> Gathered<'a> {
        let (record, results) = (bare_record(id), Vec::new());
        Gathered { record, unusable: None, trials, shared, began, results, finished: 0, sensors: None }
    }

    /// Takes the next result in order. Gives its round, unless it is of a later round and the report only counts it.
    pub fn add(&mut self, result: &TrialResult) -> Option<Round> {
        let (round, trial) = (self.shared.round(self.finished / self.trials.len()), self.finished % self.trials.len());
        self.finished += 1;
        if self.shared.time.is_none() {
            self.results.push(result.clone());
            return Some(round);
        }
        // A trial that Ctrl-C has cut short keeps its earlier rounds.
        if round.number > 1 && result.status == Status::NotRun && is_interrupted() {
            return None;
        }
        self.results.resize_with(self.results.len().max(trial + 1), TrialResult::default);
        let is_kept = self.results[trial].add_round(result, round, self.began.elapsed().as_secs_f64());
        (is_kept || round.number == 1).then_some(round)
    }

    /// Takes a reading, or with none the end of them. Gives what that has shown.
    pub fn sensed(&mut self, answer: Option<Answer>, trials: Vec<String>, time: Instant) -> Vec<SensorEvent> {
        let (at, time) = ((time - self.began).as_secs_f64(), written(time));
        let (moment, sensors) =
            (SensorEvent { at, time, trials, ..Default::default() }, self.sensors.get_or_insert_default());
        match answer {
            Some(answer) => sensors.note(answer, &moment).to_vec(),
            None => sensors.end(&moment).to_vec(),
        }
    }

    pub fn record(&self) -> DeviceRecord {
        let log =
            |it: &Recorder| SensorLog { host: self.record.host.clone(), started: written(self.began), ..it.log() };
        DeviceRecord { sensors: self.sensors.iter().map(log).collect(), ..self.record.clone() }
    }

    /// One for every trial.
    pub fn results(&self, why_not_run: &str) -> impl Iterator<Item = TrialResult> {
        let left = self.trials[self.results.len()..].iter().map(move |trial| TrialResult {
            name: trial.name.clone(),
            device: self.record.id.clone(),
            status: Status::NotRun,
            message: self.unusable.as_deref().unwrap_or(why_not_run).to_owned(),
            ..TrialResult::default()
        });
        self.results.iter().cloned().chain(left)
    }
}
