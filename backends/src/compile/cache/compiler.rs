//! Compiles kernels through the cache on disk.

use std::path::PathBuf;

use super::key::key;
use super::store::Store;
use crate::compile::compile;
use crate::compile::cpp::Build;
use crate::source::{CompileError, Compiled, Source};

/// Any number of processes may share one folder. Trouble with the folder only costs a compilation.
pub struct Cache {
    store: Store,
}

impl Cache {
    pub fn new(dir: PathBuf, max_bytes: u64) -> Cache {
        Cache { store: Store::new(dir, max_bytes) }
    }

    /// Like [`compile`], but also says whether the kernel came from the cache. Only what a vendor's compiler made is kept.
    pub fn compile(&self, source: &Source) -> Result<(Compiled, bool), CompileError> {
        if !source.needs_vendors_compiler() {
            return Ok((compile(source)?, false));
        }
        let build = Build::new(source)?;
        let before = key(&build);
        if let Some(compiled) = before.and_then(|key| self.store.get(key)) {
            return Ok((compiled, true));
        }
        let compiled = build.compile()?;
        // Store the kernel only if its key is unchanged.
        // If a header was edited during the compilation, the compiler may have read either version.
        if let Some(before) = before.filter(|before| key(&build) == Some(*before)) {
            _ = self.store.put(before, &compiled);
        }
        Ok((compiled, false))
    }
}
