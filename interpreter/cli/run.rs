//! `gpuspec run`.

use std::ops::ControlFlow;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use clap::builder::FalseyValueParser;

use super::specs::Specs;
use crate::export::Saver;
use crate::front::console::{Console, Ended, Error, complain, diagnose, tell};
use crate::front::{Judging, compare_with_baseline, shard_of};
use crate::process::interrupt;
use crate::report::model::Status;
use crate::report::{Exit, text};
use crate::run::{self, EarlierTrials, Progress};
use crate::validate::{LikelyErrors, validate};

/// How often a log gets a line on how `--for` is going.
const STATUS_SECONDS: f64 = 60.0;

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
    /// Go round the trials, with a new seed each time, until this time has passed: 90s, 10m or 4h
    #[arg(long = "for", value_name = "TIME", env = "GPUSPEC_FOR", value_parser = run::duration, help_heading = "Running")]
    time: Option<Duration>,
    /// Read the GPU's sensors, and fail on a new uncorrected memory error or a slowdown; --for does so too
    #[arg(long, env = "GPUSPEC_SENSORS", value_parser = FalseyValueParser::new(), help_heading = "Running")]
    sensors: bool,
    /// Print only failures and the summary
    #[arg(long, short, env = "GPUSPEC_QUIET", value_parser = FalseyValueParser::new(), help_heading = "Reports")]
    quiet: bool,
    /// Write each driver call as a line of JSON, with its trial, step, arguments and result
    #[arg(long, value_name = "FILE", env = "GPUSPEC_TRACE", help_heading = "Reports")]
    trace: Option<PathBuf>,
    /// Give each failure a folder here, with all that someone without gpuspec needs to see it
    #[arg(long, value_name = "DIR", env = "GPUSPEC_SAVE", value_hint = clap::ValueHint::DirPath, help_heading = "Reports")]
    save: Option<PathBuf>,
}

pub(super) fn run(args: Args) -> Ended {
    let Args { specs, judging, fail_fast, time, sensors, quiet, trace, save } = args;
    interrupt::install();
    let (mut shared, mut report) = judging.begin(trace.as_deref())?;
    (shared.time, shared.reads_sensors) = (time, sensors || time.is_some());
    // A later round has other seeds behind it, and a fault of the hardware would seem to depend on them.
    shared.earlier_trials = time.is_none().then(|| EarlierTrials::new(&specs.paths));
    let saver = save.map(|folder| Saver::attach(folder, &mut shared)).transpose().map_err(Error::internal)?;
    let shared = Arc::new(shared);
    let openings = run::open_all(&shared);
    let suite = judging.explaining(&report, specs.gather(&shared.settings))?;
    let warnings = validate(&suite, &shared.settings, judging.options.plan.strict, LikelyErrors::LeaveToDevice, &tell);
    diagnose(&judging.explaining(&report, warnings)?);
    report.shard = shard_of(&suite, &shared);
    let openings = match specs.nothing_chosen(&suite).map_or_else(openings, Err) {
        Ok(openings) => openings,
        Err(why) => {
            report.complete = !interrupt::is_interrupted();
            judging.outputs.finish(&report).map_err(Error::internal)?;
            return if report.complete { Err(Error::untested(why)) } else { Ok(Exit::Interrupted) };
        }
    };

    let length = time.map_or(suite.chosen.len() * openings.len(), |time| time.as_secs() as usize);
    let console = Console::new(judging.outputs.uses_stdout(), length);
    let (mut ended, mut has_begun, mut is_drafted, mut next_status) = (None, false, true, STATUS_SECONDS);
    run::run(&mut report, &suite.chosen, openings, &shared, fail_fast, |progress| {
        let shown = match progress {
            Progress::Opened(device) => {
                has_begun = true;
                if quiet {
                    Ok(())
                } else {
                    console.say(&format!("running on {}", text::escape_controls(&device.title())))
                }
            }
            Progress::Unusable(why) => {
                console.aside(|| complain(why));
                Ok(())
            }
            Progress::Waiting(why) => {
                console.aside(|| tell(why));
                Ok(())
            }
            Progress::Problems(problems) => Err(problems.to_vec().into()),
            Progress::Finished(result, device, round) => {
                if time.is_none() {
                    console.advance();
                }
                let is_shown = result.status.is_failure() || (!quiet && result.status != Status::NotRun);
                let heading = if round.number > 1 { console.say(&format!("round {}:", round.number)) } else { Ok(()) };
                heading.and_then(|()| if is_shown { console.result(result, device) } else { Ok(()) })
            }
            Progress::Sensed(concern) if concern.fails || !quiet => {
                console.say(&text::concern(&concern, console.color))
            }
            Progress::Sensed(_) => Ok(()),
            Progress::Draft(draft) => {
                // A disk that is full now may have room again at the end, so the run goes on.
                let written = judging.outputs.draft(draft);
                if let (Err(why), true) = (&written, std::mem::replace(&mut is_drafted, written.is_ok())) {
                    console.aside(|| why.lines().for_each(|why| tell(&format!("warning: {why}"))));
                }
                match time.map(|time| text::status(draft, time)) {
                    Some(status) if !console.has_bar() && !quiet && draft.seconds >= next_status => {
                        next_status += STATUS_SECONDS;
                        console.say(&status)
                    }
                    Some(status) => {
                        console.show_progress(draft.seconds as u64, status);
                        Ok(())
                    }
                    None => Ok(()),
                }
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
    report.gaps = ended.iter().flat_map(Error::lines).collect();
    compare_with_baseline(&mut report, &shared, &suite, &specs.selection);
    let traced = shared.trace.as_ref().map_or(Ok(()), run::Trace::finish);
    let saved = saver.map_or(Ok(()), |saver| saver.finish(tell));
    let written = judging.outputs.finish(&report).and(traced).and(saved).map_err(Error::internal);
    if ended.is_none() && has_begun {
        ended = console.say(&format!("\n{}", text::summary(&report, console.color))).err();
    }
    written.and(ended.map_or(Ok(report.exit()), Err))
}
