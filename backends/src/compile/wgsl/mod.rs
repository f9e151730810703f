//! WGSL, through naga.

mod bindings;
mod shader;
mod text;

pub(crate) use bindings::Binding;
pub(super) use shader::compile;
pub(crate) use shader::reflect;
