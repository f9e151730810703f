//! The host's account of every buffer: what the spec gave it, and its reference.
//!
//! A buffer is a list of runs of elements. A run is held as values, or as a recipe: a formula or a built-in kernel with
//! its inputs, which is evaluated only where something reads it. The whole plan is known, so `needs` counts how often
//! later steps will read what each step writes, and that decides:
//!
//! | it will be read | the ledger holds |
//! |---|---|
//! | never, or no more | nothing |
//! | in part, or once | the recipe |
//! | more than once | the values, unless they are large and cheap to work out again |

mod books;
mod contents;
mod needs;
pub(super) mod reference;
mod runs;
#[cfg(test)]
mod tests;
mod values;

pub(super) use books::{Inputs, Ledger, Staged, Upload};
pub(super) use contents::{Absent, COSTLY, Origin, Packed, Stored, borrowed, out_of_reach};
