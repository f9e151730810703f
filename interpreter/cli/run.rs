//! `gpuspec run`.

use std::collections::HashSet;
use std::ops::ControlFlow;
use std::path::PathBuf;
use std::sync::Arc;

use clap::builder::FalseyValueParser;

use super::console::{Console, Ended, Error, complain, diagnose};
use super::specs::Specs;
use crate::report::model::{Report, Status};
use crate::report::{Baseline, Exit, Outputs, text};
use crate::run::{self, Options, Progress, Shared, interrupt};
use crate::suite::{Doubt, Selection, Suite};

#[derive(Debug, clap::Args)]
#[group(id = "run")]
pub(super) struct Args {
    #[command(flatten)]
    specs: Specs,
    #[command(flatten)]
    judging: Judging,
    /// Stop at the first failure
    #[arg(long, env = "GPUSPEC_FAIL_FAST", value_parser = FalseyValueParser::new(), help_heading = "Running")]
    fail_fast: bool,
    /// Print only failures and the summary
    #[arg(long, short, env = "GPUSPEC_QUIET", value_parser = FalseyValueParser::new(), help_heading = "Reports")]
    quiet: bool,
}

/// What `run` and the test harness both take.
#[derive(Debug, clap::Args)]
pub(crate) struct Judging {
    #[command(flatten)]
    pub options: Options,
    /// Time the `bench` blocks too, and hold them to their `at-least`
    #[arg(long, env = "GPUSPEC_BENCH", value_parser = FalseyValueParser::new(), help_heading = "Running")]
    pub bench: bool,
    /// Run a failed check again up to N times; one that then passes is flaky, which still fails the run
    #[arg(long, value_name = "N", env = "GPUSPEC_RETRIES", default_value_t = 0, value_parser = clap::value_parser!(u32).range(..=1000), help_heading = "Running")]
    retries: u32,
    /// An earlier JSON report: its failures are expected, and what changed is listed
    #[arg(long, value_name = "FILE", env = "GPUSPEC_BASELINE", help_heading = "Reports")]
    baseline: Option<PathBuf>,
    #[command(flatten)]
    pub outputs: Outputs,
}

impl Judging {
    /// From here on, no report of an earlier run is left to pass for this one's.
    pub fn begin(&self) -> Result<(Arc<Shared>, Report), Error> {
        self.outputs.validate().map_err(Error::usage)?;
        if let Some(path) = self.baseline.as_ref().filter(|path| self.outputs.writes_to(path)) {
            return Err(Error::usage(format!(
                "the baseline {} would be lost under this run's report. Write that to another file",
                path.display()
            )));
        }
        let report = run::empty_report(self.options.plan.seed, None);
        self.outputs.begin(&report).map_err(Error::internal)?;
        let baseline = self.baseline.as_deref().map(Baseline::load).transpose().map_err(Error::usage)?;
        Ok((
            Arc::new(Shared { baseline, retries: self.retries, ..Shared::new(self.options.clone(), self.bench) }),
            report,
        ))
    }
}

/// Lists what changed. A trial of the baseline's counts as missing only where this run would have chosen it.
pub(crate) fn compare_with_baseline(report: &mut Report, shared: &Shared, suite: &Suite, selection: &Selection) {
    let Some(baseline) = &shared.baseline else { return };
    let [all, chosen] = [&suite.all, &suite.chosen]
        .map(|trials| trials.iter().map(|trial| trial.name.as_str()).collect::<HashSet<_>>());
    let is_first_shard = suite.shard.as_ref().is_none_or(|shard| shard.index == 1);
    baseline.compare(report, &|name| {
        chosen.contains(name) || (!all.contains(name) && is_first_shard && selection.admits_name(name))
    });
}

pub(super) fn run(args: Args) -> Ended {
    let Args { specs, judging, fail_fast, quiet } = args;
    interrupt::install();
    let (shared, mut report) = judging.begin()?;
    let openings = run::open_all(&judging.options);
    let suite = specs.gather(&shared.settings)?;
    diagnose(&suite.validate(&shared.settings, judging.options.plan.strict, Doubt::LeaveToDevice)?);
    report.shard = suite.shard.clone();
    let openings = match specs.nothing_chosen(&suite).map_or_else(openings, Err) {
        Ok(openings) => openings,
        Err(why) => {
            report.complete = !interrupt::is_interrupted();
            judging.outputs.finish(&report).map_err(Error::internal)?;
            return if report.complete { Err(Error::untested(why)) } else { Ok(Exit::Interrupted) };
        }
    };

    let console = Console::new(judging.outputs.uses_stdout(), suite.chosen.len() * openings.len());
    let (mut ended, mut has_begun) = (None, false);
    run::run(&mut report, &suite.chosen, openings, &shared, fail_fast, |progress| {
        let shown = match progress {
            Progress::Opened(device) => {
                has_begun = true;
                if quiet { Ok(()) } else { console.say(&format!("running on {}", text::harmless(&device.title()))) }
            }
            Progress::Unusable(why) => {
                console.aside(|| complain(why));
                Ok(())
            }
            Progress::Problems(problems) => Err(problems.to_vec().into()),
            Progress::Finished(result, device) => {
                console.advance();
                let is_shown = result.status.is_failure() || (!quiet && result.status != Status::NotRun);
                if is_shown { console.result(result, device) } else { Ok(()) }
            }
        };
        match shown {
            Ok(()) => ControlFlow::Continue(()),
            Err(error) => {
                ended.get_or_insert(error);
                ControlFlow::Break("the run was stopped by an error".to_owned())
            }
        }
    });
    console.end_progress();
    report.complete &= ended.is_none();
    compare_with_baseline(&mut report, &shared, &suite, &specs.selection);
    let written = judging.outputs.finish(&report).map_err(Error::internal);
    if ended.is_none() && has_begun {
        ended = console.say(&format!("\n{}", text::summary(&report, console.color))).err();
    }
    written.and(ended.map_or(Ok(report.exit()), Err))
}
