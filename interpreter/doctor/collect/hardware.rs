//! Which GPUs the machine has, whether or not they work.

use gpuspec_backends::Vendor;

use super::Root;
use super::drivers::amd_nodes;
use crate::doctor::machine::{Gpu, Hardware};

const PCI_DEVICES: &str = "/sys/bus/pci/devices";
const DISPLAY_CLASS: u32 = 0x03;
const ACCELERATOR_CLASS: u32 = 0x12;
const OTHER_BRIDGE_SUBCLASS: u32 = 0x0680;
const NVSWITCH_DEVICES: [u32; 3] = [0x1ac2, 0x1af1, 0x22a3];
/// Windows puts this here only when it has an NVIDIA driver.
const WSL_LIBCUDA: &str = "/usr/lib/wsl/lib/libcuda.so.1";

/// Which of NVIDIA and AMD have a compute GPU in this machine. This reads a few files and opens no device.
pub(crate) fn gpus_present() -> Vec<Vendor> {
    let gpus = hardware(&Root::real()).gpus;
    [Vendor::Nvidia, Vendor::Amd].into_iter().filter(|&vendor| gpus.iter().any(|gpu| gpu.vendor == vendor)).collect()
}

pub(crate) fn hardware(root: &Root) -> Hardware {
    let mut found = Hardware::default();
    for address in root.list(PCI_DEVICES) {
        let read = |file| root.read_hex(&format!("{PCI_DEVICES}/{address}/{file}"));
        let Some((vendor_id, vendor)) = read("vendor").and_then(|id| Some((id, pci_vendor(id)?))) else { continue };
        let (class, device) = (read("class").unwrap_or(0), read("device").unwrap_or(0));
        let driver = root.link_name(&format!("{PCI_DEVICES}/{address}/driver"));
        // AMD's Instinct cards have the accelerator class. Intel's devices of that class are NPUs, not GPUs.
        let is_gpu = class >> 16 == DISPLAY_CLASS || (class >> 16 == ACCELERATOR_CLASS && vendor == Vendor::Amd);
        // The `radeon` driver only runs chips too old for ROCm, such as the one behind a server's console.
        if is_gpu && driver.as_deref() != Some("radeon") {
            let pci_id = Some(format!("{vendor_id:04x}:{device:04x}"));
            found.gpus.push(Gpu { vendor, place: address.clone(), pci_id, driver });
        } else if vendor == Vendor::Nvidia && class >> 8 == OTHER_BRIDGE_SUBCLASS && NVSWITCH_DEVICES.contains(&device)
        {
            found.nvswitches += 1;
        }
    }
    for (vendor, places) in [(Vendor::Nvidia, nvidia_traces(root)), (Vendor::Amd, amd_nodes(root))] {
        if !found.gpus.iter().any(|gpu| gpu.vendor == vendor) {
            found.gpus.extend(places.into_iter().map(|place| Gpu { vendor, place, pci_id: None, driver: None }));
        }
    }
    found
}

/// Files that show that an NVIDIA GPU is present, for sandboxes and WSL, where the PCI bus is hidden.
fn nvidia_traces(root: &Root) -> Vec<String> {
    if root.exists("/dev/dxg") && root.exists(WSL_LIBCUDA) {
        return vec![WSL_LIBCUDA.to_owned()];
    }
    let numbered = |path: &String| path.trim_start_matches("/dev/nvidia").parse::<u32>().is_ok();
    root.starting_with("/dev", "nvidia").into_iter().filter(numbered).collect()
}

pub(super) fn pci_vendor(id: u32) -> Option<Vendor> {
    match id {
        0x10de => Some(Vendor::Nvidia),
        0x1002 => Some(Vendor::Amd),
        0x8086 => Some(Vendor::Intel),
        _ => None,
    }
}
