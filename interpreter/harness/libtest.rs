//! Hands the trials to libtest-mimic, which reports on each.

use std::path::{Path, PathBuf};
use std::sync::{Arc, PoisonError};
use std::time::Instant;

use clap::Parser;
use gpuspec_backends::cube;
use gpuspec_backends::source::Form;
use libtest_mimic::Arguments;

use super::results;
use super::snapshots::{self, Assert};
use crate::front::console::{Ended, Error, diagnose, has_color, tell};
use crate::front::{self, Judging, compare_with_baseline, shard_of};
use crate::plan::{Planned, SIGNATURES};
use crate::report::{Exit, text};
use crate::run::{self, DeviceRunner, EarlierTrials, Shared};
use crate::spec::Trial;
use crate::suite::{self, Selection, Suite};
use crate::validate::{LikelyErrors, validate};

/// The options of `gpuspec run`, from their variables alone: the arguments are libtest's.
#[derive(Parser)]
#[command(name = "the gpuspec test harness", override_usage = "GPUSPEC_OPTION=VALUE cargo test [FILTER]")]
struct Variables {
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    judging: Judging,
}

/// `folder` is relative to the package, whose root cargo and nextest make the working directory.
pub(crate) fn main(folder: &str, built_in: &str, assert: Assert) -> Exit {
    let package = if Path::new(folder).exists() { PathBuf::new() } else { built_in.into() };
    run_folder(&package, folder, assert).unwrap_or_else(Error::show)
}

fn run_folder(package: &Path, folder: &str, assert: Assert) -> Ended {
    refuse_taken_names()?;
    let mut arguments = Arguments::try_parse().unwrap_or_else(|error| front::arguments::refuse(&error, &[]));
    let Variables { selection, mut judging } =
        front::arguments::parse(&["gpuspec".into()]).unwrap_or_else(|error| front::arguments::refuse(&error, &[]));
    // `cargo bench` turns on the `bench` blocks.
    // Clear libtest-mimic's own flag, or it would skip the trials, which are registered as tests.
    judging.bench |= std::mem::take(&mut arguments.bench);
    // The threads become workers. libtest-mimic keeps one, so that it prints the results in order.
    judging.jobs = arguments.test_threads.replace(1).filter(|threads| *threads > 0).or(judging.jobs);
    let is_nextest = std::env::var_os("NEXTEST").is_some();
    // Under nextest, run the trial even with `--ignored`.
    // Otherwise libtest-mimic would run nothing, and nextest would show that as a pass.
    arguments.ignored &= arguments.list || !is_nextest;
    if arguments.list || is_nextest {
        // Each of nextest's processes would write over the others' reports.
        judging.outputs = Default::default();
    }
    let (shared, mut report) = judging.begin(None)?;
    let shared = Arc::new(Shared { earlier_trials: Some(EarlierTrials::new(&[package.join(folder)])), ..shared });

    let by_libtest = Selection {
        filter: arguments.filter.iter().cloned().collect(),
        exact: arguments.exact,
        skip: arguments.skip.clone(),
        ..Selection::default()
    };
    let mut suite = judging.explaining(&report, gather(&package.join(folder), &selection, &by_libtest, &shared))?;
    let listed = suite.chosen.clone();
    suite.chosen.retain(|trial| by_libtest.admits_name(&trial.name));
    let warnings = validate(&suite, &shared.settings, shared.options.plan.strict, LikelyErrors::LeaveToDevice, &tell);
    let warnings = judging.explaining(&report, warnings)?;

    if !arguments.list {
        report.shard = shard_of(&suite, &shared);
    }

    let mut runners = Vec::new();
    if !suite.chosen.is_empty() {
        match open(&shared) {
            Ok(opened) => runners = opened,
            // The trials are listed all the same, and each then fails with the reason.
            Err(_) if arguments.list => {}
            Err(why) => return judging.explaining(&report, Err(Error::untested(why))),
        }
    }
    if arguments.list {
        let trials = listed.iter().map(|trial| {
            libtest_mimic::Trial::test(text::escape_controls(&trial.name), || Ok(()))
                .with_ignored_flag(is_ruled_out(&mut runners, trial))
        });
        libtest_mimic::run(&arguments, trials.collect()).exit();
    }
    diagnose(&warnings);
    for runner in &runners {
        let caveat = if runner.record.hardware { "" } else { ", so no GPU is tested" };
        tell(&text::escape_controls(&format!("gpuspec runs on {}{caveat}", runner.record.title())));
    }

    // No trial is marked as ignored outside a listing, so `--ignored` runs none.
    let (began, to_run) = (Instant::now(), if arguments.ignored { &[] } else { &suite.chosen[..] });
    let (conclusion, results) = results::with_running(&mut runners, to_run, |results| {
        let trials = listed.into_iter().map(|trial| {
            let results = results.clone();
            libtest_mimic::Trial::ignorable_test(text::escape_controls(&trial.name), move || {
                results.lock().unwrap_or_else(PoisonError::into_inner).completion(&trial.name, is_nextest)
            })
        });
        libtest_mimic::run(&arguments, trials.collect())
    });
    report.devices = runners.iter().map(|runner| runner.record.clone()).collect();
    report.results = results;
    report.seconds = began.elapsed().as_secs_f64();
    report.complete = true;
    compare_with_baseline(&mut report, &shared, &suite, &by_libtest);
    judging.outputs.finish(&report).map_err(Error::internal)?;
    let has_summary = judging.bench || judging.sanitize || shared.baseline.is_some();
    if has_summary {
        tell(&text::summary(&report, has_color(&std::io::stderr())));
    }
    let is_plain = shared.settings.seed == 0 && shared.settings.overrides.is_empty() && !has_summary && !is_nextest;
    let snapshots_hold = !is_plain
        || conclusion.has_failed()
        || snapshots::compare_snapshots(package, folder, &suite, &runners, &report, assert);
    Ok(if conclusion.has_failed() || !snapshots_hold || report.new_skips().is_some() {
        Exit::Failed
    } else {
        Exit::Success
    })
}

