//! Finds the errors that need no device, by planning each trial for imagined ones that reach its guarded branches.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use gpuspec_backends::{DeviceInfo, Vendor};

use super::planner::{Planned, Planner, Settings};
use crate::execute;
use crate::spec::Problem;
use crate::suite::Trial;
use crate::target::{Guard, Table};

/// More than are ever shown; looking further would only delay them.
const ENOUGH_ERRORS: usize = 50;

#[derive(Default)]
pub(crate) struct Validation {
    pub errors: Vec<Problem>,
    /// Errors on every imagined device, which may yet come from a value or a guard that differs on a real one.
    pub likely_errors: Vec<Problem>,
    pub warnings: Vec<Problem>,
}

pub(crate) fn validate(trials: &[Trial], settings: &Arc<Settings>) -> Validation {
    // Under `--bench` more checks have something to observe, so more of them are planned to the end.
    let settings = Arc::new(Settings { bench: true, ..Settings::clone(settings) });
    let mut witnesses = Witnesses { settings, planners: Vec::new(), by_words: HashMap::new() };
    let mut validation = Validation::default();
    let mut wrong_checks = HashSet::new();
    for trial in trials {
        if wrong_checks.contains(&Arc::as_ptr(&trial.check)) {
            continue;
        }
        match witnesses.first_error(trial) {
            Some((problem, true)) => validation.errors.push(problem),
            Some((problem, false)) => validation.likely_errors.push(problem),
            None => continue,
        }
        wrong_checks.insert(Arc::as_ptr(&trial.check));
        if validation.errors.len() == ENOUGH_ERRORS {
            break;
        }
    }
    validation.warnings = witnesses.planners.into_iter().flat_map(|planner| planner.warnings).collect();
    validation
}

struct Witnesses {
    settings: Arc<Settings>,
    planners: Vec<Planner>,
    /// By a table's address and the words asked. The planners keep the tables alive.
    by_words: HashMap<(*const Table, BTreeSet<String>), Vec<usize>>,
}

impl Witnesses {
    /// With whether it is certain.
    fn first_error(&mut self, trial: &Trial) -> Option<(Problem, bool)> {
        let mut waiting = self.of(&Table::builtin(), &BTreeSet::new());
        let mut asked: BTreeSet<usize> = waiting.iter().copied().collect();
        let (mut doubtful, mut runs_somewhere, mut words) = (None, false, BTreeSet::new());
        while let Some(index) = waiting.pop() {
            let planner = &mut self.planners[index];
            match planner.plan(trial) {
                Planned::Wrong { problem, is_certain: true } => return Some((problem, true)),
                Planned::Wrong { problem, .. } => doubtful = doubtful.or(Some(problem)),
                Planned::Skip(_) => {}
                Planned::Run(prepared) => match execute::rehearse(&prepared) {
                    Err(problem) if !planner.used_device_values => return Some((problem, true)),
                    Err(problem) => doubtful = doubtful.or(Some(problem)),
                    Ok(()) => runs_somewhere = true,
                },
            }
            if !planner.words.is_subset(&words) {
                words.append(&mut planner.words);
                let table = planner.table(trial);
                waiting.extend(self.of(&table, &words).into_iter().rev().filter(|&index| asked.insert(index)));
            }
        }
        doubtful.filter(|_| !runs_somewhere).map(|problem| (problem, false))
    }

    /// One planner for each way in which a device can answer these words.
    fn of(&mut self, table: &Arc<Table>, words: &BTreeSet<String>) -> Vec<usize> {
        let find = || {
            let mut answers = HashSet::new();
            let answer = |word: &String, device: &DeviceInfo| match table.guard(word, device) {
                Guard::Known(holds) | Guard::NewTarget(holds) => Some(holds),
                _ => None,
            };
            let distinct = candidates(table, words)
                .filter(|device| answers.insert(words.iter().map(|word| answer(word, device)).collect::<Vec<_>>()));
            let planner = |device: DeviceInfo| {
                self.planners.iter().position(|planner| planner.device == device).unwrap_or_else(|| {
                    self.planners.push(Planner::new(device, self.settings.clone()));
                    self.planners.len() - 1
                })
            };
            distinct.take(if words.is_empty() { 1 } else { usize::MAX }).map(planner).collect()
        };
        self.by_words.entry((Arc::as_ptr(table), words.clone())).or_insert_with(find).clone()
    }
}

/// Chips that can do much come first, so that few steps are skipped on them.
fn candidates<'a>(table: &'a Table, words: &'a BTreeSet<String>) -> impl Iterator<Item = DeviceInfo> + 'a {
    let imagine = |name: &str| table.imagine(name).ok();
    let usual = ["cpu", "sm_90", "gfx942", "gfx1201", "vulkan"].into_iter().filter_map(imagine);
    let adapters = [Vendor::Nvidia, Vendor::Amd, Vendor::Intel]
        .into_iter()
        .filter_map(move |vendor| Some(DeviceInfo { vendor, ..imagine("vulkan")? }));
    let software = imagine("vulkan").map(|device| DeviceInfo { hardware: false, ..device });
    let chips = table.names().filter_map(imagine);
    (usual.chain(adapters).chain(software).chain(chips).chain(words.iter().flat_map(|word| table.witnesses(word))))
        // Steps that the chip would skip are still to be validated.
        .map(|device| DeviceInfo { no_kernels: None, ..device })
}
