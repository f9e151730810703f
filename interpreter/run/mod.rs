//! The runner: workers, deadlines and verdicts. It loads no driver.

mod ahead;
pub(crate) mod compilers;
mod devices;
pub(crate) mod interrupt;
mod lane;
mod lock;
mod options;
mod runner;
mod session;
mod verdict;

pub(crate) use devices::{DeviceChoice, enumerate, open_all};
pub(crate) use lane::{Lane, Shared};
pub(crate) use options::{CacheOptions, Options, PlanOptions};
pub(crate) use runner::{Progress, empty_report, run};
pub(crate) use verdict::Attempt;
