//! `gpuspec audit`.

use std::sync::Arc;

use super::specs::Specs;
use crate::audit::{Audit, audit};
use crate::doctor::ADVISOR;
use crate::front::console::{Console, Ended, Error, diagnose, tell};
use crate::outcome::Kind;
use crate::process::interrupt;
use crate::report::Exit;
use crate::report::model::Status;
use crate::report::text::{counted, escape_controls};
use crate::run::{self, DeviceRunner, Options, Shared};
use crate::spec::{self, Problem, Trial};
use crate::validate::{LikelyErrors, validate};

#[derive(Debug, clap::Args)]
#[group(id = "audit")]
pub(super) struct Args {
    #[command(flatten)]
    specs: Specs,
    #[command(flatten)]
    options: Options,
}

#[derive(Default)]
struct Totals {
    audited: usize,
    planted: usize,
    unnoticed: usize,
    failed: usize,
    not_run: usize,
    /// Skipped, expected to fail, or with no device work.
    left_out: usize,
    has_spec_error: bool,
}

pub(super) fn run(Args { specs, options }: Args) -> Ended {
    interrupt::install();
    let shared = Arc::new(Shared::new(options, false, ADVISOR));
    let openings = run::open_all(&shared);
    let suite = specs.gather(&shared.settings)?;
    diagnose(&validate(&suite, &shared.settings, shared.options.plan.strict, LikelyErrors::LeaveToDevice, &tell)?);
    let openings = match specs.nothing_chosen(&suite).map_or_else(openings, Err) {
        Err(_) if interrupt::is_interrupted() => return Ok(Exit::Interrupted),
        openings => openings.map_err(Error::untested)?,
    };
    let console = Console::new(false, suite.chosen.len() * openings.len());
    let mut exits = Vec::new();
    for opening in openings {
        let mut runner = match opening.finish() {
            Ok(worker) => DeviceRunner::new(worker, shared.clone(), tell),
            Err(_) if interrupt::is_interrupted() => return Ok(Exit::Interrupted),
            Err(why) => {
                console.aside(|| exits.push(Error::untested(why).show()));
                continue;
            }
        };
        let totals = audit_all(&mut runner, &suite.chosen, &console)?;
        let Totals { audited, planted, unnoticed, failed, not_run, left_out, .. } = totals;
        let rest =
            [(failed, "failed"), (not_run, "not run"), (left_out, "skipped, expected to fail or with no device work")];
        let rest: String =
            rest.iter().filter(|(count, _)| *count > 0).map(|(count, why)| format!("; {count} {why}")).collect();
        let device = escape_controls(&runner.record.title());
        console.say(&format!(
            "{device}: {} audited, {} planted, {unnoticed} unnoticed{rest}",
            counted(audited, "check"),
            counted(planted, "fault")
        ))?;
        exits.push(totals.exit());
    }
    let worst_first = [Exit::Interrupted, Exit::Usage, Exit::Failed, Exit::NothingTested];
    Ok(worst_first.into_iter().find(|exit| exits.contains(exit)).unwrap_or(Exit::Success))
}

fn audit_all(runner: &mut DeviceRunner, trials: &[Trial], console: &Console) -> Result<Totals, Error> {
    // Planning them all first lets the compilers work ahead.
    trials.iter().take_while(|_| !interrupt::is_interrupted()).for_each(|trial| drop(runner.plan(trial)));
    let mut totals = Totals::default();
    let mut shown: Vec<Problem> = Vec::new();
    for trial in trials.iter().take_while(|_| !interrupt::is_interrupted()) {
        let Audit { result, planted, unnoticed } = audit(runner, trial);
        console.advance();
        totals.planted += planted;
        totals.unnoticed += unnoticed.len();
        totals.has_spec_error |= result.kind == Some(Kind::Spec);
        match result.status {
            Status::Passed if planted > 0 => totals.audited += 1,
            Status::NotRun => totals.not_run += 1,
            status if status.is_failure() => totals.failed += 1,
            _ => totals.left_out += 1,
        }
        if result.status.is_failure() || (result.status == Status::NotRun && totals.not_run == 1) {
            console.result(&result, &runner.record)?;
        }
        // A check's other trials mostly share a weak spot, which is then shown once and only named again.
        for problem in unnoticed {
            if shown.iter().any(|known| known.message == problem.message && known.has_place_of(&problem)) {
                console.say(&escape_controls(&format!("WEAK {}: {}", trial.name, problem.message)))?;
            } else {
                console.say(&format!(
                    "WEAK {}\n{}",
                    escape_controls(&trial.name),
                    spec::render(std::slice::from_ref(&problem), console.color)
                ))?;
                shown.push(problem);
            }
        }
    }
    Ok(totals)
}

impl Totals {
    fn exit(&self) -> Exit {
        match self {
            _ if interrupt::is_interrupted() => Exit::Interrupted,
            Totals { has_spec_error: true, .. } => Exit::Usage,
            Totals { unnoticed: 1.., .. } | Totals { failed: 1.., .. } => Exit::Failed,
            Totals { audited: 0, .. } | Totals { not_run: 1.., .. } => Exit::NothingTested,
            _ => Exit::Success,
        }
    }
}
