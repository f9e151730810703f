//! Formulas and built-in kernels, written once as CubeCL kernels.
//!
//! A [`Request`] is turned into launches on a CubeCL client. That client belongs either to one of CubeCL's own runtimes,
//! which runs the launches, or to a [`Generator`], which compiles them to source kernels for the driver to run.

mod builtin;
mod call;
pub mod cube;
mod cubecl_support;
mod formula;
mod generator;
mod recorder;
mod request;
mod types;
mod writer;

pub(crate) use cubecl_support::{configure, translate, without_backtrace};
pub(crate) use formula::{COUNT_SLOTS, FAULT_SLOTS};
pub use generator::Generated;
pub(crate) use generator::{Generator, generator, handle_for};
pub(crate) use request::{Request, Work, WorkingMemory, false_count, report_undefined};
pub use writer::{KernelWriter, Written};