/// Under `gpuspec run`, which lacks the crate's kernels, a spec would test the built-in one of that name, and pass.
fn refuse_taken_names() -> Result<(), Error> {
    let mut names: Vec<&str> = SIGNATURES.iter().map(|signature| signature.name).collect();
    for cube::Kernel { name, .. } in cube::kernels() {
        if names.contains(name) {
            let advice = format!("a built-in or another kernel has that name, so call this one `my_{name}`, say");
            return Err(Error::usage(format!("`harness!` cannot name a kernel `{name}`: {advice}")));
        }
        names.push(name);
    }
    Ok(())
}

/// Loads the suite. When one trial is requested by its exact name, as nextest does, only that trial's file is read.
fn gather(root: &Path, selection: &Selection, by_libtest: &Selection, shared: &Shared) -> Result<Suite, Error> {
    let mut origins = suite::find(&[root.to_owned()])?;
    if origins.is_empty() {
        return Err(Error::untested(format!("{} holds no .kdl file", root.display())));
    }
    let Some(name) = by_libtest.filter.first().filter(|_| by_libtest.exact) else {
        return Ok(Suite::gather(origins, selection, &shared.settings)?.with_known_overrides(&shared.settings)?);
    };
    origins.retain(|origin| name.strip_prefix(&origin.prefix).is_some_and(|rest| rest.starts_with("::")));
    // These two were applied when the trials were listed. They count trials, so in one file they would choose others.
    Ok(Suite::gather(origins, &Selection { shard: None, pick: None, ..selection.clone() }, &shared.settings)?)
}

fn open(shared: &Arc<Shared>) -> Result<Vec<DeviceRunner>, String> {
    run::open_all(shared)()?
        .into_iter()
        .map(|opening| Ok(DeviceRunner::new(opening.finish()?, shared.clone(), tell)))
        .collect()
}

/// Whether every device would skip this trial. nextest shows a trial that skips itself at run time as passed, so such
/// trials are marked as ignored when they are listed.
fn is_ruled_out(runners: &mut [DeviceRunner], trial: &Trial) -> bool {
    let is_skipped = |runner: &mut DeviceRunner| match runner.planner.plan(trial) {
        Planned::Skip(_) => true,
        Planned::Run(prepared) => {
            prepared.kernels.iter().any(|kernel| kernel.source.form == Form::RunTime)
                && runner.record.compiler.is_empty()
        }
        Planned::Wrong { .. } => false,
    };
    !runners.is_empty() && runners.iter_mut().all(is_skipped)
}
