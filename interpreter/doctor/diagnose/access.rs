//! From the bus to the device nodes: kernel drivers, permissions, containers and WSL.

use gpuspec_backends::{Backend, Vendor};

use super::finding::{folder_of, quoted, setting};
use super::{Case, Finding};
use crate::doctor::evidence::{Evidence, HIP, LIBCUDA};
use crate::doctor::machine::{Access, Gpu, Machine, Node, vendor_name};
use crate::doctor::summary::nodes_of;

const WSL_LIBRARIES: &str = "/usr/lib/wsl";

pub(super) fn wsl(case: &Case) -> Option<Finding> {
    if !case.at_start() || !case.machine().is_wsl() {
        return None;
    }
    wsl_without_gpu(case.machine()).or_else(|| match case.backend {
        Backend::Cuda => linux_driver_in_wsl(case.evidence),
        Backend::Hip => rocm_in_wsl(case.evidence),
        _ => None,
    })
}

pub(super) fn suspicions(evidence: &Evidence) -> Vec<Finding> {
    if !evidence.machine.is_wsl() || evidence.all_devices().any(|(_, device)| !device.emulated) {
        return Vec::new();
    }
    wsl_without_gpu(&evidence.machine).or_else(|| rocm_in_wsl(evidence)).into_iter().collect()
}

fn wsl_without_gpu(machine: &Machine) -> Option<Finding> {
    let fix = match machine.system.container {
        Some(_) => "Start the container with `--device /dev/dxg -v /usr/lib/wsl:/usr/lib/wsl`. WSL has no /dev/kfd.",
        None => "In Windows, install the GPU's driver and run `wsl --update`. The distribution must be on WSL 2.",
    };
    machine.node("/dev/dxg").is_none().then(|| {
        Finding::new("wsl-without-gpu", "WSL reaches a GPU through /dev/dxg, and there is none here.")
            .seen(format!("the kernel is {}", machine.system.kernel))
            .fix(fix)
    })
}

fn linux_driver_in_wsl(evidence: &Evidence) -> Option<Finding> {
    let path = evidence.path_of(LIBCUDA).filter(|path| !path.starts_with(WSL_LIBRARIES) && !path.contains("stubs"))?;
    Some(
        Finding::new("wsl-linux-driver", "A Linux NVIDIA driver hides the one that Windows gives to WSL.")
            .seen(format!("loaded {path}"))
            .fix(format!("Remove the NVIDIA driver's packages from {}; WSL needs only the toolkit.", folder_of(path)))
            .fix(format!("Or put {WSL_LIBRARIES}/lib first in LD_LIBRARY_PATH.")),
    )
}

fn rocm_in_wsl(evidence: &Evidence) -> Option<Finding> {
    let path = evidence.path_of(HIP).filter(|_| evidence.devices(Backend::Hip).is_empty())?;
    Some(
        Finding::new("wsl-rocm", "This ROCm finds no GPU under WSL, which has /dev/dxg in place of /dev/kfd.")
            .seen(format!("loaded {path}"))
            .fix("Install AMD's ROCm runtime for WSL, with the Windows driver that it names."),
    )
}

/// The GPUs on the bus that this failure may be about.
fn bus_gpus<'a>(case: &Case<'a>) -> Vec<&'a Gpu> {
    let gpus = case.vendors().into_iter().flat_map(|vendor| case.machine().gpus(vendor));
    gpus.filter(|gpu| case.found_no_gpu() && gpu.is_on_the_bus()).collect()
}

pub(super) fn wrong_driver(case: &Case) -> Option<Finding> {
    let gpus = bus_gpus(case);
    let fix_for = |gpu: &Gpu| match gpu.driver.as_deref()? {
        "vfio-pci" | "pci-stub" => {
            Some("It is set aside for a virtual machine. Test it there, or bind it to its vendor's driver.")
        }
        "nouveau" | "nova" if case.backend == Backend::Cuda => {
            Some("Install NVIDIA's driver and reboot: CUDA needs it. `--device wgpu` can work without.")
        }
        _ => None,
    };
    if gpus.iter().any(|gpu| gpu.driver.is_some() && fix_for(gpu).is_none()) {
        return None;
    }
    let (gpu, fix) = gpus.iter().find_map(|gpu| Some((gpu, fix_for(gpu)?)))?;
    let driver = gpu.driver.as_deref()?;
    Some(
        Finding::new("wrong-kernel-driver", format!("The {} GPU is held by {driver}.", vendor_name(gpu.vendor)))
            .seen(format!("{} is bound to {driver}", gpu.place))
            .fix(fix),
    )
}

