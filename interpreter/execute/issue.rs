//! Hands the device the steps that need nothing from the host.

use super::pass::Pass;
use super::protocol::StepResult;
use crate::expr::DeviceFormula;
use crate::plan::model::{Action, Argument, Part, allocation_bytes};
use gpuspec_backends::formula::Compute;
use gpuspec_backends::source::{self, Launch};
use gpuspec_backends::{Backend, Geometry, Tensor};

impl Pass<'_> {
    /// Gives the device the steps that need nothing from the host.
    pub fn issue(&mut self, action: &Action) -> StepResult {
        let stream = self.stream(action.stream());
        match action {
            Action::Memset { to, byte, .. } => {
                let to = self.region(to);
                self.rig.device.call(|device| device.memset(to, *byte, stream))
            }
            Action::Copy { from, to, .. } => {
                let (from, to) = (self.region(from), self.region(to));
                self.rig.device.call(|device| device.copy(from, to, stream))
            }
            Action::Compute { to, kernel, geometry } => {
                self.state(to.buffer).last_launch = self.step;
                self.with_formula(kernel, to, *geometry, |device, compute| device.compute(compute))
            }
            Action::Builtin { kernel, parts, geometry } => {
                let tensors: Vec<Tensor> = parts.iter().map(|part| self.tensor(part)).collect();
                self.state(parts[parts.len() - 1].buffer).last_launch = self.step;
                self.rig.device.call(|device| device.builtin(*kernel, &tensors, *geometry))
            }
            Action::Launch { kernel, arguments, geometry, shared, .. } => {
                let Some(kernel) = &self.kernels[*kernel] else { return Ok(()) };
                let arguments: Vec<_> = arguments.iter().map(|argument| self.argument(argument)).collect();
                self.rig.device.call(|device| {
                    device.launch(&Launch {
                        kernel,
                        arguments: &arguments,
                        geometry: *geometry,
                        shared: *shared,
                        stream,
                    })
                })
            }
            Action::Sync(stream) => {
                let stream = self.stream(*stream);
                self.is_streaming &= stream.is_some();
                self.rig.device.call(|device| device.sync(stream))
            }
            _ => Ok(()),
        }
    }

    pub fn with_formula<T>(
        &mut self,
        kernel: &DeviceFormula,
        over: &Part,
        geometry: Geometry,
        call: impl FnOnce(&mut dyn gpuspec_backends::Device, &Compute<'_>) -> Result<T, gpuspec_backends::DeviceError>,
    ) -> StepResult<T> {
        let tensors: Vec<Tensor> =
            kernel.buffers.iter().map(|&buffer| self.tensor(&Part::whole(buffer, &self.plan.buffers))).collect();
        let compute = Compute {
            formula: &kernel.formula,
            tensors: &tensors,
            scalars: &kernel.scalars,
            positions: over.range.clone(),
            geometry,
        };
        self.rig.device.call(|device| call(device, &compute))
    }

    fn argument(&mut self, argument: &Argument) -> source::Argument {
        match argument {
            Argument::Scalar(scalar) => source::Argument::Scalar(*scalar),
            Argument::Buffer(part) => {
                let (tensor, step, is_wgsl) =
                    (self.tensor(part), self.step, self.rig.device.info().id.backend == Backend::Wgpu);
                let slack = allocation_bytes(&self.plan.buffers[part.buffer]) - tensor.offset - tensor.region().bytes;
                let state = self.state(part.buffer);
                (state.last_launch, state.is_word_addressed) = (step, is_wgsl);
                source::Argument::Buffer { tensor, slack }
            }
        }
    }
}
