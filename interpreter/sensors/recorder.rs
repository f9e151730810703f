//! Judges one device's readings, and sums them up.

use std::collections::{BTreeMap, BTreeSet};

use gpuspec_backends::sensors::{Counter, Gauge, Reading, Sensed, Slowdown};

use super::worker::Answer;
use crate::report::sensors::{ALL, CounterLog, GaugeLog, SLOWDOWNS, SensorEvent, SensorLog, UNCORRECTED};

/// The most points in a gauge's course. When there would be more, each two become one.
const MOST_POINTS: usize = 200;
const FIRST_INTERVAL: f64 = 0.5;
/// The failures that are kept for each sensor, and likewise its warnings.
const MOST_EVENTS: usize = 5;

#[derive(Default)]
pub(crate) struct Recorder {
    /// All but the gauges.
    log: SensorLog,
    gauges: BTreeMap<Gauge, Values>,
    limits: BTreeMap<Gauge, u32>,
    /// Each counter's last value.
    counts: BTreeMap<Counter, u64>,
    /// For how many readings in a row each of these has lasted.
    streaks: BTreeMap<Slowdown, u32>,
    narrow_readings: u32,
    /// The sensors that have given a value, each with whether it still does.
    answering: BTreeMap<&'static str, bool>,
    /// Those that were tried. Only the first comes before the device's work.
    readings: u64,
    has_seen_hardware_slowdown: bool,
    /// When the last reading was taken.
    last: Option<f64>,
    /// What the reading at hand has shown, each with its sensor and whether it fails the run.
    found: Vec<(&'static str, bool, String)>,
}

#[derive(Default)]
struct Values {
    /// How often each was read.
    counts: BTreeMap<u32, u64>,
    /// The sum and the number of those in each interval.
    course: Vec<(u64, u64)>,
}

impl Recorder {
    /// `moment` says when the reading was taken. Returns the events that it adds to the log.
    pub fn note(&mut self, answer: Answer, moment: &SensorEvent) -> &[SensorEvent] {
        self.readings += 1;
        if let Some((source, reading)) = self.answered(ALL, answer) {
            self.log.source = source;
            self.take(reading, moment.at);
        }
        self.keep_found(moment)
    }

    /// Judges what only the whole run can show.
    pub fn end(&mut self, moment: &SensorEvent) -> &[SensorEvent] {
        // An idle link slows down to save power, so only its best counts.
        let best = self.gauges.get(&Gauge::LinkGeneration).and_then(|values| values.counts.keys().last());
        if let Some((best, full)) = best.zip(self.limits.get(&Gauge::LinkGeneration)).filter(|(best, full)| best < full)
        {
            let message = format!("the link stayed at PCIe generation {best} of {full} until the end");
            self.found.push((gauge_words(Gauge::LinkGeneration).0, false, message));
        }
        self.keep_found(moment)
    }

    pub fn log(&self) -> SensorLog {
        let gauge = |(gauge, values): (&Gauge, &Values)| {
            let ((name, unit), half) = (gauge_words(*gauge), values.counts.values().sum::<u64>().div_ceil(2));
            let mut so_far = 0;
            let median = values.counts.iter().find(|(_, count)| (so_far += **count, so_far >= half).1);
            let mean = |&(sum, count): &(u64, u64)| (sum + count / 2).checked_div(count).map(|mean| mean as u32);
            let log = GaugeLog {
                unit: unit.to_owned(),
                least: *values.counts.keys().next()?,
                median: *median?.0,
                most: *values.counts.keys().last()?,
                limit: self.limits.get(gauge).copied(),
                means: values.course.iter().map(mean).collect(),
            };
            Some((name.to_owned(), log))
        };
        SensorLog { gauges: self.gauges.iter().filter_map(gauge).collect(), ..self.log.clone() }
    }

    fn keep_found(&mut self, moment: &SensorEvent) -> &[SensorEvent] {
        let (events, known) = (self.log.events.len(), &mut self.log.events);
        for (sensor, fails, message) in self.found.drain(..) {
            if known.iter().filter(|event| event.sensor == sensor && event.fails == fails).count() < MOST_EVENTS {
                known.push(SensorEvent { sensor: sensor.to_owned(), fails, message, ..moment.clone() });
            }
        }
        &known[events..]
    }

    /// Keeps track of which sensors are missing, and warns of one that falls silent.
    fn answered<T>(&mut self, sensor: &'static str, value: Sensed<T>) -> Option<T> {
        match (&value, self.answering.get(sensor)) {
            (Ok(_), _) => _ = (self.answering.insert(sensor, true), self.log.missing.remove(sensor)),
            (Err(why), None) => _ = self.log.missing.insert(sensor.to_owned(), why.clone()),
            (Err(why), Some(true)) => {
                self.answering.insert(sensor, false);
                let what = if sensor == ALL { "any sensor" } else { sensor };
                self.found.push((sensor, false, format!("no more readings of {what} ({why})")));
            }
            (Err(_), Some(false)) => {}
        }
        value.ok()
    }

