//! Naming devices, and telling which are alike.

use super::model::{DeviceRecord, Report, TrialResult};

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

    /// Whether both are the same model under the same backend. Drivers may differ.
    pub(super) fn is_like(&self, other: &DeviceRecord) -> bool {
        self.model() == other.model()
    }

    fn model(&self) -> (&str, &str, &str, bool) {
        // Mesa puts its compiler's version in the name: `llvmpipe (LLVM 15.0.6, 256 bits)`.
        let name = self.name.split_once(" (LLVM ").map_or(self.name.as_str(), |(name, _)| name);
        (&self.backend, name, &self.arch, self.hardware)
    }
}

impl Report {
    pub fn results_on(&self, device: &DeviceRecord) -> impl Iterator<Item = &TrialResult> + Clone {
        self.results.iter().filter(|result| result.device == device.id)
    }

    /// The runs of a merged report may each have had their own seed.
    pub(super) fn seed_on(&self, device: &DeviceRecord) -> u64 {
        self.runs.iter().find(|run| run.columns.contains(&device.id)).map_or(self.seed, |run| run.seed)
    }
}
