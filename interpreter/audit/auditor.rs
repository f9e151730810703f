//! Runs a passing check again with each fault.

use std::time::Duration;

use super::faults::faults;
use crate::outcome::Outcome;
use crate::plan::Planned;
use crate::plan::model::Plan;
use crate::report::model::{Status, TrialResult};
use crate::run::DeviceRunner;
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
    for fault in faults(&prepared) {
        let plan = Plan { sabotage: Some(fault.sabotage), ..prepared.plan.clone() };
        match runner.attempt(&prepared, plan).map(|attempt| attempt.outcome) {
            Ok(Outcome::Skipped(_)) => continue,
            Ok(Outcome::Failed(_)) => {}
            Ok(Outcome::Passed(_)) => audit.unnoticed.push(fault.unnoticed),
            Err(not_run) => {
                (audit.result.status, audit.result.message) = (Status::NotRun, not_run.0);
                break;
            }
        }
        audit.planted += 1;
    }
    audit
}
