//! Shaders, built for the device once.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use naga::valid::Capabilities;
use wgpu::{BindGroupLayout, BufferBindingType, PipelineLayout};

use super::queue::Queue;
use crate::compile::{Spirv, check_capabilities};
use crate::drivers::kernel_key::{KEPT_KERNELS, KernelKey};
use crate::source::{Binding, CompileError, Compiled, Place, Space};
use crate::{DeviceError, ErrorKind};

pub(super) struct Pipelines {
    capabilities: Capabilities,
    built: HashMap<KernelKey, Pipeline>,
}

pub(super) struct Pipeline {
    pub pipeline: wgpu::ComputePipeline,
    /// One for each group, up to the last that the kernel uses.
    pub layouts: Vec<BindGroupLayout>,
}

impl Pipelines {
    pub fn new(capabilities: Capabilities) -> Pipelines {
        Pipelines { capabilities, built: HashMap::new() }
    }

    pub fn get(&mut self, queue: &Queue, kernel: &Arc<Compiled>) -> Result<&Pipeline, DeviceError> {
        Ok(match self.built.entry(KernelKey(kernel.clone())) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => entry.insert(build(queue, kernel, self.capabilities)?),
        })
    }

    pub fn trim(&mut self) {
        if self.built.len() > KEPT_KERNELS {
            self.built.clear();
        }
    }
}

fn build(queue: &Queue, kernel: &Compiled, capabilities: Capabilities) -> Result<Pipeline, DeviceError> {
    let module = match Spirv::words(&kernel.code) {
        Some(words) => super::spirv::module(&queue.device, kernel, words)?,
        None => {
            let text = String::from_utf8_lossy(&kernel.code);
            check_capabilities(&text, capabilities).map_err(|error| match error {
                CompileError::Unsupported(message) => DeviceError::new(ErrorKind::Missing, message),
                other => DeviceError::new(ErrorKind::Compile, other.to_string()),
            })?;
            let source = wgpu::ShaderSource::Wgsl(text);
            queue.device.create_shader_module(wgpu::ShaderModuleDescriptor { label: Some(&kernel.symbol), source })
        }
    };
    queue.check()?;
    let (layouts, layout) = layouts(&queue.device, kernel)?;
    queue.check()?;
    let constants = Vec::from_iter(kernel.overrides.iter().map(|(name, bits)| (&name[..], f64::from_bits(*bits))));
    let pipeline = queue.device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
        label: Some(&kernel.symbol),
        layout: Some(&layout),
        module: &module,
        entry_point: Some(&kernel.symbol),
        compilation_options: wgpu::PipelineCompilationOptions { constants: &constants, ..Default::default() },
        cache: None,
    });
    queue.check()?;
    Ok(Pipeline { pipeline, layouts })
}

fn layouts(device: &wgpu::Device, kernel: &Compiled) -> Result<(Vec<BindGroupLayout>, PipelineLayout), DeviceError> {
    let (mut groups, mut immediate_size, limits) = (Vec::new(), 0, device.limits());
    let lacks =
        |what| Err(DeviceError::new(ErrorKind::Missing, format!("the kernel needs more than the device's {what}")));
    for parameter in &kernel.parameters {
        let Place::Binding(Binding { group, index, space, .. }) = parameter.place else { continue };
        let ty = match space {
            Space::Storage { is_writable } => BufferBindingType::Storage { read_only: !is_writable },
            Space::Uniform => BufferBindingType::Uniform,
            Space::Immediate => {
                immediate_size = parameter.bytes.next_multiple_of(4) as u32;
                continue;
            }
        };
        if group >= limits.max_bind_groups {
            return lacks(format!("{} bind groups", limits.max_bind_groups));
        }
        groups.resize(groups.len().max(group as usize + 1), Vec::new());
        groups[group as usize].push(wgpu::BindGroupLayoutEntry {
            binding: index,
            visibility: wgpu::ShaderStages::COMPUTE,
            ty: wgpu::BindingType::Buffer { ty, has_dynamic_offset: false, min_binding_size: None },
            count: None,
        });
    }
    if immediate_size > limits.max_immediate_size {
        return lacks(format!("{} bytes of push constants", limits.max_immediate_size));
    }
    let layout = |entries: &mut Vec<wgpu::BindGroupLayoutEntry>| {
        entries.sort_by_key(|entry| entry.binding);
        device.create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor { label: None, entries })
    };
    let layouts: Vec<_> = groups.iter_mut().map(layout).collect();
    let bind_group_layouts = &Vec::from_iter(layouts.iter().map(Some));
    let whole = device.create_pipeline_layout(&wgpu::PipelineLayoutDescriptor {
        label: None,
        bind_group_layouts,
        immediate_size,
    });
    Ok((layouts, whole))
}
