use super::samples::{gpu, run, shard};
use crate::outcome::Kind;
use crate::report::model::Report;
use crate::report::model::Status::{self, *};

fn of(statuses: &[Status]) -> Report {
    run("node1", 1, &statuses.iter().map(|status| ("a", *status)).collect::<Vec<_>>())
}

#[test]
fn statuses_give_the_documented_codes() {
    let cases: [(&[Status], u8); 10] = [
        (&[Passed], 0),
        (&[Passed, Skipped], 0),
        (&[Xfailed], 0),
        (&[Passed, Failed], 1),
        (&[Passed, Flaky], 1),
        (&[Passed, Xpassed], 1),
        (&[Failed, NotRun], 1),
        (&[Passed, NotRun], 3),
        (&[Skipped], 3),
        (&[], 3),
    ];
    for (statuses, code) in cases {
        assert_eq!(of(statuses).exit().code(), code, "{statuses:?}");
    }
}

#[test]
fn a_spec_error_outranks_a_failure_and_an_interruption_outranks_both() {
    let mut report = of(&[Failed, Failed]);
    report.results[1].kind = Some(Kind::Spec);
    assert_eq!(report.exit().code(), 2);
    assert_eq!(Report { complete: false, ..report }.exit().code(), 130);
    assert_eq!(Report { complete: false, ..of(&[Passed]) }.exit().code(), 130);
}

#[test]
fn checks_without_a_device_count_only_alone() {
    for (statuses, code) in [(&[Passed][..], 0), (&[Passed, Skipped], 3), (&[Passed, Passed, Skipped], 0)] {
        let mut report = of(statuses);
        report.results[0].host_only = true;
        assert_eq!(report.exit().code(), code, "{statuses:?}");
    }
}

#[test]
fn each_device_must_run_a_check() {
    let mut report = of(&[Passed, Skipped]);
    report.devices.push(gpu("cuda:1", "node1"));
    assert_eq!(report.shortfalls(), ["nothing was tested on cuda:1: it has no results"]);
    report.results[1].device = "cuda:1".into();
    assert_eq!(report.shortfalls(), ["nothing was tested on cuda:1: every check was skipped"]);
    assert_eq!(report.exit().code(), 3);
}

#[test]
fn a_spare_shard_is_no_failure() {
    assert_eq!(shard(3, 3, of(&[])).exit().code(), 0);
    assert_eq!(shard(3, 3, Report { devices: Vec::new(), ..of(&[]) }).exit().code(), 3);
    assert_eq!(shard(1, 1, of(&[])).exit().code(), 3);
    assert_eq!(shard(3, 3, of(&[Skipped])).exit().code(), 3);
}
