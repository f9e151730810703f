//! What a library says of itself, with no device started.

use std::ffi::c_int;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::compile::Rtc;
use crate::drivers::{cuda, hip};
use crate::libraries::{Library, Loaded, load};
use crate::source::Language;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct LibraryProbe {
    /// The file that loaded, with links resolved.
    pub path: Option<PathBuf>,
    /// For `Cuda`, the newest CUDA that the driver supports, as `13.0`.
    pub version: Option<String>,
    pub error: Option<String>,
    /// NVRTC alone: `sm_75` and so on.
    pub supported_targets: Vec<String>,
}

/// Loads the library as a run would.
pub fn probe(library: Library) -> LibraryProbe {
    let loaded = match load(library) {
        Ok(loaded) => loaded,
        Err(error) => return LibraryProbe { error: Some(error.to_string()), ..LibraryProbe::default() },
    };
    let mut probe = LibraryProbe { path: Some(loaded.path.clone()), ..LibraryProbe::default() };
    let dotted = |(major, minor)| format!("{major}.{minor}");
    let version = match library {
        Library::Cuda => cuda::supported_version(loaded).map(dotted),
        Library::Hip => hip::runtime_version(loaded),
        Library::Nvrtc | Library::Hiprtc => {
            let language = if library == Library::Nvrtc { Language::Cuda } else { Language::Hip };
            Rtc::load(language).map_err(|error| error.to_string()).map(|compiler| {
                probe.supported_targets = compiler.supported_targets();
                compiler.version_text()
            })
        }
        Library::Cublas => cublas_version(loaded),
        Library::Hipblas => {
            probe.version = loaded.version_in_name();
            return probe;
        }
        Library::Vulkan => vulkan_version(loaded),
    };
    match version {
        Ok(version) => probe.version = Some(version),
        Err(error) => probe.error = Some(error),
    }
    probe
}

fn cublas_version(loaded: &Loaded) -> Result<String, String> {
    // SAFETY: this is the function's type in cublas_api.h.
    let get = unsafe { loaded.function::<unsafe extern "C" fn(c_int, &mut c_int) -> c_int>("cublasGetProperty") }?;
    let [major, minor, patch] = [0, 1, 2].map(|property| {
        let mut value = 0;
        // SAFETY: it writes one integer.
        unsafe { get(property, &mut value) };
        value
    });
    Ok(format!("{major}.{minor}.{patch}"))
}

fn vulkan_version(loaded: &Loaded) -> Result<String, String> {
    let mut packed = 0;
    // SAFETY: this is the function's type in vulkan_core.h, and it writes one integer.
    unsafe { loaded.function::<unsafe extern "C" fn(&mut u32) -> c_int>("vkEnumerateInstanceVersion")?(&mut packed) };
    Ok(format!("{}.{}.{}", packed >> 22 & 0x7f, packed >> 12 & 0x3ff, packed & 0xfff))
}
