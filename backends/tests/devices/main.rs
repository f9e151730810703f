//! What every [`Device`] must do, written once and run on each device of this machine and on the HIP stand-in.
//!
//! Each trial is a process of its own, since some leave their device unusable.

mod faults;
mod kernels;
mod memory;
#[path = "../support/required.rs"]
mod required;
#[path = "../support/stand_in.rs"]
mod stand_in;
mod support;

use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitCode};

use gpuspec_backends::{Backend, DeviceError, ErrorKind, Runtime, enumerate, open};
use libtest_mimic::{Arguments, Completion, Failed, Trial};
use support::{Case, Rig};

const CHILD: &str = "GPUSPEC_TEST_DEVICE_CASE";
/// A child's exit status where the machine lacks what the case needs. Its standard error says what.
const LACKING: u8 = 77;

/// Where a case runs: a name, a backend, a runtime, and the chip that the stand-in plays.
const PLACES: [(&str, Backend, Runtime, Option<&str>); 8] = [
    ("cpu", Backend::Cpu, Runtime::Cubecl, None),
    ("wgpu", Backend::Wgpu, Runtime::Cubecl, None),
    ("cuda", Backend::Cuda, Runtime::Cubecl, None),
    ("cuda_driver", Backend::Cuda, Runtime::Driver, None),
    ("hip", Backend::Hip, Runtime::Cubecl, None),
    ("hip_driver", Backend::Hip, Runtime::Driver, None),
    ("stand_in_gfx942", Backend::Hip, Runtime::Cubecl, Some("gfx942")),
    ("stand_in_gfx950", Backend::Hip, Runtime::Driver, Some("gfx950")),
];

fn cases() -> impl Iterator<Item = &'static Case> {
    memory::CASES.iter().chain(kernels::CASES).chain(faults::CASES)
}

fn main() -> ExitCode {
    let child = std::env::var(CHILD).ok();
    let mut trials = Vec::new();
    for (place, backend, runtime, chip) in PLACES {
        for case in cases().filter(|case| case.backends.contains(&backend)) {
            let name = format!("{place}::{}", case.name);
            if child.as_ref() == Some(&name) {
                return run_here(backend, runtime, case);
            }
            trials.push(Trial::ignorable_test(name.clone(), move || run_in_child(&name, backend, chip, case)));
        }
    }
    let mut arguments = Arguments::from_args();
    // Some cases take over half of a GPU's memory.
    arguments.test_threads.get_or_insert(1);
    libtest_mimic::run(&arguments, trials).exit_code()
}

fn run_here(backend: Backend, runtime: Runtime, case: &Case) -> ExitCode {
    let run = || -> Result<(), DeviceError> {
        for info in enumerate(backend)? {
            let mut device = open(info.id)?;
            device.use_runtime(runtime)?;
            (case.run)(&mut Rig { device })?;
        }
        Ok(())
    };
    let Err(error) = run() else { return ExitCode::SUCCESS };
    if error.kind == ErrorKind::Missing {
        eprintln!("{error}");
        return ExitCode::from(LACKING);
    }
    eprintln!("{error:?}");
    ExitCode::FAILURE
}

fn run_in_child(name: &str, backend: Backend, chip: Option<&str>, case: &Case) -> Result<Completion, Failed> {
    // CI has every place but the real GPUs.
    let required = required::is_all_required() && (chip.is_some() || matches!(backend, Backend::Cpu | Backend::Wgpu));
    let lacking = |reason: &str| if required { Err(reason.into()) } else { Ok(Completion::ignored_with(reason)) };
    let mut command = Command::new(std::env::current_exe()?);
    if let Some(Err(reason)) = chip.map(|chip| stand_in::play(chip, &mut command)) {
        return lacking(&reason);
    }
    let output = command.env(CHILD, name).output()?;
    let (printed, errors) = (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    // AMD's runtime ends the process on a fault, where NVIDIA's returns an error.
    let aborted_by_fault = backend == Backend::Hip
        && output.status.signal() == Some(libc::SIGABRT)
        && printed.contains(faults::NOW)
        && faults::LAST_WORDS.iter().any(|words| errors.contains(words));
    match output.status.code() {
        _ if aborted_by_fault => Ok(Completion::Completed),
        Some(0) if printed.contains(case.prints) && !errors.contains("panicked") => Ok(Completion::Completed),
        Some(code) if code == i32::from(LACKING) => lacking(errors.lines().last().unwrap_or_default()),
        _ => Err(format!("{}\n{printed}{errors}", output.status).into()),
    }
}
