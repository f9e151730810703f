//! Hands the trials to libtest-mimic, and runs each when it is asked for.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Instant;

use clap::Parser;
use gpuspec_backends::cube;
use gpuspec_backends::source::Form;
use libtest_mimic::{Arguments, Completion, Failed};

use super::snapshots::{self, Assert};
use crate::front::console::{Ended, Error, diagnose, has_color, tell};
use crate::front::{self, Judging, compare_with_baseline, shard_of};
use crate::plan::{Planned, SIGNATURES};
use crate::report::model::{Status, TrialResult};
use crate::report::{Exit, text};
use crate::run::{self, DeviceRunner, Shared};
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

/// The devices' runners, and what they have found so far.
#[derive(Default)]
struct HarnessState {
    runners: Vec<DeviceRunner>,
    results: Vec<TrialResult>,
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
    // A device runs one check at a time.
    arguments.test_threads = Some(1);
    let is_nextest = std::env::var_os("NEXTEST").is_some();
    // Under nextest, run the trial even with `--ignored`.
    // Otherwise libtest-mimic would run nothing, and nextest would show that as a pass.
    arguments.ignored &= arguments.list || !is_nextest;
    if arguments.list || is_nextest {
        // Each of nextest's processes would write over the others' reports.
        judging.outputs = Default::default();
    }
    let (shared, mut report) = judging.begin(None)?;
    let shared = Arc::new(shared);

    let by_libtest = Selection {
        filter: arguments.filter.iter().cloned().collect(),
        exact: arguments.exact,
        skip: arguments.skip.clone(),
        ..Selection::default()
    };
    let mut suite = gather(&package.join(folder), &selection, &by_libtest, &shared)?;
    let listed = suite.chosen.clone();
    suite.chosen.retain(|trial| by_libtest.admits_name(&trial.name));
    let warnings = validate(&suite, &shared.settings, shared.options.plan.strict, LikelyErrors::LeaveToDevice)?;

    if !arguments.list {
        report.shard = shard_of(&suite, &shared);
    }

    let mut state = HarnessState::default();
    if !suite.chosen.is_empty() {
        match open(&shared) {
            Ok(runners) => state.runners = runners,
            // The trials are listed all the same, and each then fails with the reason.
            Err(_) if arguments.list => {}
            Err(why) => return Err(Error::untested(why)),
        }
    }
    if arguments.list {
        let trials = listed.iter().map(|trial| {
            libtest_mimic::Trial::test(text::escape_controls(&trial.name), || Ok(()))
                .with_ignored_flag(is_ruled_out(&mut state.runners, trial))
        });
        libtest_mimic::run(&arguments, trials.collect()).exit();
    }
    diagnose(&warnings);
    for runner in &mut state.runners {
        let caveat = if runner.record.hardware { "" } else { ", so no GPU is tested" };
        tell(&text::escape_controls(&format!("gpuspec runs on {}{caveat}", runner.record.title())));
        // Planning them all first lets the compilers work ahead.
        suite.chosen.iter().for_each(|trial| drop(runner.plan(trial)));
    }

    let (began, state) = (Instant::now(), Arc::new(Mutex::new(state)));
    let trials = listed.into_iter().map(|trial| {
        let state = state.clone();
        libtest_mimic::Trial::ignorable_test(text::escape_controls(&trial.name), move || {
            state.lock().unwrap_or_else(PoisonError::into_inner).run(&trial, is_nextest)
        })
    });
    let conclusion = libtest_mimic::run(&arguments, trials.collect());
    let HarnessState { runners, results } = std::mem::take(&mut *state.lock().unwrap_or_else(PoisonError::into_inner));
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
    // Ignore the shard. It was applied when the trials were listed, and sharding one file would choose other trials.
    Ok(Suite::gather(origins, &Selection { shard: None, ..selection.clone() }, &shared.settings)?)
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

impl HarnessState {
    fn run(&mut self, trial: &Trial, is_nextest: bool) -> Result<Completion, Failed> {
        let (mut failures, mut skips) = (Vec::new(), Vec::new());
        for runner in &mut self.runners {
            let planned = runner.plan(trial);
            let result = runner.run(trial, &planned);
            match result.status {
                Status::Skipped => skips.push(text::escape_controls(&result.message)),
                Status::Passed | Status::Xfailed => {}
                _ => failures.push(text::failure(&result, &runner.record, has_color(&std::io::stdout()))),
            }
            self.results.push(result);
        }
        match (failures.is_empty(), skips.len() == self.runners.len()) {
            (false, _) => Err(failures.join("\n\n").into()),
            (true, true) if is_nextest => {
                Err(format!("skipped, which nextest would show as a pass: {}", skips.join("; ")).into())
            }
            (true, true) => Ok(Completion::ignored_with(skips.join("; "))),
            (true, false) => Ok(Completion::Completed),
        }
    }
}
