//! From evidence to findings. Nothing here touches the machine.

mod access;
mod amd;
mod case;
mod chips;
mod finding;
mod generic;
mod libraries;
mod masks;
mod nvidia;
mod rules;
mod variables;
mod verdict;
mod vulkan;

pub(super) use case::Case;
pub(super) use finding::{Finding, Severity};
pub(super) use rules::{diagnose, explain_error};
pub(super) use verdict::Verdict;
