//! The key of a loaded kernel.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use crate::source::Compiled;

/// How many kernels stay loaded from one check to the next.
pub(super) const KEPT_KERNELS: usize = 512;

/// Equal where the kernels are. It hashes little, since it is looked up at every launch.
#[derive(PartialEq, Eq)]
pub(super) struct KernelKey(pub Arc<Compiled>);

impl Hash for KernelKey {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (&self.0.symbol, self.0.code.len()).hash(state);
    }
}