    fn take(&mut self, Reading { gauges, limits, counters, slowdowns }: Reading, at: f64) {
        let since_last = self.last.replace(at).map_or(0.0, |last| at - last);
        self.limits.extend(limits);
        let point = self.point(at);
        for (gauge, value) in gauges {
            if let Some(value) = self.answered(gauge_words(gauge).0, value) {
                self.gauge(gauge, value, point);
            }
        }
        for (counter, count) in counters {
            if let Some(count) = self.answered(counter_words(counter), count) {
                self.counter(counter, count);
            }
        }
        if let Some(slowdowns) = self.answered(SLOWDOWNS, slowdowns) {
            self.slowdowns(&slowdowns, since_last);
        }
    }

    /// The place of this time in the gauges' courses, which are thinned out to make room for it.
    fn point(&mut self, at: f64) -> usize {
        self.log.interval = self.log.interval.max(FIRST_INTERVAL);
        while at / self.log.interval >= MOST_POINTS as f64 {
            self.log.interval *= 2.0;
            for Values { course, .. } in self.gauges.values_mut() {
                let join = |pair: &[(u64, u64)]| pair.iter().fold((0, 0), |all, one| (all.0 + one.0, all.1 + one.1));
                *course = course.chunks(2).map(join).collect();
            }
        }
        (at / self.log.interval) as usize
    }

    fn gauge(&mut self, gauge: Gauge, value: u32, point: usize) {
        let Values { counts, course } = self.gauges.entry(gauge).or_default();
        *counts.entry(value).or_default() += 1;
        if matches!(gauge, Gauge::Power | Gauge::Temperature | Gauge::Clock) {
            course.resize(course.len().max(point + 1), (0, 0));
            course[point] = (course[point].0 + u64::from(value), course[point].1 + 1);
        }
        if let (Gauge::LinkWidth, Some(full)) = (gauge, self.limits.get(&gauge)) {
            self.narrow_readings = if value < *full { self.narrow_readings.saturating_add(1) } else { 0 };
            // The first reading may find a link that is still waking up.
            if self.narrow_readings == 2 {
                self.found.push((gauge_words(gauge).0, false, format!("the link has {value} of its {full} lanes")));
            }
        }
    }

    fn counter(&mut self, counter: Counter, count: u64) {
        let (name, fails) = (counter_words(counter), counter == Counter::UncorrectedErrors);
        let log = self.log.counters.entry(name.to_owned()).or_insert(CounterLog { before: count, new: 0 });
        let new = match self.counts.insert(counter, count) {
            None if fails && count > 0 && self.readings > 1 => {
                return self.found.push((
                    name,
                    true,
                    format!("{name} that may be new, at their first reading: {count}"),
                ));
            }
            None if fails && count > 0 => {
                return self.found.push((name, false, format!("{name} from earlier: {count}")));
            }
            None => 0,
            // A count that has fallen was reset, and has begun again from 0.
            Some(last) => count.checked_sub(last).unwrap_or(count),
        };
        log.new = log.new.saturating_add(new);
        if new > 0 {
            let noun = if new == 1 { name.trim_end_matches('s') } else { name };
            self.found.push((name, fails, format!("{new} new {noun}")));
        }
    }

    fn slowdowns(&mut self, now: &BTreeSet<Slowdown>, seconds: f64) {
        self.streaks.retain(|slowdown, _| now.contains(slowdown));
        let log = self.log.slowdowns.get_or_insert_default();
        for &slowdown in now {
            let (name, streak) = (slowdown_words(slowdown), self.streaks.entry(slowdown).or_default());
            *log.entry(name.to_owned()).or_default() += seconds;
            *streak = streak.saturating_add(1);
            let fails = match (slowdown, *streak) {
                (Slowdown::Thermal | Slowdown::PowerBrake, 1) => true,
                // NVIDIA's GPUs may show it for a moment when their clocks change.
                (Slowdown::Hardware, 1 | 2) => std::mem::replace(&mut self.has_seen_hardware_slowdown, true),
                _ => continue,
            };
            self.found.push((name, fails, if fails { name.to_owned() } else { format!("one reading of {name}") }));
        }
    }
}

/// Its name and its unit.
fn gauge_words(gauge: Gauge) -> (&'static str, &'static str) {
    match gauge {
        Gauge::Power => ("power", "W"),
        Gauge::Temperature => ("temperature", "°C"),
        Gauge::MemoryTemperature => ("memory temperature", "°C"),
        Gauge::Clock => ("clock", "MHz"),
        Gauge::MemoryClock => ("memory clock", "MHz"),
        Gauge::LinkWidth => ("link width", "lanes"),
        Gauge::LinkGeneration => ("link generation", ""),
    }
}

fn counter_words(counter: Counter) -> &'static str {
    match counter {
        Counter::UncorrectedErrors => UNCORRECTED,
        Counter::CorrectedErrors => "corrected memory errors",
        Counter::LinkReplays => "link replays",
    }
}

fn slowdown_words(slowdown: Slowdown) -> &'static str {
    match slowdown {
        Slowdown::PowerCap => "power cap",
        Slowdown::Setting => "clock setting",
        Slowdown::Thermal => "thermal slowdown",
        Slowdown::Hardware => "hardware slowdown",
        Slowdown::PowerBrake => "power brake",
    }
}
