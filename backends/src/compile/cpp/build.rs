//! One compilation. It wraps the user's source in gpuspec's own code, and maps errors back to the user's source.

use std::path::{Path, PathBuf};

use super::defines::defines;
use super::object_code::has_static_shared;
use super::options::Options;
use super::rtc::{Rtc, RtcOutput};
use super::{log, signature};
use crate::source::{CompileError, Compiled, Language, Source};

// What the parts of a program are called in a log, and by `__FILE__`.
const USER: &str = "kernel";
const DEFINES: &str = "gpuspec-defines";
const SIGNATURE: &str = "gpuspec-signature";

/// NVRTC has `assert` built in and hiprtc does not, and one source must serve both.
const HIP_ASSERT: &str = "#if !defined(assert) && defined(NDEBUG)
#define assert(condition) ((void)0)
#elif !defined(assert)
#define assert(condition) ((condition) ? (void)0 : __assert_fail(#condition, __FILE__, __LINE__, __PRETTY_FUNCTION__))
#endif
";

pub(crate) struct Build<'a> {
    pub source: &'a Source,
    pub compiler: &'static Rtc,
    /// The full text that the compiler gets: the user's source and the wrapper around it.
    pub program: String,
    /// The user's options, with the source's folder and the toolkit's folders added to the include path.
    pub options: Options,
    pub toolkit: Vec<PathBuf>,
    directory: Option<PathBuf>,
}

