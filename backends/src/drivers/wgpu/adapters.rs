//! Finding adapters, and starting one.

use std::sync::OnceLock;

use cubecl::Runtime;
use cubecl::wgpu::{RuntimeOptions, WgpuRuntime, WgpuSetup, init_device};
use wgpu::{Adapter, Backends, DeviceType, Features, Instance};

use super::driver::WgpuDriver;
use crate::gpu::{GpuDevice, start_cubecl};
use crate::text::{first_version, one_line};
use crate::{Backend, Capabilities, Device, DeviceError, DeviceId, DeviceInfo, Elem, ErrorKind, Vendor};

/// All that a compute shader can use. Features for drawing only slow the start.
const WANTED: Features = Features::SUBGROUP
    .union(Features::SUBGROUP_BARRIER)
    .union(Features::SHADER_F16)
    .union(Features::SHADER_F64)
    .union(Features::SHADER_I16)
    .union(Features::SHADER_INT64)
    .union(Features::SHADER_INT64_ATOMIC_MIN_MAX)
    .union(Features::SHADER_INT64_ATOMIC_ALL_OPS)
    .union(Features::SHADER_FLOAT32_ATOMIC)
    .union(Features::IMMEDIATES)
    .union(Features::PASSTHROUGH_SHADERS)
    // CubeCL makes timing queries wherever the adapter has them.
    .union(Features::TIMESTAMP_QUERY);

/// The adapters, best first.
fn adapters() -> &'static (Instance, Vec<Adapter>) {
    static FOUND: OnceLock<(Instance, Vec<Adapter>)> = OnceLock::new();
    FOUND.get_or_init(|| {
        let instance = Instance::new(wgpu::InstanceDescriptor {
            backends: Backends::VULKAN,
            // The default differs between debug and release builds.
            flags: wgpu::InstanceFlags::empty(),
            ..wgpu::InstanceDescriptor::new_without_display_handle()
        });
        let mut adapters = pollster::block_on(instance.enumerate_adapters(Backends::VULKAN));
        adapters.sort_by_cached_key(|adapter| match adapter.get_info().device_type {
            DeviceType::DiscreteGpu => 0,
            DeviceType::IntegratedGpu => 1,
            DeviceType::VirtualGpu | DeviceType::Other => 2,
            DeviceType::Cpu => 3,
        });
        (instance, adapters)
    })
}

pub(crate) fn enumerate() -> Result<Vec<DeviceInfo>, DeviceError> {
    let (_, adapters) = adapters();
    if adapters.is_empty() {
        return Err(DeviceError::new(ErrorKind::Missing, "wgpu found no Vulkan adapter"));
    }
    Ok((0..).zip(adapters).map(|(index, adapter)| describe(adapter, index, adapters.len() as u32)).collect())
}

pub(crate) fn open(info: DeviceInfo) -> Result<Box<dyn Device>, DeviceError> {
    let (instance, adapters) = adapters();
    let adapter = &adapters[info.id.index as usize];
    let request = wgpu::DeviceDescriptor {
        required_features: adapter.features() & WANTED,
        required_limits: adapter.limits(),
        memory_hints: wgpu::MemoryHints::MemoryUsage,
        ..wgpu::DeviceDescriptor::default()
    };
    let (device, queue) = pollster::block_on(adapter.request_device(&request))
        .map_err(|error| DeviceError::new(ErrorKind::Launch, one_line(&format!("request_device: {error}"))))?;
    let driver = WgpuDriver::new(adapter, device.clone(), queue.clone(), info.max_allocation);
    let setup = WgpuSetup {
        instance: instance.clone(),
        adapter: adapter.clone(),
        device,
        queue,
        backend: adapter.get_info().backend,
    };
    let start = || {
        WgpuRuntime::client(&init_device(setup, RuntimeOptions { tasks_max: 32, memory_config: Default::default() }))
    };
    // Each allocation is a whole buffer of its own, so there is no offset to keep.
    GpuDevice::open(info, driver, start_cubecl(Backend::Wgpu, start, |found| found.buffer.clone()))
}

fn describe(adapter: &Adapter, index: u32, count: u32) -> DeviceInfo {
    let (info, limits, features) = (adapter.get_info(), adapter.limits(), adapter.features());
    let computes = |elem: &Elem| match elem {
        Elem::I32 | Elem::U32 | Elem::F32 => true,
        Elem::I64 | Elem::U64 => features.contains(Features::SHADER_INT64),
        Elem::F16 => features.contains(Features::SHADER_F16),
        Elem::F64 => features.contains(Features::SHADER_F64),
        _ => false,
    };
    let subgroups = features.contains(Features::SUBGROUP);
    let hardware = info.device_type != DeviceType::Cpu;
    DeviceInfo {
        id: DeviceId { backend: Backend::Wgpu, index },
        vendor: match info.vendor {
            0x1002 => Vendor::Amd,
            0x10de => Vendor::Nvidia,
            0x8086 => Vendor::Intel,
            0x106b => Vendor::Apple,
            _ if info.name.starts_with("Apple") => Vendor::Apple,
            _ => Vendor::Other,
        },
        name: info.name,
        arch: String::new(),
        api: info.backend.to_str().to_owned(),
        hardware,
        integrated: matches!(info.device_type, DeviceType::IntegratedGpu | DeviceType::Cpu),
        pci: Some(info.device_pci_bus_id).filter(|address| hardware && !address.is_empty()),
        count,
        memory: None,
        // CubeCL pads a buffer to as many as 256 bytes, and binds it whole.
        max_allocation: limits.max_storage_buffer_binding_size.min(limits.max_buffer_size) & !0xff,
        compute_units: None,
        wave_size: (subgroups && info.subgroup_min_size == info.subgroup_max_size).then_some(info.subgroup_min_size),
        max_block: limits.max_compute_invocations_per_workgroup,
        max_block_axes: [
            limits.max_compute_workgroup_size_x,
            limits.max_compute_workgroup_size_y,
            limits.max_compute_workgroup_size_z,
        ],
        max_grid: [limits.max_compute_workgroups_per_dimension; 3],
        max_shared: limits.max_compute_workgroup_storage_size.into(),
        argument_alignment: limits.min_storage_buffer_offset_alignment.into(),
        driver: first_version(&info.driver_info).unwrap_or_default(),
        driver_name: info.driver,
        compiler: crate::compile::NAGA.to_owned(),
        runtime: String::new(),
        computes: Elem::ALL.into_iter().filter(computes).collect(),
        subgroups,
        // WGSL lets a device flush subnormals, and assume that no infinity or NaN occurs.
        ieee: false,
        no_kernels: None,
        no_cubecl_runtime: None,
        supports: Capabilities::of(Backend::Wgpu),
    }
}
