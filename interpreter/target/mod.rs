//! What is known of each chip, and the guard words that follow from it.

mod chip;
mod define;
mod entry;
mod fact;
mod guard;
mod id;
mod listing;
mod synthetic;
mod table;
#[cfg(test)]
mod tests;

pub(crate) use entry::{Instruction, Target};
pub(crate) use fact::{Fact, Unknown};
pub(crate) use guard::Guard;
pub(crate) use table::Table;
