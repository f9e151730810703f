use super::samples::{gpu, result, run, shard};
use crate::outcome::{Kind, Mismatch};
use crate::report::merge::merge;
use crate::report::model::Status::{self, *};
use crate::report::model::{ChangeKind, DeviceRecord, Report, TrialResult};
use crate::report::{Baseline, Exit};

fn baseline(reports: Vec<Report>) -> Baseline {
    Baseline::new("old.json".into(), merge(reports, None, None).report)
}

fn judged(baseline: &Baseline, mut result: TrialResult, device: &DeviceRecord) -> Status {
    baseline.judge(&mut result, device);
    assert_eq!(result.expected.is_some(), result.status == Xfailed);
    result.status
}

#[test]
fn only_the_same_failure_on_the_same_model_is_expected() {
    let old = baseline(vec![run("node1", 1, &[("a", Failed), ("b", Passed)])]);
    let here = gpu("cuda:0", "node1");
    assert_eq!(judged(&old, result("a", Failed), &here), Xfailed);
    assert_eq!(judged(&old, result("a", Flaky), &here), Xfailed);
    assert_eq!(
        judged(&old, result("a", Failed), &DeviceRecord { driver: "new".into(), ..gpu("cuda:1", "n2") }),
        Xfailed
    );
    assert_eq!(judged(&old, result("a", Passed), &here), Passed);
    assert_eq!(judged(&old, result("a", Xpassed), &here), Xpassed);
    assert_eq!(judged(&old, result("b", Failed), &here), Failed);
    assert_eq!(judged(&old, result("new", Failed), &here), Failed);
    assert_eq!(judged(&old, TrialResult { kind: Some(Kind::Crash), ..result("a", Failed) }, &here), Failed);
    assert_eq!(judged(&old, result("a", Failed), &DeviceRecord { arch: "sm_80".into(), ..here }), Failed);
}

#[test]
fn a_spec_error_is_never_expected() {
    let mut old = run("node1", 1, &[("a", Failed)]);
    old.results[0].kind = Some(Kind::Spec);
    assert_eq!(judged(&baseline(vec![old.clone()]), old.results[0].clone(), &old.devices[0]), Failed);
}

#[test]
fn one_bad_card_does_not_excuse_the_others() {
    let old = baseline(vec![run("bad", 1, &[("a", Failed)]), run("good", 1, &[("a", Passed)])]);
    for (host, status) in [("bad", Xfailed), ("good", Failed), ("third", Failed)] {
        assert_eq!(judged(&old, result("a", Failed), &gpu("cuda:0", host)), status, "{host}");
    }
}

#[test]
fn the_latest_day_counts_and_shards_may_move() {
    let old = baseline(vec![run("node1", 2, &[("a", Passed)]), run("node1", 1, &[("a", Failed)])]);
    assert_eq!(judged(&old, result("a", Failed), &gpu("cuda:0", "node1")), Failed);
    let old = baseline(vec![shard(1, 2, run("n1", 1, &[("a", Failed)])), shard(2, 2, run("n2", 1, &[("b", Passed)]))]);
    assert_eq!(judged(&old, result("a", Failed), &gpu("cuda:0", "n2")), Xfailed);
}

#[test]
fn baselines_chain() {
    let night = |day| run("node1", day, &[("a", Failed), ("b", Flaky), ("c", Xpassed)]);
    let mut last = night(1);
    for day in 2..5 {
        last = merge(vec![night(day)], Some(&baseline(vec![last])), None).report;
        assert_eq!(last.exit(), Exit::Success);
        assert_eq!(last.changes.as_ref().unwrap().trials, []);
    }
}

#[test]
fn changes_are_told_apart() {
    let before = [("breaks", Passed), ("mends", Xfailed), ("goes", Passed), ("hides", Failed), ("other shard", Passed)];
    let old = baseline(vec![run("node1", 1, &before)]);
    let mut new = run("node1", 2, &[("breaks", Failed), ("mends", Passed), ("hides", Skipped), ("arrives", Passed)]);
    old.compare(&mut new, &|name| name != "other shard");
    let changes = new.changes.unwrap().trials;
    assert_eq!(
        changes.iter().map(|change| (change.name.as_str(), change.change, change.was)).collect::<Vec<_>>(),
        [
            ("breaks", ChangeKind::NewFailure, Some(Passed)),
            ("mends", ChangeKind::Fixed, Some(Xfailed)),
            ("hides", ChangeKind::NewlySkipped, Some(Failed)),
            ("goes", ChangeKind::Missing, Some(Passed)),
        ]
    );
}

#[test]
fn a_changed_device_is_named_and_its_checks_are_not_missed() {
    let mut new = run("node1", 2, &[("b", Passed)]);
    new.devices[0].name = "Another GPU".into();
    baseline(vec![run("node1", 1, &[("a", Passed)])]).compare(&mut new, &|_| true);
    let changes = new.changes.unwrap();
    assert_eq!(changes.trials, []);
    assert_eq!(changes.new_devices, ["cuda:0"]);
    assert_eq!(changes.missing_devices, ["cuda:0 Example GPU, sm_90"]);
}

#[test]
fn a_new_machine_is_held_to_the_mildest_failure_of_the_fleet() {
    let failing =
        |wrong| TrialResult { mismatch: Some(Mismatch { wrong, ..Mismatch::default() }), ..result("a", Failed) };
    let machine = |(number, wrong)| Report { results: vec![failing(wrong)], ..run(&format!("node{number}"), 1, &[]) };
    let old = baseline([50, 70, 2, 50, 9].into_iter().enumerate().map(machine).collect());
    assert_eq!(judged(&old, failing(20), &gpu("cuda:0", "new")), Xfailed);
    assert_eq!(judged(&old, failing(21), &gpu("cuda:0", "new")), Failed);
    assert_eq!(judged(&old, failing(700), &gpu("cuda:0", "node1")), Xfailed);
}
