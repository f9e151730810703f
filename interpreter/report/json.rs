//! Reading and writing the JSON report.

use std::collections::HashSet;
use std::io::{self, Read};
use std::path::Path;

use serde::Deserialize;

use super::model::{FORMAT, Report};
use super::text::escape_controls;
use crate::spec::files;

pub(super) fn render(report: &Report) -> io::Result<Vec<u8>> {
    let mut bytes = serde_json::to_vec_pretty(report)?;
    bytes.push(b'\n');
    Ok(bytes)
}

pub(crate) fn load(path: &Path) -> Result<Report, String> {
    let mut bytes = Vec::new();
    files::open(path)
        .and_then(|mut file| file.read_to_end(&mut bytes))
        .map_err(|error| format!("cannot be read: {error}"))
        .and_then(|_| parse(&bytes))
        .map_err(|problem| escape_controls(&format!("{} {problem}", path.display())))
}

/// An error is worded to follow the file's name, as in "is damaged: …".
pub(super) fn parse(bytes: &[u8]) -> Result<Report, String> {
    // Read the format number on its own first, since a report in a newer format may not parse as a `Report`.
    #[derive(Deserialize)]
    #[serde(expecting = "an object")]
    struct Header {
        format: u64,
    }
    let explain = |error: serde_json::Error| match error.is_eof() {
        true => format!("is empty or cut short: {error}. Copy it again, or repeat the run"),
        false => format!("is not a gpuspec report: {error}. `gpuspec run --json FILE` writes one"),
    };
    let text = &files::decode(bytes)
        .map_err(|error| format!("is not UTF-8 text, at line {}. If it is a report, save it as UTF-8", error.line()))?;
    let Header { format } = serde_json::from_str(text).map_err(explain)?;
    if format != u64::from(FORMAT) {
        return Err(format!("has format {format}, and this gpuspec reads format {FORMAT}. Use a newer gpuspec"));
    }
    let report = serde_json::from_str(text).map_err(explain)?;
    check(&report).map_err(|problem| format!("is damaged: {problem}"))?;
    Ok(report)
}

/// Checks that the report's devices, results and runs agree with each other, so that no result is silently left out.
fn check(report: &Report) -> Result<(), String> {
    let mut ids = HashSet::new();
    if let Some(device) = report.devices.iter().find(|device| !ids.insert(&device.id)) {
        return Err(format!("two devices have the id `{}`", device.id));
    }
    if let Some(result) = report.results.iter().find(|result| !ids.contains(&result.device)) {
        return Err(format!("`{}` ran on `{}`, which is not among its devices", result.name, result.device));
    }
    let mut shards = report.runs.iter().map(|run| &run.shard).chain([&report.shard]).flatten();
    if let Some(shard) = shards.find(|shard| !(1..=shard.count).contains(&shard.index)) {
        return Err(format!("there is no shard {}/{}", shard.index, shard.count));
    }
    let mut positions: Vec<usize> = report.runs.iter().flat_map(|run| run.results.clone()).collect();
    positions.sort_unstable();
    let runs_fit = positions.into_iter().eq(0..report.results.len())
        && report.runs.iter().all(|run| {
            run.columns.len() == run.devices.len()
                && run.results.iter().all(|&position| run.columns.contains(&report.results[position].device))
        });
    if !report.runs.is_empty() && !runs_fit {
        return Err("its `runs` do not fit its `results`. After editing the results, remove `runs`".to_owned());
    }
    Ok(())
}
