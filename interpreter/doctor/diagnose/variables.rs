//! Overrides and paths that are stale, empty or malformed.

use gpuspec_backends::Backend;

use super::chips::{OVERRIDE, override_target, supported_override};
use super::finding::{quoted, setting};
use super::{Case, Finding};
use crate::doctor::evidence::Evidence;
use crate::doctor::machine::Machine;

pub(super) fn override_breaks_it(case: &Case) -> Option<Finding> {
    gfx_override(case.machine()).filter(|_| case.backend == Backend::Hip)
}

pub(super) fn suspicions(evidence: &Evidence) -> Vec<Finding> {
    let machine = &evidence.machine;
    let dangling = machine.software.dangling.keys().filter(|&name| name != "CUDA_PATH");
    let dangling = dangling.filter_map(|name| dangling_path(machine, name));
    gfx_override(machine).into_iter().chain(cuda_path(machine)).chain(dangling).collect()
}

/// What is wrong with the override, unless it is one that is known to work for the chip.
pub(super) fn gfx_override(machine: &Machine) -> Option<Finding> {
    let value = machine.variable(OVERRIDE)?;
    let chips: Vec<&str> = machine.drivers.amd_chips.iter().map(|chip| chip.arch.as_str()).collect();
    let finding = match override_target(value) {
        None if value.is_empty() => {
            Finding::new("override-empty", format!("{OVERRIDE} is set but empty, which older runtimes read as gfx000."))
        }
        None => {
            Finding::new("override-malformed", format!("{OVERRIDE} is not three numbers, as major.minor.stepping."))
        }
        Some(target) if chips.is_empty() => Finding::new(
            "override-stale",
            format!("{OVERRIDE} makes any AMD GPU pose as {target}, and the kernel shows none that needs it."),
        ),
        Some(target) => {
            let fits =
                |chip: &str| chip == target || supported_override(chip).is_some_and(|known| known.value == value);
            let chip = chips.iter().find(|chip| !fits(chip))?;
            let generation = |chip: &str| chip.char_indices().nth_back(1).map(|(end, _)| chip[..end].to_owned());
            if generation(chip) == generation(&target) {
                let cause = format!("{OVERRIDE} makes this {chip} pose as {target}, so it gets another chip's code.");
                Finding::new("override-hides-chip", cause).fix(format!("Install packages that are built for {chip}."))
            } else {
                let cause =
                    format!("{OVERRIDE} gives this {chip} code of another generation, which can reset the GPU.");
                Finding::new("override-wrong-generation", cause)
            }
            .seen(format!("the kernel reports {chip}; {value} means {target}"))
        }
    };
    let unset = format!("Run `unset {OVERRIDE}`, and take it out of your shell's profile or the container's image.");
    Some(finding.seen(setting(OVERRIDE, value)).fix(unset))
}

pub(super) fn cuda_path(machine: &Machine) -> Option<Finding> {
    let value = machine.variable("CUDA_PATH")?;
    let toolkits = &machine.software.cuda_toolkits;
    if toolkits.iter().any(|toolkit| toolkit == value) {
        return None;
    }
    let lack = match machine.software.dangling.contains_key("CUDA_PATH") {
        true => "that folder does not exist",
        false => "it has no include/cuda_runtime.h",
    };
    Some(
        Finding::new("cuda-path-wrong", "CUDA_PATH does not point to a CUDA toolkit.")
            .seen(format!("{}, and {lack}", setting("CUDA_PATH", value)))
            .fix(match toolkits.first() {
                Some(toolkit) => format!("Run `export CUDA_PATH={}`, which has the headers.", quoted(toolkit)),
                None => {
                    "Install the CUDA toolkit, and set CUDA_PATH to the folder that holds its `include`.".to_owned()
                }
            }),
    )
}

pub(super) fn dangling_path(machine: &Machine, name: &str) -> Option<Finding> {
    let missing = machine.software.dangling.get(name)?;
    Some(
        Finding::new("path-does-not-exist", format!("{name} points to something that does not exist."))
            .seen_all(missing.iter().map(|path| format!("there is no {path}")))
            .fix(format!("Correct it, or run `unset {}` to use what is installed.", quoted(name))),
    )
}
