//! The options that `gpuspec run` and the test harness both take, and what both do with them.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use clap::builder::{FalseyValueParser, RangedU64ValueParser};

use super::console::Error;
use crate::doctor::ADVISOR;
use crate::plan::Settings;
use crate::report::model::Report;
use crate::report::{Baseline, Outputs};
use crate::run::{self, Options, Shared, Trace};
use crate::spec::library;
use crate::suite::{Selection, Shard, ShardChoice, Suite};
use crate::validate::read_named_files;

/// What `run` and the test harness both take.
#[derive(Debug, clap::Args)]
pub(crate) struct Judging {
    #[command(flatten)]
    pub options: Options,
    /// Time the `bench` blocks too, and hold them to their `at-least`
    #[arg(long, env = "GPUSPEC_BENCH", value_parser = FalseyValueParser::new(), help_heading = "Running")]
    pub bench: bool,
    /// Run each passing check again, to find stray accesses and, on CUDA, races
    #[arg(long, env = "GPUSPEC_SANITIZE", value_parser = FalseyValueParser::new(), help_heading = "Running")]
    pub sanitize: bool,
    /// The workers for each device [default: one, and more where that pays]
    #[arg(long, short, value_name = "N", env = "GPUSPEC_JOBS", value_parser = RangedU64ValueParser::<usize>::new().range(1..=1024), help_heading = "Running")]
    pub jobs: Option<usize>,
    /// Run a failed check again up to N times; one that then passes is flaky, which still fails the run
    #[arg(long, value_name = "N", env = "GPUSPEC_RETRIES", default_value_t = 0, value_parser = clap::value_parser!(u32).range(..=1000), help_heading = "Running")]
    retries: u32,
    /// An earlier JSON report: its failures are expected, and what changed is listed
    #[arg(long, value_name = "FILE", env = "GPUSPEC_BASELINE", help_heading = "Reports")]
    baseline: Option<PathBuf>,
    /// Fail if a trial that ran in the baseline is now skipped or missing
    #[arg(long, env = "GPUSPEC_NO_NEW_SKIPS", value_parser = FalseyValueParser::new(), help_heading = "Reports")]
    no_new_skips: bool,
    #[command(flatten)]
    pub outputs: Outputs,
}

impl Judging {
    /// Validates the options, loads the baseline, and overwrites each report file with an incomplete report. An earlier
    /// run's report then cannot be mistaken for this one's.
    pub fn begin(&self, trace: Option<&Path>) -> Result<(Shared, Report), Error> {
        if let Err(why) = self.validate(trace) {
            // The error to show is the one in the options.
            self.outputs.withdraw(&why, &self.baseline).ok();
            return Err(Error::usage(why));
        }
        let report = run::empty_report(self.options.plan.seed, None);
        self.outputs.begin(&report).map_err(Error::internal)?;
        let baseline = self.baseline.as_deref().map(|path| Baseline::load(path, self.no_new_skips));
        let baseline = self.explaining(&report, baseline.transpose().map_err(Error::usage))?;
        Ok((
            Shared {
                baseline,
                retries: self.retries,
                jobs: self.jobs,
                sanitize: self.sanitize,
                trace: trace.map(Trace::create).transpose().map_err(Error::internal)?,
                ..Shared::new(self.options.clone(), self.bench, ADVISOR)
            },
            report,
        ))
    }

    /// Has the report files say why, if this step ends the run before any trial.
    pub fn explaining<T>(&self, report: &Report, step: Result<T, impl Into<Error>>) -> Result<T, Error> {
        // The error to show is the step's.
        step.map_err(Into::into)
            .inspect_err(|error| _ = self.outputs.draft(&Report { gaps: error.lines(), ..report.clone() }))
    }

    fn validate(&self, trace: Option<&Path>) -> Result<(), String> {
        self.outputs.validate()?;
        let is_taken = |path: &&Path| {
            let is_baseline =
                self.baseline.as_ref().is_some_and(|it| it.canonicalize().ok() == path.canonicalize().ok());
            is_baseline || self.outputs.writes_to(path) || path.extension().is_some_and(|it| it == "kdl")
        };
        if let Some(path) = trace.filter(is_taken) {
            let path = path.display();
            return Err(format!(
                "--trace names the file to write, and `{path}` is a spec or a report. Use --trace FILE"
            ));
        }
        match &self.baseline {
            Some(path) if self.outputs.writes_to(path) => Err(format!(
                "the baseline {} would be lost under this run's report. Write that to another file",
                path.display()
            )),
            None if self.no_new_skips => {
                Err("--no-new-skips needs an earlier report to compare with. Add --baseline FILE".to_owned())
            }
            _ => Ok(()),
        }
    }
}

/// The run's shard, if it is one, with a hash of the work of all shards together. It must be called before any trial
/// is planned for a real device, which may read files that another shard's device would not.
pub(crate) fn shard_of(suite: &Suite, shared: &Shared) -> Option<Shard> {
    let ShardChoice { index, count } = suite.shard?;
    read_named_files(&suite.selected, &shared.settings);
    let names: BTreeSet<&str> = suite.selected.iter().map(|trial| trial.name.as_str()).collect();
    let specs = suite.selected.chunk_by(|a, b| a.file.id == b.file.id).map(|trials| &*trials[0].check.span.file);
    let Settings { overrides, bench, runtime, .. } = &*shared.settings;
    let set: BTreeMap<&String, &str> = overrides.iter().map(|(name, entry)| (name, entry.text())).collect();
    let work = (names, library::fingerprints(specs), set, bench, runtime, shared.sanitize);
    let hash = blake3::hash(&postcard::to_stdvec(&work).expect("it is plain data"));
    Some(Shard { index, count, selection: hash.to_hex()[..16].to_owned() })
}

/// Records what changed since the baseline.
/// A trial that only the baseline has counts as missing only if this run would have chosen it.
pub(crate) fn compare_with_baseline(report: &mut Report, shared: &Shared, suite: &Suite, selection: &Selection) {
    let Some(baseline) = &shared.baseline else { return };
    let [all, chosen] = [&suite.all, &suite.chosen]
        .map(|trials| trials.iter().map(|trial| trial.name.as_str()).collect::<HashSet<_>>());
    let is_first_shard = suite.shard.is_none_or(|shard| shard.index == 1);
    baseline.compare(report, &|name| {
        chosen.contains(name) || (!all.contains(name) && is_first_shard && selection.admits_name(name))
    });
}
