//! What a device's sensors said during a run, as the report holds it.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Stands for every sensor.
pub(crate) const ALL: &str = "all";
pub(crate) const SLOWDOWNS: &str = "slowdowns";
pub(crate) const UNCORRECTED: &str = "uncorrected memory errors";

/// Each sensor is either among the gauges, the counters and the slowdowns, or else missing.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct SensorLog {
    /// Where the readings came from. It is empty where there are none.
    pub source: String,
    /// The machine. A merged report has a log for each shard of a device.
    pub host: String,
    /// When its run started, in RFC 3339.
    pub started: String,
    /// `power`, `temperature`, `memory temperature`, `clock`, `memory clock`, `link width` and `link generation`.
    pub gauges: BTreeMap<String, GaugeLog>,
    /// The seconds that each entry of a gauge's `means` covers. The first begins with the run.
    pub interval: f64,
    /// `uncorrected memory errors`, `corrected memory errors` and `link replays`.
    pub counters: BTreeMap<String, CounterLog>,
    /// The seconds for which each reason held the clocks down: `power cap`, `clock setting`, `thermal slowdown`,
    /// `hardware slowdown` and `power brake`.
    pub slowdowns: Option<BTreeMap<String, f64>>,
    /// The sensors that never gave a value, each with the reason. `all` stands for every one.
    pub missing: BTreeMap<String, String>,
    /// The first few for each sensor, in order.
    pub events: Vec<SensorEvent>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct GaugeLog {
    pub unit: String,
    pub least: u32,
    pub median: u32,
    pub most: u32,
    /// The most that it should reach, where the GPU tells.
    pub limit: Option<u32>,
    /// The course of the power, the temperature and the clock. An interval with no reading is null.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub means: Vec<Option<u32>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct CounterLog {
    pub before: u64,
    /// During the run.
    pub new: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct SensorEvent {
    /// It fails the run. Any other is a warning.
    pub fails: bool,
    /// A name among the gauges, the counters or the slowdowns; or `slowdowns` or `all`, where those stopped answering.
    pub sensor: String,
    pub message: String,
    /// The seconds from the start of the run.
    pub at: f64,
    /// In RFC 3339, to compare with the system's log.
    pub time: String,
    /// The first few of the trials that were under way since the reading before.
    pub trials: Vec<String>,
}
