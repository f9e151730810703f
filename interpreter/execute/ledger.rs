//! The host's account of every buffer: what the spec gave it, and its reference.

use std::ops::Range;
use std::sync::Arc;

use gpuspec_backends::{Builtin, Scalar};

use super::contents::{Absent, Contents, Recipe, Reinterpreted, Repeated, Source, Stored, Unrounded};
use super::{batches, reference};
use crate::expr::{self, BufferId, Elements, EvalError, Input, Layout, Tree, View};
use crate::plan::model::{Data, Part};

/// Elements that cost more than this are worked out once and kept, or a chain of recipes would cost ever more.
pub(super) const COSTLY: u64 = 400;
/// Up to this many bytes, keeping elements is cheaper than computing them twice.
pub(super) const SMALL: u64 = 16 << 20;

/// What still costs this much, for want of being worked out, is given up: its chain would overflow the stack.
const MAX_RECIPE_COST: u64 = 1000;
/// What reading through a copy's source adds to an element's cost.
const INDIRECTION: u64 = 50;
/// A copy of more runs than this becomes one run. Each copy within a buffer could double them.
const MOST_COPIED_RUNS: usize = 64;

pub(super) type Inputs = Vec<(Input, Arc<dyn Elements>)>;

pub(super) struct Ledger {
    pub layouts: Arc<[Layout]>,
    given: Vec<Arc<Contents>>,
    references: Vec<Arc<Contents>>,
}

impl Ledger {
    pub fn new(layouts: &[Layout]) -> Ledger {
        let empty = |view: View| {
            layouts.iter().map(|layout| Arc::new(Contents::new(layout.elements(), absent(layout, view)))).collect()
        };
        Ledger { layouts: layouts.into(), given: empty(View::Given), references: empty(View::Reference) }
    }

    pub fn contents(&self, input: Input) -> &Arc<Contents> {
        &(if input.view == View::Reference { &self.references } else { &self.given })[input.buffer]
    }

    fn contents_mut(&mut self, input: Input) -> &mut Contents {
        Arc::make_mut(
            &mut (if input.view == View::Reference { &mut self.references } else { &mut self.given })[input.buffer],
        )
    }

