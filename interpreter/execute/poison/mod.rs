//! Poison: the bytes that stand for "nothing wrote here". Only `shared_memory` touches a device.
//!
//! The [`PoisonTracker`] follows the steps, and knows for each byte which pattern it would hold if nothing had written
//! it. A [`PoisonScanner`] compares what is read from the device with those patterns. An element that matches may still
//! be a right value, so the check runs again with the inverse patterns. An element that follows the poison from pass to
//! pass is unwritten.
//!
//! A formula or a built-in kernel turns poison into values that no search can know. So its inputs are searched instead,
//! and the elements that it makes from unwritten ones are kept as [`Derived`].

mod groups;
mod history;
mod map;
mod matches;
mod pattern;
mod scanner;
pub(crate) mod shared_memory;
#[cfg(test)]
mod tests;
mod tracker;

pub(super) use history::Derived;
pub(super) use matches::{OpenMatches, PoisonMatches};
pub(super) use pattern::{PERIOD, Patterns};
pub(super) use scanner::{PoisonScanner, Scanned};
pub(super) use tracker::PoisonTracker;
