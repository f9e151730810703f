//! What each kind of step does to the host's account of the buffers.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use gpuspec_backends::{Builtin, HostBuffer, Scalar};

use super::contents::{
    Absent, COSTLY, Contents, Origin, Packed, Recipe, Reinterpreted, Repeated, out_of_reach, unforeseen,
};
use super::needs::{self, INDIRECTION, Need, VIEWS, known_range};
use super::reference::{self, Operand, Reading};
use super::values::{bytes_of, kept, unrounded};
use crate::execute::batches;
use crate::expr::{BufferId, Elements, EvalError, Input, Layout, Memo, Term, Tree, View};
use crate::plan::UNKNOWN_REFERENCE_HELP;
use crate::plan::model::{Action, Argument, Data, Part, Plan, Step, StepId};

/// Up to this many bytes, values take too little memory to be worth working out twice.
const SMALL: u64 = 16 << 20;
/// More than that are worked out again, if their inputs cost no more than this.
const CHEAP: u64 = 16;
/// A recipe that costs more than this, and cannot be turned into values, is dropped. Evaluating so long a chain of
/// recipes would overflow the stack.
const MAX_RECIPE_COST: u64 = 1000;
/// A copy of more runs than this becomes one run. Each copy within a buffer could double them.
const MOST_COPIED_RUNS: usize = 64;

/// What has written elements that have no reference, and what to do about that.
const BY_KERNEL: (&str, &str) = ("a source kernel", UNKNOWN_REFERENCE_HELP);
const BY_CALL: (&str, &str) = ("a `call`", "write what the function should give as a formula");

pub(crate) type Inputs = Vec<(Input, Arc<dyn Elements>)>;

/// Data on its way to the device.
pub(crate) struct Upload {
    pub origin: Origin,
    pub staged: Staged,
}

/// Whether an upload's bytes lie ready.
pub(crate) enum Staged {
    /// They are too many to keep, and are computed chunk by chunk.
    No,
    Bytes(Arc<Vec<u8>>),
    /// In memory that the device reads directly.
    Pinned(Arc<HostBuffer>),
}

impl Staged {
    pub fn bytes(&self) -> Option<&[u8]> {
        match self {
            Staged::No => None,
            Staged::Bytes(bytes) => Some(bytes),
            Staged::Pinned(bytes) => Some(bytes),
        }
    }
}

pub(crate) struct Ledger {
    pub layouts: Arc<[Layout]>,
    given: Vec<Arc<Contents>>,
    references: Vec<Arc<Contents>>,
    /// By each step's id.
    needs: Vec<Need>,
}

impl Ledger {
    /// It can answer for the expectations and assertions that `is_judged`, and for no others.
    pub fn new(plan: &Plan, is_judged: &dyn Fn(StepId) -> bool) -> Ledger {
        Ledger { needs: needs::of(plan, is_judged), ..Ledger::of_recipes(&plan.buffers) }
    }

    /// It holds a recipe for all that is given, and no references.
    pub fn of_recipes(layouts: &[Layout]) -> Ledger {
        let empty = |view: View| {
            layouts.iter().map(|layout| Arc::new(Contents::new(layout.elements(), absent(layout, view)))).collect()
        };
        let (given, references) = (empty(View::Given), empty(View::Reference));
        Ledger { layouts: layouts.into(), given, references, needs: Vec::new() }
    }

    fn need(&self, step: StepId) -> Need {
        self.needs.get(step).cloned().unwrap_or_else(|| Need { views: vec![View::Given], ..Need::default() })
    }

    /// Notes what the step does, and lets go of what it was the last to read. `uploaded` is its data, if it has any.
    pub fn record(&mut self, step: &Step, uploaded: Option<Origin>) {
        let need = self.need(step.id);
        self.record_action(&step.action, uploaded, &need);
        let is_written = |input: &Input| {
            need.views.contains(&input.view) && step.effects().writes.iter().any(|part| part.buffer == input.buffer)
        };
        for &input in need.last_reads.iter().filter(|input| !is_written(input)) {
            let Layout { elem, .. } = self.layouts[input.buffer];
            *self.slot(input) = Arc::new(Contents::new(self.layouts[input.buffer].elements(), unforeseen(elem)));
        }
    }

