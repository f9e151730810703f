//! nvcc and clang, run for the device's code alone.

use std::env;
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use regex::bytes::Regex;

use super::options::Options;
use crate::libraries::{cuda_program, on_path, rocm_roots};
use crate::source::{CompileError, Language};

const FILE: &str = "gpuspec-kernel.cu";

pub(crate) struct Offline {
    pub path: PathBuf,
    language: Language,
    /// Where ROCm is, for a clang that was found in it.
    rocm: Option<PathBuf>,
}

/// What the compiler wrote, or else its log.
type Written = Result<Vec<u8>, String>;

impl Offline {
    pub fn find(language: Language) -> Result<Offline, CompileError> {
        let missing = |what: &str| CompileError::Missing(format!("`compiler=offline` needs {what}"));
        let (path, rocm) = if language == Language::Cuda {
            (cuda_program("nvcc").ok_or_else(|| missing("nvcc: install the CUDA toolkit, or set CUDA_PATH"))?, None)
        } else {
            let own = rocm_roots().into_iter().map(|root| (root.join("llvm/bin/clang++"), Some(root)));
            let others = ["hipcc", "clang++"].into_iter().filter_map(on_path).map(|path| (path, None));
            let found = own.chain(others).find(|(path, _)| path.is_file());
            found.ok_or_else(|| missing("hipcc or clang++: install ROCm's compiler, or set ROCM_PATH"))?
        };
        // It runs in the source's folder.
        let absolute = |path: PathBuf| std::path::absolute(&path).unwrap_or(path);
        Ok(Offline { path: absolute(path), language, rocm: rocm.map(absolute) })
    }

    pub fn needs(&self) -> &'static str {
        match self.language {
            Language::Cuda => "the rest of the CUDA toolkit, and a g++ that it supports",
            _ => "HIP's headers, ROCm's device libraries and lld",
        }
    }

    /// The files that make up the compiler. An installation has only some of them.
    pub fn parts(&self) -> Vec<PathBuf> {
        let own = self.path.canonicalize().unwrap_or_default();
        let beside = ["ptxas", "../nvvm/bin/cicc", "../nvvm/libdevice/libdevice.10.bc", "lld"];
        let libraries = self.rocm.iter().map(|root| root.join("amdgcn/bitcode/ocml.bc"));
        beside.into_iter().map(|part| own.with_file_name(part)).chain([own.clone()]).chain(libraries).collect()
    }

    pub(super) fn compile(
        &self,
        program: &str,
        options: &Options,
        target: &str,
        directory: Option<&Path>,
    ) -> Result<Written, CompileError> {
        self.run(if self.language == Language::Cuda { "-cubin" } else { "-c" }, program, options, target, directory)
    }

    /// The program with every header that it reads.
    pub fn preprocess(
        &self,
        program: &str,
        options: &Options,
        target: &str,
        directory: Option<&Path>,
    ) -> Option<Vec<u8>> {
        let text = self.run("-E", program, options, target, directory).ok()?.ok()?;
        // The marks that say where each line came from name the temporary folder.
        let mark = Regex::new(&format!(r#"(?m)^# \d+ ".*{FILE}".*"#)).expect("it is valid");
        Some(mark.replace_all(&text, b"").into_owned())
    }

    fn run(
        &self,
        mode: &str,
        program: &str,
        options: &Options,
        target: &str,
        directory: Option<&Path>,
    ) -> Result<Written, CompileError> {
        let mut command = Command::new(&self.path);
        if self.language == Language::Cuda {
            refuse_shell_syntax(&options.others)?;
        } else {
            command.args(["-x", "hip", "--cuda-device-only", "--no-gpu-bundle-output", "-O3"]);
            command.args(self.rocm.iter().map(|root| format!("--rocm-path={}", root.display())));
        }
        // nvcc passes its arguments through a shell, so the user's paths reach it in other ways: as the working folder,
        // in a variable, and in the program's text.
        let inherited = env::var_os("CPATH").filter(|folders| !folders.is_empty());
        let folders = options.folders.iter().filter(|folder| Some(folder.as_path()) != directory).cloned();
        let folders = env::join_paths(folders.chain(inherited.iter().flat_map(env::split_paths))).map_err(|_| {
            CompileError::Invalid("an offline compiler cannot search a folder with `:` in its path".into())
        })?;
        let forced: String = options.forced.iter().map(|path| format!("#include \"{}\"\n", path.display())).collect();
        let plain =
            Options { others: options.others.clone(), names_target: options.names_target, ..Options::default() };
        command.args([mode, "-I."]).args(plain.words(self.language, target)).env("CPATH", folders).env("LC_ALL", "C");
        let mut run = || -> io::Result<Written> {
            let folder = tempfile::tempdir()?;
            let (input, output) = (folder.path().join(FILE), folder.path().join("output"));
            std::fs::write(&input, forced.clone() + program)?;
            command.arg(input).arg("-o").arg(&output).current_dir(directory.unwrap_or(folder.path()));
            let ended = command.stdin(Stdio::null()).output()?;
            let log = String::from_utf8_lossy(&[ended.stderr, ended.stdout].concat()).trim_end().to_owned();
            match ended.status.code() {
                Some(0) => std::fs::read(output).map(Ok),
                // A shell gives these for a tool that was killed. ptxas refuses a kernel with 255.
                None | Some(129..255) => {
                    Err(io::Error::other(format!("{}: {}", ended.status, super::log::headline(&log))))
                }
                Some(_) => Ok(Err(log)),
            }
        };
        run().map_err(|error| CompileError::Broken(format!("{} failed: {error}", self.path.display())))
    }
}

fn refuse_shell_syntax(options: &[String]) -> Result<(), CompileError> {
    let is_plain = |c: char| c.is_alphanumeric() || "_-+=,.:/@%".contains(c);
    match options.iter().find(|option| !option.chars().all(is_plain)) {
        Some(option) => Err(CompileError::Invalid(format!(
            "nvcc would hand the option `{option}` to a shell: give a macro with `define`, and other options as plain words"
        ))),
        None => Ok(()),
    }
}
