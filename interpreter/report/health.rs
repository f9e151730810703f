//! What is wrong with a device, though no trial has failed for it: what its sensors said, and how its rates compare.

use std::collections::HashMap;

use super::model::{DeviceRecord, Report};
use super::outliers::SlowRate;
use super::sensors::{ALL, SLOWDOWNS, SensorEvent, UNCORRECTED};
use super::text::clock_time;
use crate::outcome::rate;

/// Without one of these, a run may pass that should have failed.
const VITAL: [&str; 3] = [ALL, UNCORRECTED, SLOWDOWNS];

pub(crate) struct Concern<'a> {
    /// The device's `id`.
    pub device: &'a str,
    /// A sensor's name, or `outlier`.
    pub subject: &'a str,
    /// It fails the run. Any other is a warning.
    pub fails: bool,
    pub message: String,
}

impl Concern<'_> {
    pub fn line(&self) -> String {
        format!("{}: {}", self.device, self.message)
    }
}

impl Report {
    pub(super) fn concerns_by_device(&self) -> HashMap<&str, Vec<Concern<'_>>> {
        let mut concerns: HashMap<&str, Vec<_>> = HashMap::new();
        self.concerns().into_iter().for_each(|concern| concerns.entry(concern.device).or_default().push(concern));
        concerns
    }

    pub(super) fn concerns(&self) -> Vec<Concern<'_>> {
        let mut concerns = Vec::new();
        for device in &self.devices {
            for log in &device.sensors {
                let host = (device.sensors.len() > 1).then_some(log.host.as_str());
                let blind = log.missing.iter().filter(|(name, _)| device.hardware && VITAL.contains(&name.as_str()));
                concerns.extend(blind.map(|(name, why)| {
                    let message = format!("no readings of {} ({why})", if name == ALL { "any sensor" } else { name });
                    Concern { device: &device.id, subject: name, fails: false, message }
                }));
                concerns.extend(log.events.iter().map(|event| event.concern(device, host)));
            }
        }
        let Some(outliers) = &self.outliers else { return concerns };
        let outlier = |device, fails, message| Concern { device, subject: "outlier", fails, message };
        concerns.extend(outliers.slow.iter().map(|slow| outlier(&slow.device, true, slow.words())));
        let alone = "its rates were not compared, since no other device is of its model";
        concerns.extend(outliers.alone.iter().map(|device| outlier(device, false, alone.to_owned())));
        concerns
    }
}

impl SensorEvent {
    /// `host` tells the machines of a column's shards apart.
    pub fn concern<'a>(&'a self, device: &'a DeviceRecord, host: Option<&str>) -> Concern<'a> {
        let host = host.map(|host| format!(" on {host}")).unwrap_or_default();
        let during = if self.trials.is_empty() { String::new() } else { format!(", in {}", self.trials.join(" or ")) };
        let message = format!("{}{host} at {} ({}){during}", self.message, clock_time(self.at), self.time);
        Concern { device: &device.id, subject: &self.sensor, fails: self.fails, message }
    }
}

impl SlowRate {
    fn words(&self) -> String {
        let (own, median) = (rate(self.rate, &self.unit), rate(self.median, &self.unit));
        let (share, name, devices) = (100.0 * self.rate / self.median, &self.name, self.devices);
        format!("{own} in {name} is {share:.1}% of {median}, the median of {devices} devices of its model")
    }
}
