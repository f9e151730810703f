//! The worker: runs a plan on a device, and judges what the device did.

mod batches;
mod bench;
mod clock;
mod compare;
mod contents;
mod dry_run;
mod explain;
mod guards;
mod issue;
mod judge;
mod ledger;
mod on_device;
mod pass;
mod poison;
pub(crate) mod protocol;
mod reference;
mod sabotage;
mod serve;
mod staging;
#[cfg(test)]
mod tests;
mod transfer;
mod unlisted;
mod verify;

pub(crate) use bench::is_timed;
pub(crate) use dry_run::dry_run;
pub(crate) use serve::{ROLE, serve};
