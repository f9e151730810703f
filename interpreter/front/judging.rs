//! The options that `gpuspec run` and the test harness both take, and what both do with them.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;

use clap::builder::FalseyValueParser;

use super::console::Error;
use crate::doctor::ADVISOR;
use crate::report::model::Report;
use crate::report::{Baseline, Outputs};
use crate::run::{self, Options, Shared};
use crate::suite::{Selection, Suite};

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
    /// Validates the options, loads the baseline, and overwrites each report file with an incomplete report. An earlier
    /// run's report then cannot be mistaken for this one's.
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
            Arc::new(Shared {
                baseline,
                retries: self.retries,
                ..Shared::new(self.options.clone(), self.bench, ADVISOR)
            }),
            report,
        ))
    }
}

/// Records what changed since the baseline.
/// A trial that only the baseline has counts as missing only if this run would have chosen it.
pub(crate) fn compare_with_baseline(report: &mut Report, shared: &Shared, suite: &Suite, selection: &Selection) {
    let Some(baseline) = &shared.baseline else { return };
    let [all, chosen] = [&suite.all, &suite.chosen]
        .map(|trials| trials.iter().map(|trial| trial.name.as_str()).collect::<HashSet<_>>());
    let is_first_shard = suite.shard.as_ref().is_none_or(|shard| shard.index == 1);
    baseline.compare(report, &|name| {
        chosen.contains(name) || (!all.contains(name) && is_first_shard && selection.admits_name(name))
    });
}
