//! The report as the page's scripts want it: a row for each trial, and a small cell for each plain result.

use std::collections::{BTreeMap, HashMap};

use serde_json::{Value, json};

use crate::outcome::WorstError;
use crate::report::Exit;
use crate::report::model::{Report, Status, TrialResult};
use crate::report::text::{self, escape_controls, escape_controls_in_lines};

/// The page's heading, and the class that colours it.
pub(super) fn verdict(report: &Report) -> (&'static str, &'static str) {
    match report.exit() {
        Exit::Success if report.results.is_empty() => ("Empty shard", "warn"),
        Exit::Success => ("Passed", "good"),
        Exit::Interrupted => ("Incomplete", "bad"),
        Exit::NothingTested => ("Not tested", "bad"),
        Exit::Failed | Exit::Usage | Exit::Internal => ("Failed", "bad"),
    }
}

pub(super) fn of(report: &Report) -> Value {
    let mut reasons: HashMap<&str, usize> = HashMap::new();
    // A name that comes twice on a device gets a second row, so that neither result hides the other.
    let mut rows: BTreeMap<(&str, usize), Vec<Value>> = BTreeMap::new();
    let devices = report.by_device();
    for (column, device) in devices.iter().enumerate() {
        let mut seen: HashMap<&str, usize> = HashMap::new();
        for result in &device.results {
            let repeat = seen.entry(&result.name).and_modify(|count| *count += 1).or_default();
            let row = rows.entry((&result.name, *repeat)).or_insert_with(|| vec![Value::Null; report.devices.len()]);
            let next = reasons.len();
            let reason = *reasons.entry(&result.message).or_insert(next);
            let status = Status::ALL.iter().position(|status| *status == result.status);
            row[column] = json!([status, (result.seconds * 1e6).round() as u64, reason, detail(result)]);
        }
    }
    let mut reasons: Vec<(&str, usize)> = reasons.into_iter().collect();
    reasons.sort_by_key(|(_, index)| *index);
    let mut data = json!({
        "gpuspec": report.gpuspec,
        "started": report.started,
        "seconds": report.seconds,
        "shard": report.shard,
        "runs": report.runs.len(),
        "shortfalls": report.shortfalls(),
        "concerns": Vec::from_iter(report.concerns().iter().map(|it| json!({ "fails": it.fails, "text": it.line() }))),
        "sensorLines": Vec::from_iter(report.devices.iter().map(|it| Vec::from_iter(it.sensors.iter().map(text::sensor_lines)))),
        "slowRates": Vec::from_iter(report.outliers.iter().flat_map(|it| &it.slow)),
        "noGpu": text::no_gpu(report),
        "devices": report.devices,
        "seeds": devices.iter().map(|device| device.seed.to_string()).collect::<Vec<_>>(),
        "statuses": Status::ALL,
        "messages": reasons.iter().map(|(reason, _)| reason).collect::<Vec<_>>(),
        "changes": report.changes,
    });
    data["rows"] =
        rows.into_iter().map(|((name, _), cells)| Value::from(vec![Value::from(name), cells.into()])).collect();
    escape_all_controls(&mut data);
    data
}

/// Whatever a result has beyond its status, time and message; null for most.
fn detail(result: &TrialResult) -> Value {
    let place = result.place.as_ref().map(|place| {
        let place = place.bounded();
        json!({ "file": escape_controls(&place.file), "line": place.line, "parts": place.parts() })
    });
    let benches: Vec<Value> = result
        .benches
        .iter()
        .map(|bench| {
            let is_slow = bench.at_least.is_some_and(|floor| bench.speed() < floor);
            json!({ "line": bench.line, "text": text::bench(bench), "rate": bench.speed(), "isSlow": is_slow })
        })
        .collect();
    let worst_error = |worst: &WorstError| {
        let index = worst.element.as_ref().map(|element| format!("[{}]", element.index)).unwrap_or_default();
        format!("{}{index}, at {}: {}", worst.buffer, worst.place, text::worst_error(worst))
    };
    let mut detail = json!({
        "kind": result.kind,
        "expected": result.expected,
        "place": place,
        "mismatch": result.mismatch,
        "notes": Vec::from_iter(result.mismatch.iter().flat_map(|it| &it.pattern).chain(&result.notes)),
        "worstErrors": Vec::from_iter(result.worst_errors.iter().map(worst_error)),
        "help": result.help,
        "output": result.output,
        "speaker": (!result.output.is_empty()).then(|| text::speaker(result)),
        "repeat": result.repeat.as_ref().filter(|_| result.status != Status::Passed && result.status.ran()),
        "benches": benches,
        "cached": result.cached_kernels.join(", "),
        "unchecked": result.unchecked,
        "runtime": result.runtime,
        "rounds": text::round_lines(result),
        "hostOnly": result.host_only,
    });
    let fields = detail.as_object_mut().expect("it was just made as an object");
    fields.retain(|_, value| !(value.is_null() || *value == "" || *value == false || *value == json!([])));
    if fields.is_empty() { Value::Null } else { detail }
}

fn escape_all_controls(value: &mut Value) {
    match value {
        Value::String(text) => *text = escape_controls_in_lines(text),
        Value::Array(items) => items.iter_mut().for_each(escape_all_controls),
        Value::Object(fields) => fields.values_mut().for_each(escape_all_controls),
        _ => {}
    }
}
