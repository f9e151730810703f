//! Finds the devices that are slower than the others of their model.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::OnDevice;
use super::model::{DeviceRecord, Report};

/// How the devices' rates compare, under `report --outliers`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct Outliers {
    /// How far below the median a rate may be, in per cent.
    pub percent: f64,
    /// How many devices had a rate to compare.
    pub compared: usize,
    /// Each of these fails the report.
    pub slow: Vec<SlowRate>,
    /// The `id` of each device that is the only one of its model.
    pub alone: Vec<String>,
    /// The `id` of each device that lacks a rate which another of its model has, or has none to compare.
    pub unmeasured: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct SlowRate {
    pub device: String,
    /// The trial.
    pub name: String,
    /// The line of its `bench` or `sustain`.
    pub line: usize,
    pub rate: f64,
    pub median: f64,
    pub unit: String,
    /// How many devices the median is of, this one among them.
    pub devices: usize,
}

impl Outliers {
    pub(super) fn of(report: &Report, percent: f64) -> Outliers {
        let (mut rates, mut models) = (BTreeMap::<_, Vec<_>>::new(), HashMap::<_, BTreeSet<_>>::new());
        for OnDevice { device, results, .. } in report.by_device() {
            models.entry(device.model()).or_default().insert(chip(device));
            for result in results {
                // A block is known by its place among the check's, since an edit moves its line.
                for (block, bench) in result.benches.iter().enumerate() {
                    let Some((rate, unit)) = bench.rate() else { continue };
                    rates
                        .entry((&result.name, block, unit, device.model()))
                        .or_default()
                        .push((rate, device, bench.line));
                }
            }
        }
        let (mut slow, mut compared, mut lacking) = (Vec::new(), BTreeSet::new(), BTreeSet::new());
        for ((name, _, unit, model), mut rates) in rates {
            rates.sort_by(|a, b| a.0.total_cmp(&b.0));
            let best = BTreeMap::from_iter(rates.iter().map(|(rate, device, _)| (chip(device), *rate)));
            lacking.extend(models[&model].iter().filter(|chip| !best.contains_key(chip)).copied());
            let mut best = Vec::from_iter(best.into_values());
            best.sort_by(f64::total_cmp);
            // Of two in the middle it is the higher, so that the slower of two devices is held to the faster.
            let (devices, median) = (best.len(), best[best.len() / 2]);
            for (rate, device, line) in rates.into_iter().filter(|_| devices > 1) {
                compared.insert(chip(device));
                if rate < median * (1.0 - percent / 100.0) {
                    let (device, name, unit) = (device.id.clone(), name.clone(), unit.to_owned());
                    slow.push(SlowRate { device, name, line, rate, median, unit, devices });
                }
            }
        }
        slow.sort_by(|a, b| a.device.cmp(&b.device).then((a.rate / a.median).total_cmp(&(b.rate / b.median))));
        let left_out = |is_alone: bool| {
            let left_out =
                report.devices.iter().filter(|it| !compared.contains(&chip(it)) || lacking.contains(&chip(it)));
            left_out.filter(|device| (models[&device.model()].len() == 1) == is_alone).map(|it| it.id.clone()).collect()
        };
        Outliers { percent, compared: compared.len(), slow, alone: left_out(true), unmeasured: left_out(false) }
    }

    /// Why the comparison cannot vouch for the devices.
    pub(super) fn untested(&self) -> Vec<String> {
        const HELP: &str = "`run --tag burn` and `run --bench` measure rates";
        let unmeasured = |id| format!("--outliers: {id} lacks rates to compare with the others of its model. {HELP}");
        match self.compared {
            0 => vec![format!("--outliers compared nothing: no rate was measured on two devices of one model. {HELP}")],
            _ => self.unmeasured.iter().map(unmeasured).collect(),
        }
    }
}

/// The same for a GPU in each of the reports that it is in.
fn chip(device: &DeviceRecord) -> (&str, &str) {
    (&device.host, if device.host.is_empty() { &device.id } else { device.local_id() })
}

/// As `5%`.
pub(crate) fn percent(text: &str) -> Result<f64, &'static str> {
    let number = text.trim().strip_suffix('%').and_then(|number| number.trim().parse().ok());
    number.filter(|number| *number > 0.0 && *number < 100.0).ok_or("give a share between 0% and 100%, as 5%")
}
