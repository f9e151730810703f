//! A launch's arguments as bindings and push constants.

use std::num::NonZeroU64;

use wgpu::{BindGroup, BindGroupLayout, Buffer, BufferUsages};

use super::queue::Queue;
use super::transfers::Transfers;
use crate::DeviceError;
use crate::gpu::Slice;
use crate::source::{Argument, Binding, Launch, Place, Space};

#[derive(Default)]
pub(super) struct Bound {
    /// Each with its offset and size.
    buffers: Vec<(Binding, Buffer, u64, u64)>,
    pub immediates: Vec<u8>,
}

impl Bound {
    pub fn new(
        queue: &mut Queue,
        transfers: &mut Transfers,
        launch: &Launch<'_>,
        slices: &[Slice<Buffer>],
    ) -> Result<Bound, DeviceError> {
        let (mut bound, mut slices) = (Bound::default(), slices.iter());
        // CubeCL's buffers cannot be uniforms, so those, like structs and scalars, get a buffer for this launch alone.
        let temporary = |queue: &Queue, bytes: u64| {
            queue.buffer(
                bytes,
                BufferUsages::UNIFORM | BufferUsages::STORAGE | BufferUsages::COPY_DST | BufferUsages::COPY_SRC,
            )
        };
        for (parameter, arguments) in launch.parameters() {
            let given = match arguments {
                [Argument::Buffer { slack, .. }] => Some((slices.next().expect("each buffer has a slice"), *slack)),
                _ => None,
            };
            let Place::Binding(binding) = parameter.place else { continue };
            let (buffer, offset, size) = match (given, binding.space) {
                (Some((slice, slack)), Space::Storage { .. }) => {
                    // A write past a binding is dropped unseen, so it takes in the slack unless the kernel would notice.
                    let slack = if binding.is_measured { 0 } else { slack };
                    let size = ((slice.bytes + slack) & !3).max(slice.bytes.next_multiple_of(4));
                    (slice.buffer.clone(), slice.offset, size)
                }
                (Some((slice, _)), _) => {
                    let (bytes, size) = (slice.bytes.min(parameter.bytes), parameter.bytes.next_multiple_of(16));
                    let buffer = temporary(queue, size)?;
                    transfers.copy(queue, Slice { bytes, ..*slice }, Slice { buffer: &buffer, offset: 0, bytes })?;
                    (buffer, 0, size)
                }
                (None, space) => {
                    let mut value = parameter.value(arguments, || unreachable!("a shader's struct holds no pointer"));
                    value.resize(value.len().next_multiple_of(if space == Space::Uniform { 16 } else { 4 }), 0);
                    if space == Space::Immediate {
                        bound.immediates = value;
                        continue;
                    }
                    let buffer = temporary(queue, value.len() as u64)?;
                    queue.write(&buffer, 0, &value)?;
                    (buffer, 0, value.len() as u64)
                }
            };
            bound.buffers.push((binding, buffer, offset, size));
        }
        Ok(bound)
    }

    pub fn groups(&self, device: &wgpu::Device, layouts: &[BindGroupLayout]) -> Vec<BindGroup> {
        let group = |(group, layout): (u32, _)| {
            let own = self.buffers.iter().filter(|(binding, ..)| binding.group == group);
            let entries = Vec::from_iter(own.map(|&(binding, ref buffer, offset, size)| wgpu::BindGroupEntry {
                binding: binding.index,
                resource: wgpu::BindingResource::Buffer(wgpu::BufferBinding {
                    buffer,
                    offset,
                    size: NonZeroU64::new(size),
                }),
            }));
            device.create_bind_group(&wgpu::BindGroupDescriptor { label: None, layout, entries: &entries })
        };
        (0..).zip(layouts).map(group).collect()
    }
}
