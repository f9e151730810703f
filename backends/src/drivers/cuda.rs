//! NVIDIA devices, through the CUDA driver API.

use std::ffi::{c_char, c_int, c_void};
use std::path::Path;

use cubecl::Runtime;
use cubecl_cuda::{CudaDevice, CudaRuntime};
use cudarc::driver::sys::CUdevice_attribute::{self, *};

use super::native::{Address, Api, COMPUTES, Flavour, NativeDriver, Status, failure, usable_memory};
use crate::compile::Rtc;
use crate::gpu::{GpuDevice, start_cubecl};
use crate::libraries::{Library, LoadError, Loaded, load};
use crate::source::Language;
use crate::text::{first_version, from_c_array};
use crate::{Backend, Capabilities, Device, DeviceError, DeviceId, DeviceInfo, ErrorKind, Vendor};

pub(crate) fn enumerate(wanted: impl Fn(&u32) -> bool) -> Result<Vec<DeviceInfo>, DeviceError> {
    const STUB_LIBRARY: Status = 34;
    const NO_DEVICE: Status = 100;
    // Where the kernel's driver is at work, a library that is absent or a stub is a fault of this machine.
    let unusable = if Path::new("/dev/nvidiactl").exists() { ErrorKind::Launch } else { ErrorKind::Missing };
    load(Library::Cuda).map_err(|error| match error {
        LoadError::Absent(message) => DeviceError::new(unusable, message),
        LoadError::Broken(message) => failure(message),
    })?;
    let api = Api::load(Flavour::Cuda)?;
    let (mut status, mut count) = (0, 0);
    // SAFETY: these are the functions' types in cuda.h; the second writes one integer.
    unsafe {
        let started = api.call("cuInit", |init: unsafe extern "C" fn(u32) -> Status| {
            status = init(0);
            status
        });
        started.map_err(|error| match status {
            NO_DEVICE => DeviceError::new(ErrorKind::Missing, error.message),
            STUB_LIBRARY => DeviceError::new(unusable, error.message),
            _ => error,
        })?;
        api.call("cuDeviceGetCount", |get: unsafe extern "C" fn(&mut c_int) -> Status| get(&mut count))?;
    }
    if count <= 0 {
        return Err(DeviceError::new(ErrorKind::Missing, "the CUDA driver sees no device"));
    }
    let driver = driver_version();
    (0..count as u32).filter(wanted).map(|index| describe(api, index, count as u32, &driver)).collect()
}

pub(crate) fn open(info: DeviceInfo) -> Result<Box<dyn Device>, DeviceError> {
    let index = info.id.index as usize;
    let driver = NativeDriver::open(Api::load(Flavour::Cuda)?, info.id, select)?;
    let client = move || CudaRuntime::client(&CudaDevice { index });
    GpuDevice::open(info, driver, start_cubecl(Backend::Cuda, client, |found| Address::on_device(found.ptr)))
}

/// The newest CUDA that the driver supports.
pub(crate) fn supported_version(library: &Loaded) -> Result<(i32, i32), String> {
    let mut version = 0;
    // SAFETY: this is the function's type in cuda.h, and it writes one integer.
    let status =
        unsafe { library.function::<unsafe extern "C" fn(&mut c_int) -> Status>("cuDriverGetVersion")?(&mut version) };
    Api::load(Flavour::Cuda).and_then(|api| api.check("cuDriverGetVersion", status)).map_err(|error| error.message)?;
    Ok((version / 1000, version % 1000 / 10))
}

/// Uses the device's primary context, as CubeCL and cuBLAS do.
fn select(api: &Api, index: u32) -> Result<(), DeviceError> {
    type Retain = unsafe extern "C" fn(&mut *mut c_void, c_int) -> Status;
    let device = handle(api, index)?;
    let mut context = std::ptr::null_mut();
    // SAFETY: these are the functions' types in cuda.h. The context is never released.
    unsafe {
        api.call("cuDevicePrimaryCtxRetain", |retain: Retain| retain(&mut context, device))?;
        api.call("cuCtxSetCurrent", |set: unsafe extern "C" fn(*mut c_void) -> Status| set(context))
    }
}

fn handle(api: &Api, index: u32) -> Result<c_int, DeviceError> {
    let mut device = 0;
    // SAFETY: this is the function's type in cuda.h, and it writes one integer.
    unsafe { api.call("cuDeviceGet", |get: unsafe extern "C" fn(&mut c_int, u32) -> Status| get(&mut device, index)) }?;
    Ok(device)
}

