//! `gpuspec hunt`: random programs in search of a compiler's faults.
//!
//! `generate` draws a program from the table in `operations.kdl`, and `evaluate` keeps the inputs for which it has one
//! right answer. `write` turns many programs into one ordinary check, which `tester` runs. `search` has `shrink` cut
//! down each one that fails, `finding` write it up, and `kinds` say whether it is anything new.

mod evaluate;
mod finding;
mod generate;
mod kinds;
mod meaning;
mod operations;
mod program;
mod random;
mod search;
mod shrink;
mod tester;
#[cfg(test)]
mod tests;
mod write;

pub(crate) use kinds::{FaultKind, Group, Standing};
pub(crate) use operations::Dialect;
pub(crate) use search::{Hunt, Limit};
pub(crate) use tester::Stop;
