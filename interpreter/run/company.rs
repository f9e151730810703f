//! Keeps a trial's verdict from depending on what else runs on its device.

use std::time::Duration;

use gpuspec_backends::DeviceInfo;

use super::{DeviceRunner, verdict};
use crate::execute::protocol::HOST_LACKS_MEMORY;
use crate::outcome::{HOST_LACKS_TIME, Kind};
use crate::plan::model::{Action, Plan, Step};
use crate::plan::{Planned, Prepared};
use crate::process::is_interrupted;
use crate::report::model::{Status, TrialResult};
use crate::spec::Trial;

/// A check that takes more than this share of a device's memory gets the device alone.
const LARGE_SHARE: u64 = 4;

pub(super) fn is_large(plan: &Plan, device: &DeviceInfo) -> bool {
    device.memory.is_some_and(|memory| plan.bytes() > memory / LARGE_SHARE)
}

fn is_timed(plan: &Plan) -> bool {
    plan.steps.iter().any(|step| plan.times(step))
}

/// Whether no other check, of this run or another, may be under way on the device. A fault or a hang can take
/// other processes' work with it.
pub(super) fn needs_idle_device(plan: &Plan, prepared: &Prepared, device: &DeviceInfo) -> bool {
    let breaks = plan.steps.last().is_some_and(Step::ends_the_check)
        || prepared.xfails.iter().any(|xfail| matches!(xfail.kind, Some(Kind::Fault | Kind::Timeout | Kind::Crash)));
    breaks || is_timed(plan) || is_large(plan, device)
}

/// Whether the others of so many workers must end first. They take memory and time even while they start or wait.
pub(super) fn needs_only_worker(planned: &Planned, device: &DeviceInfo, workers: usize) -> bool {
    let Planned::Run(prepared) = planned else { return false };
    let asks_free_memory = |step: &Step| matches!(&step.action, Action::Call(it) if it.function.contains("MemGetInfo"));
    let plan = &prepared.plan;
    let is_over_its_share = device.memory.is_some_and(|memory| plan.bytes() > memory / (2 * workers as u64));
    workers > 1 && (is_over_its_share || is_timed(plan) || plan.all_steps().any(asks_free_memory))
}

/// A result that the other workers may have caused, by taking the memory, the time or the whole device.
pub(super) struct Crowded {
    result: Box<TrialResult>,
    workers: usize,
}

impl Crowded {
    /// Gives back any other result.
    pub fn check(result: TrialResult, workers: usize) -> Result<TrialResult, Crowded> {
        let is_doubtful = match result.status {
            Status::Failed => {
                matches!(result.kind, Some(Kind::Allocation | Kind::Timeout))
                    || result.message.starts_with(HOST_LACKS_TIME)
            }
            Status::Skipped => result.message.starts_with(HOST_LACKS_MEMORY),
            Status::NotRun => true,
            _ => false,
        };
        let is_crowded = is_doubtful && workers > 1 && !is_interrupted();
        if is_crowded { Err(Crowded { result: Box::new(result), workers }) } else { Ok(result) }
    }

    /// The second run decides, unless sharing the device cannot explain a timeout: then the check hangs now and then.
    pub fn run_alone(self, runner: &mut DeviceRunner, trial: &Trial, planned: &Planned) -> TrialResult {
        runner.worker.try_again();
        let alone = runner.run(trial, planned);
        let timeout = if let Planned::Run(prepared) = planned { prepared.timeout } else { Duration::ZERO };
        let is_explained =
            self.result.kind != Some(Kind::Timeout) || runner.worker.longest_in_calls * self.workers as u32 >= timeout;
        if is_explained || alone.status.is_failure() { alone } else { verdict::after_retry(*self.result, &alone, 2) }
    }
}

#[test]
fn a_check_that_breaks_the_device_or_fills_it_has_it_alone() {
    let device = crate::target::Table::builtin().synthetic_device("sm_90").unwrap();
    let large = format!("buffer y u8 {}", device.memory.unwrap() / 3);
    for (steps, is_alone) in [
        ("", false),
        ("xfail kind=mismatch", false),
        ("xfail kind=timeout", true),
        ("sync fails=fault", true),
        ("sync fails=timeout", true),
        (&large, true),
    ] {
        let prepared =
            crate::sample::Sample::check(&format!("buffer x u8 1 fill=1; expect x 1; {steps}")).prepared("sm_90");
        assert_eq!(needs_idle_device(&prepared.plan, &prepared, &device), is_alone, "{steps}");
    }
}

#[test]
fn the_hosts_limit_is_tried_again_alone() {
    let message = crate::outcome::Failure::too_much_for_the_host(Duration::from_secs(1)).message;
    let late = TrialResult { status: Status::Failed, kind: Some(Kind::Spec), message, ..TrialResult::default() };
    assert!(Crowded::check(late.clone(), 1).is_ok() && Crowded::check(late.clone(), 2).is_err());
    assert!(Crowded::check(TrialResult { message: "wrong".to_owned(), ..late }, 2).is_ok());
}
