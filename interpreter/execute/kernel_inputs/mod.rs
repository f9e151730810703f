//! Follows poison through formulas and built-in kernels: which inputs are unwritten, and what is made from them.

mod search;
mod spread;

pub(super) use search::{KernelInputs, is_suspect, unwritten};
