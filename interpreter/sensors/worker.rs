//! The process that reads one device's sensors, and the runner's side of it.

use std::io;
use std::time::Duration;

use gpuspec_backends::DeviceInfo;
use gpuspec_backends::sensors::{Reading, Sensed, Sensors};

use crate::process::{Interrupted, NoReply, Parent, Supervisor};

pub(crate) const ROLE: &str = "sensors";
/// NVML can take this long to start on a machine with many GPUs.
const TIMEOUT: Duration = Duration::from_secs(20);

/// A reading, after the name of its source.
pub(crate) type Answer = Sensed<(String, Reading)>;

pub(crate) fn serve() -> io::Result<()> {
    let (parent, requests) = Parent::connect::<DeviceInfo>()?;
    let mut sensors = None;
    for device in requests {
        let opened = sensors.get_or_insert_with(|| Sensors::open(&device)).as_mut().map_err(|why| why.clone());
        let answer: Answer = opened.and_then(|sensors| Ok((sensors.source().to_owned(), sensors.read()?)));
        parent.send(&answer);
    }
    Ok(())
}

/// One that dies or hangs is replaced at the next reading.
pub(super) struct SensorWorker(Supervisor<DeviceInfo, Answer>);

impl SensorWorker {
    pub fn new() -> SensorWorker {
        SensorWorker(Supervisor::new(ROLE, &[]))
    }

    pub fn read(&mut self, device: &DeviceInfo) -> Result<Answer, Interrupted> {
        Ok(self.0.ask(device, TIMEOUT, Some)?.answer.unwrap_or_else(|why| {
            Err(match why {
                NoReply::NotStarted(error) => format!("cannot start a worker process: {error}"),
                NoReply::Timeout => format!("the driver gave no answer in {} s", TIMEOUT.as_secs()),
                NoReply::Died(how) => format!("the driver ended the process that read them ({how})"),
            })
        }))
    }
}