pub(super) fn no_driver(case: &Case) -> Option<Finding> {
    let gpus = bus_gpus(case);
    let gpu = gpus.first().filter(|_| gpus.iter().all(|gpu| gpu.driver.is_none()))?;
    let (module, fix) = match gpu.vendor {
        Vendor::Nvidia => ("nvidia", "Install NVIDIA's driver for this kernel. Under Secure Boot it must be signed."),
        Vendor::Amd => ("amdgpu", "A new chip needs a new kernel and linux-firmware; `nomodeset` keeps amdgpu out."),
        _ => ("i915", "A new chip needs a new kernel and linux-firmware, and may use `xe` in place of i915."),
    };
    let place = if case.machine().system.container.is_some() { "On the host, run" } else { "Run" };
    Some(
        Finding::new("no-kernel-driver", format!("No kernel driver has taken the {} GPU.", vendor_name(gpu.vendor)))
            .seen_all(gpus.iter().map(|gpu| format!("{} is bound to no driver", gpu.place)))
            .fix(format!("{place} `sudo modprobe {module}`; if that fails, `sudo dmesg` says why."))
            .fix(fix),
    )
}

pub(super) fn nodes_missing(case: &Case) -> Option<Finding> {
    let machine = case.machine();
    let vendor = bus_gpus(case).first()?.vendor;
    let has_render_node = machine.nodes.iter().any(|node| node.is_render_node() && node.vendor == Some(vendor));
    let mut needed = match vendor {
        Vendor::Nvidia => vec![("/dev/nvidiactl", machine.node("/dev/nvidiactl").is_some())],
        _ => vec![("/dev/dri/renderD*", has_render_node)],
    };
    if case.backend == Backend::Hip {
        needed.insert(0, ("/dev/kfd", machine.node("/dev/kfd").is_some()));
    }
    let missing: Vec<_> = needed.into_iter().filter(|(_, there)| !there).map(|(path, _)| path).collect();
    if missing.is_empty() || !case.evidence.survey.is_empty() {
        return None;
    }
    let name = vendor_name(vendor);
    let finding = match machine.system.container.as_deref() {
        Some(kind) => Finding::new("container-without-gpu", format!("The container was not given the {name} GPU."))
            .seen(format!("this is a {kind} container, and the host's bus has the GPU"))
            .seen_all(machine.variable("NVIDIA_VISIBLE_DEVICES").map(|value| setting("NVIDIA_VISIBLE_DEVICES", value)))
            .fix(container_fix(kind, vendor))
            .fix("If it was started so, run `gpuspec doctor` on the host."),
        None => Finding::new("device-nodes-missing", format!("The {name} driver is loaded, but has no device nodes."))
            .fix(match vendor {
                Vendor::Nvidia => "Run `sudo nvidia-modprobe -c 0 -u`, which makes them.",
                _ => "`sudo dmesg | grep -iE 'kfd|drm'` says why. A sandbox or a service's PrivateDevices hides them too.",
            }),
    };
    Some(finding.seen(format!("there is no {}", missing.join(" and no "))))
}

