use gpuspec_backends::sensors::{Counter, Gauge, Reading, Slowdown};

use super::Recorder;
use crate::report::sensors::{CounterLog, SensorEvent, SensorLog};

fn healthy() -> Reading {
    Reading {
        gauges: [(Gauge::Power, Ok(690)), (Gauge::LinkWidth, Ok(16)), (Gauge::LinkGeneration, Ok(5))].into(),
        limits: [(Gauge::Power, 700), (Gauge::LinkWidth, 16), (Gauge::LinkGeneration, 5)].into(),
        counters: [Counter::UncorrectedErrors, Counter::CorrectedErrors, Counter::LinkReplays]
            .map(|it| (it, Ok(0)))
            .into(),
        slowdowns: Ok([Slowdown::PowerCap].into()),
    }
}

/// One reading a second, each a healthy one that `change` has been at.
fn record<T>(values: impl IntoIterator<Item = T>, change: impl Fn(&mut Reading, T)) -> SensorLog {
    let (mut recorder, mut moment) = (Recorder::default(), SensorEvent::default());
    for value in values {
        let mut reading = healthy();
        change(&mut reading, value);
        recorder.note(Ok(("test".to_owned(), reading)), &moment);
        moment.at += 1.0;
    }
    recorder.end(&moment);
    recorder.log()
}

fn events(log: &SensorLog) -> Vec<String> {
    let word = |event: &SensorEvent| if event.fails { "FAIL" } else { "WARN" };
    log.events.iter().map(|event| format!("{} {} at {}", word(event), event.message, event.at)).collect()
}

fn counting(counter: Counter, counts: &[u64]) -> SensorLog {
    record(counts, |reading, count| _ = reading.counters.insert(counter, Ok(*count)))
}

fn gauging(gauge: Gauge, values: impl IntoIterator<Item = u32>) -> SensorLog {
    record(values, |reading, value| _ = reading.gauges.insert(gauge, Ok(value)))
}

#[test]
fn the_power_cap_is_neither_a_failure_nor_a_warning() {
    let log = record(0..4, |_, _| {});
    assert!(log.events.is_empty() && log.missing.is_empty(), "{log:?}");
    assert_eq!(log.slowdowns.unwrap()["power cap"], 3.0);
}

#[test]
fn only_a_new_uncorrected_error_fails() {
    let log = counting(Counter::UncorrectedErrors, &[2, 2, 3, 3]);
    assert_eq!(
        events(&log),
        ["WARN uncorrected memory errors from earlier: 2 at 0", "FAIL 1 new uncorrected memory error at 2"]
    );
    assert_eq!(log.counters["uncorrected memory errors"], CounterLog { before: 2, new: 1 });
    assert_eq!(events(&counting(Counter::CorrectedErrors, &[9, 12])), ["WARN 3 new corrected memory errors at 1"]);
    assert_eq!(events(&counting(Counter::LinkReplays, &[1, 1, 2])), ["WARN 1 new link replay at 2"]);
}

#[test]
fn a_counter_that_is_reset_hides_nothing() {
    assert_eq!(counting(Counter::CorrectedErrors, &[9, 0, 2]).counters["corrected memory errors"].new, 2);
    assert_eq!(counting(Counter::CorrectedErrors, &[9, 4]).counters["corrected memory errors"].new, 4);
}

#[test]
fn slowdowns_fail_when_they_begin() {
    let during = |slowdown, when: &[u8]| {
        events(&record(when, |reading, is_on| {
            reading.slowdowns.as_mut().unwrap().extend((*is_on == 1).then_some(slowdown))
        }))
    };
    assert_eq!(
        during(Slowdown::Thermal, &[0, 1, 1, 0, 1]),
        ["FAIL thermal slowdown at 1", "FAIL thermal slowdown at 4"]
    );
    assert_eq!(during(Slowdown::PowerBrake, &[0, 1]), ["FAIL power brake at 1"]);
    assert_eq!(during(Slowdown::Hardware, &[0, 1, 0]), ["WARN one reading of hardware slowdown at 1"]);
    assert_eq!(during(Slowdown::Hardware, &[0, 1, 1, 1])[1..], ["FAIL hardware slowdown at 2"]);
    assert!(during(Slowdown::Setting, &[1, 1, 1]).is_empty());
    assert_eq!(during(Slowdown::Hardware, &[1, 0, 1, 0])[1..], ["FAIL hardware slowdown at 2"]);
}

#[test]
fn errors_that_are_first_counted_during_the_work_fail() {
    let counts = [Err("busy".to_owned()), Ok(3)];
    let log = record(counts, |reading, count| _ = reading.counters.insert(Counter::UncorrectedErrors, count));
    assert_eq!(events(&log), ["FAIL uncorrected memory errors that may be new, at their first reading: 3 at 1"]);
}

#[test]
fn a_narrow_or_slow_link_is_a_warning_and_a_waking_one_is_not() {
    assert_eq!(events(&gauging(Gauge::LinkWidth, [16, 8, 8, 8])), ["WARN the link has 8 of its 16 lanes at 2"]);
    let slow = events(&gauging(Gauge::LinkGeneration, [1, 3, 3]));
    assert_eq!(slow, ["WARN the link stayed at PCIe generation 3 of 5 until the end at 3"]);
    assert!(
        gauging(Gauge::LinkWidth, [8, 16]).events.is_empty()
            && gauging(Gauge::LinkGeneration, [1, 5, 1]).events.is_empty()
    );
}

#[test]
fn a_sensor_with_no_value_is_missing_and_one_that_stops_is_a_warning() {
    let power = |values: &[Option<u32>]| {
        record(values, |reading, value| _ = reading.gauges.insert(Gauge::Power, value.ok_or("gone".to_owned())))
    };
    let never = power(&[None, None]);
    assert!(never.missing["power"] == "gone" && !never.gauges.contains_key("power") && never.events.is_empty());
    let lost = power(&[None, Some(600), None, None, Some(620)]);
    assert_eq!(events(&lost), ["WARN no more readings of power (gone) at 2"]);
    assert!(lost.missing.is_empty() && lost.gauges["power"].least == 600);
    assert_eq!(Vec::from_iter(lost.gauges["power"].means.iter().flatten()), [&600, &620]);
}

#[test]
fn a_day_of_readings_takes_no_more_room_than_minutes() {
    let log = record(0..86_400, |reading, second: u32| {
        reading.gauges.insert(Gauge::Power, Ok(if second < 30_000 { 100 } else { 690 + second % 3 }));
        reading.counters.insert(Counter::CorrectedErrors, Ok(second.into()));
    });
    let power = &log.gauges["power"];
    assert_eq!((power.least, power.median, power.most, power.limit), (100, 690, 692, Some(700)));
    assert_eq!((power.means.len(), log.interval, power.means[57], power.means[59]), (169, 512.0, Some(100), Some(691)));
    assert_eq!((log.events.len(), log.counters["corrected memory errors"].new), (5, 86_399));
}
