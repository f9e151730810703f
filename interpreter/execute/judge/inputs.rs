//! Fetches what expressions read from the device through `got`.

use std::ops::Range;
use std::sync::Arc;

use gpuspec_backends::{Elem, Scalar};

use crate::execute::ledger::{Inputs, Ledger, Stored, borrowed};
use crate::execute::memory::DeviceMemory;
use crate::execute::poison::{PoisonTracker, Scanned};
use crate::execute::protocol::{LARGEST_ARRAY, StepResult};
use crate::expr::{BufferId, Elements, Evaluator, Input, Layout, Number, Positions, Tree, View};
use crate::outcome::Held;
use crate::plan::model::{Expectation, Part};

/// Downloads as much of each buffer as the trees can read when they are evaluated at the positions `own`.
/// The buffers in `except` are left out.
pub(crate) fn download_inputs(
    memory: &mut DeviceMemory<'_>,
    poison: &PoisonTracker<'_>,
    trees: &[&Tree],
    except: &[BufferId],
    own: Range<u64>,
) -> StepResult<Inputs> {
    let mut parts = parts_read(memory.layouts, trees, View::Got, own);
    parts.retain(|part| !except.contains(&part.buffer));
    let snapshot = |part: &Part| {
        let held =
            Stored { elem: memory.layouts[part.buffer].elem, start: part.range.start, bytes: memory.download(part)? };
        let scanned: Arc<dyn Elements> = Arc::new(Scanned { held, scanner: poison.scanner(part.buffer) });
        Ok((Input { buffer: part.buffer, view: View::Got }, scanned))
    };
    parts.iter().map(snapshot).collect()
}

/// The elements under test, and then what the expectation reads through `got`. `None` if one of those is too large,
/// or cannot be read.
pub(crate) fn held_for(memory: &mut DeviceMemory<'_>, expectation: &Expectation) -> Option<Vec<Held>> {
    let read = parts_read(memory.layouts, &expectation.trees(), View::Got, expectation.part.range.clone());
    let download = |part: &Part| {
        let bytes = (part.size(memory.layouts) <= LARGEST_ARRAY).then(|| memory.download(part))?.ok()?;
        Some(Held { buffer: part.buffer, start: part.range.start, bytes })
    };
    [&expectation.part].into_iter().chain(&read).map(download).collect()
}

/// The values of a step's arguments that read buffers.
pub(crate) fn read_scalars(
    memory: &mut DeviceMemory<'_>,
    (ledger, poison): (&Ledger, &PoisonTracker<'_>),
    scalars: &[(Elem, &Tree)],
) -> StepResult<Vec<Scalar>> {
    let read = |&(elem, tree): &(Elem, &Tree)| {
        let inputs = [download_inputs(memory, poison, &[tree], &[], 0..1)?, ledger.inputs([tree])].concat();
        let bits = Evaluator::new(memory.layouts, &[], &borrowed(&inputs)).bits(tree, elem, &Positions::one(0))?;
        Ok(Scalar::new(elem, bits[0]))
    };
    scalars.iter().map(read).collect()
}

/// As much of each buffer as the trees can read in this view, when they are evaluated at the positions `own`.
pub(crate) fn parts_read(layouts: &[Layout], trees: &[&Tree], view: View, own: Range<u64>) -> Vec<Part> {
    let mut parts: Vec<Part> = Vec::new();
    let reads = trees.iter().flat_map(|tree| tree.reads());
    for (Input { buffer, .. }, indices) in reads.filter(|(input, _)| input.view == view) {
        let elements = layouts[buffer].elements();
        let range = match indices.iter().map(Tree::constant).collect::<Vec<_>>()[..] {
            [] => own.start.min(elements - 1)..own.end.min(elements),
            [Some(Number::Integer(index))] if (0..elements.into()).contains(&index) => index as u64..index as u64 + 1,
            _ => 0..elements,
        };
        match parts.iter_mut().find(|part| part.buffer == buffer) {
            Some(part) => part.range = part.range.start.min(range.start)..part.range.end.max(range.end),
            None => parts.push(Part::flat(buffer, range)),
        }
    }
    parts
}
