//! What came of running a plan. A worker makes an outcome, and the runner turns it into a verdict.
//!
//! [`Kind`], [`Mismatch`], [`WorstError`] and [`Bench`] also go into the JSON report, so their fields can be added to and never renamed.

use std::ops::Range;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// What happened. `xfail`, baselines and retries make a verdict of it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Outcome {
    Passed(Passed),
    Skipped(String),
    Failed(Box<Failure>),
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Passed {
    pub benches: Vec<Bench>,
    /// Each with its step.
    pub worst_errors: Vec<(usize, WorstError)>,
    /// Only the survey of an `audit` has any.
    pub probes: Vec<Probe>,
}

/// Damage that was tried on one `expect` or `assert`, and then undone.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Probe {
    pub step: usize,
    pub damage: Damage,
    /// That step failed with it. If it did not, another one still might.
    pub is_noticed: bool,
}

/// Wrong values that `audit` plants in some elements of a buffer.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Damage {
    pub buffer: usize,
    pub elements: Range<u64>,
    /// If it spares what lies between the rows of a rectangle, that rectangle's ranges.
    pub axes: Vec<Range<u64>>,
    pub harm: Harm,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum Harm {
    Zero,
    TooHigh,
    TooLow,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Failure {
    pub kind: Kind,
    pub message: String,
    pub step: Option<usize>,
    pub help: Option<String>,
    pub mismatch: Option<Mismatch>,
    pub benches: Vec<Bench>,
    /// The device or its runtime reported it, so the worker cannot be trusted with another check.
    pub spoils_worker: bool,
    /// What the device held for a failed `expect`, if the job asked for it. The elements under test come first.
    pub held: Vec<Held>,
}

/// Elements that were read from the device, from the flat position `start` on. A rectangle's come row after row.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Held {
    pub buffer: usize,
    pub start: u64,
    pub bytes: Vec<u8>,
}

/// How the message of [`Failure::too_much_for_the_host`] begins.
pub(crate) const HOST_LACKS_TIME: &str = "the host's work was not done";

impl Failure {
    pub fn new(kind: Kind, message: impl Into<String>) -> Failure {
        Failure {
            kind,
            message: message.into(),
            step: None,
            help: None,
            mismatch: None,
            benches: Vec::new(),
            spoils_worker: false,
            held: Vec::new(),
        }
    }

    pub fn overdue(timeout: Duration) -> Failure {
        Failure {
            help: Some("look for a kernel that never ends; `timeout SECONDS` or `--timeout` allows more".to_owned()),
            spoils_worker: true,
            ..Failure::new(Kind::Timeout, format!("the device's work was not done within {} s", timeout.as_secs_f64()))
        }
    }

    /// It is no `timeout`, which a check may be expecting of the device.
    pub fn too_much_for_the_host(limit: Duration) -> Failure {
        Failure {
            help: Some("judge fewer elements with `sample=`, or allow more with `--host-timeout SECONDS`".to_owned()),
            spoils_worker: true,
            ..Failure::new(Kind::Spec, format!("{HOST_LACKS_TIME} within {} s", limit.as_secs_f64()))
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Kind {
    Mismatch,
    Unwritten,
    Overrun,
    Race,
    Assert,
    Compile,
    Allocation,
    Launch,
    Call,
    Fault,
    Timeout,
    Crash,
    Slow,
    Spec,
}

impl Kind {
    /// The device did the work with no complaint, and the host's judgement of it failed.
    pub fn is_wrong_result(self) -> bool {
        matches!(self, Kind::Mismatch | Kind::Unwritten | Kind::Assert)
    }

    pub const ALL: [Kind; 14] = [
        Kind::Mismatch,
        Kind::Unwritten,
        Kind::Overrun,
        Kind::Race,
        Kind::Assert,
        Kind::Compile,
        Kind::Allocation,
        Kind::Launch,
        Kind::Call,
        Kind::Fault,
        Kind::Timeout,
        Kind::Crash,
        Kind::Slow,
        Kind::Spec,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Kind::Mismatch => "mismatch",
            Kind::Unwritten => "unwritten",
            Kind::Overrun => "overrun",
            Kind::Race => "race",
            Kind::Assert => "assert",
            Kind::Compile => "compile",
            Kind::Allocation => "allocation",
            Kind::Launch => "launch",
            Kind::Call => "call",
            Kind::Fault => "fault",
            Kind::Timeout => "timeout",
            Kind::Crash => "crash",
            Kind::Slow => "slow",
            Kind::Spec => "spec",
        }
    }
}

/// Which elements of a buffer are wrong, and by how much.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Mismatch {
    pub buffer: String,
    pub shape: Vec<u64>,
    pub judged: u64,
    pub wrong: u64,
    /// The headings of each element's `inputs`.
    pub inputs: Vec<String>,
    /// The first few and the worst, by index.
    pub elements: Vec<Element>,
    pub map: ErrorMap,
    /// Wrong elements by error. Entry 0 counts up to 1 ulp, entry k over 2^(k-1) up to 2^k, and entry 33 all that is larger
    /// or not a number. An integer's ulp is 1. Trailing zeros are left out, and under a condition there are no entries.
    pub ulp_histogram: Vec<u64>,
    /// What the wrong elements have in common, in words.
    #[serde(default)]
    pub pattern: Option<String>,
}

/// How near an `expect` with a tolerance came to failing.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct WorstError {
    /// The file and the line of the `expect`. In a loop, this is the worst of all its rounds.
    pub place: String,
    pub buffer: String,
    /// How much of its tolerance the worst element uses, from 0 to 1.
    pub share: f64,
    /// Null where every element is the expected value, rounded to its type.
    pub element: Option<Element>,
    /// The wrong elements that `outliers=` let pass. They do not count as the worst.
    pub outliers: u64,
}

