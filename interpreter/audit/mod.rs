//! Proves that checks can fail, by planting one fault at a time.

mod auditor;
mod faults;

pub(crate) use auditor::{Audit, audit};
