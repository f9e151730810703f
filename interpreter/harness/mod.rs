//! Specs as libtest-mimic trials, for `cargo test` and cargo-nextest.

mod front;
mod snapshots;

pub(crate) use front::main;
pub(crate) use snapshots::Assert;
