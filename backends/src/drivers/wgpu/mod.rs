//! Vulkan, Metal and DirectX 12 devices, through wgpu.

mod adapters;
mod driver;
mod pipelines;
mod queue;
mod transfers;

pub(crate) use adapters::{enumerate, open};
