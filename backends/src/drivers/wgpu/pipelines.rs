//! WGSL kernels, built for the device once.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use naga::valid::Capabilities;

use super::queue::Queue;
use crate::compile::{Binding, reflect_wgsl};
use crate::drivers::kernel_key::{KEPT_KERNELS, KernelKey};
use crate::source::{CompileError, Compiled};
use crate::{DeviceError, ErrorKind};

pub(super) struct Pipelines {
    capabilities: Capabilities,
    built: HashMap<KernelKey, Pipeline>,
}

pub(super) struct Pipeline {
    pub pipeline: wgpu::ComputePipeline,
    /// Those that the kernel uses: wgpu leaves the others out of the layout.
    pub bindings: Vec<Binding>,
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
    let text = String::from_utf8_lossy(&kernel.code);
    let mut bindings = reflect_wgsl(&text, &kernel.symbol, capabilities).map_err(|error| match error {
        CompileError::Unsupported(message) => DeviceError::new(ErrorKind::Missing, message),
        other => DeviceError::new(ErrorKind::Compile, other.to_string()),
    })?;
    bindings.retain(|binding| binding.used);
    let source = wgpu::ShaderSource::Wgsl(text);
    let module =
        queue.device.create_shader_module(wgpu::ShaderModuleDescriptor { label: Some(&kernel.symbol), source });
    queue.check()?;
    let pipeline = queue.device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
        label: Some(&kernel.symbol),
        layout: None,
        module: &module,
        entry_point: Some(&kernel.symbol),
        compilation_options: wgpu::PipelineCompilationOptions::default(),
        cache: None,
    });
    queue.check()?;
    Ok(Pipeline { pipeline, bindings })
}
