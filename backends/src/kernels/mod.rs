//! Formulas and built-in kernels on any CubeCL runtime.

mod builtin;
mod dispatch;
mod formula;
mod job;
mod types;

pub(crate) use dispatch::Kernels;
