//! What the two fronts, `cli` and `harness`, have in common.

pub(crate) mod console;
mod judging;
pub(crate) mod variables;

pub(crate) use judging::{Judging, compare_with_baseline};
