//! Formulas and built-in kernels on any CubeCL runtime.

mod builtin;
mod call;
mod dispatch;
mod formula;
mod types;

pub(crate) use dispatch::Kernels;
