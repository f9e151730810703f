//! Plans trials for one device, working out each file's top level once.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use gpuspec_backends::{DeviceInfo, Runtime};

use super::check;
use super::file::Definitions;
use super::prepared::Prepared;
use super::scope::{DeviceQueries, Scope};
use crate::expr::{Context, Stop, Value};
use crate::spec::{Entry, Location, Node, Problem, SpecFile, Trial};
use crate::target::Table;

/// The values of `--set`.
pub(crate) type Overrides = HashMap<String, Entry>;

/// What a run adds to a spec.
#[derive(Clone, Debug, Default)]
pub(crate) struct Settings {
    pub seed: u64,
    pub overrides: Overrides,
    pub timeout: Option<f64>,
    pub bench: bool,
    /// `None` lets each check choose.
    pub runtime: Option<Runtime>,
    /// What the device has answered, if it was asked. Until then, it is taken to be idle.
    pub free_memory: Option<Option<u64>>,
}

pub(crate) enum Planned {
    Run(Box<Prepared>),
    Skip(String),
    /// `is_certain` is false where the error may come from a value or a guard that differs on another device.
    Wrong {
        problem: Problem,
        is_certain: bool,
    },
}

/// A file's top level, with what it asked of the device.
struct File {
    definitions: Result<Definitions, Stop>,
    words: BTreeSet<String>,
    used_device_values: bool,
    used_free_memory: bool,
}

pub(crate) struct Planner {
    pub device: DeviceInfo,
    pub settings: Arc<Settings>,
    files: HashMap<usize, File>,
    /// What has been met so far that only merits a warning.
    pub warnings: Vec<Problem>,
    /// The guard words that the last trial asked about.
    pub words: BTreeSet<String>,
    /// The last trial read a `device.` field.
    pub used_device_values: bool,
    /// The last trial, or its file, read `device.free_memory`.
    pub used_free_memory: bool,
}

impl Planner {
    pub fn new(device: DeviceInfo, settings: Arc<Settings>) -> Planner {
        Planner {
            device,
            settings,
            files: HashMap::new(),
            warnings: Vec::new(),
            words: BTreeSet::new(),
            used_device_values: false,
            used_free_memory: false,
        }
    }

    /// The table of targets that a trial sees. The trial must have been planned already.
    pub fn table(&self, trial: &Trial) -> Arc<Table> {
        self.files[&trial.file.id].definitions.as_ref().map_or_else(|_| Table::builtin(), |it| it.table().clone())
    }

    pub fn plan(&mut self, trial: &Trial) -> Planned {
        let queries = DeviceQueries::default();
        let file = self.files.entry(trial.file.id).or_insert_with(|| File {
            definitions: Definitions::of(&trial.file, Some(&self.device), &self.settings, &queries),
            words: queries.words.take(),
            used_device_values: queries.device_values.take(),
            used_free_memory: queries.used_free_memory.take(),
        });
        let planned = match &file.definitions {
            Ok(definitions) => check::plan(trial, definitions, &self.device, &self.settings, &queries),
            Err(stop) => {
                queries.device_values.set(file.used_device_values);
                Err(stop.clone())
            }
        };
        self.used_device_values = queries.device_values.get();
        self.used_free_memory = file.used_free_memory || queries.used_free_memory.get();
        self.words = queries.words.take();
        self.words.extend(file.words.iter().cloned());
        for warning in queries.warnings.take() {
            if !self.warnings.iter().rev().take(100).any(|known| known.has_place_of(&warning)) {
                self.warnings.push(warning);
            }
        }
        match planned {
            Ok(prepared) => Planned::Run(Box::new(prepared)),
            Err(Stop::Skip(reason)) => Planned::Skip(reason),
            Err(Stop::NotDeclaredHere(problem)) => Planned::Wrong { problem, is_certain: false },
            Err(Stop::NoSuchName(problem)) => Planned::Wrong { problem, is_certain: true },
            Err(Stop::Wrong(problem)) => Planned::Wrong { problem, is_certain: !self.used_device_values },
        }
    }
}

/// The files that this one includes whatever the device.
pub(crate) fn included_files(file: &SpecFile, settings: &Settings) -> Vec<Arc<Vec<Node>>> {
    Definitions::of(file, None, settings, &DeviceQueries::default())
        .map(|definitions| definitions.included)
        .unwrap_or_default()
}

/// The paths with a `{name}` that a trial uses on a device, each as it is filled in, with the file that holds it.
pub(crate) fn filled_in_paths(trial: &Trial, device: &DeviceInfo, settings: &Settings) -> HashSet<(Location, String)> {
    let queries = DeviceQueries::default();
    if let Ok(definitions) = Definitions::of(&trial.file, Some(device), settings, &queries) {
        check::plan(trial, &definitions, device, settings, &queries).ok();
    }
    queries.paths.take()
}

/// For each entry that is a list, such as `targets('gfx*')`, the names in it. They are worked out without a device, so
/// they are the same on every machine.
pub(crate) fn list_values(
    file: &SpecFile,
    entries: &[&Entry],
    settings: &Settings,
) -> Result<Vec<Option<Vec<String>>>, Problem> {
    let queries = DeviceQueries::default();
    let definitions = match Definitions::of(file, None, settings, &queries) {
        Ok(definitions) => definitions,
        Err(Stop::Skip(_)) => Definitions::default(),
        Err(Stop::Wrong(problem) | Stop::NotDeclaredHere(problem) | Stop::NoSuchName(problem)) => return Err(problem),
    };
    let scope = Scope::new(&definitions, None, settings, &queries);
    let names = |entry: &&Entry| match scope.resolver(entry, Context::Single).value() {
        Ok(Value::List(values)) => Some(values.iter().filter_map(Value::as_text).map(str::to_owned).collect()),
        _ => None,
    };
    Ok(entries.iter().map(names).collect())
}
