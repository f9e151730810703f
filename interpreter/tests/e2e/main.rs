//! Tests that run the `gpuspec` binary as a user does. They share one test binary, since each link takes time.

mod amd_suites;
mod arguments;
mod array_files;
mod audit;
mod burn;
mod commands;
mod cube;
mod cuda;
mod docs;
mod doctor;
mod driver_faults;
mod emit;
mod examples;
mod explanations;
mod formulas;
mod harness;
mod hip;
mod hunt;
mod jobs;
mod language;
mod long_work;
mod luck;
mod offline;
mod prebuilt;
mod released;
mod reports;
mod rounds;
mod runtime_steps;
mod runtimes;
mod save;
mod saved_files;
mod sensors;
mod source_kernels;
mod streams;
mod support;
mod surroundings;

fn main() -> std::process::ExitCode {
    if let Ok(package) = std::env::var(harness::VARIABLE) {
        return cube::play(&package).unwrap_or_else(harness::play);
    }
    support::run_tests([
        // One line for each module.
        amd_suites::tests(),
        audit::tests(),
        formulas::tests(),
        language::tests(),
        driver_faults::tests(),
        docs::tests(),
        examples::tests(),
        hip::tests(),
        hunt::tests(),
        save::tests(),
        emit::tests(),
        luck::tests(),
        jobs::tests(),
        long_work::tests(),
        rounds::tests(),
        sensors::tests(),
        burn::tests(),
        explanations::tests(),
        saved_files::tests(),
        cuda::tests(),
        runtimes::tests(),
        runtime_steps::tests(),
        streams::tests(),
        released::tests(),
        source_kernels::tests(),
        arguments::tests(),
        array_files::tests(),
        offline::tests(),
        prebuilt::tests(),
        cube::tests(),
        reports::tests(),
        commands::tests(),
        harness::tests(),
        doctor::tests(),
        surroundings::tests(),
    ])
}
