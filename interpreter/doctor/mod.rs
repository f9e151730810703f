//! `gpuspec doctor`: why a GPU does not work, and what to do.
//!
//! `collect` and `ladder` gather the evidence, `diagnose` turns it into findings, and `render` shows both.

mod advice;
mod collect;
mod command;
mod diagnose;
mod evidence;
mod file;
mod ladder;
mod machine;
mod render;
mod scrub;
mod summary;
#[cfg(test)]
mod tests;

pub(crate) use advice::ADVISOR;
pub(crate) use collect::{environment, gpu_variables};
pub(crate) use command::{Args, run};
pub(crate) use ladder::{ROLE, serve};