    #[deny(clippy::wildcard_enum_match_arm)]
    fn record_action(&mut self, action: &Action, uploaded: Option<Origin>, need: &Need) {
        if let Some(rows) = action.by_rows(&self.layouts) {
            return rows.for_each(|row| self.record_action(&row, None, need));
        }
        match action {
            Action::Allocate { whole: to, .. } | Action::Write { to, .. } | Action::Host { whole: to, .. } => {
                if let Some(origin) = uploaded {
                    self.give(to, origin, need);
                }
            }
            Action::Free { buffer, .. } => self.forget(&Part::whole(*buffer, &self.layouts)),
            Action::Memset { to, byte, .. } => self.give_byte(to, *byte, need),
            Action::Copy { from, to, .. } => self.copy(from, to, need),
            Action::Poison(part) => self.forget(part),
            Action::Compute { to, .. } | Action::Builtin { output: to, .. }
                if !need.views.contains(&View::Reference) =>
            {
                self.set(to, View::Reference, unforeseen(self.layouts[to.buffer].elem))
            }
            Action::Compute { to, kernel, .. } => self.compute(to, &kernel.reference(), need),
            Action::Builtin { kernel, inputs, output, .. } => self.builtin(*kernel, inputs, output, need),
            Action::Launch { writes, .. } => writes.iter().for_each(|part| self.lose_reference(part, BY_KERNEL)),
            Action::Cube { arguments, .. } => {
                arguments.iter().filter_map(Argument::part).for_each(|part| self.lose_reference(part, BY_KERNEL))
            }
            Action::Call(call) => {
                call.arguments.iter().filter_map(Argument::part).for_each(|part| self.lose_reference(part, BY_CALL))
            }
            // A block's steps are recorded one by one.
            Action::Bench { .. } | Action::Graph { .. } | Action::Replay { .. } => {}
            Action::Stream(_)
            | Action::Record { .. }
            | Action::Wait { .. }
            | Action::Sync(_)
            | Action::Expect(_)
            | Action::Assert(_) => {}
        }
    }

    /// Evaluates what is worth keeping as bytes; the rest stays a recipe. `got` holds what it reads from the device.
    pub fn prepare_upload(&self, step: StepId, to: &Part, data: &Data, got: Inputs) -> Result<Upload, EvalError> {
        let (origin, elem) = (self.origin(to, data, got), self.layouts[to.buffer].elem);
        let tree = match data {
            Data::Listed { bytes, .. } => return Ok(Upload { origin, staged: Staged::Bytes(bytes.clone()) }),
            Data::Formula(tree) => tree,
        };
        if self.layouts[to.buffer].is_host {
            return Ok(Upload { origin: unrounded(&origin, to.range.clone())?, staged: Staged::No });
        }
        let size = to.size(&self.layouts);
        let is_kept = self.need(step).is_kept
            && !is_cheap(&origin, tree.nodes().count())
            && (origin.cost > MAX_RECIPE_COST || batches::reserve(size).is_ok());
        if size > SMALL && !is_kept && !to.is_rectangle() {
            return Ok(Upload { origin, staged: Staged::No });
        }
        let bytes = Arc::new(bytes_of(&origin, to)?);
        Ok(Upload {
            origin: Origin::new(Packed { elem, part: to.clone(), bytes: bytes.clone() }, 0),
            staged: Staged::Bytes(bytes),
        })
    }

    /// All that the spec has given the buffer so far.
    pub fn given(&self, buffer: BufferId) -> Origin {
        let contents = self.given[buffer].clone();
        Origin { cost: contents.cost, elements: contents, shift: 0 }
    }

    fn contents(&self, input: Input) -> &Arc<Contents> {
        &(if input.view == View::Reference { &self.references } else { &self.given })[input.buffer]
    }

    fn slot(&mut self, input: Input) -> &mut Arc<Contents> {
        &mut (if input.view == View::Reference { &mut self.references } else { &mut self.given })[input.buffer]
    }

    fn set(&mut self, part: &Part, view: View, source: Origin) {
        let contents = Arc::make_mut(self.slot(Input { buffer: part.buffer, view }));
        part.rows().for_each(|row| contents.set(row.range, source.clone()));
    }

