//! Counts the time spent in a device's calls, which is what a check's deadline is for, and the time between them.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use gpuspec_backends::{Device, DeviceError, DeviceInfo};

use super::protocol::StepResult;
use crate::outcome::Failure;

#[derive(Clone, Default)]
pub(super) struct Clock(Arc<Mutex<Reading>>);

#[derive(Default)]
pub(super) struct Reading {
    /// Absent between checks.
    pub timeout: Option<Duration>,
    spent: Duration,
    call_began: Option<Instant>,
    /// The time between calls, up to the last one's start.
    on_host: Duration,
    call_ended: Option<Instant>,
}

impl Reading {
    pub fn on_host(&self) -> Duration {
        self.on_host + self.call_ended.map_or(Duration::ZERO, |ended| ended.elapsed())
    }

    fn stop_host(&mut self) {
        (self.on_host, self.call_ended) = (self.on_host(), None);
    }

    fn begin_call(&mut self) -> Instant {
        self.stop_host();
        *self.call_began.insert(Instant::now())
    }

    pub fn in_calls(&self) -> Duration {
        self.spent + self.call_began.map_or(Duration::ZERO, |began| began.elapsed())
    }

    pub fn is_overdue(&self) -> bool {
        self.timeout.is_some_and(|timeout| self.in_calls() > timeout)
    }
}

impl Clock {
    pub fn read(&self) -> MutexGuard<'_, Reading> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn set(&self, timeout: Option<Duration>) {
        *self.read() = Reading { timeout, call_ended: Some(Instant::now()), ..Reading::default() };
    }

    /// Sleeps, which counts as neither the device's time nor the host's.
    pub fn rest(&self, time: Duration) {
        self.read().stop_host();
        std::thread::sleep(time);
        self.read().call_ended = Some(Instant::now());
    }

    pub fn restart(&self) {
        self.read().spent = Duration::ZERO;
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
        // A wait for the clock's lock is not the device's time.
        let began = self.clock.read().begin_call();
        let result = call(&mut *self.device);
        let took = began.elapsed();
        let mut reading = self.clock.read();
        (reading.call_began, reading.call_ended) = (None, Some(began + took));
        reading.spent += took;
        match (result?, reading.timeout) {
            (_, Some(timeout)) if reading.is_overdue() => Err(Failure::overdue(timeout).into()),
            (value, _) => Ok(value),
        }
    }
}
