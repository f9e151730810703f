//! Failures that come on CubeCL's runtime, and not on the driver's.

use gpuspec_backends::Backend;

use super::case::symptom;
use super::{Case, Finding};
use crate::doctor::evidence::{HIP, Rung, RungOutcome, Step};

const USE_THE_DRIVER: &str = "Give `gpuspec run` the option `--runtime driver`, or set GPUSPEC_RUNTIME=driver.";
const IF_BY_CHANCE: &str =
    "If checks fail on the driver too, even now and then, the retry passed by chance and the fault is elsewhere.";

/// Above this, a refusal may come from a limit of CubeCL's or from a device that is nearly full.
const SMALL_BYTES: u64 = 16 << 20;
/// The built-in kernel's output is zero, or still the -1.0 that it was filled with.
const LOST_WORDS: [&str; 2] = ["is 0x00000000,", "is 0xbf800000,"];
/// The ways in which a smoke check fails when its memory loses data. Guard bytes that turn to zero read as an overrun.
const LOST_KINDS: [&str; 3] = ["(unwritten):", "(mismatch, with zeros):", "(overrun):"];

fn retry<'a>(case: &Case<'a>) -> Option<&'a Step> {
    case.device?.on_driver.as_ref().filter(|retry| retry.rung == case.step.rung)
}

fn passed_on_driver(case: &Case) -> bool {
    retry(case).is_some_and(|retry| retry.outcome == RungOutcome::Passed)
}

fn with_the_retry(finding: Finding, case: &Case) -> Finding {
    let result = retry(case).map(|retry| match retry.outcome {
        RungOutcome::Passed => "with `--runtime driver`, the same rung passed".to_owned(),
        _ => format!("there is a second fault: with `--runtime driver`, {}", symptom(retry)),
    });
    finding.seen_all(result).fix(USE_THE_DRIVER)
}

/// The fault is reported as ROCm/rocm-systems#11693.
fn allocator(case: &Case, cause: &str) -> Finding {
    with_the_retry(Finding::new("async-allocator", cause), case)
        .seen_all(case.evidence.version_of(HIP).map(|version| format!("the HIP runtime that loaded is {version}")))
        .fix("Try another ROCm: 7.2 is reported to have this fault on Radeons, where other programs meet it too.")
}

/// This needs no retry, since the error itself says that `hipMalloc` granted the same size.
pub(super) fn allocator_refuses(case: &Case) -> Option<Finding> {
    // Of several smoke checks that fail, the first may have met the refusal inside CubeCL, where it is only a panic.
    let texts = [&case.step.detail, &case.step.output];
    let (before, _) = texts.iter().find_map(|text| text.split_once(" bytes, though the driver grants them"))?;
    let bytes: u64 = before.rsplit(' ').next()?.parse().ok()?;
    (case.backend == Backend::Hip && bytes <= SMALL_BYTES)
        .then(|| allocator(case, "hipMallocAsync, which CubeCL's runtime uses, refuses memory that hipMalloc grants."))
}

pub(super) fn allocator_loses_data(case: &Case) -> Option<Finding> {
    let lost = case.says(if case.step.rung == Rung::Smoke { &LOST_KINDS } else { &LOST_WORDS });
    let cause = "Memory from hipMallocAsync, which CubeCL's runtime uses, most likely loses what is stored in it.";
    (case.backend == Backend::Hip && lost && passed_on_driver(case)).then(|| allocator(case, cause).fix(IF_BY_CHANCE))
}

pub(super) fn only_cubecl_fails(case: &Case) -> Option<Finding> {
    passed_on_driver(case).then(|| {
        let finding = Finding::new("cubecl-runtime", "Work that fails on CubeCL's runtime passes on the driver's.");
        with_the_retry(finding, case).fix(IF_BY_CHANCE)
    })
}
