//! Goes through a plan backwards, and counts how often the host will read what each step writes.

use std::collections::HashMap;
use std::ops::Range;

use super::contents::COSTLY;
use super::reference::Reading;
use super::runs::Runs;
use crate::expr::{Input, Layout, Term, Tree, View};
use crate::plan::model::{Action, Argument, InGraph, Part, Plan, Step, StepId};

pub(super) const VIEWS: [View; 2] = [View::Given, View::Reference];
/// The most terms in a chain of recipes, whose evaluation takes stack.
const DEEPEST: u64 = COSTLY;
/// What a copy or a built-in kernel adds to a chain.
pub(super) const INDIRECTION: u64 = 50;

/// What later steps need of one step.
#[derive(Clone, Default)]
pub(super) struct Need {
    /// The views in which they read what it writes.
    pub views: Vec<View>,
    /// How many of its elements are worked out.
    pub evaluated: f64,
    /// Its values are better worked out at once.
    pub is_kept: bool,
    /// What it is the last to read.
    pub last_reads: Vec<Input>,
}

#[derive(Clone, Copy, Default)]
struct Reads {
    count: f64,
    /// The terms of the recipes through which they come.
    depth: u64,
}

impl Reads {
    fn add(&mut self, count: f64, depth: u64) {
        *self = Reads { count: self.count + count, depth: self.depth.max(depth) };
    }
}

/// The reads that are to come of what a buffer holds now, in one view.
struct Demand {
    /// Of each element.
    each: Runs<Reads>,
    /// Of all together, at positions that are not known yet.
    anywhere: Reads,
}

struct Counter<'a> {
    layouts: &'a [Layout],
    demands: HashMap<Input, Demand>,
    /// Of the step at hand.
    need: Need,
}

/// By each step's id. Only the expectations and assertions that `is_judged` read anything.
pub(super) fn of(plan: &Plan, is_judged: &dyn Fn(StepId) -> bool) -> Vec<Need> {
    let steps = Vec::from_iter(plan.all_steps());
    let mut counter = Counter { layouts: &plan.buffers, demands: HashMap::new(), need: Need::default() };
    let mut needs = vec![Need::default(); steps.len()];
    for step in steps.into_iter().rev() {
        counter.need = Need::default();
        if step.in_graph != Some(InGraph::Captured) {
            counter.step(step, is_judged(step.id));
        }
        for (_, tree) in step.effects().scalars {
            counter.read_tree(tree, 0..1, 1.0, 0);
        }
        needs[step.id] = std::mem::take(&mut counter.need);
    }
    needs
}

