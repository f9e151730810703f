use super::samples::{run, shard, snapshot, timed};
use crate::report::model::{Report, Status};
use crate::report::sensors::{CounterLog, GaugeLog, SensorEvent, SensorLog};
use crate::report::{Baseline, Exit, json, junit, merge, ocp, outliers, text};

/// A machine for each rate, and one with no rate for each 0.
fn fleet(rates: &[f64]) -> Vec<Report> {
    let machine = |(node, &rate): (usize, &f64)| {
        let mut report = run(&format!("node{node}"), 1, &[("b", Status::Passed)]);
        report.results.extend((rate > 0.0).then(|| timed("a", rate * 1e12)));
        report
    };
    rates.iter().enumerate().map(machine).collect()
}

/// By way of its file.
fn merged(reports: Vec<Report>, percent: Option<f64>) -> Report {
    json::parse(&json::render(&merge::merge(reports, None, percent).report).unwrap()).unwrap()
}

fn slow(report: &Report) -> Vec<&str> {
    report.outliers.iter().flat_map(|it| &it.slow).map(|slow| slow.device.as_str()).collect()
}

#[test]
fn only_a_rate_far_below_its_models_median_fails() {
    let rates = [600.0, 610.0, 540.0, 580.0, 900.0, 600.0, 595.0, 605.0];
    let report = merged(fleet(&rates), Some(5.0));
    assert_eq!((report.exit(), slow(&report)), (Exit::Failed, vec!["cuda:0@node2"]));
    assert_eq!(merged(fleet(&rates), Some(11.0)).exit(), Exit::Success);
    assert_eq!(merged(fleet(&rates), None).exit(), Exit::Success);
    assert_eq!(slow(&merged(fleet(&[600.0, 560.0]), Some(5.0))), ["cuda:0@node1"]);
    // To convert or extend the report is no way to lose the verdict.
    assert_eq!(merged(vec![report.clone()], None), report);
}

#[test]
fn a_gpu_in_several_reports_counts_once() {
    let mut reports = fleet(&[600.0, 200.0]);
    reports.extend([2, 3].map(|day| Report { results: vec![timed("a", 200e12)], ..run("node1", day, &[]) }));
    assert_eq!(slow(&merged(reports, Some(5.0))).len(), 3);
}

#[test]
fn a_gpu_whose_errors_cannot_be_counted_is_named() {
    let mut report = sensed(run("x", 1, &[("a", Status::Passed)]), false);
    report.devices[0].sensors[0].missing.insert("uncorrected memory errors".into(), "off".into());
    let xml = String::from_utf8(junit::render(&report).unwrap()).unwrap();
    assert!(xml.contains("<system-err>no readings of uncorrected memory errors (off)"), "{xml}");
}

#[test]
fn other_models_are_no_peers() {
    let mut reports = fleet(&[600.0, 600.0, 100.0]);
    reports[2].devices[0].name = "Small GPU".into();
    let report = merged(reports, Some(5.0));
    assert_eq!(
        (report.exit(), &report.outliers.as_ref().unwrap().alone[..]),
        (Exit::Success, &["cuda:0@node2".into()][..])
    );
    assert!(text::summary(&report, false).contains("cuda:0@node2: its rates were not compared"));
}

#[test]
fn a_device_that_was_not_compared_does_not_pass() {
    for rates in [&[600.0][..], &[0.0, 0.0], &[600.0, 0.0], &[600.0, 600.0, 0.0]] {
        assert_eq!(merged(fleet(rates), Some(5.0)).exit(), Exit::NothingTested, "{rates:?}");
    }
    let mut reports = fleet(&[600.0, 0.0, 0.0]);
    reports.iter_mut().for_each(|report| report.results.push(timed("c", 1e12)));
    assert_eq!(merged(reports, Some(5.0)).outliers.unwrap().unmeasured, ["cuda:0@node1", "cuda:0@node2"]);
}

#[test]
fn a_share_needs_its_sign() {
    assert_eq!(["5%", " 2.5 % "].map(outliers::percent), [Ok(5.0), Ok(2.5)]);
    assert!(["5", "0.05", "0%", "100%", "-1%", "nan%", "%"].map(outliers::percent).iter().all(Result::is_err));
}

fn sensed(mut report: Report, fails: bool) -> Report {
    let means = vec![Some(120), None, Some(695)];
    let power = GaugeLog { unit: "W".into(), least: 90, median: 690, most: 701, limit: Some(700), means };
    let event = SensorEvent {
        fails,
        sensor: "uncorrected memory errors".into(),
        message: "1 new uncorrected memory error".into(),
        at: 7629.4,
        time: "2026-01-01T04:07:09.400Z".into(),
        trials: vec!["a<\u{1b}>".into()],
    };
    report.devices[0].sensors = vec![SensorLog {
        source: "NVML".into(),
        host: report.devices[0].host.clone(),
        started: report.started.clone(),
        gauges: [("power".into(), power)].into(),
        interval: 64.0,
        counters: [("uncorrected memory errors".into(), CounterLog { before: 0, new: 1 })].into(),
        slowdowns: Some([("power cap".into(), 7000.0)].into()),
        missing: [("link replays".into(), "no such sensor".into())].into(),
        events: vec![event],
    }];
    report
}

#[test]
fn a_sensors_failure_survives_shards_and_baselines() {
    let part = |index, host| shard(index, 2, run(host, 1, &[(host, Status::Passed)]));
    let report = merged(vec![merged(vec![sensed(part(1, "x"), false), sensed(part(2, "y"), true)], None)], None);
    assert_eq!((report.exit(), report.devices.len(), report.devices[0].sensors.len()), (Exit::Failed, 1, 2));
    assert!(
        text::summary(&report, false)
            .contains("failed devices:\n  cuda:0: 1 new uncorrected memory error on y at 2:07:09")
    );
    let baseline = Baseline::new("old.json".into(), report.clone());
    assert_eq!(merge::merge(vec![report], Some(&baseline), None).report.exit(), Exit::Failed);
    assert_eq!(sensed(run("x", 1, &[("a", Status::Passed)]), false).exit(), Exit::Success);
}

#[test]
fn every_format_shows_sensors_and_outliers() {
    let mut reports = fleet(&[600.0, 300.0]);
    reports[0] = sensed(reports[0].clone(), true);
    let report = merged(reports, Some(5.0));
    let [xml, stream] = [junit::render, ocp::render].map(|render| String::from_utf8(render(&report).unwrap()).unwrap());
    let is_health =
        |line: &&str| line.contains(r#""step2""#) || line.contains(r#""step5""#) || line.contains("testRunEnd");
    let stream = Vec::from_iter(stream.lines().filter(is_health)).join("\n");
    snapshot("health", &[text::summary(&report, false), xml, stream].join("\n\n"));
}
