//! Tests that run the `gpuspec` binary as a user does. They share one test binary, since each link takes time.

mod audit;
mod commands;
mod cuda;
mod docs;
mod doctor;
mod driver_faults;
mod examples;
mod formulas;
mod harness;
mod hip;
mod language;
mod luck;
mod released;
mod reports;
mod runtimes;
mod source_kernels;
mod streams;
mod support;
mod surroundings;

fn main() -> std::process::ExitCode {
    if std::env::var_os(harness::VARIABLE).is_some() {
        return harness::play();
    }
    support::run_tests([
        // One line for each module.
        audit::tests(),
        formulas::tests(),
        language::tests(),
        driver_faults::tests(),
        docs::tests(),
        examples::tests(),
        hip::tests(),
        luck::tests(),
        cuda::tests(),
        runtimes::tests(),
        streams::tests(),
        released::tests(),
        source_kernels::tests(),
        reports::tests(),
        commands::tests(),
        harness::tests(),
        doctor::tests(),
        surroundings::tests(),
    ])
}
