//! `run --save`: a folder for each failure.

use std::collections::HashSet;
use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::{fs, io};

use super::array_files::ArrayFiles;
use super::kernels::{PlanKernels, compiled};
use super::names::variants;
use super::program::Program;
use super::spec_copy::SpecCopy;
use crate::doctor::{environment, gpu_variables};
use crate::execute::Arrays;
use crate::report::text::{self, command, counted, escape_controls};
use crate::run::{Failed, Shared};
use crate::spec::Location;

pub(crate) struct Saver {
    folder: PathBuf,
    /// The trials that have a folder, each with its device. One that fails in many rounds is saved once.
    seen: Mutex<HashSet<(String, String)>>,
    /// How each failure's saving went.
    saved: Mutex<Vec<Result<(), String>>>,
}

impl Saver {
    /// Makes the folder, and has the runners tell it of their failures.
    pub fn attach(folder: PathBuf, shared: &mut Shared) -> Result<Arc<Saver>, String> {
        fs::create_dir_all(&folder).map_err(|error| format!("cannot make the folder {}: {error}", folder.display()))?;
        let saver = Arc::new(Saver { folder, seen: Mutex::default(), saved: Mutex::default() });
        let hearer = saver.clone();
        shared.wants_held = true;
        shared.on_failure = Some(Box::new(move |failed| {
            let trial = (failed.result.name.clone(), failed.result.device.clone());
            if !hearer.seen.lock().unwrap_or_else(PoisonError::into_inner).insert(trial) {
                return;
            }
            let saved = hearer.new_folder(failed).and_then(|folder| save(&folder, failed));
            let saved = saved
                .map_err(|error| format!("cannot save {} in {}: {error}", failed.trial.name, hearer.folder.display()));
            hearer.saved.lock().unwrap_or_else(PoisonError::into_inner).push(saved);
        }));
        Ok(saver)
    }

    /// Says how many were saved, if any were. The error is that of the first that was not.
    pub fn finish(&self, say: impl FnOnce(&str)) -> Result<(), String> {
        let saved = self.saved.lock().unwrap_or_else(PoisonError::into_inner);
        if let count @ 1.. = saved.iter().flatten().count() {
            say(&escape_controls(&format!("saved {} in {}", counted(count, "failure"), self.folder.display())));
        }
        saved.iter().cloned().collect()
    }

    /// What an earlier run has saved stays as it is.
    fn new_folder(&self, Failed { result, .. }: &Failed<'_>) -> io::Result<PathBuf> {
        let folders = variants(&format!("{} {}", result.name, result.device)).map(|name| self.folder.join(name));
        let mut made = folders.map(|folder| fs::create_dir(&folder).map(|()| folder));
        made.find(|made| !made.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::AlreadyExists))
            .expect("they have no end")
    }
}

fn save(folder: &Path, failed: &Failed<'_>) -> io::Result<()> {
    let Failed { trial, prepared, result, step, held, runner } = failed;
    let (device, shared) = (&runner.planner.device, &runner.shared);
    let copy = SpecCopy::of(trial, prepared, device, &runner.planner.settings);
    let spec = copy.write(&folder.join("spec"))?;
    let spec = spec.strip_prefix(folder).unwrap_or(&spec).display().to_string();
    let mut again = [vec!["gpuspec".to_owned(), "run".to_owned(), spec], runner.arguments()].concat();
    // They are written into the copy, which may lack the check that had the name.
    while let Some(at) = again.iter().position(|word| word == "--set") {
        again.drain(at..at + 2);
    }
    let mut contents =
        vec![("spec/".to_owned(), format!("the check, with the files that it names: {}", command(&again)))];
    let lacks =
        |file: &Location| ("-".to_owned(), format!("spec/ lacks {file}: through a link, another file has its place"));
    contents.extend(copy.displaced.iter().map(lacks));

    let arrays = Arrays::of(&prepared.plan, *step, result.kind, held);
    let files = ArrayFiles::write(folder, prepared, *step, &arrays)?;

    let uses_cubecl = prepared.plan.all_steps().any(|step| step.effects().uses_cubecl);
    let kernels = PlanKernels::of(prepared, uses_cubecl.then(|| shared.writers.of(device)).flatten().as_deref());
    kernels.all.iter().for_each(|kernel| shared.compilers.request(&kernel.source));
    let compilations = Vec::from_iter(kernels.all.iter().map(|it| it.compile(&shared.compilers).unwrap_or_default()));
    let compiled = Vec::from_iter(compilations.iter().map(compiled));
    let from = |start: &'static str| {
        let copy = &copy;
        move |path: &Path| copy.path_to(path, Path::new(start)).display().to_string()
    };
    let mut unlisted = None;
    for (kernel, compiled) in kernels.all.iter().zip(&compiled) {
        unlisted = unlisted.or(kernel.write(&folder.join("kernels"), *compiled, &from("../spec"))?.err());
    }
    let unlisted = unlisted.map(|why| format!("; not disassembled, since {why}")).unwrap_or_default();
    contents
        .extend((!compiled.is_empty()).then(|| ("kernels/".to_owned(), format!("the kernels as compiled{unlisted}"))));

    if device.supports.vendor_api {
        let program = Program { failed, kernels: &kernels, compiled: &compiled, arrays: &arrays, files: &files };
        contents.push(match program.write(&from("spec")) {
            Ok((text, build)) => {
                fs::write(folder.join("main.cu"), text)?;
                ("main.cu".to_owned(), format!("the same steps, for the vendor's compiler alone: {build}"))
            }
            Err(why) => ("-".to_owned(), format!("there is no main.cu, since {why}")),
        });
    }
    contents.extend(files.contents);
    fs::write(folder.join("README.txt"), readme(failed, &contents))
}

fn readme(Failed { result, runner, .. }: &Failed<'_>, contents: &[(String, String)]) -> String {
    let (device, record) = (&runner.planner.device, &runner.record);
    let versions = [
        ("device", record.title()),
        ("driver", record.driver.clone()),
        ("runtime", device.runtime.clone()),
        ("compiler", record.compiler.clone()),
        ("system", sysinfo::System::long_os_version().unwrap_or_default()),
        ("kernel", sysinfo::System::kernel_long_version()),
        ("gpuspec", env!("CARGO_PKG_VERSION").to_owned()),
        ("launched by", result.runtime.clone().unwrap_or_default()),
    ];
    let versions = versions.into_iter().filter(|(_, value)| !value.is_empty()).map(|(name, it)| (name.to_owned(), it));
    let variables = Vec::from_iter(gpu_variables(&environment()));
    let mut text = text::failure(result, record, false) + "\n";
    for (title, rows) in [
        ("Files (lines are numbered as in the original specs)", contents),
        ("Versions", &Vec::from_iter(versions)),
        ("GPU variables that were set", &variables),
    ] {
        _ = writeln!(text, "\n{title}{}", if rows.is_empty() { ": none" } else { "" });
        let width = rows.iter().map(|(name, _)| name.len()).max().unwrap_or(0);
        rows.iter()
            .for_each(|(name, value)| _ = writeln!(text, "{}", escape_controls(&format!("  {name:width$}  {value}"))));
    }
    text
}