impl WorstError {
    /// Takes in another run of the same `expect`.
    pub fn worsen(&mut self, other: &WorstError) {
        self.outliers = self.outliers.max(other.outliers);
        if other.share > self.share {
            (self.buffer, self.share, self.element) = (other.buffer.clone(), other.share, other.element.clone());
        }
    }
}

/// One element, and what it should be. Values are text, since JSON has neither NaN nor all 64-bit integers.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Element {
    /// Flat, in the whole buffer.
    pub index: u64,
    pub inputs: Vec<String>,
    pub expected: String,
    pub got: String,
    pub error: String,
    pub worst: bool,
}

/// The buffer as a grid of at most 64 by 64 cells. Seen as rows of `width` elements, the element in row r and column c
/// counts in the cell (r / `cell_height`, c / `cell_width`).
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct ErrorMap {
    /// The last axis; for a buffer of one axis, a power of two, so that lanes and blocks line up.
    pub width: u64,
    pub height: u64,
    pub cell_width: u64,
    pub cell_height: u64,
    /// Row, column and number of wrong elements, for each cell that has any.
    pub cells: Vec<[u64; 3]>,
}

/// The timing of one `bench` or `sustain` block.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Bench {
    /// The block's line in the spec.
    pub line: usize,
    pub samples: u32,
    /// Executions in each sample.
    pub rounds: u32,
    /// Seconds for one execution: the median of the samples.
    pub median: f64,
    /// Seconds between the samples' first and third quartile.
    pub spread: f64,
    pub bytes_per_second: Option<f64>,
    pub flops_per_second: Option<f64>,
    /// The floor of `at-least=`: on the flops where there are any, else on the bytes.
    pub at_least: Option<f64>,
    /// What timed the samples.
    #[serde(default)]
    pub clock: BenchClock,
    /// How many seconds longer an execution takes when the host launches it alone and waits for it.
    #[serde(default)]
    pub launch_latency: Option<f64>,
    /// For a `sustain`, how many times its block ran before the results were judged.
    #[serde(default)]
    pub executions: Option<u64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum BenchClock {
    #[default]
    Host,
    /// The device's events.
    Device,
}

impl BenchClock {
    pub fn name(self) -> &'static str {
        match self {
            BenchClock::Host => "host",
            BenchClock::Device => "device",
        }
    }
}

impl Bench {
    /// With its unit. Flops count before bytes.
    pub fn rate(&self) -> Option<(f64, &'static str)> {
        self.flops_per_second.map(|flops| (flops, "FLOP/s")).or(self.bytes_per_second.map(|bytes| (bytes, "B/s")))
    }

    /// Its rate, or else its executions a second.
    pub fn speed(&self) -> f64 {
        self.rate().map_or(1.0 / self.median, |(rate, _)| rate)
    }

    /// The name, value and unit of each figure that it has.
    pub fn figures(&self) -> impl Iterator<Item = (&'static str, f64, &'static str)> {
        [
            ("flops_per_second", self.flops_per_second, "FLOP/s"),
            ("bytes_per_second", self.bytes_per_second, "B/s"),
            ("median", Some(self.median), "s"),
            ("spread", Some(self.spread), "s"),
            ("launch_latency", self.launch_latency, "s"),
            ("executions", self.executions.map(|count| count as f64), "count"),
        ]
        .into_iter()
        .filter_map(|(name, value, unit)| Some((name, value?, unit)))
    }
}

/// As `4.10 TB/s`.
pub(crate) fn rate(value: f64, unit: &str) -> String {
    let prefixes = [(1e15, "P"), (1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k")];
    let (scale, prefix) = prefixes.into_iter().find(|(scale, _)| value >= *scale).unwrap_or((1.0, ""));
    format!("{} {prefix}{unit}", figures(value / scale))
}

/// To three significant figures, for a value from 1 up.
pub(crate) fn figures(value: f64) -> String {
    let decimals = usize::from(value < 99.95) + usize::from(value < 9.995);
    format!("{value:.decimals$}")
}
