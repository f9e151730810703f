//! Code for CUDA and HIP that is built already: what it says of its kernels and variables.

mod cubin;
mod elf;
mod fat;
mod hsaco;
mod image;
mod prebuilt;
mod ptx;
mod symbols;

pub(crate) use elf::has_variables;
pub(super) use elf::{has_static_shared, kernel_pointed_to_by, symbol_containing};
pub(super) use prebuilt::prepare;
pub(super) use symbols::fit_variables;
