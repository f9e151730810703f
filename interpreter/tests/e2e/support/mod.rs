//! What the end-to-end tests are written with.
//!
//! ```ignore
//! pub fn tests() -> Vec<Test> {
//!     tests![a_wrong_value_fails: [], a_lost_upload_fails: [StandIn]]
//! }
//!
//! fn a_wrong_value_fails() {
//!     let project = Project::new().file("a.kdl", "check one { buffer x u8 1 fill=1; expect x 2; }");
//!     project.gpuspec(["run", "a.kdl", "--device", "cpu"]).run().exits(1).failed("a::one", "mismatch");
//! }
//! ```

mod listing;
mod needs;
mod outcome;
mod project;
mod stand_in;

pub(crate) use listing::{Test, run_tests, tests};
pub(crate) use needs::Need;
pub(crate) use outcome::Outcome;
pub(crate) use project::{Invocation, Project, SPECS, signal};
pub(crate) use stand_in::{Call, Fault, StandIn};
