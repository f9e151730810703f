//! Chooses the compiler.

use super::cpp::{Build, Rtc};
use super::wgsl;
use crate::source::{CompileError, Compiled, Language, Source};

/// Compiles a kernel, and checks that its signature takes `source.params`. WGSL loads no library.
pub fn compile(source: &Source) -> Result<Compiled, CompileError> {
    match source.language {
        Language::Wgsl => wgsl::compile(source),
        Language::Cuda | Language::Hip => Build::new(source)?.compile(),
    }
}

/// The compiler's name and version, as `NVRTC 13.0`.
pub fn version(language: Language) -> Result<String, CompileError> {
    match language {
        Language::Wgsl => Ok("naga 29".to_owned()),
        Language::Cuda | Language::Hip => Ok(Rtc::load(language)?.title()),
    }
}
