//! Failures that any backend can have, and those with no known cause.

use gpuspec_backends::Backend;

use super::{Case, Finding, Severity};
use crate::doctor::evidence::{Rung, RungOutcome, libraries_of};

const REPORT: &str = "Save the evidence with `gpuspec doctor --json FILE`, and attach it to a report to the vendor.";

pub(super) fn stuck_kernel(symptom: String) -> Finding {
    let finding = Finding::new("kernel-driver-stuck", "The machine did not answer a plain look at its GPUs.")
        .seen(symptom)
        .fix("`sudo dmesg` shows whether the GPU's driver is stuck, which takes a reboot.");
    Finding { severity: Severity::Fault, ..finding }
}

pub(super) fn runtime_crash(case: &Case) -> Option<Finding> {
    let libraries = libraries_of(case.backend);
    let (finding, library) = match case.step.rung {
        _ if case.step.outcome != RungOutcome::Crashed => return None,
        Rung::Compile => {
            let cause = "The compiler crashes on a trivial kernel, as one may for a chip that it does not know.";
            (Finding::new("compiler-crash", cause), libraries.get(1))
        }
        _ if case.at_start() => {
            let named = libraries.iter().find(|&library| case.step.detail.starts_with(library));
            (
                Finding::new("runtime-crash", format!("The {} runtime crashes as it starts.", case.backend)),
                named.or(libraries.first()),
            )
        }
        _ => return None,
    };
    // A library that crashes as it loads never tells its path.
    let file = library.and_then(|library| {
        let first_copy = || case.machine().copies(library).first().map(|path| format!("the first copy is {path}"));
        case.evidence.path_of(library).map(|path| format!("loaded {path}")).or_else(first_copy)
    });
    Some(
        finding
            .seen_all(file)
            .fix("Install another build of it: a release that supports this chip, rather than a nightly.")
            .fix(REPORT),
    )
}

pub(super) fn out_of_memory(case: &Case) -> Option<Finding> {
    let tool = match case.backend {
        Backend::Cuda => "`nvidia-smi`",
        Backend::Hip => "`amd-smi process`",
        _ => "The vendor's monitor",
    };
    (case.step.rung <= Rung::Allocate && case.says(&["out of memory", "OUT_OF_MEMORY", "OutOfMemory"])).then(|| {
        Finding::new("out-of-memory", "The GPU has not even a few megabytes free.")
            .fix(format!("{tool} shows which processes hold its memory. End them, or choose another GPU."))
    })
}

pub(super) fn wrong_results(case: &Case) -> Option<Finding> {
    (case.step.outcome == RungOutcome::Wrong || case.says(&["its bytes did not arrive"])).then(|| {
        Finding::new("wrong-results", "The device reports no error, but gives wrong results.")
            .fix("Do not trust its results. Undo any overclocking, and look for memory errors in `sudo dmesg`.")
            .fix("If another driver version gives the same, suspect the hardware.")
            .fix(REPORT)
    })
}

pub(super) fn unexplained(case: &Case) -> Finding {
    let rung = case.step.rung;
    let next = match (rung, case.step.outcome) {
        (_, RungOutcome::Hung) => "If the machine is only busy, allow more time with `--timeout`.".to_owned(),
        (Rung::Smoke, _) => format!("`gpuspec run --device {}` shows each failure in full.", case.subject()),
        _ => "Look for the driver's own errors in `sudo dmesg`.".to_owned(),
    };
    Finding::new("unexplained", format!("The ladder stops at \"{}\", for no reason that doctor knows.", rung.name()))
        .fix(next)
        .fix(REPORT)
}