fn container_fix(kind: &str, vendor: Vendor) -> &'static str {
    match (kind, vendor) {
        ("Kubernetes", Vendor::Nvidia) => "Ask for `nvidia.com/gpu: 1` in the pod's resource limits.",
        ("Kubernetes", Vendor::Amd) => "Ask for `amd.com/gpu: 1` in the pod's resource limits.",
        ("Apptainer", Vendor::Nvidia) => "Start it with `--nv`.",
        ("Apptainer", Vendor::Amd) => "Start it with `--rocm`.",
        ("Podman", Vendor::Nvidia) => "Start it with `--device nvidia.com/gpu=all`.",
        (_, Vendor::Nvidia) => "Start it with `--gpus all`, which needs the NVIDIA Container Toolkit on the host.",
        (_, Vendor::Amd) => "Start it with `--device /dev/kfd --device /dev/dri`: ROCm needs both.",
        _ => "Start it with `--device /dev/dri`.",
    }
}

/// Finds device nodes that this process may not open. A scheduler blocks the nodes of other jobs' GPUs on purpose, so a
/// per-GPU node counts as a cause only when no per-GPU node opens.
pub(super) fn nodes_refused(case: &Case) -> Option<Finding> {
    let nodes = nodes_of(case.machine(), case.backend);
    let is_shared = |node: &Node| !node.path.ends_with(|c: char| c.is_ascii_digit());
    let no_gpu_opens = nodes.iter().all(|node| is_shared(node) || node.access != Access::Opens);
    let refused = |access| -> Vec<&Node> {
        let in_the_way = |node: &&Node| node.access == access && (is_shared(node) || no_gpu_opens);
        nodes.iter().copied().filter(in_the_way).collect()
    };
    if !case.at_start() {
        return None;
    }
    denied(case.machine(), &refused(Access::Denied)).or_else(|| blocked(case.machine(), &refused(Access::Blocked)))
}

fn denied(machine: &Machine, nodes: &[&Node]) -> Option<Finding> {
    let node = nodes.first()?;
    let group_of = |node: &Node| node.group.clone().unwrap_or_else(|| node.gid.to_string());
    let group_may_open = u32::from_str_radix(&node.mode, 8).is_ok_and(|mode| mode & 0o060 == 0o060);
    let finding = if !group_may_open || node.gid == 0 || machine.system.groups.contains(&node.gid) {
        Finding::new("node-permissions", format!("{} is closed to this user, and no group would open it.", node.path))
            .fix("Restore the driver's udev rules, which set the node's group and mode.")
            .fix("If the mode is right, look for a denial in SELinux's or AppArmor's log.")
    } else {
        let mut gids: Vec<_> = nodes.iter().map(|node| format!("--group-add {}", node.gid)).collect();
        let mut groups: Vec<_> = nodes.iter().map(|node| group_of(node)).collect();
        gids.dedup();
        groups.dedup();
        let groups: Vec<_> = groups.iter().map(|group| quoted(group)).collect();
        let cause = format!("This user is not in the group that owns {}.", node.path);
        Finding::new("not-in-group", cause).fix(match machine.system.container {
            Some(_) => format!("Start the container with `{}`: the number counts, not the name.", gids.join(" ")),
            None => format!("Run `sudo usermod -aG {} \"$USER\"`, then log in again.", groups.join(",")),
        })
    };
    let describe =
        |node: &&Node| format!("{} (group {}, mode {}): {}", node.path, group_of(node), node.mode, node.error);
    Some(finding.seen_all(nodes.iter().map(describe)))
}

fn blocked(machine: &Machine, nodes: &[&Node]) -> Option<Finding> {
    let node = nodes.first()?;
    let finding =
        Finding::new("nodes-blocked", "The device nodes are there, but a cgroup keeps this process from them.")
            .seen_all(nodes.iter().map(|node| format!("{}: {}", node.path, node.error)));
    Some(match (&machine.system.container, node.vendor) {
        (Some(_), Some(Vendor::Nvidia)) => finding
            .fix("Create the container again: a `systemctl daemon-reload` on the host can take its devices away.")
            .fix("To keep that from recurring, run `sudo nvidia-ctk system create-dev-char-symlinks --create-all` there."),
        (Some(_), _) => finding.fix("Give the nodes to the container with `--device`; a volume mount grants no access."),
        (None, _) => finding.fix("Ask the scheduler for a GPU (Slurm: `--gpus 1`), or widen the service's DeviceAllow."),
    })
}
