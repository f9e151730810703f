//! Runs a passing check again with each fault.

use std::collections::HashSet;
use std::time::Duration;

use super::faults::faults;
use crate::outcome::Outcome;
use crate::plan::model::{Plan, Sabotage};
use crate::plan::{Planned, Prepared};
use crate::report::model::{Status, TrialResult};
use crate::run::{DeviceRunner, NotRun};
use crate::spec::{Problem, Trial};

/// A kernel that is fed poison may never end. That counts as noticed, and need not take the whole deadline to show.
const LEAST_TIME: Duration = Duration::from_secs(10);
const SLOWDOWN: f64 = 20.0;

pub(crate) struct Audit {
    /// Of the run with no fault. Only a check that passed, on the device, is audited.
    pub result: TrialResult,
    pub planted: usize,
    pub unnoticed: Vec<Problem>,
}

pub(crate) fn audit(runner: &mut DeviceRunner, trial: &Trial) -> Audit {
    let planned = runner.plan(trial);
    let mut audit = Audit { result: runner.run(trial, &planned), planted: 0, unnoticed: Vec::new() };
    let (Planned::Run(mut prepared), Status::Passed) = (planned, audit.result.status) else { return audit };
    prepared.timeout = prepared.timeout.min(Duration::from_secs_f64(audit.result.seconds * SLOWDOWN).max(LEAST_TIME));
    if let Err(NotRun(why)) = plant_faults(runner, &prepared, &mut audit) {
        (audit.result.status, audit.result.message) = (Status::NotRun, why);
    }
    audit
}

fn plant_faults(runner: &mut DeviceRunner, prepared: &Prepared, audit: &mut Audit) -> Result<(), NotRun> {
    let survey = Plan { sabotage: Some(Sabotage::Survey), ..prepared.plan.for_another_run() };
    let probes = match runner.attempt(prepared, survey)?.outcome {
        Outcome::Passed(passed) => passed.probes,
        Outcome::Skipped(why) => return Err(NotRun(format!("it passed, and then could not be audited: {why}"))),
        Outcome::Failed(failure) => return Err(NotRun(format!("it passed, and then did not: {}", failure.message))),
    };
    let mut weak_spots = HashSet::new();
    for fault in faults(prepared, probes) {
        if weak_spots.contains(&fault.spot) {
            continue;
        }
        if !fault.is_noticed {
            match runner.attempt(prepared, Plan { sabotage: Some(fault.sabotage), ..prepared.plan.clone() })?.outcome {
                Outcome::Skipped(_) => continue,
                Outcome::Failed(_) => {}
                Outcome::Passed(_) => {
                    weak_spots.insert(fault.spot);
                    audit.unnoticed.push(fault.unnoticed);
                }
            }
        }
        audit.planted += 1;
    }
    Ok(())
}
