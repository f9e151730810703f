//! Naming devices, and telling which are alike.

use std::collections::HashMap;

use super::model::{DeviceRecord, Report, TrialResult};

pub(super) type Model = (String, String, String, bool);

impl DeviceRecord {
    /// As `cuda:0 NVIDIA H200, sm_90`.
    pub fn title(&self) -> String {
        let mut title = format!("{} {}", self.id, self.name).trim_end().to_owned();
        if !self.arch.is_empty() {
            title += &format!(", {}", self.arch);
        }
        title
    }

    /// Whether it is known to be no GPU. A device that did not start has no name, and nothing is known of it.
    pub(super) fn is_software(&self) -> bool {
        !self.hardware && !self.name.is_empty()
    }

    /// Its id on its own machine, without what a merge added.
    pub(super) fn local_id(&self) -> &str {
        self.id.split_once('@').map_or(&self.id, |(id, _)| id)
    }

    /// Equal for the same model under the same backend. Drivers may differ.
    pub(super) fn model(&self) -> Model {
        // Mesa puts its compiler's version in the name: `llvmpipe (LLVM 15.0.6, 256 bits)`.
        let name = self.name.split_once(" (LLVM ").map_or(self.name.as_str(), |(name, _)| name);
        (self.backend.clone(), name.to_owned(), self.arch.clone(), self.hardware)
    }
}

/// One device's share of a report.
pub(crate) struct OnDevice<'a> {
    pub device: &'a DeviceRecord,
    pub results: Vec<&'a TrialResult>,
    /// The runs of a merged report may each have had their own.
    pub seed: u64,
}

impl Report {
    /// In the order of its devices.
    pub fn by_device<'a>(&'a self) -> Vec<OnDevice<'a>> {
        let mut results: HashMap<&str, Vec<&TrialResult>> = HashMap::new();
        self.results.iter().for_each(|result| results.entry(&result.device).or_default().push(result));
        let seeds = self.runs.iter().rev().flat_map(|run| run.columns.iter().map(|id| (id, run.seed)));
        let seeds: HashMap<&String, u64> = seeds.collect();
        let share = |device @ DeviceRecord { id, .. }: &'a DeviceRecord| {
            let (results, seed) = (results.remove(id.as_str()), seeds.get(id).copied());
            OnDevice { device, results: results.unwrap_or_default(), seed: seed.unwrap_or(self.seed) }
        };
        self.devices.iter().map(share).collect()
    }
}
