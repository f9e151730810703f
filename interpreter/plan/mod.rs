//! From a trial and a device's description to the steps that a worker runs. No device is needed.

mod action;
mod arguments;
mod blocks;
mod buffers;
mod builtin;
mod call;
mod callers;
mod check;
mod choice;
mod compute;
mod cube;
mod data;
pub(crate) mod effects;
mod environment;
mod expect;
mod file;
mod graph;
mod kernel;
mod launch;
mod limits;
mod many;
mod memory;
pub(crate) mod model;
mod observation;
mod order;
mod part;
mod planner;
mod prepared;
mod runtime;
mod scope;
mod show;
mod sources;
#[cfg(test)]
mod tests;
mod unused;

pub(crate) use builtin::SIGNATURES;
pub(crate) use data::UNKNOWN_REFERENCE_HELP;
pub(crate) use many::{ENOUGH_ERRORS, Tell, plan_each};
pub(crate) use memory::ALIGNMENT;
#[cfg(test)]
pub(crate) use memory::GUARD_BYTES;
pub(crate) use planner::{Planned, Planner, Settings, filled_in_paths, included_files, list_values};
pub(crate) use prepared::{Prepared, Xfail};
pub(crate) use show::describe_steps;