    /// The inputs of the trees that the host holds, as they are now.
    pub fn inputs<'t>(&self, trees: impl IntoIterator<Item = &'t Tree>) -> Inputs {
        let held = trees.into_iter().flat_map(Tree::inputs).filter(|input| input.view != View::Got);
        held.map(|input| (input, self.contents(input).clone() as Arc<dyn Elements>)).collect()
    }

    pub fn is_costly(&self, tree: &Tree) -> bool {
        cost(tree, |input| self.contents(input).cost) > COSTLY
    }

    /// `got` holds what a formula reads from the device.
    pub fn origin(&self, part: &Part, data: &Data, got: Inputs) -> Origin {
        match data {
            Data::Listed { elem, bytes } => {
                Origin::new(Packed { elem: *elem, part: part.clone(), bytes: bytes.clone() }, 0)
            }
            Data::Formula(tree) => self.recipe(part, tree, got, false),
        }
    }

    fn recipe(&self, to: &Part, tree: &Tree, mut inputs: Inputs, is_exact: bool) -> Origin {
        let mut ranges: BTreeMap<Input, Vec<Range<u64>>> = BTreeMap::new();
        for node in tree.nodes() {
            if let Term::Read(input, _) | Term::Scan(_, input, _) = node.term
                && input.view != View::Got
            {
                let (layout, is_scan) = (&self.layouts[input.buffer], matches!(node.term, Term::Scan(..)));
                let known = known_range(layout, &node.operands, &to.range).filter(|_| !is_scan);
                ranges.entry(input).or_default().push(known.unwrap_or(0..layout.elements()));
            }
        }
        let held = BTreeMap::from_iter(ranges.iter().map(|(input, it)| (*input, self.contents(*input).excerpt(it))));
        let cost = cost(tree, |input| held[&input].cost);
        inputs.extend(held.into_iter().map(|(input, contents)| (input, contents as Arc<dyn Elements>)));
        let (layouts, output) = (self.layouts.clone(), self.layouts[to.buffer].clone());
        Origin::new(Recipe { tree: tree.clone(), layouts, output, inputs, is_exact, memo: Memo::default() }, cost)
    }

    fn give(&mut self, part: &Part, source: Origin, need: &Need) {
        for view in VIEWS {
            let is_read = need.views.contains(&view);
            self.set(part, view, if is_read { source.clone() } else { unforeseen(source.elements.elem()) });
        }
    }

    /// For a dry run, which leaves an expression untried if it reads one of these elements.
    pub fn lose(&mut self, part: &Part) {
        self.set(part, View::Given, out_of_reach(self.layouts[part.buffer].elem));
    }

    fn give_byte(&mut self, part: &Part, byte: u8, need: &Need) {
        let elem = self.layouts[part.buffer].elem;
        self.give(part, Origin::new(Repeated(elem, Scalar::new(elem, u64::from_le_bytes([byte; 8])).bits), 0), need);
    }

    fn forget(&mut self, part: &Part) {
        VIEWS.into_iter().for_each(|view| self.set(part, view, absent(&self.layouts[part.buffer], view)));
    }

    /// The host cannot follow a source kernel or a call. Whatever is made from these elements has no reference either.
    fn lose_reference(&mut self, part: &Part, (writer, help): (&str, &str)) {
        let Layout { name, elem, .. } = &self.layouts[part.buffer];
        let message = format!("this needs the reference of an element of `{name}` that {writer} may have written");
        let source = Origin::new(Absent(*elem, EvalError::wrong(message, help)), 0);
        self.set(part, View::Reference, source);
    }

    fn copy(&mut self, from: &Part, to: &Part, need: &Need) {
        let (from_elem, elem) = (self.layouts[from.buffer].elem, self.layouts[to.buffer].elem);
        let shift = from.range.start as i64 - to.range.start as i64;
        for view in VIEWS {
            if !need.views.contains(&view) {
                self.set(to, view, unforeseen(elem));
                continue;
            }
            let source = self.contents(Input { buffer: from.buffer, view }).excerpt(std::slice::from_ref(&from.range));
            if from_elem == elem && source.runs(from.range.clone()).nth(MOST_COPIED_RUNS).is_none() {
                for (run, source) in source.runs(from.range.clone()) {
                    let moved = run.start.wrapping_add_signed(-shift)..run.end.wrapping_add_signed(-shift);
                    self.set(
                        &Part::flat(to.buffer, moved),
                        view,
                        Origin { shift: source.shift + shift, ..source.clone() },
                    );
                }
                continue;
            }
            let cost = source.cost.saturating_add(INDIRECTION);
            let source = if from_elem == elem {
                Origin { elements: source, cost, shift }
            } else {
                let shift =
                    (from.range.start * from_elem.size() as u64) as i64 - (to.range.start * elem.size() as u64) as i64;
                Origin::new(Reinterpreted { elem, source, shift }, cost)
            };
            self.keep_if(cost > MAX_RECIPE_COST, to, view, source);
        }
    }

    fn compute(&mut self, to: &Part, formula: &Tree, need: &Need) {
        let source = self.recipe(to, formula, Vec::new(), true);
        let is_worth_it = self.layouts[to.buffer].bytes() <= SMALL || !is_cheap(&source, formula.nodes().count());
        self.keep_if(need.is_kept && is_worth_it, to, View::Reference, source);
    }

    fn builtin(&mut self, kernel: Builtin, inputs: &[Part], output: &Part, need: &Need) {
        let operand = |part: &Part| {
            let contents = self.references[part.buffer].excerpt(std::slice::from_ref(&part.range));
            let source = Origin { cost: contents.cost, elements: contents, shift: part.range.start as i64 };
            Operand { source, shape: part.shape(&self.layouts) }
        };
        let (operands, elem) = (Vec::from_iter(inputs.iter().map(operand)), self.layouts[output.buffer].elem);
        let shapes = Vec::from_iter(operands.iter().map(|operand| operand.shape.clone()));
        let own = if Reading::of(kernel, &shapes).is_element_wise { 1 } else { COSTLY + 1 };
        let cost = operands.iter().fold(own, |cost, operand| cost.saturating_add(operand.source.cost));
        let source = match reference::of(kernel, elem, operands, need.evaluated) {
            Ok(elements) => Origin { elements, cost, shift: -(output.range.start as i64) },
            Err(error) => Origin::new(Absent(elem, error), 0),
        };
        let is_worth_it = self.layouts[output.buffer].bytes() <= SMALL || !is_cheap(&source, 1);
        self.keep_if(need.is_kept && is_worth_it, output, View::Reference, source);
    }

    /// Gives the part the recipe's values, or else the recipe.
    fn keep_if(&mut self, is_kept: bool, to: &Part, view: View, recipe: Origin) {
        let values = is_kept.then(|| kept(&recipe, to.range.clone(), Input { buffer: to.buffer, view }));
        let source = match (values, recipe) {
            (Some(Ok(values)), _) => values,
            (Some(Err(error)), recipe) if recipe.cost > MAX_RECIPE_COST => {
                Origin::new(Absent(recipe.elements.elem(), error), 0)
            }
            // An error belongs to whoever reads that element.
            (_, recipe) => recipe,
        };
        // A recipe whose values are kept is gone by now. It may have held this buffer's runs, and so had them all copied.
        self.set(to, view, source);
    }
}

