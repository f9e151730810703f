//! Finds the errors in specs before any device is opened.
//!
//! Each trial is planned for a few synthetic devices, chosen so that between them they take every guarded branch, and
//! each plan gets a dry run on the host.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use gpuspec_backends::{DeviceInfo, Vendor};

use crate::execute;
use crate::plan::{ENOUGH_ERRORS, Planned, Planner, Settings, Tell, plan_each};
use crate::spec::{Problem, Severity, Trial};
use crate::suite::Suite;
use crate::target::{Guard, Table};

/// What to do about an error that every synthetic device has, and that a real one might not have.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum LikelyErrors {
    /// Say nothing: the trial will be planned for a real device next, and that decides.
    LeaveToDevice,
    Refuse,
}

enum Error {
    Certain(Problem),
    /// It depends on a `device.` value or a guard, which may differ on a real device.
    Likely(Problem),
}

/// Gives the warnings, or all problems if any is an error. With `strict`, warnings are errors.
pub(crate) fn validate(
    suite: &Suite,
    settings: &Settings,
    strict: bool,
    likely: LikelyErrors,
    tell: &Tell<'_>,
) -> Result<Vec<Problem>, Vec<Problem>> {
    let (mut errors, mut likely_errors, mut warnings) = (Vec::new(), Vec::new(), Vec::new());
    let mut wrong_checks = HashSet::new();
    for Found { trial, error, warnings: own } in try_all(&suite.chosen, settings, tell) {
        warnings.extend(own);
        match error.filter(|_| errors.len() < ENOUGH_ERRORS && wrong_checks.insert(Arc::as_ptr(&trial.check))) {
            Some(Error::Certain(problem)) => errors.push(problem),
            Some(Error::Likely(problem)) => likely_errors.extend((likely == LikelyErrors::Refuse).then_some(problem)),
            None => {}
        }
    }
    let warnings = warnings
        .into_iter()
        .map(|warning| if strict { Problem { severity: Severity::Error, ..warning } } else { warning });
    let problems: Vec<_> = suite.unread.iter().cloned().chain(errors).chain(likely_errors).chain(warnings).collect();
    if problems.iter().any(|problem| problem.severity == Severity::Error) { Err(problems) } else { Ok(problems) }
}

struct Found<'a> {
    trial: &'a Trial,
    error: Option<Error>,
    /// Those that its thread had not met before.
    warnings: Vec<Problem>,
}

/// Leaves out the trials of a check that is known to be wrong.
fn try_all<'a>(trials: &'a [Trial], settings: &Settings, tell: &Tell<'_>) -> impl Iterator<Item = Found<'a>> {
    let found = plan_each(trials, tell, || {
        let (mut devices, mut wrong_checks, mut errors) = (SampleDevices::new(settings), HashSet::new(), 0);
        move |trial: &'a Trial| {
            (errors < ENOUGH_ERRORS && !wrong_checks.contains(&Arc::as_ptr(&trial.check))).then(|| {
                let error = devices.first_error(trial);
                wrong_checks.extend(error.as_ref().map(|_| Arc::as_ptr(&trial.check)));
                errors += usize::from(matches!(error, Some(Error::Certain(_))));
                Found { trial, error, warnings: devices.new_warnings() }
            })
        }
    });
    found.into_iter().flatten()
}

/// Has every file read that these trials name on any device. Their errors are left to [`validate`].
pub(crate) fn read_named_files(trials: &[Trial], settings: &Settings) {
    let mut devices = SampleDevices::new(settings);
    trials.iter().for_each(|trial| drop(devices.first_error(trial)));
}

/// A planner for each synthetic device that has been needed so far.
struct SampleDevices {
    settings: Arc<Settings>,
    planners: Vec<Planner>,
    /// How many of each one's warnings have been passed on.
    warnings_seen: HashMap<usize, usize>,
    /// By a table's address and the words asked. The planners keep the tables alive.
    by_words: HashMap<(*const Table, BTreeSet<String>), Vec<usize>>,
}

impl SampleDevices {
    fn new(settings: &Settings) -> SampleDevices {
        // Under `--bench` more checks have something to observe, so more of them are planned to the end.
        let settings = Arc::new(Settings { bench: true, ..settings.clone() });
        SampleDevices { settings, planners: Vec::new(), warnings_seen: HashMap::new(), by_words: HashMap::new() }
    }

    fn new_warnings(&mut self) -> Vec<Problem> {
        let new = self.planners.iter().enumerate().flat_map(|(index, planner)| {
            &planner.warnings[self.warnings_seen.insert(index, planner.warnings.len()).unwrap_or(0)..]
        });
        new.cloned().collect()
    }

    fn first_error(&mut self, trial: &Trial) -> Option<Error> {
        let mut waiting = self.of(&Table::builtin(), &BTreeSet::new());
        let mut asked: BTreeSet<usize> = waiting.iter().copied().collect();
        let (mut likely, mut runs_somewhere, mut words) = (None, false, BTreeSet::new());
        while let Some(index) = waiting.pop() {
            let planner = &mut self.planners[index];
            match planner.plan(trial) {
                Planned::Wrong { problem, is_certain: true } => return Some(Error::Certain(problem)),
                Planned::Wrong { problem, .. } => likely = likely.or(Some(problem)),
                Planned::Skip(_) => {}
                Planned::Run(prepared) => match execute::dry_run(&prepared) {
                    Err(problem) if !planner.used_device_values => return Some(Error::Certain(problem)),
                    Err(problem) => likely = likely.or(Some(problem)),
                    // A guard word in the condition may make it read the device elsewhere.
                    Ok(()) => match execute::vacuous_check(&prepared) {
                        Some(problem) if planner.words.is_empty() && !planner.used_device_values => {
                            return Some(Error::Certain(problem));
                        }
                        Some(problem) => likely = likely.or(Some(problem)),
                        None => runs_somewhere = true,
                    },
                },
            }
            if !planner.words.is_subset(&words) {
                words.append(&mut planner.words);
                let table = planner.table(trial);
                waiting.extend(self.of(&table, &words).into_iter().rev().filter(|&index| asked.insert(index)));
            }
        }
        likely.filter(|_| !runs_somewhere).map(Error::Likely)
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
    let synthetic_device = |name: &str| table.synthetic_device(name).ok();
    let usual = ["cpu", "sm_90", "gfx942", "gfx1201", "vulkan"].into_iter().filter_map(synthetic_device);
    let adapters = [Vendor::Nvidia, Vendor::Amd, Vendor::Intel]
        .into_iter()
        .filter_map(move |vendor| Some(DeviceInfo { vendor, ..synthetic_device("vulkan")? }));
    let software = synthetic_device("vulkan").map(|device| DeviceInfo { hardware: false, ..device });
    let chips = table.names().filter_map(synthetic_device);
    usual.chain(adapters).chain(software).chain(chips).chain(words.iter().flat_map(|word| table.sample_devices(word)))
}
