use super::samples::{result, run, timed};
use crate::outcome::Kind;
use crate::report::model::Status::{self, *};
use crate::report::model::{Report, TrialResult};
use crate::report::{Baseline, Exit, Round, merge};

fn over(rounds: impl IntoIterator<Item = TrialResult>) -> TrialResult {
    let mut all = TrialResult::default();
    for (number, result) in (1..).zip(rounds) {
        let result = TrialResult { message: format!("in {number}"), seconds: 0.5, ..result };
        all.add_round(&result, Round { number, seed: 100 + number }, 0.0);
    }
    all
}

fn of(statuses: &[Status]) -> TrialResult {
    over(statuses.iter().map(|status| result("a", *status)))
}

#[test]
fn the_first_round_with_the_worst_status_stands_for_all() {
    for (statuses, status, round, ran) in [
        (&[Passed, Failed, Passed, Flaky][..], Failed, 2, 4),
        (&[Xfailed, Xpassed], Xpassed, 2, 2),
        (&[Passed, Xfailed, Passed], Xfailed, 2, 3),
        (&[Passed, Passed, NotRun], NotRun, 3, 2),
        (&[Failed, NotRun], Failed, 1, 1),
        (&[Skipped, Passed], Passed, 2, 1),
        (&[Skipped, Skipped], Skipped, 1, 0),
    ] {
        let all = of(statuses);
        assert_eq!((all.status, all.message, all.rounds.unwrap().ran), (status, format!("in {round}"), ran));
        assert_eq!(all.seconds, 0.5 * statuses.len() as f64);
    }
}

#[test]
fn a_skipped_round_is_not_hidden_by_a_pass() {
    assert_eq!(of(&[Passed, Skipped, Skipped, Passed]).unchecked, ["skipped in some rounds: in 2"]);
    assert_eq!(of(&[Skipped, Passed]).unchecked, ["skipped in some rounds: in 1"]);
    assert!(of(&[Skipped, Skipped]).unchecked.is_empty());
    let unchecked = TrialResult { unchecked: vec!["races".into()], ..result("a", Passed) };
    assert_eq!(over(vec![unchecked; 9]).unchecked, ["races"]);
}

#[test]
fn the_first_failures_are_kept_and_no_baseline_excuses_those_that_it_cannot_see() {
    let crash = TrialResult { kind: Some(Kind::Crash), ..result("a", Failed) };
    let mixed = over([vec![result("a", Failed); 500], vec![crash; 500]].concat());
    let rounds = mixed.rounds.as_ref().unwrap();
    let seeds = Vec::from_iter(rounds.failures.iter().map(|failure| failure.seed));
    assert_eq!((rounds.failed, seeds), (1000, (101..=110).chain([601]).collect()));

    let baseline = Baseline::new("old.json".into(), run("lab", 1, &[("a", Failed)]));
    let judged =
        |result| merge::merge(vec![Report { results: vec![result], ..run("lab", 2, &[]) }], Some(&baseline), None);
    assert_eq!([judged(mixed).report.exit(), judged(of(&[Failed])).report.exit()], [Exit::Failed, Exit::Success]);
}

#[test]
fn the_slowest_rounds_rate_is_kept() {
    let all = over([timed("a", 9e12), result("a", Failed), timed("a", 7e12), timed("a", 8e12)]);
    assert_eq!((all.status, all.benches[0].rate()), (Failed, Some((7e12, "FLOP/s"))));
}
