//! The driver over wgpu. There is one queue, so streams run in order.

use std::num::NonZeroU64;

use wgpu::{Buffer, BufferBinding, BufferUsages};

use super::pipelines::Pipelines;
use super::queue::Queue;
use super::transfers::Transfers;
use crate::gpu::{Driver, Slice};
use crate::source::{Argument, Launch};
use crate::{DeviceError, ErrorKind, Scalar, Stream};

/// The room of one scalar argument: a multiple of every device's alignment for uniforms.
const SCALAR_SLOT: usize = 256;

pub(super) struct WgpuDriver {
    queue: Queue,
    transfers: Transfers,
    pipelines: Pipelines,
    /// The scalar arguments of the latest launch, since CubeCL's buffers cannot be uniforms.
    scalars: Option<Buffer>,
    max_allocation: u64,
    streams: usize,
}

impl WgpuDriver {
    pub fn new(adapter: &wgpu::Adapter, device: wgpu::Device, queue: wgpu::Queue, max_allocation: u64) -> WgpuDriver {
        let downlevel = adapter.get_downlevel_capabilities().flags;
        let pipelines = Pipelines::new(wgpu_naga_bridge::features_to_naga_capabilities(device.features(), downlevel));
        let queue = Queue::new(device, queue);
        WgpuDriver { queue, transfers: Transfers::default(), pipelines, scalars: None, max_allocation, streams: 0 }
    }

    /// Gives argument k the slot k of a uniform buffer.
    fn send_scalars(&mut self, arguments: &[Argument]) -> Result<Buffer, DeviceError> {
        let mut slots = vec![0; arguments.len() * SCALAR_SLOT];
        for (argument, slot) in arguments.iter().zip(slots.chunks_mut(SCALAR_SLOT)) {
            if let Argument::Scalar(scalar) = argument {
                slot[..8].copy_from_slice(&widened(*scalar).to_le_bytes());
            }
        }
        let buffer = match self.scalars.take().filter(|buffer| buffer.size() >= slots.len() as u64) {
            Some(buffer) => buffer,
            None => self.queue.buffer(slots.len() as u64, BufferUsages::UNIFORM | BufferUsages::COPY_DST)?,
        };
        if arguments.iter().any(|argument| matches!(argument, Argument::Scalar(_))) {
            self.queue.write(&buffer, 0, &slots)?;
        }
        Ok(self.scalars.insert(buffer).clone())
    }
}

/// WGSL has no integer below 32 bits, so a narrow one must keep its sign in more.
fn widened(scalar: Scalar) -> u64 {
    if scalar.elem.is_signed_integer() { scalar.elem.integer_from_bits(scalar.bits) as u64 } else { scalar.bits }
}

fn refusal(message: impl Into<String>) -> DeviceError {
    DeviceError::new(ErrorKind::Launch, message)
}

impl Driver for WgpuDriver {
    type Buffer = Buffer;

    fn allocate(&mut self, bytes: u64) -> Result<Buffer, DeviceError> {
        if bytes > self.max_allocation {
            let message =
                format!("wgpu: out of memory: {bytes} bytes are more than a buffer's limit of {}", self.max_allocation);
            return Err(DeviceError::new(ErrorKind::Allocation, message));
        }
        self.queue
            .buffer(bytes.next_multiple_of(4), BufferUsages::STORAGE | BufferUsages::COPY_SRC | BufferUsages::COPY_DST)
    }

    fn free(&mut self, buffer: Buffer) -> Result<(), DeviceError> {
        buffer.destroy();
        self.queue.check()
    }

    fn write(&mut self, to: Slice<Buffer>, bytes: &[u8], _: Option<Stream>) -> Result<(), DeviceError> {
        self.transfers.write(&mut self.queue, to, bytes)
    }

    fn read(&mut self, from: Slice<Buffer>, bytes: &mut [u8]) -> Result<(), DeviceError> {
        self.transfers.read(&mut self.queue, from.buffer, from.offset, bytes)
    }

    fn memset(&mut self, to: Slice<Buffer>, byte: u8, _: Option<Stream>) -> Result<(), DeviceError> {
        self.transfers.memset(&mut self.queue, to, byte)
    }

    fn copy(&mut self, from: Slice<Buffer>, to: Slice<Buffer>, _: Option<Stream>) -> Result<(), DeviceError> {
        self.transfers.copy(&mut self.queue, from, to)
    }

    fn launch(&mut self, launch: &Launch<'_>, buffers: &[Slice<Buffer>]) -> Result<(), DeviceError> {
        if launch.shared != 0 {
            return Err(refusal("WGSL has no dynamic shared memory"));
        }
        if let (Some(asked), Some(fixed)) = (launch.geometry.block, launch.kernel.block)
            && asked != fixed
        {
            return Err(refusal(format!("the block is {asked:?}, but the kernel's @workgroup_size is {fixed:?}")));
        }
        let scalars = self.send_scalars(launch.arguments)?;
        let built = self.pipelines.get(&self.queue, launch.kernel)?;
        let mut slices = buffers.iter();
        let mut entries = Vec::new();
        for (index, argument) in (0..).zip(launch.arguments) {
            let binding = built.bindings.iter().find(|binding| binding.index == index);
            let (buffer, offset, size) = match argument {
                Argument::Scalar(_) => (&scalars, u64::from(index) * SCALAR_SLOT as u64, 16),
                Argument::Struct(_) => return Err(refusal("wgpu takes no struct by value")),
                Argument::Buffer { slack, .. } => {
                    let slice = slices.next().expect("each buffer argument has a slice");
                    // A write past a binding is dropped unseen, so it takes in the slack unless the kernel would notice.
                    let slack = if binding.is_some_and(|binding| binding.measured) { 0 } else { *slack };
                    (slice.buffer, slice.offset, ((slice.bytes + slack) & !3).max(slice.bytes.next_multiple_of(4)))
                }
            };
            if binding.is_some() {
                let size = NonZeroU64::new(size).ok_or_else(|| refusal("wgpu cannot bind an empty buffer"))?;
                let resource = wgpu::BindingResource::Buffer(BufferBinding { buffer, offset, size: Some(size) });
                entries.push(wgpu::BindGroupEntry { binding: index, resource });
            }
        }
        let group = (!entries.is_empty()).then(|| {
            let layout = built.pipeline.get_bind_group_layout(0);
            self.queue.device.create_bind_group(&wgpu::BindGroupDescriptor {
                label: None,
                layout: &layout,
                entries: &entries,
            })
        });
        let [x, y, z] = launch.geometry.grid.unwrap_or([1; 3]);
        self.queue.submit(|commands| {
            let mut pass = commands.begin_compute_pass(&wgpu::ComputePassDescriptor::default());
            pass.set_pipeline(&built.pipeline);
            if let Some(group) = &group {
                pass.set_bind_group(0, group, &[]);
            }
            pass.dispatch_workgroups(x, y, z);
        })
    }

    fn create_stream(&mut self) -> Result<Stream, DeviceError> {
        self.streams += 1;
        Ok(Stream(self.streams - 1))
    }

    fn wait(&mut self, _: Option<Stream>) -> Result<(), DeviceError> {
        self.queue.wait()
    }

    fn late_error(&mut self) -> Result<(), DeviceError> {
        self.queue.wait()
    }

    fn reset(&mut self) -> Result<(), DeviceError> {
        self.streams = 0;
        self.pipelines.trim();
        Ok(())
    }
}
