//! The passes that one check needs.

use std::time::Duration;

use super::batches;
use super::bench::hold_to_floors;
use super::memory::WorkerState;
use super::pass::{Pass, Purpose};
use super::poison::OpenMatches;
use super::protocol::{HOST_LACKS_MEMORY, Halt, Job, StepResult};
use crate::outcome::{Bench, Outcome, Passed};
use crate::plan::model::{Action, Sabotage, Step, StepId};

/// CubeCL's runtime starts when a check first needs it. That is no part of the check, so a short `timeout` does not cut it off.
const RUNTIME_START_TIME: Duration = Duration::from_secs(5);

/// `announce` gets each step as it begins, so that the runner can name the step at which the worker dies.
pub(super) fn run(job: &Job, worker: &mut WorkerState, announce: &dyn Fn(StepId)) -> Outcome {
    match all_passes(job, worker, announce) {
        Ok(passed) => Outcome::Passed(passed),
        Err(Halt::Skipped(reason)) => Outcome::Skipped(reason),
        Err(Halt::Failed(failure)) => Outcome::Failed(failure),
    }
}

fn all_passes(job: &Job, worker: &mut WorkerState, announce: &dyn Fn(StepId)) -> StepResult<Passed> {
    worker.device.call(|device| {
        device.take_compiled(&job.generated);
        Ok(())
    })?;
    let (plan, info) = (&job.plan, worker.device.info());
    if (info.integrated || !info.hardware) && batches::reserve(plan.bytes()).is_err() {
        let needed = bytesize::ByteSize(plan.bytes());
        return Err(Halt::Skipped(format!("{HOST_LACKS_MEMORY} for its buffers, which need {needed}")));
    }
    if let Some(runtime) = plan.runtime {
        worker.device.clock.set(Some(job.timeout.max(RUNTIME_START_TIME)));
        worker.device.call(|device| device.use_runtime(runtime))?;
        worker.device.clock.set(Some(job.timeout));
    }
    if let Some(Sabotage::Survey) = plan.sabotage {
        let probes = Pass::through(job, worker, announce, Purpose::Survey, Pass::survey)?;
        return Ok(Passed { probes, ..Passed::default() });
    }
    // The last step will kill the worker, so time the benchmarks first.
    if plan.steps.last().is_some_and(Step::ends_the_check) {
        hold_to_floors(&time_benches(job, worker, announce)?)?;
    }
    let (mut open, mut timings, mut worst_errors) = (OpenMatches::before_first_pass(), Vec::new(), Vec::new());
    while open.needs_a_pass() {
        let is_first = open.passes() == 0;
        let mut pass = |sustains: bool| {
            Pass::through(job, worker, announce, Purpose::Judge(&open), |pass| {
                let open = pass.judge_all(sustains);
                timings.extend(pass.sustained.drain(..).filter(|_| is_first));
                worst_errors.append(&mut pass.worst_errors);
                open
            })
        };
        // A later pass judges only some elements, so it saves the time of each `sustain`. If it fails twice, the spec
        // may need more executions, and a whole pass decides. A failure that comes only once is the device's.
        let may_need_more = !is_first && plan.steps.iter().any(|step| step.sustain().is_some());
        let is_wrong = |result: &StepResult<_>| matches!(result, Err(Halt::Failed(it)) if it.kind.is_wrong_result());
        let result = pass(is_first);
        open = if may_need_more && is_wrong(&result) && is_wrong(&pass(false)) { pass(true) } else { result }?;
    }
    timings.extend(time_benches(job, worker, announce)?);
    Ok(Passed { benches: hold_to_floors(&timings)?, worst_errors, ..Passed::default() })
}

/// Each `bench` gets a pass of its own, so that expectations see its steps run exactly once.
fn time_benches(job: &Job, worker: &mut WorkerState, announce: &dyn Fn(StepId)) -> StepResult<Vec<(StepId, Bench)>> {
    let mut timings = Vec::new();
    for (index, step) in job.plan.steps.iter().enumerate().filter(|(_, it)| job.plan.timed && it.sustain().is_none()) {
        let Action::Bench { timing, .. } = &step.action else { continue };
        let bench = Pass::through(job, worker, announce, Purpose::Time, |pass| {
            job.plan.steps[..=index].iter().try_for_each(|step| pass.run_step(step))?;
            pass.time(step, timing)
        })?;
        timings.push((step.id, bench));
    }
    Ok(timings)
}
