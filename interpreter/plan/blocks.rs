//! The steps that hold other steps: `repeat`, `do`, `bench` and `sustain`.

use std::time::Duration;

use super::callers::Round;
use super::check::CheckPlanner;
use super::model::{Action, Step, Sustain, Timing};
use super::scope::PlanResult;
use crate::expr::{Tree, View};
use crate::spec::{Entry, Keyword, Node, Problem};

/// A year, in seconds.
const LONGEST_SUSTAIN: f64 = 365.0 * 86_400.0;
const LONGEST_PULSE: f64 = 10.0;

impl<'a> CheckPlanner<'a> {
    pub fn repeat(&mut self, node: &'a Node) -> PlanResult {
        let rounds = self.scope.count(&node.args[0], "the number of rounds", 0..=u64::MAX)?;
        if rounds == 0 {
            return Err(Problem::at(&node.args[0].span, "`repeat 0` runs nothing, so nothing in it can fail")
                .help("repeat at least once, or put it under an `if`")
                .into());
        }
        let counter = node.prop("as").map(Entry::text);
        let frame = self.scope.frames.len() - 1;
        let hidden = counter.and_then(|name| self.scope.frames[frame].remove_entry(name));
        for round in 0..rounds {
            self.visit(node)?;
            if let Some(name) = counter {
                self.name(name, Tree::integer(round).into());
            }
            let counter = node.prop("as").map(|name| name.span.clone());
            self.called_by(node, Some(Round { number: round, count: rounds, counter }), node.children())?;
        }
        if let Some(name) = counter {
            self.scope.frames[frame].remove(name);
        }
        self.scope.frames[frame].extend(hidden);
        Ok(())
    }

    pub fn run_steps(&mut self, node: &'a Node) -> PlanResult {
        let (name, definitions) = (node.args[0].text(), self.scope.definitions);
        let missing = format!("there are no `steps {name}` here");
        let steps = definitions.named(&definitions.steps, (name, &node.args[0].span), missing)?;
        if self.calls.contains(&name) {
            let cycle = format!("{} → {name}", self.calls.join(" → "));
            return Err(Problem::at(&node.span, format!("these steps run themselves: {cycle}"))
                .help("use `repeat` for a loop")
                .into());
        }
        self.scope.queries.warnings.borrow_mut().extend(definitions.unused_arguments(node, steps));
        let lets = node.props.iter().map(|prop| Ok((prop.name.clone(), self.scope.constant(&prop.value)?)));
        let frame = lets.collect::<PlanResult<_>>()?;
        self.scope.frames.push(frame);
        self.calls.push(name);
        let result = self.called_by(node, None, steps.children());
        self.calls.pop();
        self.scope.frames.pop();
        result
    }

    fn called_by(&mut self, node: &Node, round: Option<Round>, nodes: &'a [Node]) -> PlanResult {
        let outer = self.caller;
        self.caller = self.callers.add(&node.span, round, outer);
        self.nested(node, nodes).map(|()| self.caller = outer)
    }

    /// For a `sustain` too.
    pub fn bench(&mut self, node: &'a Node) -> PlanResult {
        let refuse = |message: &str, help: &str| Err(Problem::at(&node.span, message).help(help).into());
        let name = &node.name;
        if let Some(outer) = self.open_bench.replace(node) {
            let outer = if outer.name == *name { "another".to_owned() } else { format!("a `{}`", outer.name) };
            return refuse(&format!("this `{name}` stands inside {outer}"), "time each part in a block of its own");
        }
        let id = self.number_step(node)?;
        let before = std::mem::take(&mut self.steps);
        self.nested(node, node.children())?;
        let steps = std::mem::replace(&mut self.steps, before);
        self.open_bench = None;
        // Read after the block, so that they can use the buffers that it declares.
        let amount =
            |name: &str| node.prop(name).map(|entry| self.scope.positive(entry, &format!("`{name}`"))).transpose();
        let timing = Timing {
            line: node.span.line(),
            bytes: amount("bytes")?,
            flops: amount("flops")?,
            at_least: amount("at-least")?,
            sustain: node.args.first().map(|seconds| self.sustain(node, seconds)).transpose()?,
        };
        if timing.at_least.is_some() && timing.bytes.and(timing.flops).is_some() {
            return refuse(
                "this block has two rates, so `at-least` could be the floor of either",
                "keep only `bytes=` or `flops=`",
            );
        }
        if steps.iter().any(|step| step.fails.is_some()) {
            return refuse("a step that must fail cannot be timed", "move the step with `fails=` out of the block");
        }
        // A launch that the device cannot run adds no step.
        if !steps.iter().any(|step| step.effects().is_work()) && self.skip_reason.is_none() {
            return refuse(
                &format!("this `{name}` gives the device no work to time"),
                "put a `launch`, a `compute` or a transfer in it",
            );
        }
        self.steps.push(Step { caller: self.caller, ..Step::new(id, Action::Bench { timing, steps }) });
        node.prop("as").map_or(Ok(()), |name| self.count_of_executions(node, name))
    }

    fn sustain(&self, node: &Node, seconds: &Entry) -> PlanResult<Sustain> {
        let time = |entry: &Entry, what: &str, limit: f64| match self.scope.positive(entry, what)? {
            seconds if seconds <= limit => PlanResult::Ok(Duration::from_secs_f64(seconds)),
            _ => Err(Problem::at(&entry.span, format!("{what} is over the limit of {limit} s"))
                .help("give it in seconds")
                .into()),
        };
        Ok(Sustain {
            time: time(seconds, "this time", LONGEST_SUSTAIN)?,
            pulse: node.prop("pulse").map(|entry| time(entry, "`pulse`", LONGEST_PULSE)).transpose()?,
            // It is the next buffer to be declared.
            count: node.prop("as").map(|_| self.buffers.len()),
        })
    }

    /// A step that happened only once would seem to have been tested for the whole time.
    pub fn refuse_in_sustain(&self, node: &Node, step: &Step) -> PlanResult {
        let effects = step.effects();
        let help = match step.action {
            _ if self.open_bench.is_none_or(|block| block.keyword() != Some(Keyword::Sustain)) => return Ok(()),
            Action::Expect(_) | Action::Assert(_) => "move it below the block, and have a kernel keep what went wrong",
            _ if step.prints.is_some() => "move the step with `prints=` out of the block",
            _ if effects.is_timed && effects.trees.iter().any(|tree| tree.reads_view(View::Got)) => {
                "the host would read `got(…)` only once; use a `copy`, or give the kernel the buffer"
            }
            _ if effects.is_timed => return Ok(()),
            _ => "move it above the block",
        };
        Err(Problem::at(&node.span, format!("a `sustain` cannot repeat this `{}`", node.name)).help(help).into())
    }
}
