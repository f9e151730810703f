//! Worker processes: children of our own executable that do all that can crash or hang.

mod child;
mod link;
mod parent;

pub(crate) use child::{Parent, role};
pub(crate) use parent::{POLL, Silence, Worker, this_program};

/// Set in a worker's environment, to the job that it is there for.
const ROLE_VARIABLE: &str = "GPUSPEC_WORKER";
