//! nvcc and clang, run for the device's code alone, or for a whole library.

use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::{fs, io};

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
    /// `user` is what needs it, in the spec's words.
    pub fn find(language: Language, user: &str) -> Result<Offline, CompileError> {
        let missing = |what: &str| CompileError::Missing(format!("{user} needs {what}"));
        let (path, rocm) = if language == Language::Cuda {
            (cuda_program("nvcc").ok_or_else(|| missing("nvcc: install the CUDA toolkit, or set CUDA_PATH"))?, None)
        } else {
            let own = rocm_roots().into_iter().map(|root| (root.join("llvm/bin/clang++"), Some(root)));
            let others = ["hipcc", "clang++"].into_iter().filter_map(on_path).map(|path| (path, None));
            let found = own.chain(others).find(|(path, _)| path.is_file());
            found.ok_or_else(|| missing("hipcc or clang++: install ROCm's compiler, or set ROCM_PATH"))?
        };
        // It runs in another folder.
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

    pub(super) fn compile(&self, program: &[u8], options: &Options, target: &str) -> Result<Written, CompileError> {
        self.run(
            &self.for_device(if self.language == Language::Cuda { "-cubin" } else { "-c" }),
            program,
            options,
            target,
        )
    }

    /// A function that is defined nowhere is an error now, and not a crash when it is called.
    pub(super) fn link(&self, program: &[u8], options: &Options, target: &str) -> Result<Written, CompileError> {
        let mode = match self.language {
            Language::Cuda => ["-shared", "-O3", "-Xcompiler=-fPIC", "-Xlinker=--no-undefined", "-Lgpuspec-toolkit"],
            _ => ["-shared", "--hip-link", "-fPIC", "-Wl,--no-undefined", "-Lgpuspec-toolkit"],
        };
        self.run(&mode, program, options, target)
    }

    /// The program with every header that it reads.
    pub fn preprocess(&self, program: &[u8], options: &Options, target: &str) -> Option<Vec<u8>> {
        self.run(&self.for_device("-E"), program, options, target).ok()?.ok()
    }

    fn for_device(&self, mode: &'static str) -> Vec<&'static str> {
        if self.language == Language::Cuda {
            vec![mode]
        } else {
            vec!["--cuda-device-only", "--no-gpu-bundle-output", mode]
        }
    }

    fn run(&self, mode: &[&str], program: &[u8], options: &Options, target: &str) -> Result<Written, CompileError> {
        let mut command = Command::new(&self.path);
        if self.language == Language::Cuda {
            refuse_shell_syntax(&options.others)?;
        } else {
            command.args(["-x", "hip", "-O3"]);
            command.args(self.rocm.iter().map(|root| format!("--rocm-path={}", root.display())));
        }
        // nvcc passes its arguments through a shell, so the user's paths reach it only as links with plain names, and
        // in the program's text.
        let links: Vec<PathBuf> = (0..options.folders.len()).map(|k| format!("gpuspec-folder-{k}").into()).collect();
        let forced: String = options.forced.iter().map(|path| format!("#include \"{}\"\n", path.display())).collect();
        let plain = Options { folders: links.clone(), forced: Vec::new(), others: options.others.clone(), ..*options };
        command.args(mode).args([FILE, "-o", "output"]).args(plain.words(self.language, target));
        let mut run = || -> io::Result<Written> {
            let temporary = tempfile::tempdir()?;
            // `#include "../a.h"` looks beside the program first, and must find nobody else's file there.
            let folder = temporary.path().join("a/b/c/d/e/f/g/h");
            fs::create_dir_all(&folder)?;
            fs::write(folder.join(FILE), [forced.as_bytes(), program].concat())?;
            options.folders.iter().zip(&links).try_for_each(|(real, link)| symlink(real, folder.join(link)))?;
            // Where NVIDIA's Python packages keep the runtime, which their nvcc does not know.
            symlink(
                self.rocm.as_deref().unwrap_or(&self.path.with_file_name("..")).join("lib"),
                folder.join("gpuspec-toolkit"),
            )?;
            let ended = command.current_dir(&folder).env("LC_ALL", "C").stdin(Stdio::null()).output()?;
            let mut log = String::from_utf8_lossy(&[ended.stderr, ended.stdout].concat()).trim_end().to_owned();
            for (real, link) in options.folders.iter().zip(&links) {
                log = log.replace(&format!("{}/", link.display()), &format!("{}/", real.display()));
            }
            match ended.status.code() {
                Some(0) => fs::read(folder.join("output")).map(Ok),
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