fn describe(api: &Api, index: u32, count: u32, driver: &str) -> Result<DeviceInfo, DeviceError> {
    type GetName = unsafe extern "C" fn(*mut c_char, c_int, c_int) -> Status;
    type GetMemory = unsafe extern "C" fn(&mut usize, c_int) -> Status;
    type GetAttribute = unsafe extern "C" fn(&mut u32, CUdevice_attribute, c_int) -> Status;
    let device = handle(api, index)?;
    let (mut name, mut memory) = ([0; 256], 0);
    // SAFETY: these are the functions' types in cuda.h, and the name has the room that the call is told.
    unsafe {
        api.call("cuDeviceGetName", |get: GetName| get(name.as_mut_ptr(), name.len() as c_int, device))?;
        api.call("cuDeviceTotalMem_v2", |get: GetMemory| get(&mut memory, device))?;
    }
    let get = |attribute| {
        let mut value = 0;
        // SAFETY: this is the function's type in cuda.h, and it writes one integer.
        unsafe { api.call("cuDeviceGetAttribute", |get: GetAttribute| get(&mut value, attribute, device)) }
            .map(|()| value)
    };
    // A driver refuses an attribute that is newer than itself.
    let has = |attribute| get(attribute).is_ok_and(|value| value != 0);
    let major = get(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?;
    let arch = format!("sm_{major}{}", get(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?);
    let no_cubecl_runtime = cubecl_can_start(api, &arch).err();
    let stand_in = api.is_stand_in();
    Ok(DeviceInfo {
        id: DeviceId { backend: Backend::Cuda, index },
        name: from_c_array(&name),
        vendor: Vendor::Nvidia,
        api: String::new(),
        hardware: !stand_in,
        integrated: get(CU_DEVICE_ATTRIBUTE_INTEGRATED)? != 0,
        pci: Some(format!(
            "{:04x}:{:02x}:{:02x}.0",
            get(CU_DEVICE_ATTRIBUTE_PCI_DOMAIN_ID)?,
            get(CU_DEVICE_ATTRIBUTE_PCI_BUS_ID)?,
            get(CU_DEVICE_ATTRIBUTE_PCI_DEVICE_ID)?
        )),
        count,
        memory: Some(memory as u64),
        max_allocation: usable_memory(memory as u64),
        compute_units: Some(get(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?),
        wave_size: Some(get(CU_DEVICE_ATTRIBUTE_WARP_SIZE)?),
        max_block: get(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK)?,
        max_block_axes: [
            get(CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X)?,
            get(CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y)?,
            get(CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z)?,
        ],
        max_grid: [
            get(CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X)?,
            get(CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y)?,
            get(CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z)?,
        ],
        max_shared: get(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)?.into(),
        argument_alignment: 1,
        driver: driver.to_owned(),
        driver_name: "NVIDIA".to_owned(),
        compiler: Rtc::load(Language::Cuda).map(Rtc::title).unwrap_or_default(),
        runtime: supported_version(api.library).map(|(major, minor)| format!("{major}.{minor}")).unwrap_or_default(),
        computes: COMPUTES.to_vec(),
        subgroups: true,
        ieee: true,
        no_kernels: no_cubecl_runtime.clone().filter(|_| !driver_can_run_kernels(api, &arch)),
        no_cubecl_runtime,
        supports: Capabilities {
            registered_memory: has(CU_DEVICE_ATTRIBUTE_HOST_REGISTER_SUPPORTED),
            // Without this, as under WSL, the host crashes if it touches such memory while any kernel runs.
            managed_memory: has(CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS),
            memory_pools: has(CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED),
            cooperative_launches: has(CU_DEVICE_ATTRIBUTE_COOPERATIVE_LAUNCH),
            clusters: has(CU_DEVICE_ATTRIBUTE_CLUSTER_LAUNCH),
            ..Capabilities::of(Backend::Cuda)
        },
        arch,
    })
}

/// NVML is slow to start, so it is asked only where the kernel does not say, as under WSL.
fn driver_version() -> String {
    let from_kernel = std::fs::read_to_string("/proc/driver/nvidia/version").ok().and_then(|text| first_version(&text));
    from_kernel
        .or_else(|| nvml_wrapper::Nvml::init().and_then(|nvml| nvml.sys_driver_version()).ok())
        .unwrap_or_default()
}

/// The driver's runtime needs less than CubeCL's. It finds the headers wherever source kernels do, and it loads machine
/// code, which a driver takes from any compiler of its own major version.
fn driver_can_run_kernels(api: &Api, arch: &str) -> bool {
    let is_loadable =
        |compiler: &Rtc| supported_version(api.library).is_ok_and(|(major, _)| compiler.version.0 <= major);
    Rtc::load(Language::Cuda).is_ok_and(|compiler| {
        compiler.check_target(arch).is_ok() && is_loadable(compiler) && !compiler.include_folders().is_empty()
    })
}

fn cubecl_can_start(api: &Api, arch: &str) -> Result<(), String> {
    let compiler = Rtc::load(Language::Cuda).map_err(|error| error.to_string())?;
    compiler.check_target(arch).map_err(|error| error.to_string())?;
    let (major, minor) = supported_version(api.library)?;
    if compiler.version > (major, minor) {
        return Err(format!(
            "the driver supports CUDA {major}.{minor}, and cannot load PTX from {}: update the driver, or use an older toolkit",
            compiler.title()
        ));
    }
    let toolkit = cubecl_cuda::install::cuda_path();
    if toolkit.as_ref().is_some_and(|root| root.join("include/cuda_runtime.h").is_file()) {
        return Ok(());
    }
    let problem = match toolkit {
        Some(root) => format!("{} has no include/cuda_runtime.h", root.display()),
        None => "the CUDA toolkit's headers were not found".to_owned(),
    };
    Err(match compiler.include_folders().first().and_then(|folder| folder.parent()) {
        Some(root) => format!("{problem}: set CUDA_PATH={}", root.display()),
        None => format!("{problem}: install the CUDA toolkit, or set CUDA_PATH to it"),
    })
}
