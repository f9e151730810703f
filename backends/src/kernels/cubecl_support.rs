//! CubeCL's settings and errors, which are the same whichever runtime serves.

use std::path::Path;
use std::sync::Arc;

use cubecl::CompilationError;
use cubecl::config::cache::CacheConfig;
use cubecl::config::memory::PersistentMemory;
use cubecl::config::{CubeClRuntimeConfig, RuntimeConfig};
use cubecl::server::{LaunchError, ServerError};

use crate::text::one_line;
use crate::{DeviceError, ErrorKind};

/// Call this before making a client. It also keeps CubeCL from reading any `cubecl.toml`. A runtime that starts next
/// keeps its compiled kernels in `cache`.
pub(crate) fn configure(cache: Option<&Path>) {
    let mut config = CubeClRuntimeConfig::default();
    // Each buffer becomes an allocation of its own, of any size.
    config.memory.persistent_memory = PersistentMemory::Enforced;
    config.compilation.cache = cache.map(|root| CacheConfig::File(root.to_owned()));
    // `set` would panic the second time.
    *CubeClRuntimeConfig::storage().lock() = Some(Arc::new(config));
}

/// The first cause alone, without CubeCL's backtraces and generated source.
pub(crate) fn translate(error: &ServerError) -> DeviceError {
    let (kind, words) = match error {
        ServerError::ServerUnhealthy { errors, .. } if !errors.is_empty() => return translate(&errors[0]),
        ServerError::Launch(LaunchError::CompilationError(
            CompilationError::Generic { reason, .. } | CompilationError::UnsupportedInstruction { reason, .. },
        )) => (ErrorKind::Compile, reason.clone()),
        ServerError::Launch(LaunchError::CompilationError(error)) => (ErrorKind::Compile, error.to_string()),
        ServerError::Launch(LaunchError::OutOfMemory { reason, .. }) => (ErrorKind::Allocation, reason.clone()),
        ServerError::Launch(LaunchError::Unknown { reason, .. }) | ServerError::Generic { reason, .. } => {
            (ErrorKind::Launch, reason.clone())
        }
        ServerError::Launch(error) => (ErrorKind::Launch, error.to_string()),
        ServerError::Io(error) => (ErrorKind::Launch, error.to_string()),
        other => (ErrorKind::Launch, other.to_string()),
    };
    DeviceError::new(kind, format!("CubeCL: {}", without_backtrace(&words)))
}

/// CubeCL's errors carry a backtrace, or the generated source, after their message.
pub(crate) fn without_backtrace(words: &str) -> String {
    let end = ["[Source]", "Backtrace", "\n   0: "].iter().filter_map(|marker| words.find(marker)).min();
    one_line(&words[..end.unwrap_or(words.len())])
}
