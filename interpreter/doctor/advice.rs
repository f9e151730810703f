//! Doctor's advice for an error that a check met.

use std::sync::LazyLock;

use gpuspec_backends::{Backend, DeviceInfo};

use super::collect::{self, Root};
use super::diagnose::{Case, explain_error};
use super::evidence::{Device, Evidence, Rung, RungOutcome, Step, vendor_of};
use super::machine::{Machine, vendor_name};
use crate::run::Advisor;

pub(crate) const ADVISOR: Advisor = Advisor { explain: advice, expected_gpu };

/// Evidence about this machine, collected on first use. It leaves out the device nodes, since opening one can hang.
static HERE: LazyLock<Evidence> = LazyLock::new(|| {
    let (root, environment) = (Root::real(), collect::environment());
    let machine = Machine {
        system: collect::system(&root, &environment),
        hardware: collect::hardware(&root),
        drivers: collect::kernel_drivers(&root),
        nodes: Vec::new(),
        software: collect::software(&root, &environment),
        variables: collect::gpu_variables(&environment),
    };
    Evidence { machine, ..Evidence::default() }
});

fn expected_gpu(backend: Backend) -> Option<&'static str> {
    vendor_of(backend).filter(|vendor| collect::gpus_present().contains(vendor)).map(vendor_name)
}

/// The cause and the fix, if `message` holds a known driver error. It loads no driver.
fn advice(message: &str, device: &DeviceInfo) -> Option<String> {
    let (backend, device) = (device.id.backend, Device::from(device));
    // Inspect the machine only if the message alone matches a known error. A memory fault is the exception: it has many
    // causes, so it can be recognised only from the machine's firmware version.
    let worth_a_look = message.contains("Memory access fault by GPU")
        || advice_from(&Evidence::default(), message, backend, &device).is_some();
    worth_a_look.then(|| advice_from(&HERE, message, backend, &device)).flatten()
}

pub(super) fn advice_from(evidence: &Evidence, message: &str, backend: Backend, device: &Device) -> Option<String> {
    let step = Step::new(Rung::Smoke, RungOutcome::Failed, message);
    let finding = explain_error(&Case { evidence, backend, device: Some(device), step: &step })?;
    let closing = "`gpuspec doctor` shows the evidence.".to_owned();
    Some([finding.cause].into_iter().chain(finding.fixes).chain([closing]).collect::<Vec<_>>().join("\n"))
}
