//! Takes readings before, during and after a device's work.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use gpuspec_backends::DeviceInfo;

use super::worker::{Answer, SensorWorker};

const INTERVAL: Duration = Duration::from_millis(250);

/// `hear` gets one reading before `work` begins and one after it has ended, so that no new error can be missed.
pub(crate) fn watch(device: &DeviceInfo, mut hear: impl FnMut(Answer) + Send, work: impl FnOnce()) {
    let mut worker = SensorWorker::new();
    let mut read = move || worker.read(device).map(&mut hear).is_ok();
    read();
    let (working, ended) = mpsc::channel::<()>();
    thread::scope(|scope| {
        scope.spawn(move || {
            while ended.recv_timeout(INTERVAL) == Err(RecvTimeoutError::Timeout) && read() {}
            read();
        });
        // Dropped by a panic too, or the scope would never end.
        let _working = working;
        work();
    });
}
