//! `check --compile --emit`.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use gpuspec_backends::source::CompileError;
use gpuspec_backends::{DeviceInfo, ErrorKind, KernelWriter};
use rayon::prelude::*;

use super::kernels::{Kernel, PlanKernels, compiled};
use super::names::{Names, plain};
use crate::plan::Prepared;
use crate::report::text::counted;
use crate::run::compilers::{Compilation, Compilers};
use crate::spec::{Problem, Span};

/// What kept a formula or a built-in kernel from being written whole. A source kernel's troubles are `check`'s own.
pub(crate) enum Trouble {
    Uncompiled(String),
    Refused(Problem),
}

/// Writes the kernels for one target, into a folder for each trial.
pub(crate) struct Emitter<'a> {
    folder: PathBuf,
    target: &'a str,
    writer: Option<KernelWriter>,
    compilers: &'a Compilers,
    trials: Names,
    kernels: Vec<(PathBuf, Kernel)>,
    troubles: Vec<Trouble>,
}

impl<'a> Emitter<'a> {
    pub fn new(folder: &Path, target: &'a str, device: &DeviceInfo, compilers: &'a Compilers) -> Emitter<'a> {
        let (folder, (trials, kernels, troubles)) = (folder.join(plain(target)), Default::default());
        Emitter { folder, target, writer: KernelWriter::new(device), compilers, trials, kernels, troubles }
    }

    /// Has the compilers start on the trial's kernels.
    pub fn add(&mut self, trial: &str, prepared: &Prepared) {
        let PlanKernels { all, generated } = PlanKernels::of(prepared, self.writer.as_ref());
        for (step, error) in generated.into_iter().filter_map(|(step, written)| Some((step, written.err()?))) {
            let is_missing = error.kind == ErrorKind::Missing;
            self.troubles.push(self.trouble(&prepared.places[step], error.message, is_missing));
        }
        let folder = self.folder.join(self.trials.fresh(trial));
        all.iter().for_each(|kernel| self.compilers.request(&kernel.source));
        self.kernels.extend(all.into_iter().map(|kernel| (folder.clone(), kernel)));
    }

    fn trouble(&self, place: &Span, message: String, is_missing: bool) -> Trouble {
        match is_missing {
            true => Trouble::Uncompiled(message),
            false => {
                Trouble::Refused(Problem::at(place, format!("{}: its kernel does not compile: {message}", self.target)))
            }
        }
    }

    /// Says what was written.
    pub fn finish(mut self) -> Result<(String, Vec<Trouble>), String> {
        let compilers = self.compilers;
        let write = |(folder, kernel): &(PathBuf, Kernel)| {
            let compilation = kernel.compile(compilers).map_err(|interrupted| interrupted.to_string())?;
            let listed = kernel.write(folder, compiled(&compilation), &|path| path.display().to_string());
            Ok((compilation, listed.map_err(|error| format!("cannot write to {}: {error}", folder.display()))?))
        };
        let written: Vec<_> = self.kernels.par_iter().map(write).collect::<Result<_, String>>()?;
        let (mut unlisted, mut seen) = (BTreeSet::new(), HashSet::new());
        for ((_, kernel), (compilation, listed)) in self.kernels.iter().zip(written) {
            unlisted.extend(listed.err());
            let (message, is_missing) = match compilation.filter(|_| kernel.is_generated && seen.insert(&kernel.source))
            {
                Some(Compilation::Refused(CompileError::Missing(why) | CompileError::Unsupported(why))) => (why, true),
                Some(Compilation::Refused(error)) => (error.to_string(), false),
                Some(Compilation::Broke { message, .. }) => (message, false),
                Some(Compilation::Done { .. }) | None => continue,
            };
            self.troubles.push(self.trouble(&kernel.place, message, is_missing));
        }
        let unlisted = unlisted.first().map(|why| format!(", not disassembled since {why}")).unwrap_or_default();
        let count = counted(self.kernels.len(), "kernel");
        Ok((format!("{count} written to {}{unlisted}", self.folder.display()), self.troubles))
    }
}
