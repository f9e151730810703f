//! Results as text, for a terminal or a snapshot.

mod excerpt;
mod failure;
mod style;
mod summary;
mod units;

pub(crate) use failure::{failure, line, stable};
pub(crate) use style::{command, escape_controls, escape_controls_in_lines};
pub(super) use summary::no_gpu;
pub(crate) use summary::summary;
pub(super) use units::bench;
pub(crate) use units::counted;
