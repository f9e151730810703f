//! Files for people who do not have gpuspec: `run --save` and `check --emit`.

mod array_files;
mod emit;
mod kernels;
mod names;
mod program;
mod save;
mod spec_copy;

pub(crate) use emit::{Emitter, Trouble};
pub(crate) use save::Saver;
