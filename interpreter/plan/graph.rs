//! `graph` and `replay`.

use std::collections::BTreeSet;

use gpuspec_backends::{Builtin, Graph, GraphWay, MemoryKind};

use super::buffers::BufferHistory;
use super::check::CheckPlanner;
use super::effects::Queue;
use super::model::{Action, Data, InGraph, Part, Step, StreamId};
use super::scope::PlanResult;
use crate::expr::{BufferId, Context, Layout, Stop, Value, View, misfit};
use crate::spec::{Keyword, Node, Problem, Span};

pub(super) struct OpenGraph {
    way: GraphWay,
    /// They have no ids yet.
    held: Vec<(Step, Span)>,
    /// The streams that have had work since the last step with no stream.
    branches: BTreeSet<StreamId>,
    /// The buffers that its steps so far may write.
    written: BTreeSet<BufferId>,
}

pub(super) struct MadeGraph {
    held: Vec<(Step, Span)>,
    /// What the host would know of the buffers had the steps run where they stand.
    afterwards: Vec<BufferHistory>,
}

fn cannot_hold(span: &Span, what: &str, help: &str) -> Stop {
    Problem::at(span, format!("a graph cannot hold {what}")).help(help).into()
}

impl<'a> CheckPlanner<'a> {
    pub fn open_graph(&self) -> Option<Graph> {
        self.open_graph.as_ref().map(|_| Graph(self.graphs.len()))
    }

    pub fn graph(&mut self, node: &'a Node) -> PlanResult {
        self.need("graphs", |it| it.vendor_api);
        let way = if self.scope.flag(node, "nodes")? { GraphWay::Nodes } else { GraphWay::Capture };
        let (graph, before) = (Graph(self.graphs.len()), self.buffers.clone());
        self.open_graph =
            Some(OpenGraph { way, held: Vec::new(), branches: BTreeSet::new(), written: BTreeSet::new() });
        self.nested(node, node.children())?;
        self.join_branches(node);
        let held = self.open_graph.take().expect("it was opened here").held;
        // A launch that the device cannot run adds no step.
        if !held.iter().any(|(step, _)| step.effects().is_work()) && self.skip_reason.is_none() {
            let problem = Problem::at(&node.span, "this graph gives the device no work");
            return Err(problem.help("put a `launch`, a `compute` or a transfer in it").into());
        }
        let afterwards = self.buffers.clone();
        for (now, before) in self.buffers.iter_mut().zip(before) {
            *now = before.still_lent(now);
        }
        let id = self.number_step(node)?;
        let steps = self.numbered(&held, InGraph::Captured);
        self.steps.push(Step { caller: self.caller, ..Step::new(id, Action::Graph { graph, way, steps }) });
        self.graphs.push(MadeGraph { held, afterwards });
        self.declare_for_check(node.args[0].text(), Value::Graph(graph));
        Ok(())
    }

    pub fn replay(&mut self, node: &Node) -> PlanResult {
        let entry = &node.args[0];
        let graph = match self.scope.resolver(entry, Context::Single).value()? {
            Value::Graph(graph) => graph,
            other => {
                return Err(misfit(&entry.span, "a graph", &other).help("make one with `graph NAME { … }`").into());
            }
        };
        let mut held = self.graphs[graph.0].held.clone();
        self.make_room(node, held.len() + 1)?;
        for effects in held.iter().map(|(step, _)| step.effects()) {
            self.count_against_limits(node, &effects)?;
            effects.buffers().try_for_each(|buffer| self.scope.refuse_freed(buffer, &entry.span))?;
            for Part { buffer, .. } in effects.writes {
                self.buffers[*buffer].may_be_like(&self.graphs[graph.0].afterwards[*buffer]);
            }
        }
        held.retain(|_| node.prop("fails").is_none());
        let stream = self.scope.stream(node.prop("stream"))?;
        self.push(node, Action::Replay { graph, steps: Vec::new(), stream })?;
        let replayed = self.numbered(&held, InGraph::Replayed);
        if let Some(Step { action: Action::Replay { steps, .. }, .. }) = self.steps.last_mut() {
            *steps = replayed;
        }
        Ok(())
    }

    fn numbered(&mut self, held: &[(Step, Span)], stage: InGraph) -> Vec<Step> {
        let first = self.places.len();
        self.places.extend(held.iter().map(|(_, place)| place.clone()));
        let number = |(id, (step, _)): (usize, &(Step, Span))| {
            let caller = if stage == InGraph::Replayed { self.caller } else { step.caller };
            Step { id, in_graph: Some(stage), caller, ..step.clone() }
        };
        (first..).zip(held).map(number).collect()
    }

