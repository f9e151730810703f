//! What a report means to the shell.

use std::collections::HashSet;

use super::OnDevice;
use super::model::{ChangeKind, Report, Status};
use super::outliers::Outliers;
use super::text::counted;
use crate::outcome::Kind;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Exit {
    Success,
    Failed,
    Usage,
    NothingTested,
    Internal,
    Interrupted,
}

impl Exit {
    pub fn code(self) -> u8 {
        match self {
            Exit::Success => 0,
            Exit::Failed => 1,
            Exit::Usage => 2,
            Exit::NothingTested => 3,
            Exit::Internal => 4,
            Exit::Interrupted => crate::process::interrupt::EXIT_CODE,
        }
    }
}

impl Report {
    pub fn exit(&self) -> Exit {
        let mut failures = self.results.iter().filter(|result| result.status.is_failure());
        if !self.complete {
            Exit::Interrupted
        } else if failures.clone().any(|result| result.kind == Some(Kind::Spec)) {
            Exit::Usage
        } else if failures.next().is_some() || self.new_skips().is_some() || self.concerns().iter().any(|it| it.fails) {
            Exit::Failed
        } else if !self.untested().is_empty() {
            Exit::NothingTested
        } else {
            Exit::Success
        }
    }

    /// The reasons, other than failed checks and concerns, why the run does not pass. Every format shows these as errors.
    pub(super) fn shortfalls(&self) -> Vec<String> {
        match (self.complete, self.gaps.is_empty()) {
            (false, true) => {
                vec!["incomplete: the run was interrupted, killed or stopped by an error, or is still going".to_owned()]
            }
            (false, false) => self.gaps.iter().map(|gap| format!("incomplete: {gap}")).collect(),
            (true, _) => self.untested().into_iter().chain(self.new_skips()).collect(),
        }
    }

    /// What `--no-new-skips` objects to, if it was given.
    pub fn new_skips(&self) -> Option<String> {
        let changes = self.changes.as_ref().filter(|changes| changes.no_new_skips)?;
        let lost = changes.trials.iter().filter(|change| {
            matches!(change.change, ChangeKind::NewlySkipped | ChangeKind::Missing)
                && change.was.is_some_and(Status::ran)
        });
        let new_devices: HashSet<&String> = changes.new_devices.iter().collect();
        match lost.count() {
            // A run that has fallen back to another device has lost every trial of the baseline's.
            0 if self.devices.iter().all(|device| new_devices.contains(&device.id)) => {
                Some("--no-new-skips: none of the baseline's devices is in this run".to_owned())
            }
            0 => None,
            count => Some(format!("--no-new-skips: {} ran in the baseline, and not now", counted(count, "trial"))),
        }
    }

    fn untested(&self) -> Vec<String> {
        if self.devices.is_empty() {
            return vec!["nothing was tested: no device was opened".to_owned()];
        }
        if self.results.is_empty() {
            // With more shards than trials, some shards get none.
            let spare_shard = self.shard.as_ref().is_some_and(|shard| shard.count > 1);
            if !spare_shard {
                return vec!["nothing was tested: no check was selected".to_owned()];
            }
            // A device gets its name when it starts.
            let unopened = self.devices.iter().filter(|device| device.name.is_empty());
            return unopened.map(|device| format!("nothing was tested on {}: it did not start", device.id)).collect();
        }
        let uncompared = self.outliers.iter().flat_map(Outliers::untested);
        self.by_device().iter().filter_map(OnDevice::untested).chain(uncompared).collect()
    }
}

impl OnDevice<'_> {
    fn untested(&self) -> Option<String> {
        let (device, results) = (self.device, self.results.iter());
        let mut ran = results.clone().filter(|result| result.status.ran());
        let not_run = results.clone().filter(|result| result.status == Status::NotRun).count();
        let why = if not_run > 0 {
            return Some(format!("{not_run} of {} checks did not run on {}", results.count(), device.id));
        } else if results.clone().next().is_none() {
            "it has no results"
        } else if ran.clone().next().is_none() {
            "every check was skipped"
        } else if ran.all(|result| result.host_only) && results.clone().any(|result| !result.host_only) {
            "every check that uses the device was skipped"
        } else {
            return None;
        };
        Some(format!("nothing was tested on {}: {why}", device.id))
    }
}
