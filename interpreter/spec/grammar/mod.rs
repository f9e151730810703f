//! Which nodes may stand where, and what each takes.

mod entries;
mod rule;
mod table;
mod walk;

pub(super) use walk::check;