    pub fn refuse_in_graph(&self, keyword: Keyword, node: &Node) -> PlanResult {
        use Keyword::*;
        let help = match keyword {
            _ if self.open_graph.is_none() => return Ok(()),
            Buffer | Host | Graph => "declare it above the graph",
            Sync => "order its streams with `record` and `wait`; the host can wait after the `replay`",
            Expect | Assert | Free => "move it below the `replay`",
            Poison => "move it above the `replay`",
            Bench => "put the `replay` in the `bench`",
            Sustain => "put the `replay` in the `sustain`",
            Replay => "put the steps that both need in `steps`, and `do` them in each",
            _ => return Ok(()),
        };
        Err(cannot_hold(&node.span, &format!("`{}`", node.name), help))
    }

    /// Puts a step into the open graph.
    pub fn hold(&mut self, node: &Node, mut step: Step) -> PlanResult {
        let open = self.opened();
        let refuse = |what: &str, help: &str| Err(cannot_hold(&node.span, what, help));
        let effects = step.effects();
        match &step.action {
            _ if step.fails.is_some() || step.prints.is_some() => {
                return refuse(
                    "a step with `fails=` or `prints=`",
                    "run it outside the graph; `replay` takes `fails=`",
                );
            }
            _ if effects.trees.iter().any(|tree| tree.reads_view(View::Got)) => {
                return refuse(
                    "a step that reads `got(…)`",
                    "its values are fixed when it is made: `copy` from a buffer",
                );
            }
            _ if effects
                .trees
                .iter()
                .flat_map(|tree| tree.inputs())
                .any(|input| open.written.contains(&input.buffer)) =>
            {
                let help = "its values are fixed before any step of the graph runs: `compute` them instead";
                return refuse("a `write` of values from a buffer that it has written", help);
            }
            Action::Call(_) | Action::Builtin { kernel: Builtin::BlasMatmul, .. } if open.way == GraphWay::Nodes => {
                return refuse("this step as a node", "leave `nodes=#true` out, so that its work is captured");
            }
            Action::Call(call) if call.stream.is_none() => {
                return refuse("a `call` that has no stream", "pass it a stream, whose work is then captured");
            }
            _ => {}
        }
        open.written.extend(effects.writes.iter().map(|part| part.buffer));
        match effects.queue {
            Queue::Stream(stream) if self.opened().branches.insert(stream) => self.add_edge(node, None, Some(stream)),
            Queue::Stream(_) => {}
            _ => self.join_branches(node),
        }
        if let Action::Write { to, data, stream } = step.action {
            step.action = Action::Copy { from: self.staged(node, &to, data)?, to, stream };
        }
        self.opened().held.push((step, node.span.clone()));
        let held = self.opened().held.len();
        self.make_room(node, held + 1)
    }

    fn opened(&mut self) -> &mut OpenGraph {
        self.open_graph.as_mut().expect("a graph is open")
    }

    /// A graph's upload reads the host's memory at each replay, so its data gets a buffer there.
    fn staged(&mut self, node: &Node, to: &Part, data: Data) -> PlanResult<Part> {
        let Layout { name, elem, shape, .. } = &self.scope.layouts[to.buffer];
        let layout = Layout::new(&format!("the data for {name}"), *elem, shape.clone());
        let is_whole = to.is_whole(&self.scope.layouts);
        let (contents, rest) = if is_whole { (Some(data), None) } else { (None, Some(data)) };
        let from = to.of(self.hidden_buffer(node, layout, MemoryKind::Pinned, contents)?);
        if let Some(data) = rest {
            let write = Action::Write { to: from.clone(), data, stream: None };
            self.append(node, Step::hidden(write))?;
        }
        Ok(from)
    }

    fn join_branches(&mut self, node: &Node) {
        for stream in std::mem::take(&mut self.opened().branches) {
            self.add_edge(node, Some(stream), None);
        }
    }

    /// Outside a graph the host's waits order the main queue against the streams. Inside one, only events can.
    fn add_edge(&mut self, node: &Node, from: Option<StreamId>, to: Option<StreamId>) {
        let event = self.new_event();
        for action in [Action::Record { event, stream: from }, Action::Wait { event, stream: to }] {
            self.opened().held.push((Step::hidden(action), node.span.clone()));
        }
    }
}
