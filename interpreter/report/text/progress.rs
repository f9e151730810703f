//! Lines for a run that is still going.

use std::time::Duration;

use super::style::{RED, YELLOW, paint};
use super::{escape_controls, units};
use crate::report::Concern;
use crate::report::model::Report;

/// As `0:12:00 of 4:00:00: 1840 trials ran, 0 failed; 698 W; 61 °C`, with the highest of the devices' last readings.
pub(crate) fn status(draft: &Report, time: Duration) -> String {
    let rounds = draft.results.iter().flat_map(|result| &result.rounds);
    let (ran, failed) = rounds.fold((0, 0), |(ran, failed), rounds| (ran + rounds.ran, failed + rounds.failed));
    let highest = |name: &str| {
        let gauges = draft.devices.iter().flat_map(|device| &device.sensors).filter_map(|log| log.gauges.get(name));
        let (value, unit) = gauges.filter_map(|gauge| Some(((*gauge.means.last()?)?, &gauge.unit))).max()?;
        Some(format!("; {value} {unit}"))
    };
    let sensors: String = ["power", "temperature"].into_iter().filter_map(highest).collect();
    let [spent, time] = [draft.seconds, time.as_secs_f64()].map(units::clock_time);
    format!("{spent} of {time}: {} ran, {failed} failed{sensors}", units::counted(ran as usize, "trial"))
}

pub(crate) fn concern(concern: &Concern<'_>, color: bool) -> String {
    let word = if concern.fails { paint("FAIL ", RED, color) } else { paint("WARN ", YELLOW, color) };
    format!("{word} {}", escape_controls(&concern.line()))
}
