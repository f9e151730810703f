//! The limits on one trial's plan, which bound the time and the memory that a loop can ask for.

use std::collections::HashSet;

use super::check::CheckPlanner;
use super::effects::Effects;
use super::model::Data;
use super::scope::{PlanResult, halt_if_interrupted};
use crate::expr::Stop;
use crate::spec::{Location, Node, Problem};

/// In one trial, with every `repeat` and `do` unrolled.
const MOST_STEPS: usize = 100_000;
/// Lines of any kind and rounds that one trial may pass through, which bound the time of loops that have no steps.
const MOST_VISITS: u64 = 1_000_000;
/// Terms and listed values in all the steps of one trial, which bound the plan's memory.
const MOST_TERMS: usize = 1_000_000;
/// A worker gets a file's bytes once for each step that names it.
const MOST_REPEATED_BYTES: usize = 256 << 20;

/// How much of each limit the plan has used so far.
#[derive(Default)]
pub(super) struct Used {
    visited: u64,
    terms: usize,
    arrays: HashSet<(Location, Option<String>)>,
    repeated_bytes: usize,
}

fn over_the_limit(node: &Node, limit: &str) -> Stop {
    let problem = Problem::at(&node.span, format!("this check is over the limit of {limit}, with its loops unrolled"));
    problem.help("use fewer rounds, or put the loop in a kernel").into()
}

impl CheckPlanner<'_> {
    pub fn visit(&mut self, node: &Node) -> PlanResult {
        self.used.visited += 1;
        if self.used.visited > MOST_VISITS {
            return Err(over_the_limit(node, "1,000,000 lines and rounds"));
        }
        halt_if_interrupted()
    }

    /// Refuses so many more steps, unless there is room for them.
    pub fn make_room(&self, node: &Node, steps: usize) -> PlanResult {
        if self.places.len() + steps > MOST_STEPS { Err(over_the_limit(node, "100,000 steps")) } else { Ok(()) }
    }

    pub fn count_against_limits(&mut self, node: &Node, effects: &Effects<'_>) -> PlanResult {
        self.used.terms += effects.terms() + node.children().iter().map(|line| line.args.len()).sum::<usize>();
        if self.used.terms > MOST_TERMS {
            let problem = "this check is over the limit of 1,000,000 terms and values, with its loops unrolled";
            return Err(Problem::at(&node.span, problem)
                .help("use fewer rounds, or keep large data in .npy files")
                .into());
        }
        if let Some((path, Data::Listed { bytes, .. })) = node.prop("file").zip(effects.data())
            && !self.used.arrays.insert((self.scope.path(path)?, self.scope.key_of(node)?))
        {
            self.used.repeated_bytes += bytes.len();
            if self.used.repeated_bytes > MOST_REPEATED_BYTES {
                return Err(Problem::at(&path.span, "this check reads files again past the limit of 256 MiB")
                    .help("give the file to one buffer, and name that buffer here")
                    .into());
            }
        }
        Ok(())
    }
}
