//! Walks one check: its parameters, guards, loops and settings.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use gpuspec_backends::source::Source;
use gpuspec_backends::{Capabilities, DeviceInfo, Elem};

use super::buffers::BufferHistory;
use super::callers::{CallerId, Callers};
use super::choice::{Choice, ruled_out};
use super::effects::Observation;
use super::file::Definitions;
use super::graph::{MadeGraph, OpenGraph};
use super::kernel::Kernel;
use super::limits::Used;
use super::model::{Action, Fails, Plan, Step, StepId};
use super::observation::{observes, reaches_device};
use super::order::Recorded;
use super::planner::Settings;
use super::prepared::{InheritedSettings, Prepared, Xfail, kind_named};
use super::scope::{DeviceQueries, PlanResult, Scope};
use super::{memory, runtime};
use crate::expr::{self, Defined, Stop, Value};
use crate::spec::{Keyword, Node, Problem, Span, Trial};

const DEFAULT_TIMEOUT: f64 = 60.0;
const LONGEST_TIMEOUT: f64 = 1e9;
const DEEPEST_NESTING: usize = 64;

pub(super) struct CheckPlanner<'a> {
    pub scope: Scope<'a>,
    pub device: &'a DeviceInfo,
    pub steps: Vec<Step>,
    pub places: Vec<Span>,
    pub kernels: Vec<Kernel>,
    kernel_indices: HashMap<Arc<Source>, usize>,
    pub buffers: Vec<BufferHistory>,
    trial: &'a Trial,
    inherited: InheritedSettings,
    /// The first thing that the device lacks. Planning goes on, to find errors further down.
    pub skip_reason: Option<String>,
    pub streams: usize,
    pub events: Vec<Recorded>,
    pub graphs: Vec<MadeGraph>,
    /// The graph whose block is being walked.
    pub open_graph: Option<OpenGraph>,
    pub used: Used,
    pub callers: Callers,
    /// Of the node at hand. After an error, it stays that of the node which had it.
    pub caller: CallerId,
    depth: usize,
    pub calls: Vec<&'a str>,
    /// The `bench` or `sustain` whose block is being walked.
    pub open_bench: Option<&'a Node>,
}

pub(super) fn plan(
    trial: &Trial,
    definitions: &Definitions,
    device: &DeviceInfo,
    settings: &Settings,
    queries: &DeviceQueries,
) -> PlanResult<Prepared> {
    let check = &*trial.check;
    if !observes(check.children(), definitions, &mut HashSet::new()) {
        let problem = Problem::at(&check.span, "this check has no expectation, so it cannot fail");
        return Err(problem
            .help("add an `expect`, an `assert`, a `fails=`, a `prints=`, an error's `returns=` or an `at-least=`")
            .into());
    }
    let inherited = definitions.checks[&check.span.range.start].clone();
    if let Some(reason) = inherited.skip {
        return Err(Stop::Skip(reason));
    }
    let mut scope = Scope::new(definitions, Some(device), settings, queries);
    scope.check = Some((check, inherited.order));
    let own_seed = check.children().iter().rfind(|node| node.name == "seed");
    let seed = own_seed.map_or(Ok(settings.seed), |node| scope.count(&node.args[0], "a seed", 0..=u64::MAX))?;
    scope.key = expr::derive(seed, trial.own_name());
    let mut planner = CheckPlanner {
        scope,
        device,
        trial,
        inherited,
        steps: Vec::new(),
        places: Vec::new(),
        kernels: Vec::new(),
        kernel_indices: HashMap::new(),
        buffers: Vec::new(),
        skip_reason: None,
        streams: 0,
        events: Vec::new(),
        graphs: Vec::new(),
        open_graph: None,
        used: Used::default(),
        callers: Callers::default(),
        caller: None,
        depth: 0,
        calls: Vec::new(),
        open_bench: None,
    };
    // Parameters can be used anywhere in the check, so they are bound first. One whose value needs a `let` fails here,
    // and is bound when the walk reaches it.
    for node in check.children() {
        planner.bind_parameters(node).ok();
    }
    if let Err(mut stop) = planner.block(check.children()) {
        if let Stop::Wrong(problem) | Stop::NoSuchName(problem) | Stop::NotDeclaredHere(problem) = &mut stop {
            problem.notes = planner.callers.lines(planner.caller).into();
        }
        return Err(stop);
    }
    planner.finish()
}

impl<'a> CheckPlanner<'a> {
    fn block(&mut self, nodes: &'a [Node]) -> PlanResult {
        let mut choice = Choice::default();
        for (index, node) in nodes.iter().enumerate() {
            match self.node(node, &mut choice) {
                Ok(()) => {}
                Err(stop @ Stop::Skip(_)) => return Err(stop),
                Err(stop) => return Err(self.later_guard(&nodes[index + 1..]).map_or(stop, Stop::Skip)),
            }
        }
        Ok(())
    }

