//! The step that holds a device's sensors and concerns.

use serde_json::{Value, json};

use super::{log, timestamp};
use crate::report::Concern;
use crate::report::model::{DeviceRecord, millis};
use crate::report::sensors::SensorLog;
use crate::report::text::escape_controls;

/// There is no step for a device that has neither.
pub(super) fn step(device: &DeviceRecord, concerns: &[Concern<'_>]) -> Vec<Value> {
    if device.sensors.is_empty() && concerns.is_empty() {
        return Vec::new();
    }
    let hardware = &escape_controls(&device.id);
    let mut artifacts = vec![json!({ "testStepStart": { "name": format!("health ({hardware})") } })];
    artifacts.extend(device.sensors.iter().enumerate().flat_map(|(number, it)| sensors(it, number, hardware)));
    let diagnosis = |verdict: &str, kind: &str, message: &str| {
        let verdict = format!("gpuspec-{}", escape_controls(verdict).replace(' ', "-"));
        let message = escape_controls(message);
        json!({ "diagnosis": { "verdict": verdict, "type": kind, "message": message, "hardwareInfoId": hardware } })
    };
    artifacts.extend(concerns.iter().map(|concern| match concern.fails {
        true => diagnosis(concern.subject, "FAIL", &concern.message),
        false => log("WARNING", &concern.message),
    }));
    let has_failed = concerns.iter().any(|concern| concern.fails);
    let can_tell = device.sensors.iter().any(|it| it.slowdowns.is_some() || !it.counters.is_empty());
    if can_tell && !has_failed {
        artifacts.push(diagnosis("sensors", "PASS", "no sensor that answered showed a fault"));
    }
    artifacts.push(json!({ "testStepEnd": { "status": if can_tell || has_failed { "COMPLETE" } else { "SKIP" } } }));
    artifacts
}

/// `number` is the log's place among the device's.
fn sensors(sensors: &SensorLog, number: usize, hardware: &str) -> Vec<Value> {
    let named = |name: &str, unit: &str| {
        let name = escape_controls(name).replace(' ', "_");
        json!({ "name": name, "unit": escape_controls(unit), "hardwareInfoId": hardware })
    };
    let measurement = |name: String, value: Value, unit: &str| {
        let mut measurement = named(&name, unit);
        measurement["value"] = value;
        json!({ "measurement": measurement })
    };
    let source = (!sensors.source.is_empty()).then(|| log("INFO", &format!("sensors from {}", sensors.source)));
    let missing = sensors.missing.iter().map(|(name, why)| log("WARNING", &format!("missing sensor: {name} ({why})")));
    let mut artifacts = Vec::from_iter(source.into_iter().chain(missing));
    for (name, counter) in &sensors.counters {
        let counts = [("before", counter.before), ("new", counter.new)];
        artifacts.extend(counts.map(|(which, count)| measurement(format!("{name}.{which}"), count.into(), "count")));
    }
    for (reason, seconds) in sensors.slowdowns.iter().flatten() {
        artifacts.push(measurement(format!("slowdown.{reason}"), (*seconds).into(), "s"));
    }
    for (name, gauge) in &sensors.gauges {
        let figures = [("least", gauge.least), ("median", gauge.median), ("most", gauge.most)];
        let figures = figures.into_iter().chain(gauge.limit.map(|limit| ("limit", limit)));
        artifacts.extend(figures.map(|(which, it)| measurement(format!("{name}.{which}"), it.into(), &gauge.unit)));
        if gauge.means.is_empty() {
            continue;
        }
        let (id, mut start) = (format!("{hardware}/{number}/{}", escape_controls(name)), named(name, &gauge.unit));
        start["measurementSeriesId"] = id.as_str().into();
        artifacts.push(json!({ "measurementSeriesStart": start }));
        let points = gauge.means.iter().enumerate().filter_map(|(point, mean)| Some((point, (*mean)?)));
        artifacts.extend(points.clone().enumerate().map(|(index, (point, value))| {
            let time =
                timestamp(millis(&sensors.started).saturating_add((point as f64 * sensors.interval * 1e3) as i64));
            let element = json!({ "index": index, "value": value, "timestamp": time, "measurementSeriesId": id });
            json!({ "measurementSeriesElement": element })
        }));
        artifacts.push(json!({ "measurementSeriesEnd": { "measurementSeriesId": id, "totalCount": points.count() } }));
    }
    artifacts
}
