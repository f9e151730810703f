//! The runner: workers, deadlines and verdicts. It loads no driver, and prints nothing.
//!
//! It receives trials and the choice of devices. A [`DeviceRunner`] plans a trial, has its kernels compiled, sends it to
//! a worker, and makes a verdict of the outcome. `jobs` gives each device one or more of them. What happens is sent to
//! the caller as [`Progress`].

mod advisor;
mod circumstances;
mod company;
mod compile_verdict;
pub(crate) mod compilers;
mod compute_sanitizer;
mod device_runner;
mod device_worker;
mod devices;
mod earlier_trials;
mod early_plans;
mod gathered;
mod generated;
mod jobs;
mod kernels;
mod lock;
mod options;
mod runner;
mod sanitize;
mod trace;
mod underway;
mod verdict;

pub(crate) use advisor::Advisor;
pub(crate) use device_runner::{DeviceRunner, Failed, Shared};
pub(crate) use device_worker::NotRun;
pub(crate) use devices::{DeviceChoice, Opening, enumerate, open_all};
pub(crate) use earlier_trials::EarlierTrials;
pub(crate) use early_plans::EarlyPlans;
pub(crate) use generated::with_work;
pub(crate) use jobs::{Stop, WORKERS_MEMORY, run_in_order};
pub(crate) use options::{CacheOptions, Options, PlanOptions, RuntimeChoice, duration, seconds};
pub(crate) use runner::{Progress, empty_report, run};
pub(crate) use trace::Trace;
pub(crate) use underway::Underway;
pub(crate) use verdict::Attempt;