    /// An `if` with no block skips the whole check, so an error above it does not count on a device that it rules out.
    fn later_guard(&mut self, nodes: &'a [Node]) -> Option<String> {
        nodes.iter().find_map(|node| match node.name.as_str() {
            "let" | "function" => self.node(node, &mut Choice::default()).ok().and(None),
            "if" if node.block.is_none() => {
                matches!(self.scope.truth(&node.args[0]), Ok(false)).then(|| ruled_out(node, &self.scope))
            }
            _ => None,
        })
    }

    #[deny(clippy::wildcard_enum_match_arm)]
    fn node(&mut self, node: &'a Node, choice: &mut Choice) -> PlanResult {
        self.visit(node)?;
        self.scope.step_key = node.args.first().map_or(0, |first| expr::derive(0, first.text()));
        let keyword = node.keyword().expect("the grammar knows every node of a check");
        self.refuse_in_graph(keyword, node)?;
        match keyword {
            Keyword::If if node.block.is_none() => match self.scope.truth(&node.args[0])? {
                true => Ok(()),
                false => Err(Stop::Skip(ruled_out(node, &self.scope))),
            },
            Keyword::If | Keyword::ElseIf | Keyword::Else => match choice.takes(node, &self.scope)? {
                true => self.nested(node, node.children()),
                false => Ok(()),
            },
            Keyword::Skip => Err(Stop::Skip(node.args[0].text().to_owned())),
            Keyword::Let => self.declare(node),
            Keyword::Function => Defined::of(node).map(|function| self.name(node.args[0].text(), function)),
            Keyword::Host => self.host(node),
            Keyword::Struct => self.structure(node),
            Keyword::Each | Keyword::Cases => self.bind_parameters(node),
            Keyword::Timeout => {
                self.scope.positive(&node.args[0], "this timeout").map(|seconds| self.inherited.timeout = Some(seconds))
            }
            Keyword::Xfail => Xfail::of(node, &self.scope).map(|xfail| self.inherited.xfails.extend(xfail)),
            Keyword::Repeat => self.repeat(node),
            Keyword::Do => self.run_steps(node),
            Keyword::Bench | Keyword::Sustain => self.bench(node),
            Keyword::Stream => self.stream(node),
            Keyword::Record => self.record(node),
            Keyword::Wait => self.wait(node),
            Keyword::Sync => self.sync(node),
            Keyword::Graph => self.graph(node),
            Keyword::Replay => self.replay(node),
            Keyword::Call => self.call(node),
            Keyword::Buffer => self.buffer(node),
            Keyword::Free => self.free(node),
            Keyword::Write => self.write(node),
            Keyword::Memset => self.memset(node),
            Keyword::Copy => self.copy(node),
            Keyword::Poison => self.poison(node),
            Keyword::Compute => self.compute(node),
            Keyword::Launch => self.launch(node),
            Keyword::Expect => self.expect(node),
            Keyword::Assert => self.assert(node),
            // Tags were read when the trials were listed.
            Keyword::Tags | Keyword::Seed => Ok(()),
            Keyword::Check
            | Keyword::Kernel
            | Keyword::Library
            | Keyword::Steps
            | Keyword::Target
            | Keyword::Include
            | Keyword::Values
            | Keyword::Bits
            | Keyword::Cpp
            | Keyword::Cuda
            | Keyword::Hip
            | Keyword::Wgsl
            | Keyword::Ptx
            | Keyword::Cubin
            | Keyword::Hsaco
            | Keyword::Spirv
            | Keyword::Bind
            | Keyword::Symbol
            | Keyword::Define
            | Keyword::Options => unreachable!("the grammar refuses `{}` among steps", node.name),
        }
    }

    pub fn nested(&mut self, node: &Node, nodes: &'a [Node]) -> PlanResult {
        if self.depth == DEEPEST_NESTING {
            return Err(Problem::at(
                &node.span,
                format!("blocks and `do` are nested past the limit of {DEEPEST_NESTING}"),
            )
            .help("flatten the steps")
            .into());
        }
        self.depth += 1;
        let result = self.block(nodes);
        self.depth -= 1;
        result
    }

    pub fn name(&mut self, name: &str, value: Value) {
        self.scope.frames.last_mut().expect("the check's own frame stays").insert(name.to_owned(), value);
    }

    /// A buffer or stream that `do` declares stays visible after it.
    pub fn declare_for_check(&mut self, name: &str, value: Value) {
        for frame in &mut self.scope.frames {
            frame.remove(name);
        }
        self.scope.frames[0].insert(name.to_owned(), value);
    }

    fn declare(&mut self, node: &Node) -> PlanResult {
        let name = node.args[0].text();
        let value = self.scope.constant(self.scope.overridden(name, &node.args[1]))?;
        self.name(name, value);
        Ok(())
    }

