//! Turns a formula into a CubeCL kernel at run time.

mod convert;
mod functions;
mod ir;
mod kernel;
mod launch;
mod operators;
mod terms;

pub(crate) use kernel::{COUNT_SLOTS, FAULT_SLOTS};
pub(super) use kernel::{CUT_SHORT, NO_FAULT};
pub(super) use launch::{Sink, run};