impl<'a> Build<'a> {
    pub fn new(source: &'a Source) -> Result<Build<'a>, CompileError> {
        let compiler = Rtc::load(source.language)?;
        // One folder has one name, so that the cache finds a kernel however its file was reached.
        let directory = source.directory.as_ref().and_then(|folder| Path::new(".").join(folder).canonicalize().ok());
        let toolkit = compiler.include_folders();
        let mut options = Options::parse(&source.options, directory.as_deref());
        options.folders.splice(0..0, directory.clone());
        options.folders.extend(toolkit.iter().cloned());
        if !options.names_target {
            compiler.check_target(&source.target)?;
        }
        Ok(Build { source, compiler, program: program(source, &toolkit)?, options, toolkit, directory })
    }

    pub fn compile(&self) -> Result<Compiled, CompileError> {
        let source = self.source;
        // NVRTC looks for headers in the folder of the program's name.
        // With a bare file name, it would search the working folder.
        let beside = self.directory.as_deref().unwrap_or(Path::new("/dev/null")).join("gpuspec-kernel.cu");
        let name = self.compiler.pick(beside.to_string_lossy(), "gpuspec-kernel.hip".into());
        let words = self.options.words(source.language, &source.target);
        if source.entry.trim().is_empty() || source.entry.contains(['\n', ';', '"']) {
            return Err(self.no_entry());
        }
        match self.compiler.compile(&name, &self.program, &[&source.entry, signature::WRITES], &words)? {
            RtcOutput::Built { code, symbols } => {
                let [Some(symbol), Some(writes)] = &symbols[..] else { return Err(self.no_entry()) };
                let (symbol, writes) = (symbol.clone(), signature::writes(writes));
                Ok(Compiled { has_static_shared: has_static_shared(&code), code, symbol, block: None, writes })
            }
            RtcOutput::Refused { log } => match self.explain(&log) {
                rejection @ CompileError::Rejected { .. } => self.compiles_a_sound_kernel(&name).and(Err(rejection)),
                other => Err(other),
            },
        }
    }

    /// Checks that the compiler accepts a trivial kernel. If it refuses everything, as it does when the disk is full,
    /// its errors say nothing about the user's source.
    fn compiles_a_sound_kernel(&self, name: &str) -> Result<(), CompileError> {
        // Skip the test when the user chose the target, because this compiler may not support the device's own.
        if self.options.names_target {
            return Ok(());
        }
        let words = Options::default().words(self.source.language, &self.source.target);
        match self.compiler.compile(name, "__global__ void k(int* x) { x[threadIdx.x] = 1; }", &["k"], &words)? {
            RtcOutput::Built { .. } => Ok(()),
            RtcOutput::Refused { log } => Err(CompileError::Broken(format!(
                "{} refuses even a sound kernel: {}",
                self.compiler.title(),
                log::headline(&log)
            ))),
        }
    }

    fn no_entry(&self) -> CompileError {
        let entry = &self.source.entry;
        let message = format!(
            "`{entry}` does not name one `__global__` function of the source: set `entry=`, with a template's arguments if it has any, or rename a kernel whose name the toolkit has too"
        );
        CompileError::Signature { message, argument: None }
    }

    fn explain(&self, log: &str) -> CompileError {
        let source = self.source;
        let unknown_target =
            ["unsupported HIP gpu architecture", "invalid target ID"].iter().any(|words| log.contains(words));
        if unknown_target && !self.options.names_target {
            return CompileError::Unsupported(format!(
                "{} cannot compile for {}",
                self.compiler.title(),
                source.target
            ));
        }
        let is_ours = |file: &str| file == SIGNATURE || file.contains("__nv_name_map");
        let Some(error) = log::errors(log).find(|error| !is_ours(error.file)) else {
            return match log::errors(log).next() {
                Some(_) => signature::misfit(source, log).unwrap_or_else(|| self.no_entry()),
                None => {
                    CompileError::Rejected { message: log::headline(log).to_owned(), at: None, log: log.to_owned() }
                }
            };
        };
        let absent = ["open source file", "file not found"].iter().any(|words| error.message.contains(words));
        let of_toolkit =
            ["\"cuda", "\"mma.h", "\"cooperative_groups", "'hip/"].iter().any(|name| error.message.contains(name));
        if absent && of_toolkit && self.toolkit.is_empty() {
            let advice =
                self.compiler.pick("the CUDA toolkit's headers, or set CUDA_PATH", "HIP's headers, or set ROCM_PATH");
            return CompileError::Missing(format!("{}: install {advice}", error.message));
        }
        let undeclared =
            ["unknown type name '__hip_", "identifier \"__nv_"].iter().any(|words| error.message.contains(words));
        let (message, at) = match error.file {
            USER => (error.message.to_owned(), Some(error.place_in(&source.text))),
            DEFINES if absent || undeclared => {
                return CompileError::Unsupported(format!("this toolkit lacks a defined type: {}", error.message));
            }
            DEFINES => (format!("in a `define`: {}", error.message), None),
            file => (format!("{file}:{}: {}", error.line, error.message), None),
        };
        CompileError::Rejected { message, at, log: log.to_owned() }
    }
}

fn program(source: &Source, toolkit: &[PathBuf]) -> Result<String, CompileError> {
    let is_name = |name: &str| !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || c == '_');
    if let Some((name, _)) = source.defines.iter().find(|(name, _)| !is_name(name)) {
        return Err(CompileError::Invalid(format!("`{name}` cannot be the name of a macro")));
    }
    let defines = defines(source)?;
    let text = source.text.strip_prefix('\u{feff}').unwrap_or(&source.text);
    let (head, body) = text.split_at(leading_includes(text, toolkit));
    let (templates, assertions) = (signature::TEMPLATES, signature::assertions(source));
    let (declarations, macros, body_line) = (defines.declarations, defines.macros, head.lines().count() + 1);
    let assert = if source.language == Language::Hip { HIP_ASSERT } else { "" };
    // If the user's source ends in mid-declaration, the empty `extern "C++" {}` triggers the error while the `#line`
    // still names the user's file. Otherwise the error would point into the wrapper.
    Ok(format!(
        "#line 1 \"{SIGNATURE}\"\n{templates}{assert}\
         #line 1 \"{USER}\"\n{head}\n\
         #line 1 \"{DEFINES}\"\n{declarations}{macros}\
         #line {body_line} \"{USER}\"\n{body}\n\nextern \"C++\" {{}}\n\
         #line 1 \"{SIGNATURE}\"\n{assertions}"
    ))
}

/// The length in bytes of the opening lines that only include the toolkit's headers. The macros of `define` go after
/// these lines, because those headers also use names such as `T` and `N`.
fn leading_includes(text: &str, toolkit: &[PathBuf]) -> usize {
    let is_leading = |line: &&str| {
        let line = line.trim();
        let header = line.strip_prefix("#include").and_then(|rest| rest.trim().strip_prefix('<')?.split_once('>'));
        let of_toolkit = header.is_some_and(|(name, _)| toolkit.iter().any(|folder| folder.join(name).is_file()));
        (line.is_empty() || line.starts_with("//") || of_toolkit && !line.contains("/*")) && !line.ends_with('\\')
    };
    text.split_inclusive('\n').take_while(is_leading).map(str::len).sum()
}
