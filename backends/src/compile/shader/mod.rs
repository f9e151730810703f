//! Kernels for wgpu: WGSL through naga, and SPIR-V as it is.

mod bindings;
mod spirv;
mod spirv_module;
mod wgsl;
mod wgsl_text;
mod wgsl_variables;

pub(super) use self::spirv::prepare as prepare_spirv;
pub(crate) use spirv_module::Spirv;
pub(crate) use wgsl::check_capabilities;
pub(super) use wgsl::compile as compile_wgsl;
pub(super) use wgsl::to_spirv;
