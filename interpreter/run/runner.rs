//! Runs trials on several devices side by side, each on a thread of its own.

use std::ops::ControlFlow;
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::{Instant, SystemTime};

use super::device_runner::{DeviceRunner, Shared, bare_record};
use super::devices::Opening;
use super::early_plans::EarlyPlans;
use super::{Stop, run_in_order};
use crate::process::{Interrupted, is_interrupted};
use crate::report::model::{DeviceRecord, FORMAT, Report, Status, TrialResult};
use crate::spec::{Problem, Trial};
use crate::suite::Shard;

/// What happens in a run, as it happens.
pub(crate) enum Progress<'a> {
    Opened(&'a DeviceRecord),
    Unusable(&'a str),
    /// What is taking so long.
    Waiting(&'a str),
    /// Spec problems that showed only when planning for this device. An error among them ends the run.
    Problems(&'a [Problem]),
    Finished(&'a TrialResult, &'a DeviceRecord),
}

enum Message {
    Opened(DeviceRecord),
    Unusable(String),
    Waiting(String),
    Problems(Vec<Problem>),
    Finished(Box<TrialResult>),
}

/// A report of a run that begins now.
pub(crate) fn empty_report(seed: u64, shard: Option<Shard>) -> Report {
    let started =
        chrono::DateTime::<chrono::Utc>::from(SystemTime::now()).to_rfc3339_opts(chrono::SecondsFormat::Millis, true);
    Report { format: FORMAT, gpuspec: env!("CARGO_PKG_VERSION").to_owned(), seed, started, shard, ..Report::default() }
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
    report.devices = openings.iter().map(|opening| bare_record(opening.id)).collect();
    let mut results = vec![Vec::new(); openings.len()];
    let mut unusable = vec![None; openings.len()];
    let stop = Stop { is_at_failure: fail_fast, ..Stop::default() };
    thread::scope(|scope| {
        let (sender, messages) = mpsc::channel();
        for (index, opening) in openings.into_iter().enumerate() {
            let (sender, stop) = (sender.clone(), &stop);
            let work = move || drive(opening, trials, shared, stop, move |message| drop(sender.send((index, message))));
            thread::Builder::new()
                .stack_size(crate::STACK_BYTES)
                .spawn_scoped(scope, work)
                .expect("a thread for each device");
        }
        drop(sender);
        for (index, message) in messages {
            let flow = match message {
                Message::Opened(record) => {
                    report.devices[index] = record;
                    watch(Progress::Opened(&report.devices[index]))
                }
                Message::Unusable(why) => watch(Progress::Unusable(unusable[index].insert(why))),
                Message::Waiting(why) => watch(Progress::Waiting(&why)),
                Message::Problems(problems) => watch(Progress::Problems(&problems)),
                Message::Finished(result) => {
                    let flow = watch(Progress::Finished(&result, &report.devices[index]));
                    results[index].push(*result);
                    flow
                }
            };
            if let ControlFlow::Break(why) = flow {
                stop.reason.get_or_init(|| why);
            }
        }
    });
    for ((finished, device), unusable) in results.into_iter().zip(&report.devices).zip(unusable) {
        let message = unusable.or(stop.reason.get().cloned()).unwrap_or(Interrupted.to_string());
        let left = trials[finished.len()..].iter().map(|trial| TrialResult {
            name: trial.name.clone(),
            device: device.id.clone(),
            status: Status::NotRun,
            message: message.clone(),
            ..TrialResult::default()
        });
        report.results.extend(finished.into_iter().chain(left));
    }
    report.complete = !is_interrupted();
    report.seconds = began.elapsed().as_secs_f64();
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
    let EarlyPlans { plans, errors, .. } = early.unwrap_or_else(|| plan(runner.planner.device.clone()));
    if !errors.is_empty() {
        stop.reason.get_or_init(|| "a spec has an error".to_owned());
        return send(Message::Problems(errors));
    }
    send(Message::Opened(runner.record.clone()));
    run_in_order(&mut runner, trials, plans, stop, &|result| send(Message::Finished(Box::new(result))));
}
