//! Turns a formula into a CubeCL kernel at run time.

mod convert;
mod functions;
mod ir;
mod kernel;
mod launch;
mod operators;
mod terms;

pub(super) use kernel::{COUNT_SLOTS, CUT_SHORT, FAULT_SLOTS, NO_FAULT};
pub(super) use launch::{Sink, run};
