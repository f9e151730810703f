//! A device's sensors in a few lines.

use std::collections::BTreeMap;

use super::units;
use crate::report::sensors::SensorLog;

pub(in crate::report) fn sensor_lines(log: &SensorLog) -> Vec<String> {
    let mut lines = Vec::new();
    for (name, gauge) in &log.gauges {
        let unit = if gauge.unit.is_empty() { String::new() } else { format!(" {}", gauge.unit) };
        let values = match gauge.least == gauge.most {
            true => format!("{}{unit}", gauge.median),
            false => format!("median {}{unit}, from {} to {}", gauge.median, gauge.least, gauge.most),
        };
        let limit = gauge.limit.map(|limit| format!("; limit {limit}")).unwrap_or_default();
        lines.push(format!("{name}: {values}{limit}"));
    }
    for (name, counter) in &log.counters {
        let before =
            if counter.before > 0 { format!(", and {} before the run", counter.before) } else { String::new() };
        lines.push(format!("{name}: {} new{before}", counter.new));
    }
    if let Some(slowdowns) = &log.slowdowns {
        let reasons =
            Vec::from_iter(slowdowns.iter().map(|(why, seconds)| format!("{why} for {}", units::time(*seconds))));
        lines.push(format!("slowdowns: {}", if reasons.is_empty() { "none".to_owned() } else { reasons.join(", ") }));
    }
    let mut missing: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
    log.missing.iter().for_each(|(name, why)| missing.entry(why).or_default().push(name));
    lines.extend(missing.into_iter().map(|(why, names)| format!("missing: {} ({why})", names.join(", "))));
    lines
}
