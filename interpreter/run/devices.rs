//! Opens the devices that `--device` names.
//! If an expected device is missing, that is an error: gpuspec never falls back to another.

use std::str::FromStr;
use std::sync::mpsc::{self, Receiver};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use gpuspec_backends::{Backend, DeviceError, DeviceId, DeviceInfo, ErrorKind};

use super::device_worker::{DeviceWorker, WorkerLauncher};
use super::{Advisor, Shared};

pub(super) const START_TIME: Duration = Duration::from_secs(60);
/// The least time that a driver gets to start, however short `--timeout` is.
const LEAST_START_TIME: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum DeviceChoice {
    One(DeviceId),
    AnyGpu,
    /// Every device of this backend, or of all.
    All(Option<Backend>),
}

impl FromStr for DeviceChoice {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<DeviceChoice, Self::Err> {
        let text = text.trim().to_lowercase();
        let (name, index) = text.split_once(':').unwrap_or((&text, "0"));
        match (&text[..], Backend::ALL.into_iter().find(|backend| backend.name() == name), index.parse()) {
            ("gpu", ..) => Ok(DeviceChoice::AnyGpu),
            ("all", ..) => Ok(DeviceChoice::All(None)),
            (_, Some(backend), _) if index == "all" => Ok(DeviceChoice::All(Some(backend))),
            (_, Some(backend), Ok(index)) => Ok(DeviceChoice::One(DeviceId { backend, index })),
            _ => Err(
                "write cuda, hip, wgpu or cpu, with `:INDEX` or `:all` if wanted, or gpu, or all; `gpuspec devices` lists them",
            ),
        }
    }
}

/// A device that is starting on a thread of its own, so that one that hangs holds up no other.
pub(crate) struct Opening {
    pub id: DeviceId,
    described: Receiver<DeviceInfo>,
    thread: JoinHandle<Result<DeviceWorker, String>>,
}

impl Opening {
    fn start(id: DeviceId, mut launcher: WorkerLauncher) -> Opening {
        let (listener, described) = mpsc::channel();
        launcher.listener = Some(listener);
        let open = move || DeviceWorker::open(id, launcher).map_err(|error| unusable(&id.to_string(), &error));
        Opening { id, described, thread: thread::spawn(open) }
    }

    fn failed(id: DeviceId, why: String) -> Opening {
        Opening { id, described: mpsc::channel().1, thread: thread::spawn(|| Err(why)) }
    }

    /// Waits until the device has said what it is, which it does well before it is open.
    pub(super) fn description(&self) -> Option<DeviceInfo> {
        self.described.recv().ok()
    }

    /// Another worker for a device that is known to be there.
    pub fn again(id: DeviceId) -> Opening {
        Opening::start(id, WorkerLauncher::new(START_TIME))
    }

    pub(super) fn is_finished(&self) -> bool {
        self.thread.is_finished()
    }

    pub fn finish(self) -> Result<DeviceWorker, String> {
        joined(self.thread)
    }
}

