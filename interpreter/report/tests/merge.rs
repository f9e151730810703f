use super::samples::{rich, run, shard};
use crate::report::model::Report;
use crate::report::model::Status::*;
use crate::report::{Baseline, Exit, json, merge};

/// Through JSON, so that every merged report is also seen to open.
fn merged(reports: &[Report]) -> Report {
    json::parse(&json::render(&merge::merge(reports.to_vec(), None, None).report).unwrap()).unwrap()
}

fn ids(report: &Report) -> Vec<&str> {
    report.devices.iter().map(|device| device.id.as_str()).collect()
}

fn shards(day: u32) -> [Report; 3] {
    [
        shard(1, 3, run("n1", day, &[("a", Passed), ("d", Skipped)])),
        shard(2, 3, run("n2", day, &[("b", Passed)])),
        shard(3, 3, run("n1", day, &[("c", Xfailed)])),
    ]
}

#[test]
fn shards_on_several_hosts_give_the_unsharded_result() {
    let whole = run("n1", 1, &[("a", Passed), ("b", Passed), ("c", Xfailed), ("d", Skipped)]);
    let report = merged(&shards(1));
    assert_eq!((ids(&report), report.devices[0].host.as_str()), (vec!["cuda:0"], "n1, n2"));
    assert_eq!(report.results, whole.results);
    assert_eq!(report.exit(), Exit::Success);
    assert_eq!(merge::split(report), shards(1));
}

#[test]
fn order_and_grouping_make_no_difference() {
    let ([a, b, c], other) = (shards(1), run("n9", 2, &[("a", Failed)]));
    let whole = merged(&[a.clone(), b.clone(), c.clone(), other.clone()]);
    assert_eq!(merged(&[merged(&[other, c]), merged(&[b]), a]), whole);
    assert_eq!(merged(std::slice::from_ref(&whole)), whole);
}

#[test]
fn a_lost_or_unfinished_shard_is_named() {
    let [a, b, c] = shards(1);
    let report = merged(&[a.clone(), c.clone()]);
    assert_eq!(report.gaps, ["shard 2/3 is missing on cuda:0 Example GPU, sm_90"]);
    assert!(!report.complete && !merged(&[report]).complete && !merged(std::slice::from_ref(&a)).complete);
    let report = merged(&[a, Report { complete: false, ..b }, c]);
    assert_eq!(report.gaps, ["shard 2/3 on n2 of 2026-01-01T02:00:00Z did not finish"]);
    assert!(!report.complete);
}

#[test]
fn a_stranger_cannot_stand_in_for_a_shard() {
    let strangers: [fn(&mut Report); 4] = [
        |run| run.shard.as_mut().unwrap().selection = "other".into(),
        |run| run.shard.as_mut().unwrap().index = 1,
        |run| run.seed = 5,
        |run| run.devices[0].arch = "sm_80".into(),
    ];
    for estrange in strangers {
        let mut shards = shards(1);
        estrange(&mut shards[1]);
        let report = merged(&shards);
        assert!(
            !report.complete && report.gaps.iter().any(|gap| gap.starts_with("shard 2/3 is missing")),
            "{report:?}"
        );
        assert_eq!(report.results.len(), 4);
    }
}

#[test]
fn a_duplicate_is_noticed() {
    let [a, b, c] = shards(1);
    let twice = merge::merge(vec![merged(&shards(1)), b.clone()], None, None);
    assert_eq!(twice.duplicates, ["shard 2/3 on n2 of 2026-01-01T02:00:00Z"]);
    assert_eq!(twice.report, merged(&shards(1)));
    let again = merged(&[a, b, c, shard(2, 3, run("n2", 2, &[("b", Failed)]))]);
    assert!(!again.complete && again.gaps[0].contains("shard 2/3 is a duplicate"), "{:?}", again.gaps);
    assert_eq!(again.results.len(), 5);
}

#[test]
fn machines_and_days_stay_apart() {
    let on = |host, day, status| run(host, day, &[("a", status)]);
    assert_eq!(ids(&merged(&[on("n1", 1, Passed), on("n2", 1, Passed)])), ["cuda:0@n1", "cuda:0@n2"]);
    assert_eq!(ids(&merged(&[on("n1", 1, Passed), on("n1", 1, Failed)])), ["cuda:0@1", "cuda:0@2"]);
    let report = merged(&[on("n1", 2, Passed), on("n1", 1, Failed), on("n2", 1, Passed)]);
    assert_eq!(ids(&report), ["cuda:0@n1@2026-01-01T02:00:00Z", "cuda:0@n2", "cuda:0@n1@2026-01-02T02:00:00Z"]);
    assert_eq!(report.results.iter().map(|result| result.status).collect::<Vec<_>>(), [Failed, Passed, Passed]);
    assert_eq!(report.exit(), Exit::Failed);

    let nights = merged(&[shards(2), shards(1)].concat());
    assert!(nights.complete && nights.devices.len() == 2);
    assert!(nights.runs.iter().all(|run| run.columns[0].ends_with(&run.started)));
}

#[test]
fn spare_shards_fill_their_place_but_test_nothing() {
    let spare = |index| shard(index, 2, run("n1", 1, &[]));
    assert_eq!(merged(&[shard(1, 2, run("n1", 1, &[("a", Passed)])), spare(2)]).exit(), Exit::Success);
    assert_eq!(merged(&[spare(1), spare(2)]).exit(), Exit::NothingTested);
}

#[test]
fn a_run_that_found_no_device_spoils_the_merge() {
    let nothing = Report { devices: Vec::new(), ..run("n2", 1, &[]) };
    let passed = run("n1", 1, &[("a", Passed)]);
    assert!(!merged(&[passed.clone(), nothing.clone()]).complete);
    assert!(!merged(&[shard(1, 2, passed), shard(2, 2, nothing)]).complete);
}

#[test]
fn details_changes_and_unknown_keys_survive() {
    let mut later = run("n2", 3, &[("a", Failed)]);
    for other in [&mut later.other, &mut later.devices[0].other, &mut later.results[0].other] {
        other.insert("rack".into(), 7.into());
    }
    Baseline::new("yesterday.json".into(), run("n2", 1, &[("a", Passed)])).compare(&mut later, &|_| true);
    let report = merged(&[merged(&[rich(), later.clone()])]);
    assert_eq!(report.changes.as_ref().unwrap().trials.len(), 5);
    let parts = merge::split(report);
    assert!(rich().results.iter().all(|result| parts[0].results.contains(result)));
    assert_eq!((&parts[1].other, &parts[1].devices, &parts[1].results), (&later.other, &later.devices, &later.results));
}
