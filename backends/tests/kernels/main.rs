//! Formulas and built-in kernels on every device of this machine and on the HIP stand-in, against values computed here.

mod builtins;
mod cpu;
mod formulas;
mod operators;
mod random;
#[path = "../support/required.rs"]
mod required;
mod rig;
#[path = "../support/stand_in.rs"]
mod stand_in;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::process::Command;

use gpuspec_backends::{Backend, Device, DeviceId, ErrorKind, Runtime, enumerate, open};
use libtest_mimic::{Arguments, Completion, Failed, Trial};

use crate::required::is_all_required;
use crate::rig::Rig;

type Case = (&'static str, fn(&mut Rig));

macro_rules! cases {
    ($($module:ident::$case:ident),* $(,)?) => {
        &[$((concat!(stringify!($module), "::", stringify!($case)), $module::$case)),*]
    };
}

const EVERYWHERE: &[Case] = cases![
    operators::on_integers,
    operators::on_floats,
    operators::on_truths,
    operators::powers_of_two_are_exact,
    operators::an_f64_function_runs_or_is_missing,
    operators::conversions,
    operators::scalars_and_bits,
    formulas::each_position_is_computed_once,
    formulas::axes_index_a_transpose,
    formulas::only_the_chosen_side_is_evaluated,
    formulas::reductions_nest,
    formulas::a_float_sum_goes_in_order,
    formulas::a_long_sum_is_right_or_refused,
    formulas::what_is_undefined_is_reported_once,
    formulas::false_positions_are_counted,
    builtins::iota,
    builtins::add_and_mul,
    builtins::parts_of_one_allocation,
    builtins::sum_and_mean,
    builtins::a_long_sum_is_accurate_and_the_same_in_any_geometry,
    builtins::an_integer_mean_outlasts_overflow,
    builtins::matmul_and_linear,
    builtins::conv2d,
    builtins::softmax,
    builtins::layer_norm,
    builtins::attention,
];
const ON_CPU: &[Case] =
    cases![cpu::refusals_leave_it_usable, cpu::copies_within_and_between_allocations, cpu::minifloats_convert];
const ON_GPUS: &[Case] = cases![random::formulas_agree_with_cpu, builtins::rows_are_taken_in_batches];
const WITH_64_BIT_ADDRESSES: &[Case] = cases![formulas::positions_pass_32_bits, builtins::parts_lie_beyond_32_bits];
/// The stand-in takes seconds to build each kernel, so it gets the cases that need few.
const ON_STAND_IN: &[Case] = cases![
    formulas::each_position_is_computed_once,
    formulas::reductions_nest,
    formulas::what_is_undefined_is_reported_once,
    formulas::false_positions_are_counted,
    builtins::parts_of_one_allocation,
    builtins::rows_are_taken_in_batches,
];

/// Where cases run: a name, a backend and a runtime. HIP comes before wgpu, because lavapipe loads the system's
/// libstdc++, which may be too old for ROCm's libraries.
const PLACES: [(&str, Backend, Runtime); 6] = [
    ("cuda", Backend::Cuda, Runtime::Cubecl),
    ("cuda_driver", Backend::Cuda, Runtime::Driver),
    ("hip", Backend::Hip, Runtime::Cubecl),
    ("hip_driver", Backend::Hip, Runtime::Driver),
    ("cpu", Backend::Cpu, Runtime::Cubecl),
    ("wgpu", Backend::Wgpu, Runtime::Cubecl),
];

fn main() {
    let mut trials = Vec::new();
    for (place, backend, runtime) in PLACES {
        let own = match backend {
            Backend::Cpu => ON_CPU.to_vec(),
            Backend::Wgpu => ON_GPUS.to_vec(),
            Backend::Cuda | Backend::Hip => [ON_GPUS, WITH_64_BIT_ADDRESSES].concat(),
        };
        for (name, case) in EVERYWHERE.iter().copied().chain(own) {
            trials.push(Trial::ignorable_test(format!("{place}::{name}"), move || run(backend, runtime, case)));
        }
        for (name, _) in ON_STAND_IN.iter().filter(|_| backend == Backend::Hip) {
            let trial = format!("{place}::{name}");
            trials.push(Trial::ignorable_test(format!("stand_in::{trial}"), move || run_on_stand_in(&trial)));
        }
    }
    // A device belongs to one thread.
    libtest_mimic::run(&Arguments { test_threads: Some(1), ..Arguments::from_args() }, trials).exit();
}

thread_local! {
    /// Kept open, since each holds its compiled kernels. Never dropped: drivers may be gone by the time a thread ends.
    static DEVICES: &'static RefCell<BTreeMap<DeviceId, Box<dyn Device>>> = Box::leak(Box::default());
}

/// Runs one of this program's trials in a process whose HIP runtime is the stand-in.
fn run_on_stand_in(trial: &str) -> Result<Completion, Failed> {
    let mut command = Command::new(std::env::current_exe()?);
    match stand_in::play("gfx942", &mut command) {
        Err(reason) if !is_all_required() => return Ok(Completion::ignored_with(reason)),
        ready => ready?,
    }
    let output = command.args(["--exact", trial]).output()?;
    let printed = String::from_utf8_lossy(&output.stdout);
    if printed.contains("ok. 1 passed") {
        return Ok(Completion::Completed);
    }
    Err(format!("{}\n{printed}{}", output.status, String::from_utf8_lossy(&output.stderr)).into())
}

fn run(backend: Backend, runtime: Runtime, case: fn(&mut Rig)) -> Result<Completion, Failed> {
    // No CI machine has a GPU, but each has lavapipe.
    let required = backend == Backend::Wgpu && is_all_required();
    let infos = match enumerate(backend) {
        Err(error) if error.kind == ErrorKind::Missing && !required => return Ok(Completion::ignored_with(error)),
        found => found?,
    };
    let obstacles =
        infos.iter().map(|info| if runtime == Runtime::Cubecl { &info.no_cubecl_runtime } else { &info.no_kernels });
    if let Some(reason) = obstacles.flatten().next().filter(|_| !required) {
        return Ok(Completion::ignored_with(reason));
    }
    for info in infos {
        let mut devices = DEVICES.with(|devices| *devices).borrow_mut();
        let mut rig = Rig::new(&mut **devices.entry(info.id).or_insert_with(|| open(info.id).unwrap()));
        rig.device.use_runtime(runtime)?;
        case(&mut rig);
        rig.finish();
    }
    Ok(Completion::Completed)
}
