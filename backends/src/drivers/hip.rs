//! AMD devices, through the HIP runtime of ROCm 6 or later.

use std::ffi::c_int;
use std::path::Path;
use std::process::Command;
use std::sync::OnceLock;

use cubecl::Runtime;
use cubecl_hip::{AmdDevice, HipRuntime};
use cubecl_hip_sys::hipDeviceProp_tR0600 as Properties;

use super::native::{Address, Api, COMPUTES, Flavour, NativeDriver, Status, failure, usable_memory};
use crate::compile::Rtc;
use crate::gpu::{GpuDevice, start_cubecl};
use crate::libraries::{Library, LoadError, Loaded, load};
use crate::source::Language;
use crate::text::{from_c_array, one_line};
use crate::{Backend, Capabilities, Device, DeviceError, DeviceId, DeviceInfo, ErrorKind, Vendor};

pub(crate) fn enumerate(wanted: impl Fn(&u32) -> bool) -> Result<Vec<DeviceInfo>, DeviceError> {
    const NO_DEVICE: Status = 100;
    load(Library::Hip).map_err(LoadError::for_device)?;
    let api = Api::load(Flavour::Hip)?;
    let (mut status, mut count) = (0, 0);
    // SAFETY: this is the function's type in hip_runtime_api.h, and it writes one integer.
    let counted = unsafe {
        api.call("hipGetDeviceCount", |get: unsafe extern "C" fn(&mut c_int) -> Status| {
            status = get(&mut count);
            status
        })
    };
    match counted {
        Err(error) if status == NO_DEVICE => Err(no_device(error.message)),
        Err(error) => Err(error),
        Ok(()) if count <= 0 => Err(no_device("the HIP runtime sees no device".to_owned())),
        Ok(()) => (0..count as u32).filter(wanted).map(|index| describe(api, index, count as u32)).collect(),
    }
}

pub(crate) fn open(info: DeviceInfo) -> Result<Box<dyn Device>, DeviceError> {
    let index = info.id.index as usize;
    let driver = NativeDriver::open(Api::load(Flavour::Hip)?, info.id, select)?;
    let client = move || HipRuntime::client(&AmdDevice { index });
    GpuDevice::open(info, driver, start_cubecl(Backend::Hip, client, |found| Address::on_device(found.ptr as u64)))
}

/// As `6.3.42134`.
pub(crate) fn runtime_version(library: &Loaded) -> Result<String, String> {
    let mut version = 0;
    // SAFETY: this is the function's type in hip_runtime_api.h, and it writes one integer.
    let status = unsafe {
        library.function::<unsafe extern "C" fn(&mut c_int) -> Status>("hipRuntimeGetVersion")?(&mut version)
    };
    if status != 0 {
        // The call starts the runtime, which fails where there is no device.
        return library.version_in_name().ok_or_else(|| format!("hipRuntimeGetVersion: error {status}"));
    }
    Ok(format!("{}.{}.{}", version / 10_000_000, version / 100_000 % 100, version % 100_000))
}

/// The runtime says the same where it may not open the device.
fn no_device(message: String) -> DeviceError {
    match std::fs::File::options().read(true).write(true).open("/dev/kfd") {
        Err(error) if error.kind() == std::io::ErrorKind::PermissionDenied => {
            failure(format!("{message}; /dev/kfd: {error}"))
        }
        _ => DeviceError::new(ErrorKind::Missing, message),
    }
}

fn select(api: &Api, index: u32) -> Result<(), DeviceError> {
    // SAFETY: this is the function's type in hip_runtime_api.h.
    unsafe { api.call("hipSetDevice", |set: unsafe extern "C" fn(c_int) -> Status| set(index as c_int)) }
}

