//! Plans every trial before the first one runs, which finds the errors in time and gets the compilers going.

use std::collections::HashSet;
use std::sync::Arc;

use gpuspec_backends::DeviceInfo;

use super::device_runner::Shared;
use crate::plan::{Planned, Planner};
use crate::spec::{Problem, Severity, Trial};
use crate::validate::{Tell, to_plan};

/// Plans are kept up to this many steps in all; the rest are made again when their turn comes.
const KEPT_STEPS: usize = 200_000;
const ENOUGH_ERRORS: usize = 50;

pub(super) struct EarlyPlans {
    pub planner: Planner,
    /// Of the first trials.
    pub plans: Vec<Planned>,
    pub errors: Vec<Problem>,
}

impl EarlyPlans {
    pub fn of(device: DeviceInfo, trials: &[Trial], shared: &Shared, tell: &Tell<'_>) -> EarlyPlans {
        let mut planner = Planner::new(device, shared.settings.clone());
        let (mut plans, mut errors, mut steps) = (Vec::new(), Vec::new(), 0);
        let mut wrong_checks = HashSet::new();
        for trial in to_plan(trials, tell) {
            if wrong_checks.len() == ENOUGH_ERRORS || wrong_checks.contains(&Arc::as_ptr(&trial.check)) {
                continue;
            }
            let planned = shared.plan(&mut planner, trial);
            match &planned {
                Planned::Wrong { problem, .. } => {
                    wrong_checks.insert(Arc::as_ptr(&trial.check));
                    errors.push(problem.clone());
                }
                Planned::Run(prepared) => steps += prepared.places.len(),
                Planned::Skip(_) => {}
            }
            plans.extend((steps <= KEPT_STEPS).then_some(planned));
        }
        let warnings = planner.warnings.drain(..).filter(|_| shared.options.plan.strict);
        errors.extend(warnings.map(|warning| Problem { severity: Severity::Error, ..warning }));
        EarlyPlans { planner, plans, errors }
    }
}
