//! Trying each part of the stack in turn, in workers, with a deadline for each.

mod climb;
mod protocol;
mod rung_worker;
mod rungs;
mod smoke;
mod worker;

pub(super) use climb::{Choice, Ladder};
pub(crate) use worker::serve;

/// The job that doctor's workers are started for.
pub(crate) const ROLE: &str = "doctor";
