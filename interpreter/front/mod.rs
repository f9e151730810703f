//! What the two fronts, `cli` and `harness`, have in common.

pub(crate) mod arguments;
pub(crate) mod console;
mod judging;

pub(crate) use judging::{Judging, compare_with_baseline, shard_of};
