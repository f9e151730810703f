//! Gives each kind of step to the device. It never waits, unless the step is a `sync`.

use std::collections::HashMap;

use gpuspec_backends::source::{self, Launch};
use gpuspec_backends::{Call, CalledLibrary, CubeCall, Returns, Scalar, Stream, Tensor};

use super::ledger::Upload;
use super::memory::DeviceMemory;
use super::poison::shared_memory;
use super::protocol::{Job, StepResult};
use crate::plan::model::{Action, Argument, Awaited, Library, Step, StepId, StreamId};

pub(super) struct Issuer<'a> {
    job: &'a Job,
    /// A benchmark must not time the poison's kernel.
    pub poisons_shared_memory: bool,
    streams: Vec<Stream>,
    /// The values that the host has read for each step's arguments. A benchmark uses them again.
    pub scalars: HashMap<StepId, Vec<Scalar>>,
}

impl<'a> Issuer<'a> {
    pub fn new(job: &'a Job, poisons_shared_memory: bool) -> Issuer<'a> {
        Issuer { job, poisons_shared_memory, streams: Vec::new(), scalars: HashMap::new() }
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
            Action::Allocate { placement, stream, .. } if step.fails.is_some() => {
                memory.call(|device| device.allocate(placement.bytes, placement.kind, on(stream))).map(drop)
            }
            Action::Allocate { whole, placement, contents, stream } => {
                memory.allocate(whole, *placement, contents.as_ref().and(upload), step.id, on(stream))
            }
            Action::Host { .. } => Ok(()),
            Action::Free { buffer, stream } => memory.free(*buffer, on(stream)),
            Action::Write { to, stream, .. } => memory.upload(to, upload.expect("a write has data"), on(stream)),
            Action::Memset { to, byte, stream } => memory.memset(to, *byte, on(stream)),
            Action::Copy { from, to, stream } => memory.copy(from, to, on(stream)),
            Action::Poison(part) => memory.lay_poison(part, None),
            Action::Compute { to, kernel, geometry, stream } => {
                memory.note_launch(to.buffer, step.id);
                memory.with_formula(kernel, to, *geometry, |device, compute| device.compute(compute, on(stream)))
            }
            Action::Builtin { kernel, inputs, output, geometry, stream } => {
                memory.note_launch(output.buffer, step.id);
                let tensors: Vec<Tensor> = inputs.iter().chain([output]).map(|part| memory.tensor(part)).collect();
                memory.call(|device| device.builtin(*kernel, &tensors, *geometry, on(stream)))
            }
            Action::Launch { kernel, arguments, geometry, grouping, shared, stream, .. } => {
                let Some(kernel) = &self.job.kernels[*kernel] else { return Ok(()) };
                if kernel.has_static_shared || *shared > 0 {
                    self.poison_shared_memory(memory, step, on(stream))?;
                }
                let (arguments, stream) = (&self.arguments(memory, step, arguments), on(stream));
                let launch =
                    Launch { kernel, arguments, geometry: *geometry, grouping: *grouping, shared: *shared, stream };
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
            Action::Call(call) => {
                let library = match &call.library {
                    Library::Driver => CalledLibrary::Driver,
                    Library::File(path) => CalledLibrary::File(path),
                    Library::Built(index) => {
                        let Some(built) = &self.job.kernels[*index] else { return Ok(()) };
                        CalledLibrary::Built(built)
                    }
                };
                let arguments = &self.arguments(memory, step, &call.arguments);
                let (function, params) = (&call.function, &call.params);
                let returns = call.returns.as_ref().unwrap_or(&Returns::Number(0));
                memory.call(|device| device.call(&Call { library, function, params, arguments, returns }))
            }
            Action::Stream(settings) => {
                memory.call(|device| device.create_stream(*settings)).map(|stream| self.streams.push(stream))
            }
            Action::Record { event, stream } => memory.call(|device| device.record(*event, on(stream))),
            Action::Wait { event, stream } => memory.call(|device| device.wait_for_event(*event, on(stream))),
            Action::Sync(Awaited::Everything) => memory.wait(),
            Action::Sync(Awaited::Stream(stream)) => memory.call(|device| device.sync(on(&Some(*stream)))),
            Action::Sync(Awaited::Event(event)) => memory.call(|device| device.sync_event(*event)),
            Action::Graph { graph, way, .. } => memory.call(|device| device.begin_graph(*graph, *way)),
            Action::Replay { graph, stream, .. } => memory.call(|device| device.replay(*graph, on(stream))),
            // The judge reads what the first two need, and the steps of a block are issued one by one.
            Action::Expect(_) | Action::Assert(_) | Action::Bench { .. } => Ok(()),
        }
    }

    fn arguments(&self, memory: &mut DeviceMemory<'_>, step: &Step, arguments: &[Argument]) -> Vec<source::Argument> {
        let mut read = self.scalars.get(&step.id).into_iter().flatten();
        let pass = |argument: &Argument| match argument {
            Argument::Null => source::Argument::Null,
            Argument::Scalar(scalar) => source::Argument::Scalar(*scalar),
            Argument::Read { .. } => source::Argument::Scalar(*read.next().expect("the pass has read it")),
            Argument::Buffer(part) => memory.lend_to_source_kernel(part, step.id),
            Argument::Stream(stream) => source::Argument::Stream(self.streams[*stream]),
            Argument::Event(event) => source::Argument::Event(*event),
        };
        arguments.iter().map(pass).collect()
    }

    fn poison_shared_memory(&self, memory: &mut DeviceMemory<'_>, step: &Step, stream: Option<Stream>) -> StepResult {
        // The error that `fails=` asks for must be the kernel's own.
        match self.job.shared_poison.as_ref().filter(|_| self.poisons_shared_memory && step.fails.is_none()) {
            Some(poison) => memory.call(|device| shared_memory::launch(device, poison, self.job.plan.key, stream)),
            None => Ok(()),
        }
    }

    /// The runner has already seen this step's code fail to compile, as it must.
    pub fn did_not_compile(&self, action: &Action) -> bool {
        action.kernel().is_some_and(|kernel| self.job.kernels[kernel].is_none())
    }
}