    /// The inputs of the trees that the host holds, as they are now.
    pub fn inputs<'t>(&self, trees: impl IntoIterator<Item = &'t Tree>) -> Inputs {
        let held = trees.into_iter().flat_map(Tree::inputs).filter(|input| input.view != View::Got);
        held.map(|input| (input, self.contents(input).clone() as Arc<dyn Elements>)).collect()
    }

    pub fn cost(&self, tree: &Tree) -> u64 {
        let reads =
            tree.reads().filter(|(input, _)| input.view != View::Got).map(|(input, _)| self.contents(input).cost());
        reads.fold(tree.nodes().count() as u64 + if tree.has_reduction() { COSTLY } else { 0 }, u64::saturating_add)
    }

    /// `got` holds what a formula reads from the device.
    pub fn source(&self, part: &Part, data: &Data, got: Inputs) -> Source {
        match data {
            Data::Listed { elem, bytes } => {
                Source::new(Stored { elem: *elem, start: part.range.start, bytes: bytes.clone() }, 0)
            }
            Data::Formula(tree) => self.recipe(part.buffer, tree, got, false),
        }
    }

    fn recipe(&self, buffer: BufferId, tree: &Tree, mut inputs: Inputs, is_exact: bool) -> Source {
        inputs.extend(self.inputs([tree]));
        let output = self.layouts[buffer].clone();
        Source::new(
            Recipe { tree: tree.clone(), layouts: self.layouts.clone(), output, inputs, is_exact },
            self.cost(tree),
        )
    }

    pub fn give(&mut self, part: &Part, source: Source) {
        for view in [View::Given, View::Reference] {
            self.contents_mut(Input { buffer: part.buffer, view }).set(part.range.clone(), source.clone());
        }
    }

    pub fn give_byte(&mut self, part: &Part, byte: u8) {
        let elem = self.layouts[part.buffer].elem;
        self.give(part, Source::new(Repeated(elem, Scalar::new(elem, u64::from_le_bytes([byte; 8])).bits), 0));
    }

    pub fn forget(&mut self, part: &Part) {
        for view in [View::Given, View::Reference] {
            let source = absent(&self.layouts[part.buffer], view);
            self.contents_mut(Input { buffer: part.buffer, view }).set(part.range.clone(), source);
        }
    }

    pub fn copy(&mut self, from: &Part, to: &Part) {
        let (from_elem, elem) = (self.layouts[from.buffer].elem, self.layouts[to.buffer].elem);
        for view in [View::Given, View::Reference] {
            let input = Input { buffer: from.buffer, view };
            let target = Input { buffer: to.buffer, view };
            let shift = from.range.start as i64 - to.range.start as i64;
            let runs = self.contents(input).runs(from.range.clone()).take(MOST_COPIED_RUNS + 1);
            let runs: Vec<_> = runs.map(|(run, source)| (run, source.clone())).collect();
            if from_elem == elem && runs.len() <= MOST_COPIED_RUNS {
                for (run, source) in runs {
                    let moved = run.start.wrapping_add_signed(-shift)..run.end.wrapping_add_signed(-shift);
                    self.contents_mut(target).set(moved, Source { shift: source.shift + shift, ..source });
                }
                continue;
            }
            self.settle(input, MAX_RECIPE_COST);
            let (source, cost) = (self.contents(input).clone(), self.contents(input).cost() + INDIRECTION);
            let source = if from_elem == elem {
                Source { elements: source, cost, shift }
            } else {
                let shift =
                    (from.range.start * from_elem.size() as u64) as i64 - (to.range.start * elem.size() as u64) as i64;
                Source::new(Reinterpreted { elem, source, shift }, cost)
            };
            self.contents_mut(target).set(to.range.clone(), source);
        }
    }

    /// The reference is worked out only where it is read, so `sample=` can afford a large one.
    pub fn compute(&mut self, to: &Part, formula: &Tree) {
        self.settle_inputs(formula, true);
        let source = self.recipe(to.buffer, formula, Vec::new(), true);
        self.contents_mut(Input { buffer: to.buffer, view: View::Reference }).set(to.range.clone(), source);
    }

    pub fn builtin(&mut self, kernel: Builtin, parts: &[Part]) {
        let (output, inputs) = parts.split_last().expect("every built-in kernel has an output");
        let operands: Vec<_> = (inputs.iter())
            .map(|part| reference::Operand {
                contents: &self.references[part.buffer],
                start: part.range.start,
                shape: part.shape(&self.layouts),
            })
            .collect();
        let elem = self.layouts[output.buffer].elem;
        let source = match reference::of(kernel, elem, &operands) {
            Ok(elements) => Source { elements, cost: COSTLY + 1, shift: -(output.range.start as i64) },
            Err(error) => Source::new(Absent(elem, error), 0),
        };
        self.contents_mut(Input { buffer: output.buffer, view: View::Reference }).set(output.range.clone(), source);
    }

    /// Works out the inputs that the tree would otherwise compute over and over. `is_kept` where the tree will be an input itself.
    pub fn settle_inputs(&mut self, tree: &Tree, is_kept: bool) {
        for (input, indices) in tree.reads().filter(|(input, _)| input.view != View::Got) {
            let is_one_element = !indices.is_empty() && indices.iter().all(|index| index.constant().is_some());
            if !is_kept && (indices.is_empty() || is_one_element) {
                continue;
            }
            self.settle(input, if self.layouts[input.buffer].bytes() <= SMALL { 0 } else { COSTLY });
        }
    }

    fn settle(&mut self, input: Input, affordable: u64) {
        let layout = &self.layouts[input.buffer];
        let costly = self.contents(input).runs(0..layout.elements()).filter(|(_, source)| source.cost > affordable);
        let settled = costly.filter_map(|(run, source)| match settled(source, run.clone(), input.view) {
            Ok(source) => Some((run, source)),
            Err(error) if source.cost > MAX_RECIPE_COST => Some((run, Source::new(Absent(layout.elem, error), 0))),
            // It keeps its recipe: the error belongs to whoever reads that element.
            Err(_) => None,
        });
        for (run, source) in settled.collect::<Vec<_>>() {
            self.contents_mut(input).set(run, source);
        }
    }
}

fn absent(layout: &Layout, view: View) -> Source {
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
    Source::new(Absent(layout.elem, error), 0)
}

/// The bytes of a run of a source.
pub(super) fn bytes_of(source: &Source, run: Range<u64>) -> Result<Vec<u8>, EvalError> {
    let length = (run.end - run.start) * source.elements.elem().size() as u64;
    batches::reserve(length)?;
    let mut bytes = vec![0; length as usize];
    batches::fill_bytes(
        &*source.elements,
        run.start.wrapping_add_signed(source.shift),
        source.cost > COSTLY,
        &mut bytes,
    )?;
    Ok(bytes)
}

/// The floats of a run of elements.
pub(super) fn floats_of(elements: &dyn Elements, run: Range<u64>, is_costly: bool) -> Result<Vec<f64>, EvalError> {
    batches::reserve((run.end - run.start).saturating_mul(8))?;
    let mut values = vec![0.0; (run.end - run.start) as usize];
    batches::fill(&mut values, 1, run.start, is_costly, |at, share| {
        share.copy_from_slice(&expr::spread(elements.values(at)?.floats().into_owned(), share.len()));
        Ok(())
    })?;
    Ok(values)
}

fn settled(source: &Source, run: Range<u64>, view: View) -> Result<Source, EvalError> {
    let (elem, start) = (source.elements.elem(), run.start);
    if view == View::Reference && elem.is_float() {
        let shifted = start.wrapping_add_signed(source.shift)..run.end.wrapping_add_signed(source.shift);
        return Ok(Source::new(
            Unrounded { elem, start, values: floats_of(&*source.elements, shifted, source.cost > COSTLY)? },
            0,
        ));
    }
    Ok(Source::new(Stored { elem, start, bytes: bytes_of(source, run)? }, 0))
}
