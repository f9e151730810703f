//! Libraries that are missing, stubs, shadowed or of the wrong version.

use gpuspec_backends::Backend;

use super::finding::{file_version, folder_of, version_numbers};
use super::{Case, Finding, variables};
use crate::doctor::evidence::{Evidence, HIP, HIPRTC, LIBCUDA, NVRTC, Rung, RungOutcome, VULKAN, libraries_of};

fn is_stub(path: &str) -> bool {
    path.contains("/stubs/")
}

fn is_stub_loaded(evidence: &Evidence) -> bool {
    evidence.path_of(LIBCUDA).is_some_and(is_stub)
}

pub(super) fn stub(case: &Case) -> Option<Finding> {
    let said = case.says(&["STUB_LIBRARY", "is a stub library"]);
    (case.backend == Backend::Cuda && (said || (case.at_start() && is_stub_loaded(case.evidence))))
        .then(|| stub_finding(case.evidence))
}

pub(super) fn suspicions(evidence: &Evidence) -> Vec<Finding> {
    let comes_first = evidence.machine.copies(LIBCUDA).first().is_some_and(|path| is_stub(path));
    (comes_first || is_stub_loaded(evidence)).then(|| stub_finding(evidence)).into_iter().collect()
}

fn stub_finding(evidence: &Evidence) -> Finding {
    let copies = evidence.machine.copies(LIBCUDA).iter().map(String::as_str);
    let loaded = evidence.path_of(LIBCUDA);
    let stub = loaded.into_iter().chain(copies.clone()).find(|path| is_stub(path)).or(loaded);
    let real = copies.filter(|&path| Some(path) != stub).find(|path| !is_stub(path));
    let folder = stub.map_or("the toolkit's `stubs` folder", folder_of);
    Finding::new("stub-library", "The toolkit's stub libcuda, which is only for linking, is found before the driver's.")
        .seen_all(stub.map(|path| format!("the stub is {path}")))
        .seen_all(real.map(|path| format!("the driver's is {path}")))
        .fix(format!("Take {folder} out of LD_LIBRARY_PATH and /etc/ld.so.conf.d, with any link into it."))
}

pub(super) fn shadowed(library: &str, loaded: &str, better: &str) -> Finding {
    Finding::new("library-shadowed", format!("A {library} of the wrong version is found before the right one."))
        .seen(format!("the right one is {better}"))
        .fix(format!(
            "Put {} before {} in LD_LIBRARY_PATH, or remove the wrong copy.",
            folder_of(better),
            folder_of(loaded)
        ))
}

pub(super) fn missing(case: &Case) -> Option<Finding> {
    let (evidence, machine) = (case.evidence, case.machine());
    let place = match case.step.rung {
        _ if matches!(case.step.outcome, RungOutcome::Hung | RungOutcome::Crashed) => return None,
        Rung::RuntimeStart => 0,
        Rung::Compile => 1,
        Rung::Blas => 2,
        _ => return None,
    };
    let &library = libraries_of(case.backend).get(place).filter(|library| evidence.lacks(library))?;

    let path_variables: &[&str] = if case.backend == Backend::Hip { &["ROCM_PATH", "HIP_PATH"] } else { &[] };
    let misled = path_variables.iter().find_map(|name| variables::dangling_path(machine, name));
    let misled = misled.or_else(|| variables::cuda_path(machine).filter(|_| library == NVRTC));
    if misled.is_some() {
        return misled;
    }
    let refused = case.says(&["does not load"]);
    let copy = machine.copies(library).first();
    let finding = match copy {
        _ if refused => Finding::new("library-does-not-load", format!("{library} is installed, but does not load."))
            .fix("Install the library that the error names, or put its folder in LD_LIBRARY_PATH.")
            .fix(format!("If the error is about the file itself, install {library} again.")),
        Some(copy)
            if library == HIP && file_version(copy).is_some_and(|version| version_numbers(version) < vec![6]) =>
        {
            Finding::new(
                "library-too-old",
                "The installed HIP runtime is older than ROCm 6, the first that gpuspec looks for.",
            )
            .seen(format!("there is {copy}"))
            .fix(installation(library, false))
        }
        Some(copy) => {
            Finding::new("library-not-on-path", format!("{library} is installed where it is not looked for."))
                .seen(format!("there is {copy}"))
                .fix(format!("Put {} in LD_LIBRARY_PATH.", folder_of(copy)))
        }
        None => Finding::new("library-missing", format!("{library} is not installed."))
            .fix(installation(library, machine.system.container.is_some())),
    };
    let adapter = evidence.devices(Backend::Wgpu).iter().find(|device| device.works() && !device.emulated);
    let instead = adapter.map(|device| format!("Until then, `--device wgpu:{}` tests {}.", device.index, device.name));
    Some(finding.fix_all(instead))
}

fn installation(library: &str, in_container: bool) -> &'static str {
    match library {
        LIBCUDA if in_container => {
            "The host lends it: start the container with `--gpus all`, and `compute` in NVIDIA_DRIVER_CAPABILITIES."
        }
        LIBCUDA => {
            "Install the NVIDIA driver's libraries (libcuda1 or libnvidia-compute), at the kernel module's version."
        }
        NVRTC => "Install the CUDA toolkit, or its NVRTC and headers alone, and put its libraries in LD_LIBRARY_PATH.",
        VULKAN => "Install the Vulkan loader: libvulkan1 on Debian and Ubuntu, vulkan-loader on Fedora.",
        _ => "Install ROCm's HIP runtime, and set ROCM_PATH if it is not in /opt/rocm.",
    }
}

pub(super) fn missing_symbol(case: &Case) -> Option<Finding> {
    let phrases =
        ["has no function cu", "has no function hip", "has no function nvrtc", "Missing symbol cu", "HIP symbol `"];
    // "undefined symbol" counts only at start-up. Later it may be a linker's complaint about the user's kernel.
    let undefined = case.at_start() && case.says(&["undefined symbol"]);
    let paths = libraries_of(case.backend).iter().filter_map(|library| case.evidence.path_of(library));
    (undefined || case.says(&phrases)).then(|| {
        Finding::new(
            "library-too-old",
            "A library lacks a function that is needed: it is too old, or from another release.",
        )
        .seen_all(paths.map(|path| format!("loaded {path}")))
        .fix("Update the driver and the toolkit, and take older copies out of LD_LIBRARY_PATH.")
    })
}

pub(super) fn mixed_rocm(case: &Case) -> Option<Finding> {
    let runtime = case.evidence.path_of(HIP).filter(|_| case.backend == Backend::Hip)?;
    let compiler = case.evidence.path_of(HIPRTC).filter(|&path| folder_of(path) != folder_of(runtime))?;
    Some(
        Finding::new("mixed-rocm", "HIP's runtime and its compiler come from different installations.")
            .seen_all([runtime, compiler].map(|path| format!("loaded {path}")))
            .fix("Point ROCM_PATH to one ROCm, and take the others out of LD_LIBRARY_PATH."),
    )
}
