//! Times the steps of a `bench` or a `sustain` block.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use gpuspec_backends::Event;

use super::batches;
use super::issue::Issuer;
use super::ledger::{Origin, Staged, Upload};
use super::memory::DeviceMemory;
use super::order::{Order, Pace};
use super::protocol::StepResult;
use crate::expr;
use crate::outcome::{Bench, BenchClock, Failure, Kind, rate};
use crate::plan::effects::{Effects, Queue};
use crate::plan::model::{Action, Part, Step, StepId, Sustain, Timing};

/// Long enough that the wait at a sample's end is lost in it.
const SAMPLE_TIME: Duration = Duration::from_millis(20);
const MOST_ROUNDS: u32 = 10_000;
const SAMPLES: std::ops::RangeInclusive<usize> = 5..=21;
/// What a `sustain` keeps, however long it is.
const MOST_SAMPLES: usize = 10_000;
/// After this long, the fewest samples will do.
const ENOUGH_TIME: Duration = Duration::from_secs(2);
/// The device's clock is believed while its time is within these shares of the host's.
const AGREEMENT: std::ops::Range<f64> = 0.9..1.1;
/// The events round a sample. No plan has so many.
const MARKS: [Event; 2] = [Event(usize::MAX - 1), Event(usize::MAX)];

/// Seconds for one execution, by each clock.
#[derive(Clone, Copy)]
struct Sample {
    host: f64,
    device: Option<f64>,
}

struct Series {
    samples: Vec<Sample>,
    /// The executions in the last sample.
    rounds: u32,
    latencies: Vec<f64>,
    /// All that a `sustain` has made, with the one before the samples.
    executions: Option<u64>,
}

struct TimedStep<'a> {
    step: &'a Step,
    effects: Effects<'a>,
    upload: Option<Upload>,
}

/// The steps must have run once, so that their buffers and streams exist. `uploads` has the data that each gave then.
pub(super) fn time(
    issuer: &mut Issuer<'_>,
    memory: &mut DeviceMemory<'_>,
    mut uploads: HashMap<StepId, Origin>,
    steps: &[Step],
    timing: &Timing,
) -> StepResult<Bench> {
    let mut timed = Vec::new();
    for (step, effects) in steps.iter().map(|step| (step, step.effects())).filter(|(_, effects)| effects.is_timed) {
        let upload = effects.uploads.zip(uploads.remove(&step.id));
        let upload = upload.map(|((to, _), origin)| pinned_upload(memory, origin, to)).transpose()?;
        // Its data lies ready, so it no longer reads the device.
        timed.push(TimedStep { step, effects: Effects { needs_idle_device: false, ..effects }, upload });
    }
    let Series { samples, rounds, latencies, executions } = match &timing.sustain {
        Some(sustain) => sustained(issuer, memory, &timed, sustain)?,
        None => benchmarked(|rounds, is_marked| sample(issuer, memory, &timed, rounds, is_marked))?,
    };
    let (clock, [first, median, third]) = by_best_clock(&samples);
    Ok(Bench {
        line: timing.line,
        samples: samples.len() as u32,
        rounds,
        median,
        spread: third - first,
        bytes_per_second: timing.bytes.map(|bytes| bytes / median),
        flops_per_second: timing.flops.map(|flops| flops / median),
        at_least: timing.at_least,
        clock,
        launch_latency: (!latencies.is_empty()).then(|| quartiles(latencies)[1]),
        executions,
    })
}

fn benchmarked(mut sample: impl FnMut(u32, bool) -> StepResult<Sample>) -> StepResult<Series> {
    // Finding the number of rounds is the warm-up.
    let mut rounds = 1;
    while sample(rounds, true)?.host * f64::from(rounds) < SAMPLE_TIME.as_secs_f64() && rounds < MOST_ROUNDS {
        rounds = MOST_ROUNDS.min(2 * rounds);
    }
    let (began, mut samples, mut latencies) = (Instant::now(), Vec::new(), Vec::new());
    while samples.len() < *SAMPLES.start() || (samples.len() < *SAMPLES.end() && began.elapsed() < ENOUGH_TIME) {
        let many = sample(rounds, true)?;
        // A long execution varies by more than its latency, so it is compared with its own time on the device.
        let one = if rounds == 1 { many } else { sample(1, false)? };
        latencies.extend(many.device.or((rounds > 1).then_some(many.host)).map(|time| (one.host - time).max(0.0)));
        samples.push(many);
    }
    Ok(Series { samples, rounds, latencies, executions: None })
}

