//! Many reports as one: shards, machines and days.

mod columns;
mod join;
mod split;

pub(crate) use join::{Merged, merge};
pub(super) use split::split;
