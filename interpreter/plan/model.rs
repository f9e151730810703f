//! A plan: what a worker does for one trial. Guards are decided, loops unrolled and names resolved.

use std::borrow::Cow;
use std::sync::Arc;

use gpuspec_backends::Runtime;
use gpuspec_backends::source::Compiled;
use serde::{Deserialize, Serialize};

pub(crate) use super::action::{
    Action, Argument, Assertion, Awaited, Data, Expectation, FunctionCall, Library, Placement, Rule, Side, Sustain,
    Timing, Tolerance,
};
use super::callers::CallerId;
pub(crate) use super::part::Part;
use crate::expr::Layout;
use crate::outcome::{Damage, Kind};

/// A step's place in [`Plan::all_steps`].
pub(crate) type StepId = usize;
/// Streams are numbered from 0, in the order in which the plan makes them.
pub(crate) type StreamId = usize;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Plan {
    /// Decides the poison, the guard bytes and the samples.
    pub key: u64,
    pub buffers: Vec<Layout>,
    pub steps: Vec<Step>,
    /// `None` on a device that offers no choice.
    pub runtime: Option<Runtime>,
    /// Time the `bench` blocks.
    pub timed: bool,
    pub sabotage: Option<Sabotage>,
}

impl Plan {
    /// Every step in the order of the spec, with each block followed by the steps that it holds.
    pub fn all_steps(&self) -> impl Iterator<Item = &Step> {
        let mut waiting: Vec<&Step> = self.steps.iter().rev().collect();
        std::iter::from_fn(move || waiting.pop().inspect(|step| waiting.extend(step.effects().steps.iter().rev())))
    }

    /// The same, less those that only go into a graph.
    pub fn steps_that_happen(&self) -> impl Iterator<Item = &Step> {
        self.all_steps().filter(|step| step.in_graph != Some(InGraph::Captured))
    }

    /// Whether the step is a block that this run repeats and times.
    pub fn times(&self, step: &Step) -> bool {
        matches!(&step.action, Action::Bench { timing, .. } if self.timed || timing.sustain.is_some())
    }

    /// A copy that times and sustains nothing, and that its worker outlives: a step that must fault or hang becomes a wait.
    pub fn for_another_run(&self) -> Plan {
        let mut plan = Plan { timed: false, ..self.clone() };
        plan.edit(|action| {
            if let Action::Bench { timing, .. } = action {
                timing.sustain = None;
            }
        });
        if let Some(last) = plan.steps.last_mut().filter(|step| step.ends_the_check()) {
            *last = Step::new(last.id, Action::Sync(Awaited::Everything));
        }
        plan
    }

    /// Changes each action, those in blocks too. An allocation that must fail is left as it is.
    pub fn edit(&mut self, mut edit: impl FnMut(&mut Action)) {
        let mut waiting: Vec<&mut Step> = self.steps.iter_mut().collect();
        while let Some(step) = waiting.pop() {
            if step.fails.as_ref().is_none_or(|fails| fails.kind != Kind::Allocation) {
                edit(&mut step.action);
            }
            if let Action::Bench { steps, .. } | Action::Graph { steps, .. } | Action::Replay { steps, .. } =
                &mut step.action
            {
                waiting.extend(steps);
            }
        }
    }

    /// Only a compiler knows which arguments a kernel may write. One that did not compile writes none.
    pub fn narrow_writes(&mut self, kernels: &[Option<Arc<Compiled>>]) {
        self.edit(|action| {
            if let Action::Launch { kernel, arguments, writes, .. } = action {
                let may_write = kernels[*kernel].iter().flat_map(|kernel| kernel.writes());
                let written = arguments.iter().zip(may_write).filter(|(_, may_write)| *may_write);
                *writes = written.filter_map(|(argument, _)| argument.part().cloned()).collect();
            }
        });
    }

    /// The most device memory that it holds at one time.
    pub fn bytes(&self) -> u64 {
        let mut sizes = vec![0; self.buffers.len()];
        let (mut held, mut most) = (0u64, 0);
        for effects in self.all_steps().filter(|step| step.fails.is_none()).map(Step::effects) {
            if let Some((buffer, bytes)) = effects.allocates {
                sizes[buffer] = bytes;
                held = held.saturating_add(bytes);
                most = most.max(held);
            }
            held = held.saturating_sub(effects.frees.map_or(0, |buffer| sizes[buffer]));
        }
        most
    }

    /// What the device is given for this step: its action, unless `audit` leaves that out.
    pub fn action_on_device<'a>(&self, step: &'a Step) -> Option<Cow<'a, Action>> {
        match &self.sabotage {
            Some(Sabotage::Omit(steps)) if steps.binary_search(&step.id).is_ok() => {
                step.effects().omission?.remainder.map(Cow::Owned)
            }
            _ => Some(Cow::Borrowed(&step.action)),
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Step {
    pub id: StepId,
    pub action: Action,
    pub fails: Option<Fails>,
    /// The spec says that no expectation is meant to notice this step.
    pub unobserved: bool,
    /// The spec does not have it: it prepares the data for a step that the spec has, or is an edge of a graph.
    pub is_hidden: bool,
    /// Text that it must print.
    pub prints: Option<String>,
    pub in_graph: Option<InGraph>,
    /// The innermost `repeat` or `do` through which it was reached.
    pub caller: CallerId,
}

/// A step of a graph stands in the plan once for the graph, and once more for each replay.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum InGraph {
    /// The device is given it, and nothing happens.
    Captured,
    /// It happens, and the device is not given it.
    Replayed,
}

impl Step {
    pub fn new(id: StepId, action: Action) -> Step {
        Step {
            id,
            action,
            fails: None,
            unobserved: false,
            is_hidden: false,
            prints: None,
            in_graph: None,
            caller: None,
        }
    }

    /// It has no id yet.
    pub fn hidden(action: Action) -> Step {
        Step { is_hidden: true, ..Step::new(0, action) }
    }

    pub fn sustain(&self) -> Option<&Sustain> {
        if let Action::Bench { timing, .. } = &self.action { timing.sustain.as_ref() } else { None }
    }

    /// It must fault or hang, so nothing can be asked of the device after it.
    pub fn ends_the_check(&self) -> bool {
        self.fails.as_ref().is_some_and(Fails::ends_the_check)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Fails {
    pub kind: Kind,
    pub message: Option<String>,
}

impl Fails {
    pub fn ends_the_check(&self) -> bool {
        matches!(self.kind, Kind::Fault | Kind::Timeout)
    }

    pub fn matches(&self, kind: Kind, text: &str) -> bool {
        self.kind == kind && self.message.as_ref().is_none_or(|part| text.contains(part))
    }
}

/// A fault that `audit` plants. The host goes on expecting what it did before.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Sabotage {
    /// The device never sees these steps.
    Omit(Vec<StepId>),
    /// It is done just before the step.
    Damage { before: StepId, damage: Damage },
    /// Each `expect` and `assert` is tried with each damage that it ought to notice, one at a time.
    Survey,
}