fn sustained(
    issuer: &mut Issuer<'_>,
    memory: &mut DeviceMemory<'_>,
    steps: &[TimedStep<'_>],
    Sustain { time, pulse, .. }: &Sustain,
) -> StepResult<Series> {
    let (began, length) = (Instant::now(), SAMPLE_TIME.min(pulse.unwrap_or(SAMPLE_TIME)).as_secs_f64());
    let mut rested = began;
    let (mut samples, mut rounds, mut executions) = (Vec::new(), 1, 1);
    for number in 0u64.. {
        let taken = sample(issuer, memory, steps, rounds, true)?;
        executions += u64::from(rounds);
        // Past the limit, each sample is as likely to be among those kept as any other.
        match samples.len() < MOST_SAMPLES {
            true => samples.push(taken),
            false => _ = samples.get_mut((expr::mix(0, number) % (number + 1)) as usize).map(|kept| *kept = taken),
        }
        if began.elapsed() >= *time {
            break;
        }
        if let Some(rest) = pulse.filter(|pulse| rested.elapsed() >= *pulse) {
            memory.rest(rest);
            rested = Instant::now();
        }
        rounds = ((length / taken.host).ceil() as u32).clamp(1, MOST_ROUNDS);
    }
    Ok(Series { samples, rounds, latencies: Vec::new(), executions: Some(executions) })
}

/// Gives the timings back, unless a rate is below its `at-least`.
pub(super) fn hold_to_floors(timings: &[(StepId, Bench)]) -> StepResult<Vec<Bench>> {
    let benches = Vec::from_iter(timings.iter().map(|(_, bench)| bench.clone()));
    for (step, bench) in timings {
        if let Some(((value, unit), floor)) = bench.rate().zip(bench.at_least).filter(|(rate, floor)| rate.0 < *floor) {
            let message = format!("{} is below the floor of {}", rate(value, unit), rate(floor, unit));
            return Err(Failure { step: Some(*step), benches, ..Failure::new(Kind::Slow, message) }.into());
        }
    }
    Ok(benches)
}

fn by_best_clock(samples: &[Sample]) -> (BenchClock, [f64; 3]) {
    let by_host = quartiles(samples.iter().map(|sample| sample.host).collect());
    match samples.iter().map(|sample| sample.device).collect::<Option<_>>().map(quartiles) {
        // A clock that is wrong must not make a slow device pass.
        Some(by_device) if AGREEMENT.contains(&(by_device[1] / by_host[1])) => (BenchClock::Device, by_device),
        _ => (BenchClock::Host, by_host),
    }
}

fn quartiles(mut seconds: Vec<f64>) -> [f64; 3] {
    seconds.sort_by(f64::total_cmp);
    [1, 2, 3].map(|quarter| seconds[(seconds.len() - 1) * quarter / 4])
}

/// A `write` is timed from bytes that lie ready, so that it measures the link and not the host's arithmetic.
fn pinned_upload(memory: &mut DeviceMemory<'_>, origin: Origin, to: &Part) -> StepResult<Upload> {
    let length = to.size(memory.layouts);
    batches::reserve(length)?;
    let mut bytes = memory.call(|device| device.host_buffer(length as usize))?;
    origin.fill(to, &mut bytes)?;
    Ok(Upload { origin, staged: Staged::Pinned(Arc::new(bytes)) })
}

/// With `is_marked`, the device times it too.
fn sample(
    issuer: &mut Issuer<'_>,
    memory: &mut DeviceMemory<'_>,
    steps: &[TimedStep<'_>],
    rounds: u32,
    is_marked: bool,
) -> StepResult<Sample> {
    memory.restart_clock();
    memory.wait()?;
    let (mut order, [start, end]) = (Order::new(Pace::BackToBack), MARKS);
    let began = Instant::now();
    if is_marked {
        memory.call(|device| device.record(start, None))?;
    }
    for TimedStep { step, effects, upload } in (0..rounds).flat_map(|_| steps) {
        if order.waits_before(effects) {
            memory.wait()?;
        }
        issuer.issue(memory, step, &step.action, upload.as_ref())?;
        if order.waits_after(effects) {
            memory.wait()?;
        }
    }
    if is_marked {
        // The main queue knows nothing of the work on streams, or of where a call has put its own.
        let is_on_main =
            |it: &TimedStep<'_>| it.effects.queue == Queue::Main && !matches!(it.step.action, Action::Call(_));
        if !steps.iter().all(is_on_main) {
            memory.wait()?;
        }
        memory.call(|device| device.record(end, None))?;
    }
    memory.wait()?;
    let host = began.elapsed().as_secs_f64();
    let device = if is_marked { memory.call(|device| device.seconds_between(start, end))? } else { None };
    Ok(Sample { host: host / f64::from(rounds), device: device.map(|seconds| seconds / f64::from(rounds)) })
}

#[test]
fn the_devices_clock_is_believed_while_the_hosts_agrees() {
    let best = |device| by_best_clock(&[Sample { host: 1.0, device }; 5]);
    assert_eq!(best(Some(0.95)), (BenchClock::Device, [0.95; 3]));
    for device in [None, Some(0.0), Some(0.5), Some(2.0), Some(f64::NAN)] {
        assert_eq!(best(device), (BenchClock::Host, [1.0; 3]));
    }
}
