//! Plans every trial before the first one runs, which finds the errors in time and gets the compilers going.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use gpuspec_backends::DeviceInfo;

use super::device_runner::Shared;
use crate::plan::{ENOUGH_ERRORS, Planned, Planner, Tell, plan_each};
use crate::spec::{Problem, Severity, Trial};

/// Plans are kept up to this many steps in all; the rest are made again when their turn comes.
const KEPT_STEPS: usize = 200_000;

pub(crate) struct EarlyPlans {
    pub device: DeviceInfo,
    /// Of the first trials. One that depends on the device's free memory has none: it is planned in its turn.
    pub plans: Vec<Option<Planned>>,
    pub errors: Vec<Problem>,
}

impl EarlyPlans {
    pub fn of(device: DeviceInfo, trials: &[Trial], shared: &Shared, tell: &Tell<'_>) -> EarlyPlans {
        let steps = &AtomicUsize::new(0);
        let found = plan_each(trials, tell, || {
            let (mut planner, mut wrong_checks) =
                (Planner::new(device.clone(), shared.settings.clone()), HashSet::new());
            move |trial: &Trial| {
                if wrong_checks.len() == ENOUGH_ERRORS || wrong_checks.contains(&Arc::as_ptr(&trial.check)) {
                    return (None, Vec::new());
                }
                let known_warnings = planner.warnings.len();
                let planned = shared.plan(&mut planner, trial);
                let is_kept = match &planned {
                    Planned::Wrong { .. } => wrong_checks.insert(Arc::as_ptr(&trial.check)),
                    Planned::Run(prepared) => {
                        let own = prepared.places.len();
                        steps.fetch_add(own, Relaxed) + own <= KEPT_STEPS
                    }
                    Planned::Skip(_) => true,
                };
                let is_final = !planner.used_free_memory || matches!(planned, Planned::Wrong { .. });
                (is_kept.then_some(is_final.then_some(planned)), planner.warnings[known_warnings..].to_vec())
            }
        });
        let (plans, warnings): (Vec<_>, Vec<_>) = found.into_iter().unzip();
        let mut wrong_checks = HashSet::new();
        let errors = trials.iter().zip(&plans).filter_map(|(trial, planned)| match planned {
            Some(Some(Planned::Wrong { problem, .. })) if wrong_checks.insert(Arc::as_ptr(&trial.check)) => {
                Some(problem.clone())
            }
            _ => None,
        });
        let warnings = warnings.into_iter().flatten().filter(|_| shared.options.plan.strict);
        let warnings = warnings.map(|warning| Problem { severity: Severity::Error, ..warning });
        let errors = errors.take(ENOUGH_ERRORS).chain(warnings).collect();
        EarlyPlans { device, plans: plans.into_iter().map_while(|planned| planned).collect(), errors }
    }
}
