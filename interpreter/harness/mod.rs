//! Specs as libtest-mimic trials, for `cargo test` and cargo-nextest.

mod libtest;
mod results;
mod snapshots;

pub(crate) use libtest::main;
pub(crate) use snapshots::Assert;
