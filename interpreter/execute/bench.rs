//! Times `bench` blocks. Each gets a pass of its own after the check has passed, so expectations see exactly one execution.

use std::time::{Duration, Instant};

use gpuspec_backends::HostBuffer;

use super::batches;
use super::pass::{Pass, Purpose, WorkerState};
use super::protocol::{Job, StepResult};
use crate::expr::{Input, View};
use crate::outcome::Failure;
use crate::outcome::{self, Bench, Kind};
use crate::plan::model::{Action, Step, Timing};

/// Long enough that the wait at a sample's end is lost in it.
const SAMPLE_TIME: Duration = Duration::from_millis(20);
const MOST_ROUNDS: u32 = 10_000;
const SAMPLES: std::ops::RangeInclusive<usize> = 5..=21;
/// After this long, the fewest samples will do.
const ENOUGH_TIME: Duration = Duration::from_secs(2);

/// Whether a step in a `bench` is repeated. Allocations and expectations are not.
pub(crate) fn is_timed(action: &Action) -> bool {
    use Action::*;
    matches!(
        action,
        Write { .. } | Memset { .. } | Copy { .. } | Compute { .. } | Builtin { .. } | Launch { .. } | Sync(_)
    )
}

pub(super) fn time_all(job: &Job, rig: &mut WorkerState, announce: &dyn Fn(usize)) -> StepResult<Vec<Bench>> {
    let mut benches = Vec::new();
    for (index, step) in job.plan.steps.iter().enumerate().filter(|_| job.plan.timed) {
        let Action::Bench(timing) = &step.action else { continue };
        let bench = Pass::through(job, rig, announce, Purpose::Time, |pass| {
            (0..=index + timing.steps).try_for_each(|step| pass.run_step(step))?;
            announce(index);
            pass.time(&job.plan.steps[index + 1..][..timing.steps], timing).map_err(|halt| halt.in_step(index))
        })?;
        let (rate, unit) =
            bench.flops_per_second.map_or((bench.bytes_per_second, "B/s"), |flops| (Some(flops), "FLOP/s"));
        benches.push(bench);
        if let Some((rate, floor)) = rate.zip(timing.at_least).filter(|(rate, floor)| rate < floor) {
            let message = format!("{} is below the floor of {}", outcome::rate(rate, unit), outcome::rate(floor, unit));
            return Err(Failure { step: Some(index), benches, ..Failure::new(Kind::Slow, message) }.into());
        }
    }
    Ok(benches)
}

impl Pass<'_> {
    fn time(&mut self, steps: &[Step], timing: &Timing) -> StepResult<Bench> {
        let actions = steps.iter().map(|step| &step.action).filter(|action| is_timed(action));
        let actions = actions.map(|action| Ok((action, self.upload_of(action)?))).collect::<StepResult<Vec<_>>>()?;
        // Finding the number of rounds is the warm-up.
        let mut rounds = 1;
        while self.sample(&actions, rounds)? < SAMPLE_TIME && rounds < MOST_ROUNDS {
            rounds = MOST_ROUNDS.min(2 * rounds);
        }
        let (began, mut seconds) = (Instant::now(), Vec::new());
        while seconds.len() < *SAMPLES.start() || (seconds.len() < *SAMPLES.end() && began.elapsed() < ENOUGH_TIME) {
            seconds.push(self.sample(&actions, rounds)?.as_secs_f64() / f64::from(rounds));
        }
        seconds.sort_by(f64::total_cmp);
        let quartile = |quarter: usize| seconds[(seconds.len() - 1) * quarter / 4];
        let median = quartile(2);
        Ok(Bench {
            line: timing.line,
            samples: seconds.len() as u32,
            rounds,
            median,
            spread: quartile(3) - quartile(1),
            bytes_per_second: timing.bytes.map(|bytes| bytes / median),
            flops_per_second: timing.flops.map(|flops| flops / median),
            at_least: timing.at_least,
        })
    }

    /// A `write` is timed from bytes that lie ready, so that it measures the link and not the host's arithmetic.
    fn upload_of(&mut self, action: &Action) -> StepResult<Option<HostBuffer>> {
        let Action::Write { to, .. } = action else { return Ok(None) };
        let length = self.region(to).bytes;
        batches::reserve(length)?;
        let mut bytes = self.rig.device.call(|device| device.host_buffer(length as usize))?;
        batches::fill_bytes(
            &**self.ledger.contents(Input { buffer: to.buffer, view: View::Given }),
            to.range.start,
            false,
            &mut bytes,
        )?;
        Ok(Some(bytes))
    }

    fn sample(&mut self, actions: &[(&Action, Option<HostBuffer>)], rounds: u32) -> StepResult<Duration> {
        self.rig.device.clock.restart();
        self.issue(&Action::Sync(None))?;
        let began = Instant::now();
        let mut is_main_busy = false;
        for (action, upload) in (0..rounds).flat_map(|_| actions) {
            match action.stream() {
                Some(_) if std::mem::take(&mut is_main_busy) => self.issue(&Action::Sync(None))?,
                None if !matches!(action, Action::Sync(_)) => {
                    self.wait_for_streams()?;
                    is_main_busy = true;
                }
                _ => {}
            }
            if let (Action::Write { to, stream, .. }, Some(bytes)) = (action, upload) {
                let (to, stream) = (self.region(to), self.stream(*stream));
                self.rig.device.call(|device| device.write(to, bytes, stream))?;
            }
            self.issue(action)?;
            self.is_streaming |= action.stream().is_some();
        }
        self.issue(&Action::Sync(None))?;
        Ok(began.elapsed())
    }
}
