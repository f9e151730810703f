//! The variables that hide devices.

use gpuspec_backends::{Backend, Vendor};

use super::finding::setting;
use super::{Case, Finding};
use crate::doctor::evidence::{Evidence, vendor_of};
use crate::doctor::machine::{Access, Machine};

const CUDA: &str = "CUDA_VISIBLE_DEVICES";
const HIP: &str = "HIP_VISIBLE_DEVICES";
const ROCR: &str = "ROCR_VISIBLE_DEVICES";
const ORDINAL: &str = "GPU_DEVICE_ORDINAL";

pub(super) fn hide_the_gpu(case: &Case) -> Option<Finding> {
    let machine = case.machine();
    let names: &[&str] = match case.backend {
        _ if !case.found_no_gpu() => &[],
        Backend::Cuda => &[CUDA],
        Backend::Hip => &[ROCR, hip_mask(machine), ORDINAL],
        _ => &[],
    };
    let count = gpu_count(machine, if case.backend == Backend::Cuda { Vendor::Nvidia } else { Vendor::Amd });
    let stack = || stacked(machine).filter(|_| names.contains(&ROCR));
    // A UUID cannot be checked from here, so it is blamed only when the runtime says that it sees nothing.
    let unmatched = || {
        let (name, value) = names.iter().find_map(|&name| Some((name, machine.variable(name)?)))?;
        let sees_nothing = is_uuid(value) && case.says(&["NO_DEVICE", "NoDevice"]);
        sees_nothing.then(|| hiding(name, value, "names no GPU of this machine"))
    };
    names.iter().find_map(|name| hides_all(machine, name, count)).or_else(stack).or_else(unmatched)
}

pub(super) fn suspicions(evidence: &Evidence) -> Vec<Finding> {
    let machine = &evidence.machine;
    let (nvidia, amd) = (gpu_count(machine, Vendor::Nvidia), gpu_count(machine, Vendor::Amd));
    // A partitioned GPU gives more devices than the bus shows.
    // So a mask is checked against the bus's count only when the runtime lists no devices.
    let unless_seen = |count: Option<usize>, backend| count.filter(|_| evidence.devices(backend).is_empty());
    let (nvidia, amd) = (unless_seen(nvidia, Backend::Cuda), unless_seen(amd, Backend::Hip));
    let masks = [(CUDA, nvidia), (ROCR, amd), (HIP, amd), (ORDINAL, amd)].into_iter();
    let each = masks.filter_map(|(name, count)| hides_all(machine, name, count).or_else(|| cut_short(machine, name)));
    each.chain(stacked(machine)).collect()
}

/// A GPU that its runtime leaves out, with no mask, container or scheduler to account for it.
pub(super) fn unlisted_gpus(evidence: &Evidence) -> Vec<Finding> {
    let machine = &evidence.machine;
    let masked = [CUDA, HIP, ROCR, ORDINAL].iter().any(|name| machine.variable(name).is_some());
    let fenced = machine.system.container.is_some() || machine.nodes.iter().any(|node| node.access == Access::Blocked);
    let unlisted =
        |backend| {
            let listed: Vec<_> = evidence.devices(backend).iter().filter_map(|device| device.pci.as_deref()).collect();
            let on_the_bus: Vec<_> =
                machine.gpus(vendor_of(backend)?).filter(|gpu| gpu.driver.as_deref() != Some("vfio-pci")).collect();
            let left_out = on_the_bus.iter().filter(|gpu| !listed.contains(&gpu.place.as_str()));
            (!masked && !fenced && (1..on_the_bus.len()).contains(&listed.len())).then(|| {
                Finding::new("gpu-not-listed", format!("The {backend} runtime leaves out a GPU that the bus has."))
.seen_all(left_out.map(|gpu| format!("{} is not among its devices", gpu.place)))
.fix("Look for that address in `sudo dmesg`: the GPU has failed to start, or is too old for the driver.")
            })
        };
    Backend::ALL.into_iter().filter_map(unlisted).collect()
}

/// HIP obeys CUDA's variable when its own is not set.
fn hip_mask(machine: &Machine) -> &'static str {
    if machine.variable(HIP).is_some() { HIP } else { CUDA }
}

fn gpu_count(machine: &Machine, vendor: Vendor) -> Option<usize> {
    let partitions = if vendor == Vendor::Amd { machine.drivers.amd_chips.len() } else { 0 };
    Some(machine.gpus(vendor).count().max(partitions)).filter(|&count| count > 0)
}

fn is_uuid(entry: &str) -> bool {
    entry.starts_with("GPU-") || entry.starts_with("MIG-")
}

fn index(entry: &str) -> Option<usize> {
    entry.trim().parse().ok()
}

fn is_valid(entry: &str) -> bool {
    index(entry).is_some() || is_uuid(entry.trim())
}

/// Finds a mask that hides every GPU.
/// A runtime stops reading a mask at its first bad entry, so all are hidden when the very first entry is bad.
fn hides_all(machine: &Machine, name: &str, count: Option<usize>) -> Option<Finding> {
    let value = machine.variable(name)?;
    let first = value.split(',').next().unwrap_or_default();
    let reason = match (index(first), count) {
        _ if value.trim().is_empty() => "is set but empty".to_owned(),
        _ if !is_valid(first) => "starts with neither an index nor a UUID".to_owned(),
        (Some(index), Some(count)) if index >= count => format!("starts at {index}, past the last GPU ({})", count - 1),
        _ => return None,
    };
    Some(hiding(name, value, &reason))
}

fn hiding(name: &str, value: &str, reason: &str) -> Finding {
    Finding::new("mask-hides-all", format!("{name} {reason}, which hides every GPU."))
        .seen(setting(name, value))
        .fix(format!("Run `unset {name}`, or list the GPUs that you want, from 0."))
        .fix("If a scheduler set it, the job was given no GPU: ask for one.")
}

fn cut_short(machine: &Machine, name: &str) -> Option<Finding> {
    let value = machine.variable(name)?;
    let bad = value.trim_end_matches(',').split(',').find(|entry| !is_valid(entry))?;
    Some(
        Finding::new("mask-malformed", format!("{name} is read only as far as \"{bad}\"; GPUs after that are hidden."))
            .seen(setting(name, value))
            .fix("List indices or UUIDs, with a comma between them."),
    )
}

fn stacked(machine: &Machine) -> Option<Finding> {
    let name = hip_mask(machine);
    let (lower, upper) = (machine.variable(ROCR)?, machine.variable(name)?);
    let left = lower.split(',').take_while(|entry| is_valid(entry)).count();
    let beyond = upper.split(',').filter_map(index).find(|&index| left > 0 && index >= left)?;
    Some(
        Finding::new("masks-stack", format!("Two masks stack: {name} counts among the GPUs that {ROCR} leaves."))
            .seen(format!("{} leaves {left}, numbered from 0", setting(ROCR, lower)))
            .seen(format!("{} asks for number {beyond}", setting(name, upper)))
            .fix(format!("Keep one mask: `unset {name}`.")),
    )
}
