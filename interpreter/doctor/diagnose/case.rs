//! The failures in a body of evidence, each of which needs its explanation.

use gpuspec_backends::{Backend, DeviceId, Vendor};

use crate::doctor::evidence::{Device, Evidence, Rung, RungOutcome, Runtime, Step, libraries_of, vendor_of};
use crate::doctor::machine::Machine;

pub(crate) struct Case<'a> {
    pub evidence: &'a Evidence,
    pub backend: Backend,
    /// None where the runtime gave no GPU.
    pub device: Option<&'a Device>,
    pub step: &'a Step,
}

impl<'a> Case<'a> {
    pub(super) fn all(evidence: &'a Evidence) -> Vec<Case<'a>> {
        let mut cases = Vec::new();
        for runtime in &evidence.runtimes {
            let case = |device, step| Case { evidence, backend: runtime.backend, device, step };
            let of_runtime = runtime.steps.iter().filter(|step| runtime_fails(evidence, runtime, step));
            cases.extend(of_runtime.map(|step| case(None, step)));
            for device in &runtime.devices {
                let failures = device.steps.iter().filter(|step| step.outcome.is_failure());
                cases.extend(failures.map(|step| case(Some(device), step)));
            }
        }
        cases
    }

    pub(super) fn machine(&self) -> &'a Machine {
        &self.evidence.machine
    }

    pub(super) fn subject(&self) -> String {
        self.device.map_or(self.backend.to_string(), |device| format!("{}:{}", self.backend, device.index))
    }

    /// The failure came before any work on a device.
    pub(super) fn at_start(&self) -> bool {
        self.step.rung <= Rung::Open
    }

    /// The runtime started, or could have, and saw no GPU.
    pub(super) fn found_no_gpu(&self) -> bool {
        self.step.rung == Rung::RuntimeStart && !matches!(self.step.outcome, RungOutcome::Hung | RungOutcome::Crashed)
    }

    /// The vendors whose GPUs this failure may be about.
    pub(super) fn vendors(&self) -> Vec<Vendor> {
        let present = [Vendor::Nvidia, Vendor::Amd, Vendor::Intel].into_iter();
        let present = present.filter(|&vendor| self.machine().has_gpu(vendor));
        present.filter(|&vendor| vendor_of(self.backend).is_none_or(|own| own == vendor)).collect()
    }

    /// Whether the error, or what was printed with it, has one of these.
    pub(super) fn says(&self, phrases: &[&str]) -> bool {
        let text = format!("{}\n{}", self.step.detail, self.step.output).to_lowercase();
        phrases.iter().any(|phrase| text.contains(&phrase.to_lowercase()))
    }

    /// The failure itself, as the first line of a finding's evidence.
    pub(super) fn symptom(&self) -> String {
        symptom(self.step)
    }
}

pub(super) fn symptom(step: &Step) -> String {
    let verb = match step.outcome {
        RungOutcome::Passed => return format!("{} found no GPU", step.rung.name()),
        RungOutcome::Absent => "found no GPU",
        RungOutcome::Failed => "failed",
        RungOutcome::Wrong => "gave a wrong result",
        RungOutcome::Hung => "hung",
        RungOutcome::Crashed => "crashed",
    };
    format!("{} {verb}: {}", step.rung.name(), step.detail.lines().next().unwrap_or_default())
}

fn runtime_fails(evidence: &Evidence, runtime: &Runtime, step: &Step) -> bool {
    let gave_no_gpu = !runtime.devices.iter().any(|device| device.counts_as_gpu(runtime.backend));
    match step.outcome {
        RungOutcome::Passed | RungOutcome::Absent => gave_no_gpu && owes_a_gpu(evidence, runtime.backend),
        // A toolkit's stub compiler crashes as it loads. If the runtime is absent too, that matters only where the
        // machine has a GPU for this backend.
        _ if step.rung == Rung::Libraries && runtime.steps.iter().any(|later| later.outcome == RungOutcome::Absent) => {
            owes_a_gpu(evidence, runtime.backend)
        }
        _ => true,
    }
}

/// Whether the machine has a GPU that this backend is meant to drive.
fn owes_a_gpu(evidence: &Evidence, backend: Backend) -> bool {
    let machine = &evidence.machine;
    let other_works =
        |(id, device): (DeviceId, &Device)| id.backend != backend && vendor_of(id.backend).is_some() && device.works();
    match vendor_of(backend) {
        // Many processors have a built-in Radeon that nobody means to compute on.
        // So a missing ROCm is no fault when another vendor's GPU works.
        Some(Vendor::Amd) if evidence.lacks(libraries_of(backend)[0]) && evidence.all_devices().any(other_works) => {
            false
        }
        Some(vendor) => machine.has_gpu(vendor),
        None => {
            let is_the_only_way = !machine.has_gpu(Vendor::Nvidia)
                && !machine.has_gpu(Vendor::Amd)
                && !evidence.all_devices().any(other_works);
            let was_named = evidence.asked.as_deref().is_some_and(|asked| asked.starts_with(backend.name()));
            !machine.hardware.gpus.is_empty() && (is_the_only_way || was_named)
        }
    }
}
