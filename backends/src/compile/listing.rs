//! A compiled kernel as files that the vendor's tools read.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use super::shader::to_spirv;
use crate::libraries::{cuda_program, on_path, rocm_roots};
use crate::source::{Compiled, Form, Language, Source};

/// The extension and the contents of a kernel's binary. WGSL needs no `compiled`, unless it has `define`s.
pub fn binary_file(source: &Source, compiled: Option<&Compiled>) -> Option<(&'static str, Vec<u8>)> {
    if (source.language, &source.form) == (Language::Wgsl, &Form::RunTime) {
        let text = compiled.map_or(source.text(), |compiled| String::from_utf8_lossy(&compiled.code));
        return Some(("spv", to_spirv(&text, &source.entry, compiled.map_or(&[], |compiled| &compiled.overrides))?));
    }
    let code = &compiled?.code;
    Some(match (source.language, code.strip_suffix(&[0])) {
        _ if source.form == Form::Library => ("so", code.clone()),
        (Language::Cuda, Some(text)) if !code.starts_with(b"\x7fELF") => ("ptx", text.to_vec()),
        (Language::Cuda, _) => ("cubin", code.clone()),
        (Language::Hip, _) => ("hsaco", code.clone()),
        (Language::Wgsl, _) => ("spv", code.clone()),
    })
}

/// Writes the disassembly of a [`binary_file`] beside it, if its kind has one. The error says why there is none.
pub fn disassemble(binary: &Path) -> Result<(), String> {
    let objdump = || {
        let own = rocm_roots().into_iter().map(|root| root.join("llvm/bin/llvm-objdump"));
        own.filter(|path| path.is_file()).chain(on_path("llvm-objdump")).next()
    };
    let (tool, found, options, extension): (_, Option<PathBuf>, &[&str], _) =
        match binary.extension().and_then(|extension| extension.to_str()) {
            Some("cubin") => ("nvdisasm", cuda_program("nvdisasm"), &["--print-code"], "sass"),
            Some("hsaco") => ("llvm-objdump", objdump(), &["--disassemble"], "s"),
            Some("spv") => ("spirv-dis", on_path("spirv-dis"), &[], "spvasm"),
            _ => return Ok(()),
        };
    let mut command = Command::new(found.ok_or_else(|| format!("{tool} is not installed"))?);
    // A relative path could pass for an option.
    let ended = command.args(options).arg(Path::new(".").join(binary)).stdin(Stdio::null()).output();
    let ended = ended.map_err(|error| format!("{tool} does not start: {error}"))?;
    if !ended.status.success() {
        return Err(format!("{tool} failed: {}", crate::text::one_line(&String::from_utf8_lossy(&ended.stderr))));
    }
    let listing = binary.with_extension(extension);
    std::fs::write(&listing, ended.stdout).map_err(|error| format!("cannot write {}: {error}", listing.display()))
}