impl Counter<'_> {
    #[deny(clippy::wildcard_enum_match_arm)]
    fn step(&mut self, step: &Step, is_judged: bool) {
        // A step that must fail may leave the old contents.
        let replaces = step.fails.is_none();
        match &step.action {
            Action::Allocate { whole: to, .. } | Action::Write { to, .. } | Action::Host { whole: to, .. } => {
                let (later, size) = (self.write(to, &VIEWS, replaces), to.elements() as f64);
                if let Some(tree) = step.effects().data().and_then(|data| data.formula()) {
                    // The upload itself reads each element once.
                    let depth = self.decide(later, later.count >= size, size, tree.nodes().count() as u64);
                    let again = if self.need.is_kept { 0.0 } else { later.count };
                    self.read_tree(tree, to.range.clone(), size + again, depth);
                }
            }
            Action::Free { buffer, .. } => _ = self.write(&Part::whole(*buffer, self.layouts), &VIEWS, replaces),
            Action::Memset { to, .. } | Action::Poison(to) => _ = self.write(to, &VIEWS, replaces),
            Action::Copy { from, to, .. } => {
                for (view, later) in VIEWS.map(|view| (view, self.write(to, &[view], replaces))) {
                    let count = later.count * from.elements() as f64 / to.elements() as f64;
                    self.read_part(from, view, count, later.depth);
                }
            }
            Action::Compute { to, kernel, .. } => {
                let (later, size) = (self.write(to, &[View::Reference], replaces), to.elements() as f64);
                if later.count > 0.0 {
                    let tree = kernel.reference();
                    // Its recipe would hold all of a larger input.
                    let shrinks = tree.reads().any(|(input, _)| self.layouts[input.buffer].elements() > to.elements());
                    let is_kept = later.count > size || (later.count == size && shrinks);
                    let depth = self.decide(later, is_kept, size, tree.nodes().count() as u64);
                    self.read_tree(&tree, to.range.clone(), self.need.evaluated, depth);
                }
            }
            Action::Builtin { kernel, inputs, output, .. } => {
                let (later, size) = (self.write(output, &[View::Reference], replaces), output.elements() as f64);
                let shapes = Vec::from_iter(inputs.iter().map(|part| part.shape(self.layouts)));
                let reading = Reading::of(*kernel, &shapes);
                // Its recipe would hold whole copies of its inputs.
                let is_kept = later.count > size || (later.count == size && !reading.is_element_wise);
                let depth = self.decide(later, is_kept, size, INDIRECTION);
                for (index, part) in inputs.iter().enumerate() {
                    match reading.picks(index, self.need.evaluated) {
                        Some(count) => self.read_part(part, View::Reference, count, depth),
                        None => self.read_part(part, View::Reference, part.elements() as f64, 0),
                    }
                }
            }
            Action::Launch { writes, .. } => writes.iter().for_each(|it| _ = self.write(it, &VIEWS[1..], replaces)),
            Action::Cube { arguments, .. } => self.lose_references(arguments, replaces),
            Action::Call(call) => self.lose_references(&call.arguments, replaces),
            Action::Expect(expectation) if is_judged => {
                let (part, sample) = (&expectation.part, expectation.sample);
                let count = sample.unwrap_or(part.elements()) as f64;
                expectation.trees().into_iter().for_each(|tree| self.read_tree(tree, part.range.clone(), count, 0));
            }
            Action::Assert(assertion) if is_judged => self.read_tree(&assertion.condition, 0..1, 1.0, 0),
            // A block's steps are counted one by one.
            Action::Bench { .. } | Action::Graph { .. } | Action::Replay { .. } => {}
            Action::Stream(_)
            | Action::Record { .. }
            | Action::Wait { .. }
            | Action::Sync(_)
            | Action::Expect(_)
            | Action::Assert(_) => {}
        }
    }

    fn lose_references(&mut self, arguments: &[Argument], replaces: bool) {
        arguments.iter().filter_map(Argument::part).for_each(|it| _ = self.write(it, &[View::Reference], replaces));
    }

    /// Notes whether the step's output is kept, and gives the depth at which it reads its inputs.
    fn decide(&mut self, later: Reads, is_repeated: bool, size: f64, terms: u64) -> u64 {
        self.need.is_kept = is_repeated || later.depth > DEEPEST;
        self.need.evaluated = if self.need.is_kept { size } else { later.count };
        terms + if self.need.is_kept { 0 } else { later.depth }
    }

    /// The later reads of what is written to the part.
    fn write(&mut self, part: &Part, views: &[View], replaces: bool) -> Reads {
        let mut total = Reads::default();
        for &view in views {
            let input = Input { buffer: part.buffer, view };
            let Some(demand) = self.demands.get_mut(&input) else { continue };
            let mut later = demand.anywhere;
            for row in part.rows() {
                let runs = demand.each.within(row.range.clone());
                runs.for_each(|(run, each)| later.add(each.count * (run.end - run.start) as f64, each.depth));
                if replaces {
                    demand.each.set(row.range, Reads::default());
                }
            }
            if replaces && part.is_whole(self.layouts) {
                self.demands.remove(&input);
            }
            self.need.views.extend((later.count > 0.0).then_some(view));
            total.add(later.count, later.depth);
        }
        total
    }

    fn demand(&mut self, input: Input) -> &mut Demand {
        self.demands.entry(input).or_insert_with(|| {
            self.need.last_reads.push(input);
            let elements = self.layouts[input.buffer].elements();
            Demand { each: Runs::new(0..elements, Reads::default()), anywhere: Reads::default() }
        })
    }

    /// `count` reads, spread over the part's range.
    fn read_part(&mut self, part: &Part, view: View, count: f64, depth: u64) {
        if count > 0.0 {
            // However often it is thinned out, a read must not round to none.
            let each = (count / part.elements() as f64).max(f64::MIN_POSITIVE);
            self.demand(Input { buffer: part.buffer, view }).each.change(part.range.clone(), |it| it.add(each, depth));
        }
    }

    /// The tree is evaluated `count` times, at positions in `own`.
    fn read_tree(&mut self, tree: &Tree, own: Range<u64>, count: f64, depth: u64) {
        let mut body_count = count;
        match tree.term {
            Term::Read(input, _) | Term::Scan(_, input, _) if input.view != View::Got => {
                let layout = &self.layouts[input.buffer];
                let is_scan = matches!(tree.term, Term::Scan(..));
                match known_range(layout, &tree.operands, &own).filter(|_| !is_scan) {
                    Some(range) => self.read_part(&Part::flat(input.buffer, range), input.view, count, depth),
                    // Scattered reads count twice, since a recipe is at its slowest with those.
                    None => {
                        let count = if is_scan { layout.elements() as f64 } else { count };
                        self.demand(input).anywhere.add(2.0 * count, depth);
                    }
                }
            }
            Term::Reduce(_) => {
                let bounds = tree.operands[0].constant().zip(tree.operands[1].constant());
                body_count *= bounds.map_or(u64::MAX as f64, |(from, to)| (to.to_f64() - from.to_f64()).max(1.0));
            }
            _ => {}
        }
        for (index, operand) in tree.operands.iter().enumerate() {
            self.read_tree(operand, own.clone(), if index == 2 { body_count } else { count }, depth);
        }
    }
}

/// The elements that a read with these indices can reach from the positions `own`, unless it could reach any.
pub(super) fn known_range(layout: &Layout, indices: &[Tree], own: &Range<u64>) -> Option<Range<u64>> {
    let elements = layout.elements();
    if indices.is_empty() {
        return Some(own.start.min(elements - 1)..own.end.min(elements));
    }
    let lengths = if indices.len() == 1 { &[elements][..] } else { &layout.shape };
    let flat = indices.iter().zip(lengths).try_fold(0, |flat, (index, length)| {
        Some(flat * length + u64::try_from(index.constant()?.whole()?).ok().filter(|index| index < length)?)
    })?;
    Some(flat..flat + 1)
}
