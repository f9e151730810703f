//! CubeCL's side of a device.

use std::sync::Once;

use cubecl::client::ComputeClient;
use cubecl::config::memory::PersistentMemory;
use cubecl::config::{CubeClRuntimeConfig, RuntimeConfig};
use cubecl::server::{ComputeServer, Handle, LaunchError, ServerError};
use cubecl::{CompilationError, Runtime};
use cubecl_runtime::storage::ComputeStorage;

use super::panics;
use crate::kernels::Kernels;
use crate::{DeviceError, DeviceInfo, ErrorKind};

/// What a runtime knows of one of its buffers.
pub(super) type Resource<R> = <<<R as Runtime>::Server as ComputeServer>::Storage as ComputeStorage>::Resource;

pub(super) struct Cube<R: Runtime, B> {
    client: ComputeClient<R>,
    pub kernels: Kernels<R>,
    /// The driver's name for a buffer of CubeCL's.
    locate: fn(&Resource<R>) -> B,
}

impl<R: Runtime, B> Cube<R, B> {
    pub fn start(info: &DeviceInfo, client: impl FnOnce() -> ComputeClient<R>, locate: fn(&Resource<R>) -> B) -> Self {
        static CONFIGURE: Once = Once::new();
        CONFIGURE.call_once(|| {
            // Makes each buffer an allocation of its own, of any size. Setting it also shuts out any cubecl.toml.
            let mut config = CubeClRuntimeConfig::default();
            config.memory.persistent_memory = PersistentMemory::Enforced;
            CubeClRuntimeConfig::set(config);
        });
        let client = client();
        Cube { kernels: Kernels::new(client.clone(), info), client, locate }
    }

    /// The buffer can be used once the device has been waited for. CubeCL must have no other work queued.
    pub fn allocate(&self, bytes: u64) -> Result<(Handle, B), DeviceError> {
        let handle = self.client.empty(bytes as usize);
        // A refusal is a panic on CubeCL's thread, before it has changed anything.
        let found = panics::contain(|| self.client.get_resource(handle.clone()).map_err(|error| translate(&error)));
        let found = found.map_err(|error| {
            let refused =
                ["can't allocate", "Unknown error happened"].iter().any(|words| error.message.contains(words));
            if refused {
                DeviceError::new(ErrorKind::Allocation, format!("CubeCL could not allocate {bytes} bytes"))
            } else {
                error
            }
        })?;
        Ok((handle, (self.locate)(found.resource())))
    }

    /// Hands the device all that is queued, and reports what could not be compiled or launched.
    pub fn flush(&self) -> Result<(), DeviceError> {
        let flushed = self.client.flush();
        panics::check()?;
        flushed.map_err(|error| translate(&error))
    }

    /// Gives the driver back every buffer that has no handle left.
    pub fn free_unused(&self) -> Result<(), DeviceError> {
        self.client.memory_cleanup();
        self.flush()
    }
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
    DeviceError::new(kind, format!("CubeCL: {}", panics::without_backtrace(&words)))
}
