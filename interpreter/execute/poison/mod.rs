//! Poison: the bytes that stand for "nothing wrote here". Nothing in this module touches a device.
//!
//! The [`PoisonTracker`] follows the steps, and knows for each byte which pattern it would hold if nothing had written
//! it. A [`PoisonScanner`] compares what is read from the device with those patterns. An element that matches may still
//! be a right value, so the check runs again with the inverse patterns. An element that follows the poison from pass to
//! pass is unwritten.

mod groups;
mod map;
mod matches;
mod pattern;
mod scanner;
#[cfg(test)]
mod tests;
mod tracker;

pub(super) use matches::{OpenMatches, PoisonMatches};
pub(super) use pattern::{PERIOD, Patterns};
pub(super) use scanner::{PoisonScanner, Scanned};
pub(super) use tracker::PoisonTracker;
