//! Chooses the image for a device from a file of prebuilt code, and fits a launch to its metadata.

use super::elf::{Elf, has_static_shared};
use super::image::{Image, number};
use super::symbols::{find, fit_variables};
use super::{cubin, fat, hsaco, ptx};
use crate::compile::signature::{fit_function, refusal};
use crate::source::{CompileError, Compiled, Language, Source};

const ELF: &[u8] = b"\x7fELF";

pub(in crate::compile) fn prepare(source: &Source, file: &[u8]) -> Result<Compiled, CompileError> {
    let cuda = source.language == Language::Cuda;
    let wanted =
        if cuda { "what `nvcc -ptx`, `-cubin` or `-fatbin` writes" } else { "an AMD code object or a bundle of them" };
    let damaged = || CompileError::Invalid(format!("this file is cut short or damaged, or is not {wanted}"));
    let read = |code: Vec<u8>| Some((read(&code, cuda)?, code));
    let images: Vec<_> = fat::images(file).and_then(|all| all.into_iter().map(read).collect()).ok_or_else(damaged)?;
    let fitting = images.iter().filter_map(|it| Some((rank(&it.0.target, it.1.starts_with(ELF), &source.target)?, it)));
    let Some((_, (image, code))) = fitting.max_by_key(|(rank, _)| *rank) else {
        let mut targets: Vec<&str> = images.iter().map(|(image, _)| &image.target[..]).collect();
        targets.dedup();
        return Err(match targets.is_empty() {
            true => damaged(),
            false => CompileError::Unsupported(format!(
                "it was built for {}: build it for {} too",
                targets.join(", "),
                source.target
            )),
        });
    };
    let kernel = find(&image.kernels, |kernel| &kernel.symbol, &source.entry).map_err(|others| {
        let message = format!("`{}` does not name one kernel of this file", source.entry);
        refusal(message, &[], Some(&format!("set `entry=` to one of its symbols: {others}")))
    })?;
    let parameters = [fit_function(source, &kernel.parameters)?, fit_variables(source, code)?].concat();
    Ok(Compiled {
        // The driver takes PTX as a C string.
        code: [code, &[0][..]].concat(),
        symbol: kernel.symbol.clone(),
        block: kernel.block,
        parameters,
        overrides: Vec::new(),
        has_static_shared: has_static_shared(code),
    })
}

fn read(code: &[u8], cuda: bool) -> Option<Image> {
    const NVIDIA: u64 = 190;
    const AMD: u64 = 224;
    match (code.starts_with(ELF).then(|| number::<2>(code, 18)), cuda) {
        (Some(Some(NVIDIA)), true) => cubin::read(&Elf::parse(code).ok()?),
        (Some(Some(AMD)), false) => hsaco::read(&Elf::parse(code).ok()?),
        (None, true) => ptx::read(code),
        _ => None,
    }
}

/// How well code that was built for `built` suits the device, if it runs there at all.
fn rank(built: &str, is_machine_code: bool, device: &str) -> Option<(bool, u32)> {
    if let (Some(built), Some(device)) = (built.strip_prefix("sm_"), device.strip_prefix("sm_")) {
        let number = |name: &str| name.trim_end_matches(['a', 'f']).parse::<u32>().ok();
        let (own, devices) = (number(built)?, number(device)?);
        // Machine code, and PTX for a family, run on later chips of one major version. Plain PTX runs on all later ones.
        let runs = match built.chars().last() {
            Some('a') => own == devices,
            last => own <= devices && (own / 10 == devices / 10 || !is_machine_code && last != Some('f')),
        };
        return runs.then_some((is_machine_code, own));
    }
    let (mut features, mut modes) = (built.split(':'), device.split(':'));
    let (chip, devices) = (features.next()?, modes.next()?);
    let is_of_family = |family: &str| devices.starts_with(&family.replace('-', ""));
    // A mode that either side leaves out, such as xnack, may be on or off.
    let clashes = |feature: &str| {
        modes
            .clone()
            .any(|mode| mode != feature && mode.trim_end_matches(['+', '-']) == feature.trim_end_matches(['+', '-']))
    };
    let runs = (chip == devices || chip.strip_suffix("-generic").is_some_and(is_of_family)) && !features.any(clashes);
    runs.then_some((chip == devices, chip.len() as u32))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn code_runs_only_where_its_vendor_says() {
        for (built, is_machine_code, device, runs) in [
            ("sm_80", true, "sm_86", true),
            ("sm_86", true, "sm_80", false),
            ("sm_80", true, "sm_90", false),
            ("sm_80", false, "sm_120", true),
            ("sm_90", false, "sm_89", false),
            ("sm_90a", false, "sm_90", true),
            ("sm_90a", false, "sm_100", false),
            ("sm_100f", false, "sm_103", true),
            ("sm_100f", false, "sm_120", false),
            ("gfx942", true, "gfx942:sramecc+:xnack-", true),
            ("gfx942:xnack-", true, "gfx942:sramecc+:xnack-", true),
            ("gfx942:xnack+", true, "gfx942:sramecc+:xnack-", false),
            ("gfx90a", true, "gfx942", false),
            ("gfx11-generic", true, "gfx1151", true),
            ("gfx10-3-generic", true, "gfx1010", false),
        ] {
            assert_eq!(rank(built, is_machine_code, device).is_some(), runs, "{built} on {device}");
        }
        assert!(rank("sm_80", true, "sm_86") > rank("sm_86", false, "sm_86"));
    }
}
