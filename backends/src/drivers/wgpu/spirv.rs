//! Hands SPIR-V to the Vulkan driver as it is.

use spirv::Capability::{self, *};
use wgpu::Features;

use crate::compile::Spirv;
use crate::source::Compiled;
use crate::{DeviceError, ErrorKind};

pub(super) fn module(
    device: &wgpu::Device,
    kernel: &Compiled,
    words: Vec<u32>,
) -> Result<wgpu::ShaderModule, DeviceError> {
    let lacks =
        |what: String| Err(DeviceError::new(ErrorKind::Missing, format!("wgpu does not offer {what} on this device")));
    if !device.features().contains(Features::PASSTHROUGH_SHADERS) {
        return lacks("SPIR-V".to_owned());
    }
    // A driver need not refuse a capability that the device was not opened with, and may then compute anything.
    for capability in Spirv::parse(&words).iter().flat_map(Spirv::capabilities) {
        if !capability.ok().and_then(feature).is_some_and(|feature| device.features().contains(feature)) {
            let name = capability.map_or_else(|number| number.to_string(), |known| format!("{known:?}"));
            return lacks(format!("the SPIR-V capability {name}"));
        }
    }
    let [x, y, z] = kernel.block.unwrap_or([1; 3]);
    let descriptor = wgpu::ShaderModuleDescriptorPassthrough {
        label: Some(&kernel.symbol),
        num_workgroups: (x, y, z),
        spirv: Some(words.into()),
        ..Default::default()
    };
    // SAFETY: the layout is made from the module's own bindings. Beyond that it is the user's code, as a CUDA kernel is,
    // and it runs in a process that can be replaced.
    Ok(unsafe { device.create_shader_module_passthrough(descriptor) })
}

/// The feature of wgpu's that turns a capability on in Vulkan.
fn feature(capability: Capability) -> Option<Features> {
    Some(match capability {
        Shader | Matrix => Features::empty(),
        Float16 | StorageBuffer16BitAccess | UniformAndStorageBuffer16BitAccess => Features::SHADER_F16,
        Float64 => Features::SHADER_F64,
        Int16 => Features::SHADER_I16,
        Int64 => Features::SHADER_INT64,
        Int64Atomics => Features::SHADER_INT64_ATOMIC_ALL_OPS,
        AtomicFloat32AddEXT => Features::SHADER_FLOAT32_ATOMIC,
        GroupNonUniform | GroupNonUniformVote | GroupNonUniformArithmetic | GroupNonUniformBallot => Features::SUBGROUP,
        GroupNonUniformShuffle | GroupNonUniformShuffleRelative | GroupNonUniformQuad => Features::SUBGROUP,
        _ => return None,
    })
}
