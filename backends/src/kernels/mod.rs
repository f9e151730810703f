//! Formulas and built-in kernels, written once as CubeCL kernels.
//!
//! A [`Request`] is turned into launches on a CubeCL client. That client belongs either to one of CubeCL's own runtimes,
//! which runs the launches, or to a [`Generator`], which writes them as source kernels. Those are compiled like
//! a user's, and run by the driver or, through `hand_over`, by CubeCL's runtime.

mod builtin;
mod call;
pub mod cube;
mod cubecl_support;
mod formula;
mod generator;
pub(crate) mod hand_over;
mod recorder;
mod request;
mod types;
mod writer;

pub(crate) use cubecl_support::{configure, translate, without_backtrace};
pub(crate) use formula::{COUNT_SLOTS, FAULT_SLOTS};
pub use generator::{Generated, GeneratedKernel, SourceKey};
pub(crate) use generator::{Generator, SourceLaunch, generator, handle_for};
pub use request::Work;
pub(crate) use request::{Request, WorkingMemory, false_count, report_undefined};
pub use writer::{KernelWriter, Written};
