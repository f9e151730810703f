//! The command line.

mod audit;
mod check;
mod commands;
mod hunt;
mod lists;
mod new;
mod report;
mod run;
mod specs;

pub(crate) use commands::main;
