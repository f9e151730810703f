//! Counts the time spent in a device's calls, which is what a check's deadline is for, and the time between them.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use gpuspec_backends::{Device, DeviceError, DeviceInfo};

use super::protocol::StepResult;
use crate::outcome::Failure;

#[derive(Clone, Default)]
pub(super) struct Clock(Arc<Mutex<Reading>>);

/// The worker looks at its clock every few hundredths of a second. After a longer gap than this it was not running: it
/// was suspended, or was waiting to be heard by a runner that Ctrl-Z had suspended. That time counts for nothing.
const LONGEST_GAP: Duration = Duration::from_millis(500);

#[derive(Default)]
pub(super) struct Reading {
    /// Absent between checks.
    pub timeout: Option<Duration>,
    pub in_calls: Duration,
    /// The time between calls.
    pub on_host: Duration,
    doing: Doing,
    last_look: Option<Instant>,
}

#[derive(Clone, Copy, Default)]
enum Doing {
    #[default]
    HostWork,
    Call,
    Rest,
}

impl Reading {
    pub fn is_overdue(&self) -> bool {
        self.timeout.is_some_and(|timeout| self.in_calls > timeout)
    }

    fn advance(&mut self, now: Instant) {
        let gap = self.last_look.replace(now).map(|last| now - last).filter(|gap| *gap <= LONGEST_GAP);
        match self.doing {
            Doing::HostWork => self.on_host += gap.unwrap_or_default(),
            Doing::Call => self.in_calls += gap.unwrap_or_default(),
            Doing::Rest => {}
        }
    }
}

impl Clock {
    /// Brings it up to date. It must be read often, or it takes the process to have been suspended.
    pub fn read(&self) -> MutexGuard<'_, Reading> {
        let mut reading = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        reading.advance(Instant::now());
        reading
    }

    pub fn set(&self, timeout: Option<Duration>) {
        *self.read() = Reading { timeout, last_look: Some(Instant::now()), ..Reading::default() };
    }

    /// Sleeps, which counts as neither the device's time nor the host's.
    pub fn rest(&self, time: Duration) {
        self.during(Doing::Rest, || std::thread::sleep(time));
    }

    pub fn restart(&self) {
        self.read().in_calls = Duration::ZERO;
    }

    fn during<T>(&self, doing: Doing, work: impl FnOnce() -> T) -> T {
        self.read().doing = doing;
        let result = work();
        self.read().doing = Doing::HostWork;
        result
    }
}

/// A device that can be called only against the clock.
pub(super) struct Timed {
    device: Box<dyn Device>,
    pub clock: Clock,
}

impl Timed {
    pub fn new(device: Box<dyn Device>, clock: Clock) -> Timed {
        Timed { device, clock }
    }

    pub fn info(&self) -> &DeviceInfo {
        self.device.info()
    }

    pub fn call<T>(&mut self, call: impl FnOnce(&mut dyn Device) -> Result<T, DeviceError>) -> StepResult<T> {
        let result = self.clock.during(Doing::Call, || call(&mut *self.device));
        let reading = self.clock.read();
        match (result?, reading.timeout) {
            (_, Some(timeout)) if reading.is_overdue() => Err(Failure::overdue(timeout).into()),
            (value, _) => Ok(value),
        }
    }
}
