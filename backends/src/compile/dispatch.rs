//! Chooses the compiler.

use super::cpp::{Build, Rtc};
use super::{binary, shader};
use crate::source::{CompileError, Compiled, Form, Language, Source};

/// Compiles a kernel, and checks that its signature takes what the launch will pass.
pub fn compile(source: &Source) -> Result<Compiled, CompileError> {
    match (source.language, &source.form) {
        (Language::Wgsl, Form::Prebuilt(file)) => shader::prepare_spirv(source, file),
        (Language::Wgsl, _) => shader::compile_wgsl(source),
        (Language::Cuda | Language::Hip, Form::Prebuilt(file)) => binary::prepare(source, file),
        (Language::Cuda | Language::Hip, _) => Build::new(source)?.compile(),
    }
}

/// The compiler's name and version, as `NVRTC 13.0`.
pub fn version(language: Language) -> Result<String, CompileError> {
    match language {
        Language::Wgsl => Ok("naga 29".to_owned()),
        Language::Cuda | Language::Hip => Ok(Rtc::load(language)?.title()),
    }
}
