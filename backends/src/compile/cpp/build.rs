//! One compilation, by a run-time or an offline compiler.

use std::path::{Path, PathBuf};

use super::explain::{explain, no_entry};
use super::offline::Offline;
use super::options::Options;
use super::program::{ENTRY_POINTER, program};
use super::rtc::Rtc;
use super::{c_headers, log, signature};
use crate::compile::binary::{fit_variables, has_static_shared, kernel_pointed_to_by, symbol_containing};
use crate::source::{CompileError, Compiled, Form, Language, Source};

pub(crate) enum Compiler {
    RunTime(&'static Rtc),
    Offline(Offline),
}

/// What a compiler made of a program.
pub(super) enum Output {
    /// `symbols` has one for each kernel that was asked for.
    Built {
        code: Vec<u8>,
        symbols: Vec<Option<String>>,
    },
    Refused {
        log: String,
    },
}

pub(crate) struct Build<'a> {
    pub source: &'a Source,
    pub compiler: Compiler,
    /// The full text that the compiler gets: the user's source and the wrapper around it.
    pub program: Vec<u8>,
    /// The user's options, with the source's folder and the toolkit's folders added to the include path.
    pub options: Options,
    /// Empty for an offline compiler, which knows its own.
    pub toolkit: Vec<PathBuf>,
    /// The names and texts of the C headers that gpuspec supplies.
    pub headers: Vec<(String, &'static str)>,
    directory: Option<PathBuf>,
}

impl Compiler {
    pub fn title(&self) -> String {
        match self {
            Compiler::RunTime(rtc) => rtc.title(),
            Compiler::Offline(offline) => offline.path.display().to_string(),
        }
    }
}

impl<'a> Build<'a> {
    pub fn new(source: &'a Source) -> Result<Build<'a>, CompileError> {
        // One folder has one name, so that the cache finds a kernel however its file was reached.
        let directory = source.directory.as_ref().and_then(|folder| Path::new(".").join(folder).canonicalize().ok());
        let mut options = Options::parse(&source.options, directory.as_deref());
        options.folders.splice(0..0, directory.clone());
        let is_in = |folders: &[PathBuf], name: &str| folders.iter().any(|folder| folder.join(name).is_file());
        if let Form::Offline | Form::Library = source.form {
            let user = if source.form == Form::Library { "a library's source" } else { "`compiler=offline`" };
            let compiler = Compiler::Offline(Offline::find(source.language, user)?);
            let program = program(source, |name| !is_in(&options.folders, name))?;
            return Ok(Build { source, compiler, program, options, toolkit: vec![], headers: vec![], directory });
        }
        let rtc = Rtc::load(source.language)?;
        if !options.names_target {
            rtc.check_target(&source.target)?;
        }
        let headers: Vec<_> = c_headers::all().filter(|(name, _)| !is_in(&options.folders, name)).collect();
        let toolkit = rtc.include_folders();
        options.folders.extend(toolkit.iter().cloned());
        let program = program(source, |name| is_in(&toolkit, name) || headers.iter().any(|(own, _)| own == name))?;
        Ok(Build { source, compiler: Compiler::RunTime(rtc), program, options, toolkit, headers, directory })
    }

    pub fn compile(&self) -> Result<Compiled, CompileError> {
        let source = self.source;
        let is_library = source.form == Form::Library;
        if !is_library && (source.entry.trim().is_empty() || source.entry.contains(['\n', ';', '"'])) {
            return Err(no_entry(source));
        }
        match self.run(&self.program, &[&source.entry, signature::REPORT], &self.options)? {
            Output::Built { code, .. } if is_library => Ok(Compiled { code, ..Compiled::default() }),
            Output::Built { code, symbols } => {
                let [Some(symbol), Some(report)] = &symbols[..] else { return Err(no_entry(source)) };
                let parameters = [signature::fit(source, report)?, fit_variables(source, &code)?].concat();
                let (symbol, has_static_shared) = (symbol.clone(), has_static_shared(&code));
                Ok(Compiled { code, symbol, parameters, has_static_shared, ..Compiled::default() })
            }
            Output::Refused { log } => match explain(self, &log) {
                rejection @ CompileError::Rejected { .. } => self.compiles_a_sound_kernel().and(Err(rejection)),
                other => Err(other),
            },
        }
    }

    fn run(&self, program: &[u8], kernels: &[&str], options: &Options) -> Result<Output, CompileError> {
        let Source { language, target, .. } = self.source;
        let rtc = match &self.compiler {
            Compiler::RunTime(rtc) => rtc,
            Compiler::Offline(offline) => {
                let build = if self.source.form == Form::Library { Offline::link } else { Offline::compile };
                return Ok(match build(offline, program, options, target)? {
                    Ok(code) => {
                        let report = symbol_containing(&code, "gpuspec_report");
                        Output::Built { symbols: vec![kernel_pointed_to_by(&code, ENTRY_POINTER), report], code }
                    }
                    Err(log) => Output::Refused { log },
                });
            }
        };
        // NVRTC looks for headers in the folder of the program's name.
        // With a bare file name, it would search the working folder.
        let beside = self.directory.as_deref().unwrap_or(Path::new("/dev/null")).join("gpuspec-kernel.cu");
        let name = rtc.pick(beside.to_string_lossy(), "gpuspec-kernel.hip".into());
        let compile = |headers| rtc.compile(&name, program, headers, kernels, &options.words(*language, target));
        Ok(match compile(&self.headers)? {
            // hiprtc also searches the system's folders, whose C++ library works only with the system's C headers.
            Output::Refused { log } if *language == Language::Hip && log.contains("/c++/") => match compile(&[])? {
                Output::Refused { .. } => Output::Refused { log },
                built => built,
            },
            output => output,
        })
    }

    /// Checks that the compiler accepts a trivial kernel. If it refuses everything, as it does when the disk is full,
    /// its errors say nothing about the user's source.
    fn compiles_a_sound_kernel(&self) -> Result<(), CompileError> {
        // Skip the test when the user chose the target, because this compiler may not support the device's own.
        if self.options.names_target {
            return Ok(());
        }
        let sound = Source {
            form: self.source.form.clone(),
            ..Source::new(self.source.language, "__global__ void k(int* x) { x[threadIdx.x] = 1; }", "k", vec![], "")
        };
        let Output::Refused { log } = self.run(&program(&sound, |_| false)?, &["k"], &Options::default())? else {
            return Ok(());
        };
        let trouble = format!("{} refuses even a sound kernel: {}", self.compiler.title(), log::headline(&log));
        Err(match &self.compiler {
            // Its parts are installed one by one, and the usual cause is that one was left out.
            Compiler::Offline(offline) => CompileError::Missing(format!("{trouble}; it needs {}", offline.needs())),
            Compiler::RunTime(_) => CompileError::Broken(trouble),
        })
    }
}
