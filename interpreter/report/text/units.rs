//! Counts, times and rates in words.

use crate::outcome::{Bench, WorstError, figures, rate};

/// `1 check`, `2 checks`.
pub(crate) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

pub(super) fn time(seconds: f64) -> String {
    match seconds {
        ..=0.0 => "0 s".to_owned(),
        ..1e-6 => format!("{} ns", figures(seconds * 1e9)),
        ..1e-3 => format!("{} µs", figures(seconds * 1e6)),
        ..1.0 => format!("{} ms", figures(seconds * 1e3)),
        _ => format!("{} s", figures(seconds)),
    }
}

/// As `1.52 ulp, 76% of its tolerance`.
pub(in crate::report) fn worst_error(worst: &WorstError) -> String {
    let outliers =
        (worst.outliers > 0).then(|| format!(", apart from {}", counted(worst.outliers as usize, "outlier")));
    let share = if worst.share < 0.01 { "under 1".to_owned() } else { format!("{:.0}", 100.0 * worst.share) };
    let error = worst.element.as_ref().map(|element| format!("{}, {share}% of its tolerance", element.error));
    error.unwrap_or("none".to_owned()) + &outliers.unwrap_or_default()
}

/// A time into a run, as `2:07:09`.
pub(in crate::report) fn clock_time(seconds: f64) -> String {
    let seconds = seconds as u64;
    format!("{}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60)
}

/// As `4.10 TB/s, median 523 µs by the device's clock, spread 1.20 µs, launch latency 9.10 µs`.
pub(in crate::report) fn bench(bench: &Bench) -> String {
    let rates = [(bench.flops_per_second, "FLOP/s"), (bench.bytes_per_second, "B/s")];
    let mut floor = bench.at_least;
    let mut parts = Vec::new();
    for (value, unit) in rates {
        if let Some(value) = value {
            let floor = floor.take().map(|floor| format!(" (at least {})", rate(floor, unit)));
            parts.push(rate(value, unit) + &floor.unwrap_or_default());
        }
    }
    let (median, clock) = (time(bench.median), bench.clock.name());
    parts.push(format!("median {median} by the {clock}'s clock, spread {}", time(bench.spread)));
    parts.extend(bench.launch_latency.map(|latency| format!("launch latency {}", time(latency))));
    parts.extend(bench.executions.map(|count| counted(count as usize, "execution")));
    parts.join(", ")
}
