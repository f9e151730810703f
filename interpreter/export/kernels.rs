//! Every kernel of a plan, and the files that show one.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;
use std::{fs, io};

use gpuspec_backends::compile::{Standalone, binary_file, disassemble};
use gpuspec_backends::source::{Compiled, Form, Language, Source};
use gpuspec_backends::{DeviceError, KernelWriter, Written};

use super::names::Names;
use crate::plan::Prepared;
use crate::plan::model::{Action, InGraph, StepId};
use crate::process::Interrupted;
use crate::report::model::Place;
use crate::report::text::{command, escape_controls};
use crate::run::compilers::{Compilation, Compilers};
use crate::run::with_work;
use crate::spec::Span;

pub(super) struct Kernel {
    /// No other kernel of the plan has it, and it serves as a file's.
    pub name: String,
    pub source: Arc<Source>,
    /// The first step that needs it.
    pub place: Span,
    /// CubeCL has written it, for a formula or a built-in kernel.
    pub is_generated: bool,
}

pub(super) struct PlanKernels {
    /// The plan's own come first, in their order.
    pub all: Vec<Kernel>,
    /// The launches of each formula and built-in kernel. A tensor's allocation is its buffer, with no guard bytes.
    pub generated: HashMap<StepId, Result<Written, DeviceError>>,
}

impl PlanKernels {
    pub fn of(prepared: &Prepared, writer: Option<&KernelWriter>) -> PlanKernels {
        let (plan, mut names) = (&prepared.plan, Names::default());
        let own = prepared.kernels.iter().enumerate().map(|(index, kernel)| {
            let first = plan.all_steps().find(|step| step.action.kernel() == Some(index));
            let place = first.map_or(&kernel.origin.span, |step| &prepared.places[step.id]).clone();
            Kernel { name: names.fresh(&kernel.name), source: kernel.source.clone(), place, is_generated: false }
        });
        let mut kernels = PlanKernels { all: own.collect(), generated: HashMap::new() };
        for step in plan.all_steps().filter(|step| step.in_graph != Some(InGraph::Replayed) && step.fails.is_none()) {
            // What `on=device` compares is the judge's work, and not the check's.
            let writer = writer.filter(|_| !matches!(step.action, Action::Expect(_)));
            let written = writer.and_then(|it| with_work(plan, &step.action, |work, sizes| it.launches(work, sizes)));
            let Some(written) = written else { continue };
            for launch in written.iter().flat_map(|written| &written.launches) {
                if kernels.index_of(&launch.kernel.source).is_none() {
                    let (name, place) = (names.fresh(&launch.kernel.source.entry), prepared.places[step.id].clone());
                    kernels.all.push(Kernel { name, source: launch.kernel.source.clone(), place, is_generated: true });
                }
            }
            kernels.generated.insert(step.id, written);
        }
        kernels
    }

    pub fn index_of(&self, source: &Source) -> Option<usize> {
        self.all.iter().position(|kernel| *kernel.source == *source)
    }
}

impl Kernel {
    /// `None` for CubeCL's WGSL, which takes its arguments in a way of its own and needs no compiling here.
    pub fn compile(&self, compilers: &Compilers) -> Result<Option<Compilation>, Interrupted> {
        let is_needed = !self.is_generated || self.source.needs_vendors_compiler();
        is_needed.then(|| compilers.get(&self.source)).transpose()
    }

    /// Writes its source, its binary and that one's disassembly, as far as it has them. `to_folder` says how a folder
    /// of headers is reached from there. The inner error is why there is no disassembly.
    pub fn write(
        &self,
        folder: &Path,
        compiled: Option<&Compiled>,
        to_folder: &dyn Fn(&Path) -> String,
    ) -> io::Result<Result<(), String>> {
        let (source, file) = (&*self.source, |extension: &str| folder.join(format!("{}.{extension}", self.name)));
        let step = format!("// {}\n", describe(&self.place));
        fs::create_dir_all(folder)?;
        match (&source.form, source.language) {
            (Form::Prebuilt(_), _) => {}
            (_, Language::Wgsl) => {
                let text = compiled.map_or(&source.bytes[..], |compiled| &compiled.code);
                fs::write(file("wgsl"), [text, b"\n", step.as_bytes()].concat())?
            }
            _ => {
                let standalone = Standalone::of(source);
                let options = escape_controls(&command(&options(&standalone, to_folder)));
                let Standalone { head, body, .. } = standalone;
                // A template is compiled only where something names its instance.
                let instance = if source.entry.contains('<') { entry_pointer(source) + "\n" } else { String::new() };
                fs::write(file("cu"), format!("{step}// Options: {options}\n{head}{body}\n{instance}"))?
            }
        }
        let Some((extension, bytes)) = binary_file(source, compiled) else { return Ok(Ok(())) };
        fs::write(file(extension), bytes).map(|()| disassemble(&file(extension)))
    }
}

pub(super) fn entry_pointer(source: &Source) -> String {
    format!("const void* gpuspec_entry = (const void*)&{};", source.entry)
}

pub(super) fn compiled(compilation: &Option<Compilation>) -> Option<&Compiled> {
    if let Some(Compilation::Done { kernel, .. }) = compilation { Some(kernel) } else { None }
}

/// All that nvcc or hipcc must be told. A kernel with no headers of its own needs no folders.
pub(super) fn options(standalone: &Standalone, to_folder: &dyn Fn(&Path) -> String) -> Vec<String> {
    let has_headers = !standalone.own_headers().is_empty();
    let folders = standalone.folders.iter().filter(|_| has_headers);
    let forced = standalone.forced.iter().flat_map(|header| {
        ["-include".to_owned(), if header.is_absolute() { to_folder(header) } else { header.display().to_string() }]
    });
    standalone.options.iter().cloned().chain(folders.map(|it| format!("-I{}", to_folder(it)))).chain(forced).collect()
}

/// A step's place and its text, as they can stand in a comment of one line.
pub(super) fn describe(place: &Span) -> String {
    let Place { file, line, .. } = Place::of(place);
    // A backslash at its end would carry the comment on.
    let words = place.text().split_whitespace().map(|word| word.trim_end_matches('\\')).filter(|word| !word.is_empty());
    escape_controls(&format!(
        "{}:{line}: {}",
        file.rsplit('/').next().unwrap_or_default(),
        Vec::from_iter(words).join(" ")
    ))
}
