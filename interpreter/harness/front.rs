//! The harness's front on the runner.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Instant;

use clap::Parser;
use libtest_mimic::{Arguments, Completion, Failed};

use super::snapshots::{self, Assert};
use crate::cli::console::{Ended, Error, diagnose, has_color, tell};
use crate::cli::run::{Judging, compare_with_baseline};
use crate::cli::variables;
use crate::plan::Planned;
use crate::report::model::{Status, TrialResult};
use crate::report::{Exit, text};
use crate::run::{self, Lane, Shared};
use crate::suite::{self, Doubt, Selection, Suite, Trial};

/// The options of `gpuspec run`, from their variables alone: the arguments are libtest's.
#[derive(Parser)]
#[command(name = "the gpuspec test harness", override_usage = "GPUSPEC_OPTION=VALUE cargo test [FILTER]")]
struct Variables {
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    judging: Judging,
}

/// The lanes, and what they have found so far.
#[derive(Default)]
struct Bank {
    lanes: Vec<Lane>,
    results: Vec<TrialResult>,
}

/// `folder` is relative to the package, whose root cargo and nextest make the working directory.
pub(crate) fn main(folder: &str, built_in: &str, assert: Assert) -> Exit {
    let package = if Path::new(folder).exists() { PathBuf::new() } else { built_in.into() };
    run_folder(&package, folder, assert).unwrap_or_else(Error::show)
}

fn run_folder(package: &Path, folder: &str, assert: Assert) -> Ended {
    let mut arguments = Arguments::from_args();
    let Variables { selection, mut judging } = variables::parse(["gpuspec".into()]);
    // `cargo bench` times the checks; to libtest-mimic they stay tests, which it would otherwise pass over.
    judging.bench |= std::mem::take(&mut arguments.bench);
    // A device runs one check at a time.
    arguments.test_threads = Some(1);
    let is_nextest = std::env::var_os("NEXTEST").is_some();
    // Asked for ignored trials alone, libtest-mimic would run nothing, which nextest would show as a pass.
    arguments.ignored &= arguments.list || !is_nextest;
    if arguments.list || is_nextest {
        // Each of nextest's processes would write over the others' reports.
        judging.outputs = Default::default();
    }
    let (shared, mut report) = judging.begin()?;

    let by_libtest = Selection {
        filter: arguments.filter.iter().cloned().collect(),
        exact: arguments.exact,
        skip: arguments.skip.clone(),
        ..Selection::default()
    };
    let mut suite = gather(&package.join(folder), &selection, &by_libtest, &shared)?;
    let listed = suite.chosen.clone();
    suite.chosen.retain(|trial| by_libtest.admits_name(&trial.name));
    let warnings = suite.validate(&shared.settings, shared.options.plan.strict, Doubt::LeaveToDevice)?;

    let mut bank = Bank::default();
    if !suite.chosen.is_empty() {
        match open(&shared) {
            Ok(lanes) => bank.lanes = lanes,
            // The trials are listed all the same, and each then fails with the reason.
            Err(_) if arguments.list => {}
            Err(why) => return Err(Error::untested(why)),
        }
    }
    if arguments.list {
        let trials = listed.iter().map(|trial| {
            libtest_mimic::Trial::test(text::harmless(&trial.name), || Ok(()))
                .with_ignored_flag(is_ruled_out(&mut bank.lanes, trial))
        });
        libtest_mimic::run(&arguments, trials.collect()).exit();
    }
    diagnose(&warnings);
    for lane in &mut bank.lanes {
        let caveat = if lane.record.hardware { "" } else { ", so no GPU is tested" };
        tell(&text::harmless(&format!("gpuspec runs on {}{caveat}", lane.record.title())));
        // Planning them all first lets the compilers work ahead.
        suite.chosen.iter().for_each(|trial| drop(lane.plan(trial)));
    }

    let (began, bank) = (Instant::now(), Arc::new(Mutex::new(bank)));
    let trials = listed.into_iter().map(|trial| {
        let bank = bank.clone();
        libtest_mimic::Trial::ignorable_test(text::harmless(&trial.name), move || {
            bank.lock().unwrap_or_else(PoisonError::into_inner).run(&trial, is_nextest)
        })
    });
    let conclusion = libtest_mimic::run(&arguments, trials.collect());
    let Bank { lanes, results } = std::mem::take(&mut *bank.lock().unwrap_or_else(PoisonError::into_inner));
    report.devices = lanes.iter().map(|lane| lane.record.clone()).collect();
    (report.results, report.shard, report.seconds, report.complete) =
        (results, suite.shard.clone(), began.elapsed().as_secs_f64(), true);
    compare_with_baseline(&mut report, &shared, &suite, &by_libtest);
    judging.outputs.finish(&report).map_err(Error::internal)?;
    if judging.bench || shared.baseline.is_some() {
        tell(&text::summary(&report, has_color(&std::io::stderr())));
    }
    let is_plain = shared.settings.seed == 0
        && shared.settings.overrides.is_empty()
        && !judging.bench
        && shared.baseline.is_none()
        && !is_nextest;
    let snapshots_hold =
        !is_plain || conclusion.has_failed() || snapshots::hold(package, folder, &suite, &lanes, &report, assert);
    Ok(if conclusion.has_failed() || !snapshots_hold { Exit::Failed } else { Exit::Success })
}