fn joined<T>(thread: JoinHandle<T>) -> T {
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

fn unusable(device: &str, error: &DeviceError) -> String {
    let state = if error.kind == ErrorKind::Missing { "is not there" } else { "does not start" };
    format!("{device} {state}: {}. `gpuspec doctor` finds out why", error.message.trim_end_matches('.'))
}

/// Each backend's devices. The backends are asked side by side, each in a worker.
pub(crate) fn enumerate() -> Vec<(Backend, Result<Vec<DeviceInfo>, DeviceError>)> {
    enumerate_within(START_TIME, None)
}

fn enumerate_within(timeout: Duration, only: Option<Backend>) -> Vec<(Backend, Result<Vec<DeviceInfo>, DeviceError>)> {
    let backends = Backend::ALL.into_iter().filter(|backend| only.is_none_or(|only| only == *backend));
    let ask = |backend| thread::spawn(move || (backend, WorkerLauncher::new(timeout).enumerate(backend)));
    Vec::from_iter(backends.map(ask)).into_iter().map(joined).collect()
}

/// The id of every device. If a backend's devices cannot even be counted, it gets one entry: device 0, with the error.
fn every_id(timeout: Duration, only: Option<Backend>, advisor: Advisor) -> Vec<(DeviceId, Option<String>)> {
    let mut ids = Vec::new();
    for (backend, devices) in enumerate_within(timeout, only) {
        let id = |index| DeviceId { backend, index };
        match present(backend, devices, advisor) {
            // Opening it says why a backend that was asked for by name has no device.
            Ok(devices) if devices.is_empty() && only.is_some() => ids.push((id(0), None)),
            Ok(devices) => ids.extend(devices.iter().map(|device| (device.id, None))),
            // One hung device makes the listing of its whole backend fail. In that case device 0 or device 1 should
            // still open, and it can report how many devices there are.
            Err(why) => match (0..2).find_map(|index| WorkerLauncher::new(timeout).open_once(id(index)).ok()) {
                Some(sound) => ids.extend((0..sound.count).map(|index| (id(index), None))),
                None => ids.push((id(0), Some(why))),
            },
        }
    }
    ids
}

/// Starts opening the devices in the background. The returned closure waits until the list of devices is known.
pub(crate) fn open_all(shared: &Shared) -> impl FnOnce() -> Result<Vec<Opening>, String> + use<> {
    let Shared { options, advisor, .. } = shared;
    let advisor = *advisor;
    let choices = options.device.clone();
    let timeout = options.timeout.map_or(START_TIME, |timeout| Duration::from_secs_f64(timeout).max(LEAST_START_TIME));
    let thread = thread::spawn(move || {
        if choices.is_empty() {
            return Ok(vec![first(timeout, false, advisor)?]);
        }
        let mut openings: Vec<Opening> = Vec::new();
        for choice in choices {
            let ids = match choice {
                DeviceChoice::One(id) => vec![(id, None)],
                DeviceChoice::AnyGpu => {
                    let gpu = first(timeout, true, advisor)?;
                    openings.extend(openings.iter().all(|known| known.id != gpu.id).then_some(gpu));
                    continue;
                }
                DeviceChoice::All(only) => every_id(timeout, only, advisor),
            };
            for (id, trouble) in ids {
                if openings.iter().all(|known| known.id != id) {
                    openings.push(match trouble {
                        None => Opening::start(id, WorkerLauncher::new(timeout)),
                        Some(why) => Opening::failed(id, why),
                    });
                }
            }
        }
        Ok(openings)
    });
    move || joined(thread)
}

/// Starts opening the first suitable device. The worker that finds it also opens it, so the driver starts only once.
fn first(timeout: Duration, must_be_hardware: bool, advisor: Advisor) -> Result<Opening, String> {
    let mut launcher = WorkerLauncher::new(timeout);
    for backend in Backend::ALL {
        let devices = present(backend, launcher.enumerate(backend), advisor)
            .map_err(|why| format!("{why}, and `--device` chooses another device"))?;
        if let Some(device) = devices.into_iter().find(|device| device.hardware || !must_be_hardware) {
            return Ok(Opening::start(device.id, launcher));
        }
    }
    Err("this machine has no GPU that gpuspec can use. `gpuspec doctor` finds out why".to_owned())
}

/// Turns a missing backend into an empty list, unless the machine has a GPU for it. Any other error stays an error.
fn present(
    backend: Backend,
    devices: Result<Vec<DeviceInfo>, DeviceError>,
    advisor: Advisor,
) -> Result<Vec<DeviceInfo>, String> {
    devices.or_else(|error| match (advisor.expected_gpu)(backend) {
        Some(vendor) => Err(format!("this machine has an {vendor} GPU, but {}", unusable(backend.name(), &error))),
        None if error.kind == ErrorKind::Missing => Ok(Vec::new()),
        None => Err(unusable(backend.name(), &error)),
    })
}
