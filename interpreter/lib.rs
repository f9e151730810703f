//! GPU checks written as KDL files, run on CUDA, HIP and wgpu.
//!
//! Most people use the `gpuspec` program. A crate can run its own specs under `cargo test` with [`harness!`].

#![forbid(unsafe_code)]
#![warn(missing_docs)]

mod audit;
mod cli;
mod doctor;
mod entry;
mod execute;
mod expr;
mod front;
mod harness;
#[cfg(test)]
mod layers;
mod outcome;
mod plan;
mod process;
mod report;
mod run;
#[cfg(test)]
mod sample;
#[cfg(test)]
mod snapshot;
mod spec;
mod suite;
mod syntax;
mod target;
mod validate;

/// Room for the deepest spec that the limits allow, unoptimised too.
const STACK_BYTES: usize = 64 << 20;

/// Makes a test's `main`, which runs each trial of the specs in a folder of the package (`specs` unless one is given).
///
/// The test needs `harness = false` in `Cargo.toml`. Options come from `GPUSPEC_DEVICE`, `GPUSPEC_SEED` and so on.
///
/// ```no_run
/// gpuspec::harness!("specs");
/// ```
#[macro_export]
macro_rules! harness {
    () => {
        $crate::harness!("specs");
    };
    ($folder:expr) => {
        fn main() -> ::std::process::ExitCode {
            $crate::__private::harness($folder, env!("CARGO_MANIFEST_DIR"), |name, report| {
                $crate::__private::insta::assert_snapshot!(name, report)
            })
        }
    };
}

/// For the program and the macro alone: any release may change it.
#[doc(hidden)]
pub mod __private {
    pub use insta;

    pub use crate::entry::{harness, program};
}
