//! The answer in one word.

use super::{Finding, Severity};
use crate::doctor::evidence::Evidence;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Verdict {
    /// A GPU computed the right values, and none failed.
    Healthy,
    Broken,
    /// No GPU was tested.
    NoGpu,
    Interrupted,
}

impl Verdict {
    pub fn of(evidence: &Evidence, findings: &[Finding]) -> Verdict {
        if evidence.interrupted {
            Verdict::Interrupted
        } else if findings.iter().any(|finding| finding.severity == Severity::Fault) {
            Verdict::Broken
        } else if evidence.all_devices().any(|(id, device)| device.counts_as_gpu(id.backend) && device.works()) {
            Verdict::Healthy
        } else {
            Verdict::NoGpu
        }
    }
}
