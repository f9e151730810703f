//! The ways into this crate. Each looks first whether it has been started as a worker.

use std::process::ExitCode;
use std::thread;

use gpuspec_backends::cube;

use crate::front::console::complain;
use crate::report::Exit;
use crate::run::compilers;
use crate::{STACK_BYTES, cli, doctor, execute, process, sensors};

/// The `main` of the `gpuspec` program.
pub fn program() -> ExitCode {
    enter(cli::main)
}

/// The `main` that `harness!` makes.
pub fn harness(folder: &str, package: &str, assert: crate::harness::Assert, kernels: Vec<cube::Kernel>) -> ExitCode {
    // A worker is this same program, so it has them too.
    cube::register(kernels);
    enter(|| crate::harness::main(folder, package, assert))
}

fn enter(main: impl FnOnce() -> Exit + Send) -> ExitCode {
    // It fails only where the program has set up a pool of its own.
    rayon::ThreadPoolBuilder::new().stack_size(STACK_BYTES / 8).build_global().ok();
    let work = || process::role().map_or_else(main, |role| serve(&role));
    let exit = thread::scope(|scope| {
        thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, work).ok()?.join().ok()
    });
    ExitCode::from(exit.unwrap_or(Exit::Internal).code())
}

fn serve(role: &str) -> Exit {
    let served = match role {
        execute::ROLE => execute::serve(),
        compilers::ROLE => compilers::serve(),
        sensors::ROLE => sensors::serve(),
        doctor::ROLE => {
            doctor::serve();
            Ok(())
        }
        _ => Err(std::io::Error::other("unset GPUSPEC_WORKER, which gpuspec keeps for its own workers")),
    };
    served.map_or_else(
        |error| {
            complain(&format!("cannot work as `{role}`: {error}"));
            Exit::Internal
        },
        |()| Exit::Success,
    )
}
