//! Worker processes: children of our own executable that do all that can crash or hang.
//!
//! The parent asks through a [`Supervisor`], which replaces a worker that dies or misses its deadline. The worker
//! answers through [`Parent`].

mod child;
pub(crate) mod interrupt;
mod link;
mod parent;
mod reminder;
mod supervisor;

pub(crate) use child::{Parent, role};
pub(crate) use interrupt::{Interrupted, is_interrupted};
pub(crate) use parent::{POLL, this_program};
pub(crate) use reminder::Reminder;
pub(crate) use supervisor::{NoReply, Reply, Supervisor, poll_until};

/// Set in a worker's environment, to the job that it is there for.
const ROLE_VARIABLE: &str = "GPUSPEC_WORKER";
/// Names the socket of a worker that cannot get it as its standard input.
const SOCKET_VARIABLE: &str = "GPUSPEC_WORKER_SOCKET";

pub(crate) fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}
