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
mod export;
mod expr;
mod front;
mod harness;
mod hunt;
#[cfg(test)]
mod layers;
mod outcome;
mod plan;
mod process;
mod report;
mod run;
#[cfg(test)]
mod sample;
mod sensors;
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
///
/// A block after the folder gives the specs the crate's own `#[cube]` kernels. Each has a name for `launch` steps, at
/// most one type parameter with the types to build it for, and an expression that launches it with what a [`Launch`]
/// holds. The crate must use the same CubeCL as gpuspec.
///
/// ```text
/// gpuspec::harness!("specs", {
///     gelu<F = f32 | f16> => |step| gelu::launch::<F, _>(step.client(), step.grid(), step.block(), step.array(0)),
/// });
/// ```
#[macro_export]
macro_rules! harness {
    () => {
        $crate::harness!("specs");
    };
    ($folder:expr) => {
        $crate::harness!($folder, {});
    };
    ($folder:expr, { $($name:ident $(<$parameter:ident = $($type:ty)|+>)? => |$step:ident| $launch:expr),* $(,)? }) => {
        fn main() -> ::std::process::ExitCode {
            $crate::__private::harness(
                $folder,
                env!("CARGO_MANIFEST_DIR"),
                |name, report| $crate::__private::insta::assert_snapshot!(name, report),
                ::std::vec![$($crate::__kernel!($name, $step, $launch $(, $parameter, $($type),+)?)),*],
            )
        }
    };
}

/// One kernel of a `harness!`.
#[doc(hidden)]
#[macro_export]
macro_rules! __kernel {
    (@ $name:ident, $step:ident, $generic:expr, $launch:expr) => {{
        struct GpuspecLauncher;
        impl $crate::__private::Launcher for GpuspecLauncher {
            fn launch<R: $crate::__private::Runtime>($step: &$crate::Launch<R>) {
                $launch
            }
        }
        $crate::__private::Kernel::new::<GpuspecLauncher>(stringify!($name), $generic)
    }};
    ($name:ident, $step:ident, $launch:expr) => {
        $crate::__kernel!(@ $name, $step, None, $launch)
    };
    ($name:ident, $step:ident, $launch:expr, $parameter:ident, $($type:ty),+) => {
        $crate::__kernel!(
            @ $name,
            $step,
            Some((stringify!($parameter), ::std::vec![$(<$type as $crate::__private::CubeElement>::type_name()),+])),
            $(if $step.define::<String>(stringify!($parameter)) == <$type as $crate::__private::CubeElement>::type_name() {
                type $parameter = $type;
                $launch
            })else+
        )
    };
}

pub use gpuspec_backends::cube::Launch;

/// For the program and the macro alone: any release may change it.
#[doc(hidden)]
pub mod __private {
    pub use gpuspec_backends::cube::{CubeElement, Kernel, Launcher, Runtime};
    pub use insta;

    pub use crate::entry::{harness, program};
}