/// The terms that one element of the tree takes. A plain formula of the position starts no chain, and counts as one.
fn cost(tree: &Tree, of_input: impl Fn(Input) -> u64) -> u64 {
    let own = match tree.reads().next() {
        _ if tree.has_reduction() => COSTLY + tree.nodes().count() as u64,
        Some(_) => tree.nodes().count() as u64,
        None => 1,
    };
    let held = tree.reads().filter(|(input, _)| input.view != View::Got);
    held.fold(own, |cost, (input, _)| cost.saturating_add(of_input(input)))
}

/// Whether a recipe costs little more than its own terms, as one that reads only values and fills does.
fn is_cheap(recipe: &Origin, own_terms: usize) -> bool {
    recipe.cost <= own_terms as u64 + CHEAP
}

fn absent(layout: &Layout, view: View) -> Origin {
    let name = &layout.name;
    let error = match view {
        View::Reference => EvalError::wrong(
            format!(
                "this needs the reference of an element of `{name}` that no transfer, formula or built-in kernel has written"
            ),
            "the host cannot run a source kernel; write what it should give as a formula",
        ),
        _ => EvalError::wrong(
            format!("`{name}` means what the spec gave it, and this reads an element that was given nothing"),
            format!(
                "`got({name})` is what the device holds now, and `reference({name})` what it would hold had the host done the work"
            ),
        ),
    };
    Origin::new(Absent(layout.elem, error), 0)
}
