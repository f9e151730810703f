//! Finding and loading the vendors' shared libraries.

mod load;
mod probe;
mod search;

pub use load::{Library, try_load};
pub(crate) use load::{LoadError, Loaded, load};
pub use probe::{LibraryProbe, probe};
pub(crate) use search::{cuda_roots, rocm_roots};