fn describe(api: &Api, index: u32, count: u32) -> Result<DeviceInfo, DeviceError> {
    type Get = unsafe extern "C" fn(&mut Properties, c_int) -> Status;
    // SAFETY: the structure is numbers alone, so zeros are valid, and the function's name fixes its layout.
    let device = unsafe {
        let mut properties: Properties = std::mem::zeroed();
        api.call("hipGetDevicePropertiesR0600", |get: Get| get(&mut properties, index as c_int))?;
        properties
    };
    let stand_in = api.is_stand_in();
    let runtime = runtime_version(api.library).unwrap_or_default();
    // hiprtc comes with the runtime, so that is the best guess at a version that its name does not give.
    let compiler = |rtc: &Rtc| format!("hiprtc {}", rtc.hip_release().unwrap_or(runtime.clone()));
    let arch = from_c_array(&device.gcnArchName);
    let wave_size = device.warpSize as u32;
    let no_cubecl_runtime = cubecl_knows(&arch, wave_size).and_then(|()| cubecl_can_compile()).err();
    Ok(DeviceInfo {
        id: DeviceId { backend: Backend::Hip, index },
        name: from_c_array(&device.name),
        vendor: Vendor::Amd,
        api: String::new(),
        hardware: !stand_in,
        integrated: device.integrated != 0,
        pci: (!stand_in)
            .then(|| format!("{:04x}:{:02x}:{:02x}.0", device.pciDomainID, device.pciBusID, device.pciDeviceID)),
        count,
        memory: Some(device.totalGlobalMem as u64),
        max_allocation: usable_memory(device.totalGlobalMem as u64),
        compute_units: Some(device.multiProcessorCount as u32),
        wave_size: Some(wave_size),
        max_block: device.maxThreadsPerBlock as u32,
        max_block_axes: device.maxThreadsDim.map(|size| size as u32),
        max_grid: device.maxGridSize.map(|size| size as u32),
        max_shared: device.sharedMemPerBlock as u64,
        argument_alignment: 1,
        driver: runtime.clone(),
        driver_name: "HIP".to_owned(),
        compiler: Rtc::load(Language::Hip).map(compiler).unwrap_or_default(),
        runtime,
        computes: COMPUTES.to_vec(),
        subgroups: true,
        ieee: true,
        no_kernels: driver_can_run_kernels().err().filter(|_| no_cubecl_runtime.is_some()),
        no_cubecl_runtime,
        supports: Capabilities {
            managed_memory: device.managedMemory != 0,
            memory_pools: device.memoryPoolsSupported != 0,
            cooperative_launches: device.cooperativeLaunch != 0,
            ..Capabilities::of(Backend::Hip)
        },
        arch,
    })
}

/// CubeCL asserts at its start that the chip is of a family that it lists, with that family's wave size.
pub fn cubecl_knows(arch: &str, wave_size: u32) -> Result<(), String> {
    let chip = arch.split(':').next().unwrap_or(arch);
    let expected = match chip {
        _ if ["gfx10", "gfx11", "gfx12"].iter().any(|family| chip.starts_with(family)) => 32,
        _ if matches!(chip, "gfx908" | "gfx90a") || chip.starts_with("gfx94") => 64,
        _ => return Err(format!("CubeCL's runtime cannot start on {chip}")),
    };
    if wave_size != expected {
        return Err(format!("CubeCL's runtime cannot start on {chip} with wave{wave_size}"));
    }
    Ok(())
}

fn driver_can_run_kernels() -> Result<(), String> {
    match Rtc::load(Language::Hip).map_err(|error| error.to_string())?.include_folders()[..] {
        [] => Err("HIP's headers were not found: install them, or set ROCM_PATH to a full ROCm".to_owned()),
        _ => Ok(()),
    }
}

fn cubecl_can_compile() -> Result<(), String> {
    static ANSWER: OnceLock<Result<(), String>> = OnceLock::new();
    let ask = || {
        Rtc::load(Language::Hip).map_err(|error| error.to_string())?;
        if !cubecl_hip_sys::is_available() {
            return Err("CubeCL needs libamdhip64.so and libhiprtc.so under those names: set ROCM_PATH to a full ROCm"
                .to_owned());
        }
        // CubeCL runs this at each compilation, and panics if it is absent or complains.
        let output = Command::new("hipconfig").arg("-p").output().map_err(|error| {
            format!("CubeCL needs hipconfig, which does not run ({error}): put ROCm's bin folder on PATH")
        })?;
        if !output.stderr.is_empty() {
            return Err(format!(
                "CubeCL needs hipconfig, which says: {}",
                one_line(&String::from_utf8_lossy(&output.stderr))
            ));
        }
        let root = String::from_utf8_lossy(&output.stdout);
        if !Path::new(root.trim()).join("include/hip/hip_runtime.h").is_file() {
            return Err(format!("{} has no include/hip/hip_runtime.h: install HIP's headers", root.trim()));
        }
        Ok(())
    };
    ANSWER.get_or_init(ask).clone()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn chips_that_would_panic_cubecl_are_kept_from_it() {
        for (arch, wave_size) in [("gfx942:sramecc+:xnack-", 64), ("gfx90a:xnack-", 64), ("gfx1151", 32)] {
            assert_eq!(cubecl_knows(arch, wave_size), Ok(()));
        }
        for (arch, wave_size) in [("gfx950:xnack-", 64), ("gfx906", 64), ("gfx1300", 32), ("gfx1100", 64), ("", 0)] {
            assert!(cubecl_knows(arch, wave_size).is_err(), "{arch}");
        }
    }
}
