//! NVIDIA's sensors, through NVML.

use nvml_wrapper::bitmasks::device::ThrottleReasons;
use nvml_wrapper::enum_wrappers::device::{Clock, EccCounter, MemoryError, TemperatureSensor, TemperatureThreshold};
use nvml_wrapper::enums::device::SampleValue;
use nvml_wrapper::error::NvmlError;
use nvml_wrapper::structs::device::FieldId;
use nvml_wrapper::sys_exports::field_id::NVML_FI_DEV_MEMORY_TEMP;
use nvml_wrapper::{Device, Nvml};

use super::{Counter, Gauge, Reading, Sensed, Slowdown};

const SLOWDOWNS: [(ThrottleReasons, Slowdown); 6] = [
    (ThrottleReasons::SW_POWER_CAP, Slowdown::PowerCap),
    (ThrottleReasons::APPLICATIONS_CLOCKS_SETTING, Slowdown::Setting),
    (ThrottleReasons::SW_THERMAL_SLOWDOWN, Slowdown::Thermal),
    (ThrottleReasons::HW_THERMAL_SLOWDOWN, Slowdown::Thermal),
    (ThrottleReasons::HW_SLOWDOWN, Slowdown::Hardware),
    (ThrottleReasons::HW_POWER_BRAKE_SLOWDOWN, Slowdown::PowerBrake),
];

pub(super) struct Board {
    nvml: Nvml,
    pci: String,
}

impl Board {
    pub fn open(pci: &str) -> Sensed<Board> {
        let nvml = Nvml::init().map_err(|error| format!("NVML does not start: {error}"))?;
        Ok(Board { nvml, pci: pci.to_owned() })
    }

    pub fn read(&self) -> Sensed<Reading> {
        let device = self.nvml.device_by_pci_bus_id(self.pci.as_str());
        let device = device.map_err(|error| format!("NVML gives no GPU at {}: {error}", self.pci))?;
        let watts = |milliwatts: u32| milliwatts.saturating_add(500) / 1000;
        let gauges = [
            (Gauge::Power, device.power_usage().map(watts)),
            (Gauge::Temperature, device.temperature(TemperatureSensor::Gpu)),
            (Gauge::MemoryTemperature, memory_temperature(&device)),
            (Gauge::Clock, device.clock_info(Clock::SM)),
            (Gauge::MemoryClock, device.clock_info(Clock::Memory)),
            (Gauge::LinkWidth, device.current_pcie_link_width()),
            (Gauge::LinkGeneration, device.current_pcie_link_gen()),
        ];
        let limits = [
            (Gauge::Power, device.enforced_power_limit().map(watts)),
            (Gauge::Temperature, device.temperature_threshold(TemperatureThreshold::Slowdown)),
            (Gauge::Clock, device.max_clock_info(Clock::SM)),
            (Gauge::MemoryClock, device.max_clock_info(Clock::Memory)),
            (Gauge::LinkWidth, device.max_pcie_link_width()),
            (Gauge::LinkGeneration, device.max_pcie_link_gen()),
        ];
        let errors = |kind| device.total_ecc_errors(kind, EccCounter::Volatile);
        let counters = [
            (Counter::UncorrectedErrors, errors(MemoryError::Uncorrected)),
            (Counter::CorrectedErrors, errors(MemoryError::Corrected)),
            (Counter::LinkReplays, device.pcie_replay_counter().map(u64::from)),
        ];
        let slowdowns = device.current_throttle_reasons().map(|reasons| {
            SLOWDOWNS.into_iter().filter(|(flag, _)| reasons.contains(*flag)).map(|(_, slowdown)| slowdown).collect()
        });
        Ok(Reading {
            gauges: gauges.into_iter().map(|(gauge, value)| (gauge, sensed(value))).collect(),
            limits: limits.into_iter().filter_map(|(gauge, limit)| Some((gauge, limit.ok()?))).collect(),
            counters: counters.into_iter().map(|(counter, count)| (counter, sensed(count))).collect(),
            slowdowns: sensed(slowdowns),
        })
    }
}

fn memory_temperature(device: &Device<'_>) -> Result<u32, NvmlError> {
    let sample = device.field_values_for(&[FieldId(NVML_FI_DEV_MEMORY_TEMP)])?.pop();
    match sample.ok_or(NvmlError::NotSupported)??.value? {
        // A board with no such sensor may answer 0.
        SampleValue::U32(degrees @ 1..) => Ok(degrees),
        _ => Err(NvmlError::NotSupported),
    }
}

fn sensed<T>(value: Result<T, NvmlError>) -> Sensed<T> {
    value.map_err(|error| match error {
        NvmlError::NotSupported => "this GPU has no such sensor, or it is switched off".to_owned(),
        error => format!("NVML: {error}"),
    })
}
