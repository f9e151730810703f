//! Compiled kernels kept on disk.

mod compiler;
mod headers;
mod key;
mod store;

pub use compiler::Cache;
