//! A GPU's own sensors. Nothing here changes a setting.
//!
//! A sick GPU can hang whoever asks it, so read them in a process of their own.

mod amd;
mod amd_metrics;
mod nvidia;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::{DeviceInfo, Vendor};

/// A sensor whose value goes up and down.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Gauge {
    /// In watts.
    Power,
    /// In degrees Celsius.
    Temperature,
    MemoryTemperature,
    /// In MHz.
    Clock,
    MemoryClock,
    /// In PCIe lanes.
    LinkWidth,
    LinkGeneration,
}

/// A sensor that counts events since the driver was loaded.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Counter {
    UncorrectedErrors,
    CorrectedErrors,
    LinkReplays,
}

/// Why the clocks are held down.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Slowdown {
    PowerCap,
    /// Someone has chosen lower clocks.
    Setting,
    Thermal,
    /// The board's protection has cut the clocks.
    Hardware,
    /// The machine's power supply has asked for it.
    PowerBrake,
}

/// The error says why a sensor gave no value.
pub type Sensed<T> = Result<T, String>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reading {
    pub gauges: BTreeMap<Gauge, Sensed<u32>>,
    /// The most that a gauge should reach, where that is known.
    pub limits: BTreeMap<Gauge, u32>,
    pub counters: BTreeMap<Counter, Sensed<u64>>,
    pub slowdowns: Sensed<BTreeSet<Slowdown>>,
}

pub struct Sensors(Source);

enum Source {
    Nvidia(Box<nvidia::Board>),
    Amd(amd::Board),
}

impl Sensors {
    pub fn open(device: &DeviceInfo) -> Sensed<Sensors> {
        let source = match (device.vendor, &device.pci) {
            (Vendor::Nvidia, Some(pci)) => Source::Nvidia(Box::new(nvidia::Board::open(pci)?)),
            (Vendor::Amd, Some(pci)) => Source::Amd(amd::Board::open(&Path::new("/sys/bus/pci/devices").join(pci))?),
            _ if !device.hardware => return Err("it is not a GPU".to_owned()),
            (Vendor::Nvidia | Vendor::Amd, None) => return Err("its driver does not tell its PCI address".to_owned()),
            _ => return Err("gpuspec reads only NVIDIA's and AMD's".to_owned()),
        };
        Ok(Sensors(source))
    }

    /// Where the readings come from, in words.
    pub fn source(&self) -> &'static str {
        match self.0 {
            Source::Nvidia(_) => "NVML",
            Source::Amd(_) => "AMD's sysfs (not tried on hardware)",
        }
    }

    pub fn read(&mut self) -> Sensed<Reading> {
        match &mut self.0 {
            Source::Nvidia(board) => board.read(),
            Source::Amd(board) => Ok(board.read()),
        }
    }
}
