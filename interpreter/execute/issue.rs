//! Gives each kind of step to the device. It never waits, unless the step is a `sync`.

use gpuspec_backends::source::{self, Launch};
use gpuspec_backends::{CubeCall, Stream, Tensor};

use super::ledger::Upload;
use super::memory::DeviceMemory;
use super::poison::shared_memory;
use super::protocol::{Job, StepResult};
use crate::plan::model::{Action, Argument, Step, StreamId};

pub(super) struct Issuer<'a> {
    job: &'a Job,
    /// A benchmark must not time the poison's kernel.
    pub poisons_shared_memory: bool,
    streams: Vec<Stream>,
}

impl<'a> Issuer<'a> {
    pub fn new(job: &'a Job) -> Issuer<'a> {
        Issuer { job, poisons_shared_memory: true, streams: Vec::new() }
    }

    /// `action` is the step's own, unless `audit` has replaced it. `upload` is its data, if it has any.
    #[deny(clippy::wildcard_enum_match_arm)]
    pub fn issue(
        &mut self,
        memory: &mut DeviceMemory<'_>,
        step: &Step,
        action: &Action,
        upload: Option<&Upload>,
    ) -> StepResult {
        let on = |stream: &Option<StreamId>| stream.map(|stream| self.streams[stream]);
        match action {
            // Only the allocator may give the error that `fails=` asks for, so nothing is written to the buffer.
            Action::Allocate { placement, .. } if step.fails.is_some() => {
                memory.call(|device| device.allocate(placement.bytes, placement.kind)).map(drop)
            }
            Action::Allocate { whole, placement, contents } => {
                memory.allocate(whole, *placement, contents.as_ref().and(upload), step.id)
            }
            Action::Host { .. } => Ok(()),
            Action::Free(buffer) => memory.free(*buffer),
            Action::Write { to, stream, .. } => memory.upload(to, upload.expect("a write has data"), on(stream)),
            Action::Memset { to, byte, stream } => {
                let to = memory.region(to);
                memory.call(|device| device.memset(to, *byte, on(stream)))
            }
            Action::Copy { from, to, stream } => {
                let (from, to) = (memory.region(from), memory.region(to));
                memory.call(|device| device.copy(from, to, on(stream)))
            }
            Action::Poison(part) => memory.lay_poison(part),
            Action::Compute { to, kernel, geometry, stream } => {
                memory.note_launch(to.buffer, step.id);
                memory.with_formula(kernel, to, *geometry, |device, compute| device.compute(compute, on(stream)))
            }
            Action::Builtin { kernel, inputs, output, geometry, stream } => {
                memory.note_launch(output.buffer, step.id);
                let tensors: Vec<Tensor> = inputs.iter().chain([output]).map(|part| memory.tensor(part)).collect();
                memory.call(|device| device.builtin(*kernel, &tensors, *geometry, on(stream)))
            }
            Action::Launch { kernel, arguments, geometry, shared, stream, .. } => {
                let Some(kernel) = &self.job.kernels[*kernel] else { return Ok(()) };
                if kernel.has_static_shared || *shared > 0 {
                    self.poison_shared_memory(memory, step, on(stream))?;
                }
                let pass = |argument: &Argument| match argument {
                    Argument::Null => source::Argument::Null,
                    Argument::Scalar(scalar) => source::Argument::Scalar(*scalar),
                    Argument::Buffer(part) => memory.lend_to_source_kernel(part, step.id),
                };
                let arguments: Vec<_> = arguments.iter().map(pass).collect();
                let launch =
                    Launch { kernel, arguments: &arguments, geometry: *geometry, shared: *shared, stream: on(stream) };
                memory.call(|device| device.launch(&launch))
            }
            Action::Cube { name, arguments, defines, geometry, stream } => {
                self.poison_shared_memory(memory, step, on(stream))?;
                let parts = || arguments.iter().filter_map(Argument::part);
                parts().for_each(|part| drop(memory.lend_to_source_kernel(part, step.id)));
                let scalar = |argument: &Argument| if let Argument::Scalar(it) = argument { Some(*it) } else { None };
                let call = CubeCall {
                    name: name.clone(),
                    scalars: arguments.iter().map(scalar).collect(),
                    tensors: parts().map(|part| memory.tensor(part)).collect(),
                    defines: defines.clone(),
                    geometry: *geometry,
                };
                memory.call(|device| device.launch_cube(&call, on(stream)))
            }
            Action::Stream => memory.call(|device| device.create_stream()).map(|stream| self.streams.push(stream)),
            Action::Sync(stream) => memory.call(|device| device.sync(on(stream))),
            // The judge reads what the first two need, and the steps of a block are issued one by one.
            Action::Expect(_) | Action::Assert(_) | Action::Bench { .. } => Ok(()),
        }
    }

    fn poison_shared_memory(&self, memory: &mut DeviceMemory<'_>, step: &Step, stream: Option<Stream>) -> StepResult {
        // The error that `fails=` asks for must be the kernel's own.
        match self.job.shared_poison.as_ref().filter(|_| self.poisons_shared_memory && step.fails.is_none()) {
            Some(poison) => memory.call(|device| shared_memory::launch(device, poison, self.job.plan.key, stream)),
            None => Ok(()),
        }
    }

    /// The runner has already seen this launch fail to compile, as it must.
    pub fn did_not_compile(&self, action: &Action) -> bool {
        matches!(action, Action::Launch { kernel, .. } if self.job.kernels[*kernel].is_none())
    }
}
