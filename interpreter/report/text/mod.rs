//! Results as text, for a terminal or a snapshot.

mod excerpt;
mod failure;
mod progress;
mod sensors;
mod style;
mod summary;
mod units;

pub(crate) use failure::{failure, line, stable};
pub(super) use failure::{round_lines, speaker};
pub(crate) use progress::{concern, status};
pub(super) use sensors::sensor_lines;
pub(crate) use style::{command, escape_controls, escape_controls_in_lines, path_argument};
pub(super) use summary::no_gpu;
pub(crate) use summary::summary;
pub(crate) use units::counted;
pub(super) use units::{bench, clock_time, worst_error};
