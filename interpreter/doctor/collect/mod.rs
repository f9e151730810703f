//! Reading a [`Machine`](super::machine::Machine) from a root folder and an environment. Nothing here loads a driver.

mod drivers;
mod hardware;
mod nodes;
mod root;
mod software;
mod system;
#[cfg(test)]
mod tests;
mod variables;

pub(super) use drivers::kernel_drivers;
pub(crate) use hardware::gpus_present;
pub(super) use hardware::hardware;
pub(super) use nodes::nodes;
pub(super) use root::Root;
pub(super) use software::software;
pub(super) use system::system;
pub(crate) use variables::{Environment, environment, gpu_variables};
