//! Made-up reports.

use crate::outcome::{Bench, Kind};
use crate::report::json;
use crate::report::model::{DeviceRecord, FORMAT, Report, Status, TrialResult};
use crate::suite::Shard;

/// A merged report with every key of format 1. It is never regenerated: every later version must open it whole.
pub const FORMAT_1: &str = include_str!("format-1.json");

pub fn rich() -> Report {
    json::parse(FORMAT_1.as_bytes()).unwrap()
}

pub fn gpu(id: &str, host: &str) -> DeviceRecord {
    DeviceRecord {
        id: id.into(),
        name: "Example GPU".into(),
        backend: "cuda".into(),
        arch: "sm_90".into(),
        hardware: true,
        host: host.into(),
        ..DeviceRecord::default()
    }
}

pub fn result(name: &str, status: Status) -> TrialResult {
    let kind = matches!(status, Status::Failed | Status::Flaky | Status::Xfailed).then_some(Kind::Mismatch);
    TrialResult { name: name.into(), device: "cuda:0".into(), status, kind, ..TrialResult::default() }
}

/// A pass with this many FLOP/s.
pub fn timed(name: &str, rate: f64) -> TrialResult {
    let bench = Bench { line: 3, median: 1.0, flops_per_second: Some(rate), ..Bench::default() };
    TrialResult { benches: vec![bench], ..result(name, Status::Passed) }
}

/// A complete run on `cuda:0` of `host`, on that day of January.
pub fn run(host: &str, day: u32, results: &[(&str, Status)]) -> Report {
    Report {
        format: FORMAT,
        complete: true,
        started: format!("2026-01-{day:02}T02:00:00Z"),
        devices: vec![gpu("cuda:0", host)],
        results: results.iter().map(|(name, status)| result(name, *status)).collect(),
        ..Report::default()
    }
}

pub fn shard(index: u32, count: u32, run: Report) -> Report {
    Report { shard: Some(Shard { index, count, selection: "abc".into() }), ..run }
}

pub fn snapshot(name: &str, text: &str) {
    crate::snapshot::assert("report", name, text);
}
