//! Results as text, for a terminal or a snapshot.

mod excerpt;
mod failure;
mod progress;
mod sensors;
mod style;
mod summary;
mod units;

pub(super) use failure::round_lines;
pub(crate) use failure::{failure, line, stable};
pub(crate) use progress::{concern, status};
pub(super) use sensors::sensor_lines;
pub(crate) use style::{command, escape_controls, escape_controls_in_lines};
pub(super) use summary::no_gpu;
pub(crate) use summary::summary;
pub(crate) use units::counted;
pub(super) use units::{bench, clock_time};
