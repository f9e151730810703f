//! From paths to trials: finding spec files, naming their trials, and choosing among them.

mod discover;
mod gather;
mod pick;
mod select;
#[cfg(test)]
mod tests;
mod trials;

use discover::load;
pub(crate) use discover::{Origin, find};
pub(crate) use gather::Suite;
pub(crate) use pick::Picked;
pub(crate) use select::{Selection, Shard, ShardChoice};
pub(crate) use trials::expand;
