//! A GPU that Vulkan does not offer.

use gpuspec_backends::{Backend, Vendor};

use super::finding::setting;
use super::{Case, Finding, variables};
use crate::doctor::evidence::{Evidence, VULKAN};
use crate::doctor::machine::{Machine, VulkanDriver, vendor_name};

const DRIVER_LISTS: [&str; 2] = ["VK_DRIVER_FILES", "VK_ICD_FILENAMES"];
const CAPABILITIES: &str = "NVIDIA_DRIVER_CAPABILITIES";

pub(super) fn no_adapter(case: &Case) -> Option<Finding> {
    cause(case.evidence).filter(|_| case.backend == Backend::Wgpu && case.found_no_gpu())
}

/// Warns if the GPU's Vulkan driver is broken, or if a software renderer has silently taken its place. Having no Vulkan
/// at all is normal on a compute node, and gets no warning.
pub(super) fn suspicions(evidence: &Evidence) -> Vec<Finding> {
    let adapters = evidence.devices(Backend::Wgpu);
    if evidence.runtime(Backend::Wgpu).is_none() || evidence.lacks(VULKAN) || adapters.iter().any(|one| !one.emulated) {
        return Vec::new();
    }
    cause(evidence).filter(|finding| !adapters.is_empty() || finding.id == "vulkan-driver-broken").into_iter().collect()
}

fn is_for(driver: &VulkanDriver, vendor: Vendor) -> bool {
    let names: &[&str] = match vendor {
        Vendor::Nvidia => &["nvidia"],
        Vendor::Amd => &["radeon", "amd"],
        _ => &["intel"],
    };
    let file = driver.manifest.rsplit('/').next().unwrap_or_default();
    names.iter().any(|name| file.contains(name))
}

fn cause(evidence: &Evidence) -> Option<Finding> {
    let machine = &evidence.machine;
    let vendor = [Vendor::Nvidia, Vendor::Amd, Vendor::Intel].into_iter().find(|&vendor| machine.has_gpu(vendor))?;
    let name = vendor_name(vendor);
    if let Some(finding) = DRIVER_LISTS.iter().find_map(|list| variables::dangling_path(machine, list)) {
        return Some(finding);
    }
    let drivers: Vec<_> = machine.software.vulkan_drivers.iter().filter(|driver| is_for(driver, vendor)).collect();
    let renderer = evidence.devices(Backend::Wgpu).first();
    let finding = match (drivers.iter().map(|driver| driver.error.as_ref()).collect::<Option<Vec<_>>>(), renderer) {
        (Some(errors), _) if !errors.is_empty() => Finding::new(
            "vulkan-driver-broken",
            format!("The {name} Vulkan driver does not load."),
        )
        .seen(format!("{}: {}", drivers[0].manifest, errors[0]))
        .fix("Install the library that the error names. NVIDIA's driver needs libXext and libEGL, even headless."),
        (_, Some(_)) => Finding::new("software-renderer", format!("A software renderer stands in for the {name} GPU.")),
        (_, None) => Finding::new("no-vulkan-driver", format!("No Vulkan driver offers the {name} GPU.")),
    };
    let finding = finding
        .seen_all(renderer.map(|device| format!("the only adapter is {}, which runs on the CPU", device.name)))
        .seen_all(drivers.is_empty().then(|| format!("the loader finds no manifest of a driver for {name}")));
    Some(with_remedy(finding, machine, vendor, !drivers.is_empty()))
}

fn with_remedy(finding: Finding, machine: &Machine, vendor: Vendor, installed: bool) -> Finding {
    let list = DRIVER_LISTS.into_iter().find_map(|name| Some((name, machine.variable(name)?)));
    let capabilities = machine.variable(CAPABILITIES);
    let has_graphics = capabilities.is_some_and(|all| all.split(',').any(|one| one == "graphics" || one == "all"));
    match (list, vendor) {
        (Some((name, value)), _) if !installed => {
            finding.seen(setting(name, value)).fix(format!("Run `unset {name}`: it keeps every other driver out."))
        }
        (_, Vendor::Nvidia) if machine.system.container.is_some() && !has_graphics => finding
            .seen_all(capabilities.map(|value| setting(CAPABILITIES, value)))
            .fix(format!("Start the container with {CAPABILITIES}=compute,utility,graphics.")),
        _ if machine.is_wsl() => finding.fix("Under WSL, Vulkan reaches the GPU only through Mesa's `dzn` driver."),
        _ if !finding.fixes.is_empty() => finding,
        _ if installed => finding.fix("Update the driver. `VK_LOADER_DEBUG=all vulkaninfo` says why it offers no GPU."),
        (_, Vendor::Nvidia) => {
            finding.fix("Install the graphics part of NVIDIA's driver, or set VK_DRIVER_FILES to its nvidia_icd.json.")
        }
        _ => finding.fix("Install Mesa's Vulkan drivers (mesa-vulkan-drivers)."),
    }
}
