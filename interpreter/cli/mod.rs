//! The command line.

mod audit;
mod check;
mod commands;
pub(crate) mod console;
mod lists;
mod new;
mod report;
pub(crate) mod run;
mod specs;
pub(crate) mod variables;

pub(crate) use commands::main;
