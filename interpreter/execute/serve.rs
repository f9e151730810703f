//! The main loop of a device's worker.

use std::cell::{Cell, OnceCell};
use std::panic::{self, AssertUnwindSafe};
use std::time::Duration;
use std::{io, thread};

use gpuspec_backends::{Device, DeviceError, DeviceId, ErrorKind, process, trace};

use super::clock::{Clock, Timed};
use super::memory::WorkerState;
use super::protocol::{Closing, Event, Request};
use super::{passes, printed};
use crate::outcome::{Failure, Kind, Outcome};
use crate::process::Parent;

pub(crate) const ROLE: &str = "device";
const HEARTBEAT: Duration = Duration::from_millis(50);

pub(crate) fn serve() -> io::Result<()> {
    let (parent, requests) = Parent::connect()?;
    let clock = Clock::default();
    watch(clock.clone(), parent.clone());
    let mut worker = None;
    for request in requests {
        if let Request::Enumerate(_, note) | Request::Open(_, note) = &request {
            // Without it, a crash is still reported, with no call.
            trace::note_calls_in(note).ok();
        }
        let event = match request {
            Request::Enumerate(backend, _) => Event::Devices(gpuspec_backends::enumerate(backend)),
            Request::Open(id, _) => Event::Opened(open(id, &parent).map(|device| {
                let info = device.info().clone();
                worker = Some(WorkerState::new(Timed::new(device, clock.clone())));
                Box::new(info)
            })),
            Request::FreeMemory => {
                Event::FreeMemory(worker.as_mut().and_then(|it| it.device.call(|it| Ok(it.free_memory())).ok()?))
            }
            Request::Run(job) => match &mut worker {
                Some(worker) => {
                    clock.set(Some(job.timeout));
                    let runner = parent.clone();
                    trace::listen(job.is_traced.then(|| Box::new(move |call| runner.send(&Event::Call(call))) as _));
                    let (current, printed_by_first_pass) = (Cell::new(None), OnceCell::new());
                    let release = Closing::Release.id(&job.plan);
                    let announce = |step| {
                        if step == release {
                            printed_by_first_pass.get_or_init(|| printed::length().ok());
                        }
                        if current.replace(Some(step)) != Some(step) {
                            parent.send(&Event::Step(step));
                        }
                    };
                    let run = AssertUnwindSafe(|| passes::run(&job, worker, &announce));
                    let outcome = panic::catch_unwind(run).unwrap_or_else(|panic| crashed(&*panic));
                    clock.set(None);
                    trace::listen(None);
                    process::flush_c_streams();
                    // What later passes print only repeats the first, unless one of them has failed.
                    if let (Outcome::Passed(_), Some(&Some(bytes))) = (&outcome, printed_by_first_pass.get()) {
                        printed::cut_at(bytes).ok();
                    }
                    Event::Done(outcome)
                }
                None => Event::Opened(Err(DeviceError::new(ErrorKind::Missing, "no device is open"))),
            },
        };
        parent.send(&event);
    }
    Ok(())
}

fn open(id: DeviceId, parent: &Parent) -> Result<Box<dyn Device>, DeviceError> {
    let info = gpuspec_backends::describe(id)?;
    parent.send(&Event::Described(Box::new(info.clone())));
    gpuspec_backends::start(info)
}

/// Tells the runner of a missed deadline while the main thread is still inside the driver.
fn watch(clock: Clock, parent: Parent) {
    thread::spawn(move || {
        loop {
            thread::sleep(HEARTBEAT);
            // Held while sending, so that the event cannot slip into the next check.
            let reading = clock.read();
            if reading.timeout.is_some() {
                let working = Event::Working { in_calls: reading.in_calls, on_host: reading.on_host };
                parent.send(&if reading.is_overdue() { Event::Overdue } else { working });
            }
        }
    });
}

fn crashed(panic: &(dyn std::any::Any + Send)) -> Outcome {
    let text = panic
        .downcast_ref::<String>()
        .map(String::as_str)
        .or(panic.downcast_ref::<&str>().copied())
        .unwrap_or("no message");
    Outcome::Failed(Box::new(Failure {
        spoils_worker: true,
        ..Failure::new(Kind::Crash, format!("the worker panicked: {text}"))
    }))
}
