//! Runs trials on several devices side by side, each on a thread of its own.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use super::device_runner::{DeviceRunner, Shared};
use super::devices::Opening;
use super::early_plans::EarlyPlans;
use super::gathered::{Gathered, written};
use super::{Stop, Underway, run_in_order};
use crate::process::{Interrupted, is_interrupted};
use crate::report::model::{DeviceRecord, FORMAT, Report, TrialResult};
use crate::report::{Concern, Round};
use crate::sensors;
use crate::spec::{Problem, Trial};
use crate::suite::Shard;

/// The least and the most time between two drafts of the report.
const DRAFT_INTERVALS: [Duration; 2] = [Duration::from_secs(1), Duration::from_secs(10)];
/// The messages that may wait beyond one round's. Then the devices wait too, so that a blocked output takes no memory.
const SPARE_MESSAGES: usize = 1000;

/// What happens in a run, as it happens.
pub(crate) enum Progress<'a> {
    Opened(&'a DeviceRecord),
    Unusable(&'a str),
    /// What is taking so long.
    Waiting(&'a str),
    /// Spec problems that showed only when planning for this device. An error among them ends the run.
    Problems(&'a [Problem]),
    /// Of the rounds after the first, only the failures that the report keeps.
    Finished(&'a TrialResult, &'a DeviceRecord, Round),
    Sensed(Concern<'a>),
    /// The report so far, which is incomplete.
    Draft(&'a Report),
}

enum Message {
    Opened(Box<DeviceRecord>),
    Unusable(String),
    Waiting(String),
    Problems(Vec<Problem>),
    Finished(Box<TrialResult>),
    /// With the first few of the trials that were under way, and the time.
    Reading(Box<sensors::Answer>, Vec<String>, Instant),
    LastReading,
}

/// A report of a run that begins now.
pub(crate) fn empty_report(seed: u64, shard: Option<Shard>) -> Report {
    let gpuspec = env!("CARGO_PKG_VERSION").to_owned();
    Report { format: FORMAT, gpuspec, seed, started: written(Instant::now()), shard, ..Report::default() }
}

/// Runs the trials and fills in the report, in which every trial gets a result on every device. `watch` can stop the
/// run by returning `Break` with a reason, which becomes the message of each trial that did not run.
pub(crate) fn run(
    report: &mut Report,
    trials: &[Trial],
    openings: Vec<Opening>,
    shared: &Arc<Shared>,
    fail_fast: bool,
    mut watch: impl FnMut(Progress<'_>) -> ControlFlow<String>,
) {
    let began = Instant::now();
    let mut devices = Vec::from_iter(openings.iter().map(|opening| Gathered::new(opening.id, trials, shared, began)));
    let fill = |report: &mut Report, devices: &[Gathered<'_>], why_not_run: &str| {
        report.devices = devices.iter().map(Gathered::record).collect();
        report.results = devices.iter().flat_map(|device| device.results(why_not_run)).collect();
        report.seconds = began.elapsed().as_secs_f64();
    };
    let stop = Stop { is_at_failure: fail_fast, ..Stop::default() };
    thread::scope(|scope| {
        let (sender, messages) = mpsc::sync_channel(trials.len() * openings.len() + SPARE_MESSAGES);
        for (index, opening) in openings.into_iter().enumerate() {
            let (sender, stop) = (sender.clone(), &stop);
            let work = move || drive(opening, trials, shared, stop, move |message| drop(sender.send((index, message))));
            thread::Builder::new()
                .stack_size(crate::STACK_BYTES)
                .spawn_scoped(scope, work)
                .expect("a thread for each device");
        }
        drop(sender);
        let [least, most] = DRAFT_INTERVALS;
        let mut next_draft = began + least;
        loop {
            let wait = next_draft.checked_duration_since(Instant::now());
            let flow = match wait.map_or(Err(RecvTimeoutError::Timeout), |wait| messages.recv_timeout(wait)) {
                Ok((index, message)) => hear(&mut devices[index], message, &stop, &mut watch),
                Err(RecvTimeoutError::Disconnected) => break,
                Err(RecvTimeoutError::Timeout) => {
                    let drafted = Instant::now();
                    fill(report, &devices, "the run had not finished it");
                    let flow = watch(Progress::Draft(report));
                    // Writing a large report takes no more than a twentieth of the time.
                    next_draft = Instant::now() + (began.elapsed() / 10).clamp(least, most).max(20 * drafted.elapsed());
                    flow
                }
            };
            if let ControlFlow::Break(why) = flow {
                stop.reason.get_or_init(|| why);
            }
        }
    });
    fill(report, &devices, &stop.reason.get().cloned().unwrap_or(Interrupted.to_string()));
    report.complete = !is_interrupted();
}

fn hear(
    device: &mut Gathered<'_>,
    message: Message,
    stop: &Stop,
    watch: &mut impl FnMut(Progress<'_>) -> ControlFlow<String>,
) -> ControlFlow<String> {
    let events = match message {
        Message::Opened(record) => {
            device.record = *record;
            return watch(Progress::Opened(&device.record));
        }
        Message::Unusable(why) => return watch(Progress::Unusable(device.unusable.insert(why))),
        Message::Waiting(why) => return watch(Progress::Waiting(&why)),
        Message::Problems(problems) => return watch(Progress::Problems(&problems)),
        Message::Finished(result) => {
            let Some(round) = device.add(&result) else { return ControlFlow::Continue(()) };
            return watch(Progress::Finished(&result, &device.record, round));
        }
        Message::Reading(answer, trials, time) => device.sensed(Some(*answer), trials, time),
        Message::LastReading => device.sensed(None, Vec::new(), Instant::now()),
    };
    if events.iter().any(|event| event.fails) {
        stop.hear_of_failure();
    }
    events.iter().try_for_each(|event| watch(Progress::Sensed(event.concern(&device.record, None))))
}

fn drive(
    opening: Opening,
    trials: &[Trial],
    shared: &Arc<Shared>,
    stop: &Stop,
    send: impl Fn(Message) + Clone + Send + Sync + 'static,
) {
    let plan = |device| EarlyPlans::of(device, trials, shared, &|line| send(Message::Waiting(line.to_owned())));
    let early = opening.description().map(plan);
    let mut runner = match opening.finish() {
        Ok(worker) => {
            let send = send.clone();
            DeviceRunner::new(worker, shared.clone(), move |why| send(Message::Waiting(why.to_owned())))
        }
        Err(_) if is_interrupted() => return,
        Err(why) => return send(Message::Unusable(why)),
    };
    // A device that needed a second start may have changed its description.
    let early = early.filter(|early| early.device == runner.planner.device);
    let EarlyPlans { plans, errors, device } = early.unwrap_or_else(|| plan(runner.planner.device.clone()));
    if !errors.is_empty() {
        stop.reason.get_or_init(|| "a spec has an error".to_owned());
        return send(Message::Problems(errors));
    }
    send(Message::Opened(Box::new(runner.record.clone())));
    let underway = &Underway::default();
    let on_result = |result| send(Message::Finished(Box::new(result)));
    let work = || run_in_order(&mut runner, trials, plans, stop, underway, &on_result);
    if !shared.reads_sensors {
        return work();
    }
    let on_reading = |answer| send(Message::Reading(Box::new(answer), underway.take(trials), Instant::now()));
    sensors::watch(&device, on_reading, work);
    send(Message::LastReading);
}
