//! Runs the trials in the background, and gives libtest-mimic each result when it asks.

use std::sync::mpsc::{self, Receiver};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread;

use libtest_mimic::{Completion, Failed};

use crate::front::console::{has_color, tell};
use crate::report::model::{DeviceRecord, Status, TrialResult};
use crate::report::text;
use crate::run::{DeviceRunner, EarlyPlans, Stop, Underway, run_in_order};
use crate::spec::Trial;

#[derive(Default)]
pub(super) struct Results {
    /// Each device's results come in the trials' order.
    devices: Vec<(DeviceRecord, Receiver<TrialResult>)>,
    taken: Vec<TrialResult>,
}

/// Calls `report` while the trials run. With its answer come the results that it took.
pub(super) fn with_running<T>(
    runners: &mut [DeviceRunner],
    trials: &[Trial],
    report: impl FnOnce(&Arc<Mutex<Results>>) -> T,
) -> (T, Vec<TrialResult>) {
    thread::scope(|scope| {
        let mut results = Results::default();
        for runner in runners {
            let (sender, receiver) = mpsc::channel();
            results.devices.push((runner.record.clone(), receiver));
            let work = move || {
                // A trial with an error fails in its turn.
                let plans = EarlyPlans::of(runner.planner.device.clone(), trials, &runner.shared, &tell).plans;
                let on_result = |result| drop(sender.send(result));
                run_in_order(runner, trials, plans, &Stop::default(), &Underway::default(), &on_result);
            };
            let thread = thread::Builder::new().stack_size(crate::STACK_BYTES);
            thread.spawn_scoped(scope, work).expect("a thread for each device");
        }
        let results = Arc::new(Mutex::new(results));
        let answer = report(&results);
        (answer, std::mem::take(&mut results.lock().unwrap_or_else(PoisonError::into_inner).taken))
    })
}

impl Results {
    /// Waits until every device is done with the trial.
    pub fn completion(&mut self, name: &str, is_nextest: bool) -> Result<Completion, Failed> {
        let (mut failures, mut skips) = (Vec::new(), Vec::new());
        for (device, results) in &self.devices {
            let result = results.iter().find(|result| result.name == name).ok_or("the trial was not run")?;
            match result.status {
                Status::Skipped => skips.push(text::escape_controls(&result.message)),
                Status::Passed | Status::Xfailed => {}
                _ => failures.push(text::failure(&result, device, has_color(&std::io::stdout()))),
            }
            self.taken.push(result);
        }
        match (failures.is_empty(), skips.len() == self.devices.len()) {
            (false, _) => Err(failures.join("\n\n").into()),
            (true, true) if is_nextest => {
                Err(format!("skipped, which nextest would show as a pass: {}", skips.join("; ")).into())
            }
            (true, true) => Ok(Completion::ignored_with(skips.join("; "))),
            (true, false) => Ok(Completion::Completed),
        }
    }
}