    fn bind_parameters(&mut self, node: &Node) -> PlanResult {
        for (name, entry) in self.trial.parameters_of(node) {
            let value = self.scope.constant(self.scope.overridden(name, entry))?;
            self.name(name, value);
        }
        Ok(())
    }

    pub fn push(&mut self, node: &Node, action: Action) -> PlanResult {
        let text = |name| node.prop(name).map(|text| text.text().to_owned());
        let step = Step {
            fails: node.prop("fails").and_then(kind_named).map(|kind| Fails { kind, message: text("message") }),
            // A device that runs all work in the order given needs no wait.
            unobserved: text("unobserved").is_some() || (node.name == "wait" && !self.device.supports.vendor_api),
            prints: text("prints"),
            caller: self.caller,
            ..Step::new(0, action)
        };
        let effects = step.effects();
        self.refuse_pageable(node, &effects)?;
        self.refuse_in_sustain(node, &step)?;
        self.count_against_limits(node, &effects)?;
        if self.open_graph.is_some() { self.hold(node, step) } else { self.append(node, step) }
    }

    /// Numbers the step, and puts it in the plan itself, even if a graph is open.
    pub fn append(&mut self, node: &Node, step: Step) -> PlanResult {
        let id = self.number_step(node)?;
        self.steps.push(Step { id, caller: self.caller, ..step });
        Ok(())
    }

    /// The index of a kernel among the plan's.
    pub fn add_kernel(&mut self, kernel: Kernel) -> usize {
        let index = *self.kernel_indices.entry(kernel.source.clone()).or_insert(self.kernels.len());
        self.kernels.extend((index == self.kernels.len()).then_some(kernel));
        index
    }

    /// Gives the next step its id, and notes where it stands.
    pub fn number_step(&mut self, node: &Node) -> PlanResult<StepId> {
        if self.steps.last().is_some_and(Step::ends_the_check) {
            let problem = Problem::at(&node.span, "this step can never run: a fault or a timeout ends the check");
            return Err(problem.help("move it above the step with `fails=`, or into a check of its own").into());
        }
        self.make_room(node, 1)?;
        self.places.push(node.span.clone());
        Ok(self.places.len() - 1)
    }

    pub fn skip_because(&mut self, reason: String) {
        self.skip_reason.get_or_insert(reason);
    }

    /// Skips the check on a device that lacks something, which is given in words that follow "has no".
    pub fn need(&mut self, what: &str, has: impl FnOnce(Capabilities) -> bool) {
        self.scope.queries.ask_backend();
        if !has(self.device.supports) {
            self.skip_because(format!("{} has no {what}", self.scope.device_words()));
        }
    }

    /// For a formula or a built-in kernel.
    pub fn need_types(&mut self, types: impl IntoIterator<Item = Elem>) {
        if let Some(reason) = &self.device.no_kernels {
            self.skip_because(format!("formulas and built-in kernels cannot run on this device: {reason}"));
        }
        if let Some(elem) = types.into_iter().find(|elem| !self.device.computes.contains(elem)) {
            self.skip_because(format!("{} cannot compute in {elem}", self.scope.device_words()));
        }
    }

    fn finish(self) -> PlanResult<Prepared> {
        let settings = self.scope.settings;
        let mut plan = Plan {
            key: self.scope.key,
            buffers: self.scope.layouts.clone(),
            steps: self.steps,
            runtime: None,
            timed: settings.bench,
            sabotage: None,
        };
        if let Some(reason) = self.skip_reason.or_else(|| memory::lack_of_memory(&plan, self.device)) {
            return Err(Stop::Skip(reason));
        }
        plan.runtime = runtime::choose(&plan, self.device, settings.runtime)?;
        let observations: Vec<Observation> = plan.all_steps().filter_map(|step| step.effects().observes).collect();
        let has = |observation| observations.contains(&observation);
        let observes_device = has(Observation::Device) || (settings.bench && has(Observation::Rate));
        if !observes_device && !has(Observation::Host) {
            return Err(Stop::Skip(match has(Observation::Rate) {
                true => "it checks only a rate, which needs `--bench`".to_owned(),
                false => format!("its guards leave it no expectation on {}", self.scope.device_words()),
            }));
        }
        let host_only = !(observes_device && plan.all_steps().any(reaches_device));
        let timeout = settings.timeout.or(self.inherited.timeout).unwrap_or(DEFAULT_TIMEOUT);
        Ok(Prepared {
            plan,
            places: self.places,
            callers: self.callers,
            kernels: self.kernels,
            generated: Vec::new(),
            timeout: Duration::from_secs_f64(timeout.min(LONGEST_TIMEOUT)),
            xfails: self.inherited.xfails,
            host_only,
        })
    }
}
