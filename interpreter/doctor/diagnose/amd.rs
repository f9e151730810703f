//! Known faults of ROCm, its firmware and its compiler.

use bytesize::ByteSize;
use gpuspec_backends::Backend;

use super::case::symptom;
use super::chips::real_chip;
use super::finding::version_numbers;
use super::{Case, Finding, variables};
use crate::doctor::evidence::{HIP, HIPRTC, Rung, RungOutcome};

const MEMORY_FAULT: [&str; 2] = ["Memory access fault by GPU", "Page not present or supervisor privilege"];
const BAD_MES_FIRMWARE: u32 = 0x83;

fn is_hip(case: &Case) -> bool {
    case.backend == Backend::Hip
}

pub(super) fn sdma(case: &Case) -> Option<Finding> {
    let retry = case.device?.without_sdma.as_ref().filter(|_| case.step.outcome == RungOutcome::Hung)?;
    (retry.outcome == RungOutcome::Passed && case.step.rung <= retry.rung).then(|| {
        Finding::new("sdma-hang", "Copies hang on the GPU's DMA engines.")
            .seen("with HSA_ENABLE_SDMA=0, the same rungs passed")
            .fix("Run `export HSA_ENABLE_SDMA=0`. Copies then use compute units, and may be slower.")
            .fix("Update ROCm, and try again without it.")
    })
}

pub(super) fn copy_hangs(case: &Case) -> Option<Finding> {
    let copying = matches!(case.step.rung, Rung::Upload | Rung::Download) && case.step.outcome == RungOutcome::Hung;
    let device = case.device.filter(|_| copying && is_hip(case))?;
    let system = &case.machine().system;
    let memory = system.memory_available.zip(system.memory);
    let scarce = memory.is_some_and(|(free, all)| free < all / 10);
    let others = case.evidence.devices(Backend::Hip).len() > 1;
    Some(
        Finding::new("copy-hang", "A copy hangs, and turning the DMA engines off does not help.")
            .seen_all(device.without_sdma.as_ref().map(|retry| format!("with them off, {}", symptom(retry))))
            .seen_all(memory.map(|(free, all)| format!("{} of the host's {} is free", ByteSize(free), ByteSize(all))))
            .fix_all(scarce.then(|| "Free some host memory: copies have hung when it ran short.".to_owned()))
            .fix_all(others.then(|| "Try this GPU alone, with ROCR_VISIBLE_DEVICES.".to_owned()))
            .fix("Look for amdgpu errors in `sudo dmesg`, and report the hang to AMD with `gpuspec doctor --json`."),
    )
}

pub(super) fn mes_firmware(case: &Case) -> Option<Finding> {
    if !is_hip(case) || !(case.says(&MEMORY_FAULT) || case.step.outcome == RungOutcome::Hung) {
        return None;
    }
    let name = real_chip(case.evidence, case.device?);
    let chip = case.machine().drivers.amd_chips.iter().find(|chip| chip.arch == name)?;
    (matches!(name, "gfx1150" | "gfx1151") && chip.mes_firmware == Some(BAD_MES_FIRMWARE)).then(|| {
        Finding::new("mes-firmware", format!("Version 0x83 of the MES firmware makes {name} fault or hang."))
            .seen(format!("{} has MES firmware 0x83 loaded", chip.pci))
            .fix("Install a linux-firmware other than 20251125, and remove a leftover amdgpu-dkms-firmware.")
            .fix("Then rebuild the initramfs and reboot: the old firmware stays loaded until you do.")
    })
}

pub(super) fn gfx1151_runtime(case: &Case) -> Option<Finding> {
    let stopped = matches!(case.step.outcome, RungOutcome::Hung | RungOutcome::Crashed) || case.says(&MEMORY_FAULT);
    // The compiler runs on the host, and so cannot meet this fault.
    if !is_hip(case) || !stopped || case.step.rung == Rung::Compile {
        return None;
    }
    let chip = case.machine().drivers.amd_chips.iter().find(|chip| chip.arch == "gfx1151")?;
    if case.device.is_some_and(|device| real_chip(case.evidence, device) != chip.arch) {
        return None;
    }
    let version = case.evidence.version_of(HIP);
    let old_runtime =
        version.filter(|version| matches!(version_numbers(version)[..], [6, ..] | [7, 0 | 1 | 9 | 10, ..]));
    let kernel = &case.machine().system.kernel;
    let old_kernel = !chip.exports_cwsr_size;
    (old_runtime.is_some() || old_kernel).then(|| {
        Finding::new("gfx1151-old-stack", "This stack miscounts gfx1151's registers, which crashes or hangs the GPU.")
            .seen_all(old_runtime.map(|version| format!("the HIP runtime that loaded is {version}")))
            .seen_all(old_kernel.then(|| format!("kernel {kernel} does not export cwsr_size, as mended kernels do")))
            .fix_all(old_runtime.map(|_| "Install ROCm 7.2, or 7.11 or later.".to_owned()))
            .fix_all(old_kernel.then(|| "Update the kernel: 6.18.4, or Ubuntu's OEM build 1018, or later.".to_owned()))
    })
}

pub(super) fn pcie_atomics(case: &Case) -> Option<Finding> {
    let refused =
        case.says(&["cannot be performed in the present state", "hipErrorIllegalState", "atomics not enabled"]);
    let silent = case.step.rung == Rung::Printf && case.step.outcome == RungOutcome::Wrong;
    let plain_passed = case.device?.passed(Rung::Verify);
    (is_hip(case) && (refused || silent)).then(|| {
        Finding::new("pcie-atomics", "Kernels cannot call the host, as printf and assert do. That needs PCIe atomics.")
            .seen_all(plain_passed.then(|| "a kernel without printf ran correctly".to_owned()))
            .fix("Keep printf and assert out of kernels, and do not build them with -O0, which can pull those in.")
            .fix("Look for AtomicOpsCap on the bridges in `sudo lspci -vv`; a slot wired to the processor may have it.")
    })
}

pub(super) fn compiler_too_old(case: &Case) -> Option<Finding> {
    let chip = case.device.filter(|_| is_hip(case) && case.says(&["cannot compile for gfx"]))?.chip();
    variables::gfx_override(case.machine()).or_else(|| {
        Some(
            Finding::new("compiler-too-old", format!("The hiprtc that loaded does not know {chip}."))
                .seen_all(case.evidence.path_of(HIPRTC).map(|path| format!("loaded {path}")))
                .fix(format!("Install a ROCm that supports {chip}, and point ROCM_PATH to it.")),
        )
    })
}

pub(super) fn cpp_headers(case: &Case) -> Option<Finding> {
    let lacks_header = case.says(&["'cmath' file not found", "'cstdlib' file not found", "standard C++ header"]);
    (is_hip(case) && lacks_header).then(|| {
        Finding::new("cpp-headers-missing", "HIP's compiler cannot find the C++ standard headers.")
            .fix("Install libstdc++'s headers for the newest GCC on the machine (Ubuntu 22.04: libstdc++-12-dev).")
    })
}

pub(super) fn hipconfig(case: &Case) -> Option<Finding> {
    let unusable =
        case.says(&["needs hipconfig", "has no include/hip/", "hip_runtime.h' file not found", "to a full ROCm"]);
    (is_hip(case) && unusable).then(|| {
        Finding::new("hip-headers", "Built-in kernels need HIP's development files, and `hipconfig` to find them.")
            .fix("Install HIP's development package, and put ROCm's `bin` folder on PATH.")
            .fix("`hipconfig -p` must print ROCm's folder, and nothing on standard error.")
    })
}
