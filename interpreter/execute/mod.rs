//! The device's worker. It receives a plan from the runner, runs it on the device, and sends back an outcome.
//!
//! **Passes.** A pass runs the plan's steps once, in fresh buffers. Most checks need one. More follow where a result
//! looked like poison or a source kernel changes floats in place, and one for each `bench` that is timed. `passes`
//! decides which are needed, and `pass` is the loop.
//!
//! **A step.** For each step the loop asks these in turn, and each keeps its own state:
//!
//! | | |
//! |---|---|
//! | `order` | decides whether the host waits for the device before the step, and after it |
//! | `kernel_inputs` | for a formula or built-in kernel, finds the outputs that it will make from poison |
//! | `issue` | gives the step to the device |
//! | `memory` | holds the device and its buffers, moves their bytes, and checks their guard bytes |
//! | `ledger` | notes what the host now believes each buffer to hold |
//! | `poison` | notes which bytes may still hold poison |
//! | `judge` | for `expect` and `assert`, compares what the device holds with what it should |
//!
//! **Three views.** An expression can read a buffer in three ways. `x` is what the spec gave it, and `reference(x)` is
//! what it would hold had the host done the work; the ledger answers both. `got(x)` is read from the device.
//!
//! **Poison.** A buffer with no data starts as a pattern of bytes, so that an element which nothing wrote can be told
//! from one that is right by luck. Whatever is read from the device is searched for that pattern. A right value can
//! equal it too, so a match is only noted, and the next pass tries again with the inverse pattern.
//!
//! **Graphs.** A graph's steps go to the device where the graph stands, and through the rest of this list at each replay.
//!
//! **Waits.** Work on the main queue is waited for at once, so that its error is reported at its own step. Work on a
//! stream runs on until a later step needs its result.

mod arrays;
mod batches;
mod bench;
mod clock;
mod dry_run;
mod issue;
mod judge;
mod kernel_inputs;
mod ledger;
mod memory;
mod order;
mod pass;
mod passes;
mod poison;
mod printed;
pub(crate) mod protocol;
mod sabotage;
mod serve;
#[cfg(test)]
mod tests;
mod vacuous;

pub(crate) use arrays::{Arrays, Given};
pub(crate) use dry_run::dry_run;
pub(crate) use judge::{Judged, parts_read};
pub(crate) use poison::shared_memory::source as shared_poison_source;
pub(crate) use serve::{ROLE, serve};
pub(crate) use vacuous::vacuous_check;
