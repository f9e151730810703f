//! Programs as text: in their language, as a spec, and as a C++ program for the host.

mod buffers;
mod expression;
mod kernel;
mod proof;
mod spec;

pub(super) use buffers::{buffers, input_name};
pub(super) use expression::value;
pub(super) use kernel::in_one_line;
pub(super) use proof::{HOST_HEADER, HOST_HEADER_NAME, proof};
pub(super) use spec::{Check, Data};
