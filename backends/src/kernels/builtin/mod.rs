//! The built-in kernels.
//!
//! Each takes whole allocations as arrays of `E`, with where its tensors start in them, and computes in `A`.
//! Settings are launch arguments wherever they can be, since every variant costs a compilation.

mod attention;
mod conv2d;
mod elementwise;
mod matmul;
mod normalize;
mod numbers;
mod reduce;
mod run;
mod tree;

pub(super) use run::run;