/// One trial by its exact name needs only its own file, which is how nextest asks.
fn gather(root: &Path, selection: &Selection, by_libtest: &Selection, shared: &Shared) -> Result<Suite, Error> {
    let mut origins = suite::find(&[root.to_owned()])?;
    if origins.is_empty() {
        return Err(Error::untested(format!("{} holds no .kdl file", root.display())));
    }
    let Some(name) = by_libtest.filter.first().filter(|_| by_libtest.exact) else {
        return Ok(Suite::gather(origins, selection, &shared.settings)?.with_known_overrides(&shared.settings)?);
    };
    origins.retain(|origin| name.strip_prefix(&origin.prefix).is_some_and(|rest| rest.starts_with("::")));
    // A shard of one file would not be the shard that was listed.
    Ok(Suite::gather(origins, &Selection { shard: None, ..selection.clone() }, &shared.settings)?)
}

fn open(shared: &Arc<Shared>) -> Result<Vec<Lane>, String> {
    run::open_all(&shared.options)()?
        .into_iter()
        .map(|opening| Ok(Lane::new(opening.finish()?, shared.clone())))
        .collect()
}

/// nextest shows a trial that skips itself as passed, so all that can be decided is decided when listing.
fn is_ruled_out(lanes: &mut [Lane], trial: &Trial) -> bool {
    let is_skipped = |lane: &mut Lane| match lane.planner.plan(trial) {
        Planned::Skip(_) => true,
        Planned::Run(prepared) => !prepared.kernels.is_empty() && lane.record.compiler.is_empty(),
        Planned::Wrong { .. } => false,
    };
    !lanes.is_empty() && lanes.iter_mut().all(is_skipped)
}

impl Bank {
    fn run(&mut self, trial: &Trial, is_nextest: bool) -> Result<Completion, Failed> {
        let (mut failures, mut skips) = (Vec::new(), Vec::new());
        for lane in &mut self.lanes {
            let planned = lane.plan(trial);
            let result = lane.run(trial, &planned);
            match result.status {
                Status::Skipped => skips.push(text::harmless(&result.message)),
                Status::Passed | Status::Xfailed => {}
                _ => failures.push(text::failure(&result, &lane.record, has_color(&std::io::stdout()))),
            }
            self.results.push(result);
        }
        match (failures.is_empty(), skips.len() == self.lanes.len()) {
            (false, _) => Err(failures.join("\n\n").into()),
            (true, true) if is_nextest => {
                Err(format!("skipped, which nextest would show as a pass: {}", skips.join("; ")).into())
            }
            (true, true) => Ok(Completion::ignored_with(skips.join("; "))),
            (true, false) => Ok(Completion::Completed),
        }
    }
}
