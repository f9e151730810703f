//! Where each buffer lies on the device, from its allocation to its `free`.

use std::time::Duration;

use gpuspec_backends::formula::Compute;
use gpuspec_backends::source::Argument;
use gpuspec_backends::{Allocation, Device, DeviceError, Geometry, Region, Stream, Tensor};

use super::staging::Staging;
use super::transfer::PoisonSample;
use crate::execute::clock::Timed;
use crate::execute::ledger::Upload;
use crate::execute::poison::Patterns;
use crate::execute::protocol::StepResult;
use crate::expr::{BufferId, DeviceFormula, Layout};
use crate::plan::model::{Part, Placement, StepId};

/// What a worker keeps from check to check.
pub(crate) struct WorkerState {
    pub device: Timed,
    pub(super) staging: Staging,
}

impl WorkerState {
    pub fn new(device: Timed) -> WorkerState {
        WorkerState { device, staging: Staging::default() }
    }
}

#[derive(Clone, Copy)]
pub(super) struct DeviceBuffer {
    pub allocation: Allocation,
    pub placement: Placement,
    /// The step at which an overrun of it is reported.
    pub last_launch: StepId,
    /// A kernel that can write only whole words has had it.
    pub is_word_addressed: bool,
    /// It was freed on a stream. The allocation is now another, which holds a copy of its guard bytes alone.
    pub is_hollow: bool,
}

/// The only holder of the device during a pass.
pub(crate) struct DeviceMemory<'a> {
    pub layouts: &'a [Layout],
    pub(super) worker: &'a mut WorkerState,
    pub(super) patterns: Patterns,
    /// `None` before a buffer is allocated, and after it is freed.
    pub(super) buffers: Vec<Option<DeviceBuffer>>,
    /// Of the poison that streams have laid. They are checked with the guard bytes.
    pub(super) poison_samples: Vec<PoisonSample>,
}

const PLANNED: &str = "a plan names a buffer only while it is allocated";

impl<'a> DeviceMemory<'a> {
    pub fn new(layouts: &'a [Layout], worker: &'a mut WorkerState, patterns: Patterns) -> DeviceMemory<'a> {
        DeviceMemory { layouts, worker, patterns, buffers: vec![None; layouts.len()], poison_samples: Vec::new() }
    }

    pub fn call<T>(&mut self, call: impl FnOnce(&mut dyn Device) -> Result<T, DeviceError>) -> StepResult<T> {
        self.worker.device.call(call)
    }

    /// Waits for the whole device.
    pub fn wait(&mut self) -> StepResult {
        self.call(|device| device.sync(None))
    }

    pub fn rest(&self, time: Duration) {
        self.worker.device.clock.rest(time);
    }

    /// Gives the check its whole deadline again.
    pub fn restart_clock(&self) {
        self.worker.device.clock.restart();
    }

    /// The buffer gets its guard bytes, and `contents` or else poison. With no stream, that has arrived on return.
    pub fn allocate(
        &mut self,
        whole: &Part,
        placement: Placement,
        contents: Option<&Upload>,
        step: StepId,
        stream: Option<Stream>,
    ) -> StepResult {
        let allocation = self.call(|device| device.allocate(placement.bytes, placement.kind, stream))?;
        self.buffers[whole.buffer] =
            Some(DeviceBuffer { allocation, placement, last_launch: step, is_word_addressed: false, is_hollow: false });
        self.fill_new_buffer(whole, contents, stream)
    }

    /// With no stream, no work may still be running.
    pub fn free(&mut self, buffer: BufferId, stream: Option<Stream>) -> StepResult {
        let allocation = self.buffer(buffer).allocation;
        self.buffers[buffer] = match stream {
            Some(stream) => self.set_guard_bytes_aside(buffer, stream)?,
            None => self.check_guard_bytes(buffer).map(|()| None)?,
        };
        self.call(|device| device.free(allocation, stream))
    }

    pub(super) fn buffer(&self, buffer: BufferId) -> DeviceBuffer {
        self.buffers[buffer].expect(PLANNED)
    }

    pub fn tensor(&self, part: &Part) -> Tensor {
        let DeviceBuffer { allocation, placement, .. } = self.buffer(part.buffer);
        Tensor {
            allocation,
            offset: placement.offset + part.bytes(self.layouts).start,
            elem: self.layouts[part.buffer].elem,
            shape: part.shape(self.layouts),
        }
    }

    pub fn region(&self, part: &Part) -> Region {
        self.tensor(part).region()
    }

    /// A kernel of this step may write the buffer.
    pub fn note_launch(&mut self, buffer: BufferId, step: StepId) {
        self.buffers[buffer].as_mut().expect(PLANNED).last_launch = step;
    }

    pub fn lend_to_source_kernel(&mut self, part: &Part, step: StepId) -> Argument {
        let tensor = self.tensor(part);
        let buffer = self.buffers[part.buffer].as_mut().expect(PLANNED);
        buffer.last_launch = step;
        buffer.is_word_addressed = self.worker.device.info().supports.word_addressed;
        Argument::Buffer { slack: buffer.placement.bytes - tensor.offset - tensor.region().bytes, tensor }
    }

    /// Gives `call` the formula with its buffers, to run at the positions of `over`.
    pub fn with_formula<T>(
        &mut self,
        kernel: &DeviceFormula,
        over: &Part,
        geometry: Geometry,
        call: impl FnOnce(&mut dyn Device, &Compute<'_>) -> Result<T, DeviceError>,
    ) -> StepResult<T> {
        let tensors: Vec<Tensor> =
            kernel.buffers.iter().map(|&buffer| self.tensor(&Part::whole(buffer, self.layouts))).collect();
        let compute = Compute {
            formula: &kernel.formula,
            tensors: &tensors,
            scalars: &kernel.scalars,
            positions: over.range.clone(),
            geometry,
        };
        self.call(|device| call(device, &compute))
    }
}
