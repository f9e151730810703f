//! CUDA's driver API and HIP's runtime, which match call for call and so share one driver.

mod api;
mod arrival;
mod blas;
mod driver;
mod fenced;
mod limits;
mod modules;
mod pinned;
mod uploads;

pub(super) use api::{Api, Flavour, Status, failure};
pub(super) use driver::{Address, NativeDriver};
pub(super) use limits::{COMPUTES, usable_memory};
