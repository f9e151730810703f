//! The rungs below a runtime's start, as read from the evidence.
//!
//! They are shown for information and never count as failures, because a sandbox can hide the bus and the kernel module
//! while the runtime still works.

use gpuspec_backends::{Backend, Vendor};

use super::evidence::{Evidence, Rung, RungOutcome, Step, libraries_of, vendor_of};
use super::machine::{Access, Gpu, Machine, Node, vendor_name};

pub(super) fn machine_rungs(machine: &Machine, backend: Backend) -> Vec<Step> {
    let vendor = vendor_of(backend);
    let gpus: Vec<_> = machine.hardware.gpus.iter().filter(|gpu| vendor.is_none_or(|own| own == gpu.vendor)).collect();
    if gpus.is_empty() {
        let whose = vendor.map(|vendor| format!("{} ", vendor_name(vendor))).unwrap_or_default();
        return vec![Step::new(Rung::Hardware, RungOutcome::Absent, format!("no {whose}GPU seen"))];
    }
    vec![hardware(&gpus), kernel_driver(machine, &gpus), device_nodes(&nodes_of(machine, backend))]
}

fn found(rung: Rung, facts: Vec<String>, otherwise: &str) -> Step {
    match facts.is_empty() {
        true => Step::new(rung, RungOutcome::Absent, otherwise),
        false => Step::new(rung, RungOutcome::Passed, facts.join(", ")),
    }
}

fn hardware(gpus: &[&Gpu]) -> Step {
    let describe = |gpu: &&Gpu| match &gpu.pci_id {
        Some(id) => format!("{} [{id}] at {}", vendor_name(gpu.vendor), gpu.place),
        None => format!("{} at {}", vendor_name(gpu.vendor), gpu.place),
    };
    Step::new(Rung::Hardware, RungOutcome::Passed, gpus.iter().map(describe).collect::<Vec<_>>().join("\n"))
}

fn kernel_driver(machine: &Machine, gpus: &[&Gpu]) -> Step {
    let drivers = &machine.drivers;
    let describe = |gpu: &&Gpu| {
        let chip = drivers.amd_chips.iter().find(|chip| chip.pci == gpu.place || !gpu.is_on_the_bus());
        match (gpu.vendor, gpu.driver.as_deref(), &drivers.nvidia, chip) {
            (Vendor::Nvidia, Some("nvidia"), Some(version), _) => Some(format!("nvidia {version}")),
            (Vendor::Nvidia, None, Some(version), _) if !gpu.is_on_the_bus() => Some(format!("nvidia {version}")),
            (Vendor::Amd, _, _, Some(chip)) => Some(format!("amdgpu ({})", chip.arch)),
            (_, driver, ..) => driver.map(str::to_owned),
        }
    };
    let mut names: Vec<_> = gpus.iter().filter_map(describe).collect();
    names.dedup();
    found(Rung::KernelDriver, names, "none seen")
}

fn device_nodes(nodes: &[&Node]) -> Step {
    let (open, closed): (Vec<&Node>, Vec<&Node>) = nodes.iter().partition(|node| node.access == Access::Opens);
    let mut step = found(Rung::DeviceNodes, open.iter().map(|node| node.path.clone()).collect(), "none opens");
    for node in &closed {
        step.outcome = RungOutcome::Absent;
        step.detail += &format!("\n{}: {}", node.path, node.error);
    }
    step
}

/// The nodes through which a backend reaches its GPUs.
pub(super) fn nodes_of(machine: &Machine, backend: Backend) -> Vec<&Node> {
    let is_used = |node: &&Node| match backend {
        _ if node.path == "/dev/dxg" => true,
        Backend::Cuda => node.vendor == Some(Vendor::Nvidia) && !node.is_render_node(),
        Backend::Hip => node.vendor == Some(Vendor::Amd),
        _ => node.vendor.is_some() && node.path != "/dev/kfd" && node.path != "/dev/nvidia-uvm",
    };
    machine.nodes.iter().filter(is_used).collect()
}

pub(super) fn libraries(evidence: &Evidence, backend: Backend) -> Option<Step> {
    let names = libraries_of(backend);
    let lines = names.iter().filter_map(|&name| {
        let library = evidence.libraries.get(name)?;
        let version = library.version.as_ref().map(|version| format!(" {version}")).unwrap_or_default();
        Some(match &library.path {
            Some(path) => format!("{name}{version}: {path}"),
            None if evidence.machine.copies(name).is_empty() => format!("{name}: not found"),
            None => format!("{name}: {}", library.error.as_deref().unwrap_or("does not load")),
        })
    });
    let detail = lines.collect::<Vec<_>>().join("\n");
    // A BLAS is not needed to compute.
    let outcome =
        if names.iter().take(2).any(|name| evidence.lacks(name)) { RungOutcome::Absent } else { RungOutcome::Passed };
    (!detail.is_empty()).then(|| Step::new(Rung::Libraries, outcome, detail))
}
