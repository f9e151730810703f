//! Watches a device's sensors while trials run on it.
//!
//! A `worker` of its own reads them, since a sick GPU can hang whoever asks. The `monitor` asks it a few times a second,
//! and the `recorder` judges each reading and keeps an account whose size does not grow with time.

mod monitor;
mod recorder;
#[cfg(test)]
mod tests;
mod worker;

pub(crate) use monitor::watch;
pub(crate) use recorder::Recorder;
pub(crate) use worker::{Answer, ROLE, serve};
