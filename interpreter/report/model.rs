//! The JSON report, format 1. Keys may be added, each with a default; none may be removed or renamed.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::outliers::Outliers;
use super::rounds::Rounds;
use super::sensors::SensorLog;
use crate::outcome::{Bench, Kind, Mismatch, WorstError};
use crate::suite::Shard;

pub(crate) const FORMAT: u32 = 1;
/// Stands in the message of a flaky result, before the number of the try.
pub(crate) const PASSED_ON_TRY: &str = " (it passed on try ";

/// Keys that a later version, or a lab's own tools, added. A merge keeps them.
pub(crate) type OtherKeys = serde_json::Map<String, serde_json::Value>;

/// One run, or several merged.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Report {
    pub format: u32,
    /// False while the run goes on, and for good if it was interrupted or killed.
    pub complete: bool,
    /// The version that ran the checks.
    #[serde(default)]
    pub gpuspec: String,
    #[serde(default)]
    pub seed: u64,
    /// When the run started, in RFC 3339.
    #[serde(default)]
    pub started: String,
    #[serde(default)]
    pub seconds: f64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shard: Option<Shard>,
    pub devices: Vec<DeviceRecord>,
    pub results: Vec<TrialResult>,
    /// How the results differ from the baseline's, where one was given.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub changes: Option<Changes>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub outliers: Option<Outliers>,
    /// Why it is incomplete, in words: the errors that stopped the run, or what a merged report lacks.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub gaps: Vec<String>,
    /// The runs that a merged report was made of, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub runs: Vec<Run>,
    #[serde(flatten)]
    pub other: OtherKeys,
}

impl Report {
    pub(super) fn started_millis(&self) -> i64 {
        millis(&self.started)
    }
}

/// Milliseconds since 1970, or 0 for what is no time in RFC 3339.
pub(super) fn millis(time: &str) -> i64 {
    chrono::DateTime::parse_from_rfc3339(time).map_or(0, |time| time.timestamp_millis())
}

/// One of the runs in a merged report, as its own report described it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Run {
    pub complete: bool,
    pub gpuspec: String,
    pub seed: u64,
    pub started: String,
    pub seconds: f64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shard: Option<Shard>,
    pub devices: Vec<DeviceRecord>,
    /// Why it did not finish, where it says.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub gaps: Vec<String>,
    /// For each of `devices`, its `id` in the merged report.
    pub columns: Vec<String>,
    /// The positions of its results among the merged report's, from 0.
    pub results: Vec<usize>,
    #[serde(flatten)]
    pub other: OtherKeys,
}

/// How a run differs from its baseline.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct Changes {
    /// The baseline's file.
    pub baseline: String,
    pub trials: Vec<Change>,
    /// The `id` of each device of which the baseline knows nothing.
    pub new_devices: Vec<String>,
    /// The baseline's devices that this run lacks, in words.
    pub missing_devices: Vec<String>,
    /// The run fails if a trial that ran in the baseline is now skipped or missing.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub no_new_skips: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Change {
    pub change: ChangeKind,
    pub name: String,
    pub device: String,
    /// Its status in the baseline, where it is there.
    #[serde(default)]
    pub was: Option<Status>,
    #[serde(default)]
    pub was_kind: Option<Kind>,
    /// How a failure that the baseline has too is now far worse, in words.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub growth: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum ChangeKind {
    NewFailure,
    Fixed,
    Missing,
    NewlySkipped,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct DeviceRecord {
    /// As `cuda:0`. Where that is not unique in a merged report, `@` and the machine or the time follow.
    pub id: String,
    pub name: String,
    pub backend: String,
    pub arch: String,
    /// False where no GPU did the work.
    pub hardware: bool,
    #[serde(default)]
    pub driver: String,
    /// What compiles source kernels for it, with its version.
    #[serde(default)]
    pub compiler: String,
    /// The machine that it is in.
    #[serde(default)]
    pub host: String,
    /// What its sensors said, under `--for` or `--sensors`. A merged report has a log for each shard.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub sensors: Vec<SensorLog>,
    #[serde(flatten)]
    pub other: OtherKeys,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct TrialResult {
    pub name: String,
    /// The `id` of one of the report's devices.
    pub device: String,
    pub status: Status,
    /// How it failed, where it did, even as expected or only at first.
    #[serde(default)]
    pub kind: Option<Kind>,
    /// What went wrong, or why it was skipped or not run.
    #[serde(default)]
    pub message: String,
    #[serde(default)]
    pub seconds: f64,
    /// The check needs no device, so its pass says nothing of one.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub host_only: bool,
    /// Who owned the check's memory and launches on CUDA and HIP: `cubecl` or `driver`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub runtime: Option<String>,
    /// Why a failure was expected: the reason of its `xfail`, or the baseline.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub expected: Option<String>,
    /// The step that failed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub place: Option<Place>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mismatch: Option<Mismatch>,
    /// The `repeat`s and `do`s that led to the step, the step that wrote the wrong value, and whether earlier trials matter.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
    /// Of a pass, for each `expect` with a tolerance.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub worst_errors: Vec<WorstError>,
    /// What to do about it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub help: Option<String>,
    /// What the device, its driver and its compiler printed during the check.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub output: String,
    /// A command that runs this trial again.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub repeat: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub benches: Vec<Bench>,
    /// The kernels that came from the disk cache, and so did not test the compiler.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub cached_kernels: Vec<String>,
    /// The faults that gpuspec should have looked for and could not, each with the reason.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unchecked: Vec<String>,
    /// Under `--for`. `seconds` is then of all rounds, each of `benches` is of the slowest, and the other keys are of the
    /// first round with the worst status.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rounds: Option<Rounds>,
    #[serde(flatten)]
    pub other: OtherKeys,
}

impl TrialResult {
    /// The kind of a plain failure; else the status.
    pub(super) fn verdict_word(&self) -> &'static str {
        self.kind.filter(|_| self.status == Status::Failed).map_or(self.status.name(), Kind::name)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Status {
    Passed,
    Failed,
    Skipped,
    Xfailed,
    Xpassed,
    Flaky,
    #[default]
    NotRun,
}

impl Status {
    pub const ALL: [Status; 7] = [
        Status::Passed,
        Status::Failed,
        Status::Flaky,
        Status::Xpassed,
        Status::Xfailed,
        Status::Skipped,
        Status::NotRun,
    ];

    /// Whether the check was carried out, whatever came of it.
    pub fn ran(self) -> bool {
        !matches!(self, Status::Skipped | Status::NotRun)
    }

    pub fn name(self) -> &'static str {
        match self {
            Status::Passed => "passed",
            Status::Failed => "failed",
            Status::Skipped => "skipped",
            Status::Xfailed => "xfailed",
            Status::Xpassed => "xpassed",
            Status::Flaky => "flaky",
            Status::NotRun => "not-run",
        }
    }

    /// Whether it fails the run.
    pub fn is_failure(self) -> bool {
        matches!(self, Status::Failed | Status::Xpassed | Status::Flaky)
    }
}

/// A place in a file, with the lines that hold it, so that it can be shown without the file.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Place {
    pub file: String,
    /// The number of the first line of `text`, from 1.
    pub line: usize,
    /// How many characters were cut from the start of a very long first line.
    #[serde(default)]
    pub cut: usize,
    /// Whole lines, unless they are very long or very many.
    pub text: String,
    /// Where the place starts in `text`, in bytes.
    pub offset: usize,
    pub length: usize,
}
