//! `expect`: which elements to fetch, and fetching them while the other cores judge.

use std::ops::Range;

use gpuspec_backends::{Elem, Region};
use roaring::RoaringTreemap;

use super::batch::{BatchJudge, Tally};
use super::{Judge, download_inputs};
use crate::execute::batches;
use crate::execute::clock::Timed;
use crate::execute::ledger::{Inputs, Stored, borrowed};
use crate::execute::memory::{STAGING_BYTES, pipeline};
use crate::execute::poison::{PoisonScanner, Scanned};
use crate::execute::protocol::StepResult;
use crate::expr::{self, BufferId, Elements, Input, Positions, Tree, View};
use crate::outcome::WorstError;
use crate::plan::model::{Expectation, Part, Plan, StepId};

/// Chosen elements that lie closer than this are fetched together.
const LONGEST_GAP: u64 = 1 << 14;
/// Enough that the link runs at full speed, and little enough that every core can have one.
const CHUNK_BYTES: usize = 4 << 20;

/// The elements of a part that are judged.
pub(super) enum Chosen {
    All,
    Only(RoaringTreemap),
}

impl Chosen {
    /// In order, in groups that each lie within `reach` elements.
    fn groups(&self, range: Range<u64>, reach: u64) -> Box<dyn Iterator<Item = Positions> + '_> {
        let Chosen::Only(chosen) = self else {
            return Box::new(
                range
                    .clone()
                    .step_by(reach as usize)
                    .map(move |start| Positions::Run(start..range.end.min(start + reach))),
            );
        };
        let mut positions = chosen.iter().peekable();
        Box::new(std::iter::from_fn(move || {
            let mut group = vec![positions.next()?];
            while let Some(next) =
                positions.next_if(|&next| next - group[0] < reach && next - group[group.len() - 1] <= LONGEST_GAP)
            {
                group.push(next);
            }
            let run = group[0]..group[group.len() - 1] + 1;
            Some(if run.end - run.start == group.len() as u64 { Positions::Run(run) } else { Positions::List(group) })
        }))
    }
}

/// `count` positions: the first, the last, and one from each equal stretch between them.
pub(super) fn sample(range: &Range<u64>, count: u64, key: u64) -> RoaringTreemap {
    let (inner, stretches) = (u128::from(range.end - range.start - 2), count - 2);
    let bound = |stretch: u64| range.start + 1 + (inner * u128::from(stretch) / u128::from(stretches)) as u64;
    let between =
        (0..stretches).map(|stretch| bound(stretch) + expr::mix(key, stretch) % (bound(stretch + 1) - bound(stretch)));
    between.chain([range.start, range.end - 1]).collect()
}

/// The positions that this step judges under `sample=`.
pub(super) fn sampled(part: &Part, count: u64, plan: &Plan, step: StepId) -> RoaringTreemap {
    let numbers = sample(&(0..part.elements()), count, expr::mix(plan.key, step as u64));
    numbers.iter().map(|number| part.position(number)).collect()
}

/// A buffer that is read only at the position under test, and so can be fetched chunk by chunk.
struct Chunked {
    buffer: BufferId,
    elem: Elem,
    whole: Region,
    /// Where its elements start in a slot, which holds one chunk of every such buffer.
    slot_offset: usize,
    scanner: PoisonScanner,
    /// False where expressions read it by index too, and so get a whole copy of it instead.
    is_input: bool,
    /// A rectangle that is under test, with its bytes. It has come from the device in one transfer.
    rectangle: Option<(Part, Vec<u8>)>,
}

impl Chunked {
    fn share_of_slot(&self, at: &Positions) -> Range<usize> {
        let bounds = at.bounds();
        self.slot_offset..self.slot_offset + (bounds.end - bounds.start) as usize * self.elem.size()
    }

    fn fetch(&self, device: &mut Timed, at: &Positions, slot: &mut [u8]) -> StepResult {
        let into = &mut slot[self.share_of_slot(at)];
        if let Some((part, bytes)) = &self.rectangle {
            let (size, first) = (self.elem.size(), at.bounds().start);
            for position in (0..at.lanes()).map(|lane| at.get(lane)) {
                let element = &bytes[part.number(position) as usize * size..][..size];
                into[(position - first) as usize * size..][..size].copy_from_slice(element);
            }
            return Ok(());
        }
        let offset = self.whole.offset + at.bounds().start * self.elem.size() as u64;
        device.call(|device| device.read(Region { offset, bytes: into.len() as u64, ..self.whole }, into))
    }

    fn fetched<'a>(&self, at: &Positions, slot: &'a [u8]) -> Scanned<Stored<&'a [u8]>> {
        let held = Stored { elem: self.elem, start: at.bounds().start, bytes: &slot[self.share_of_slot(at)] };
        Scanned { held, scanner: self.scanner.clone() }
    }
}

impl Judge<'_, '_> {
    pub(super) fn expect(&mut self, expectation: &Expectation) -> StepResult<Option<WorstError>> {
        if let Some(formula) = &expectation.on_device
            && self.can_judge_on_device(formula)
        {
            return self.expect_on_device(expectation, formula).map(|()| None);
        }
        let part = &expectation.part;
        // A later pass need only judge the elements that looked like poison.
        let matched = self.earlier.filter(|_| is_element_wise(expectation) && !self.poison.has_derived());
        let matched = matched.and_then(|matches| matches.only_in(part.buffer, &self.plan.buffers));
        let chosen = match (matched, expectation.sample) {
            (Some(elements), _) => Chosen::Only(elements),
            (None, Some(count)) => Chosen::Only(sampled(part, count, self.plan, self.step)),
            (None, None) if part.is_rectangle() => {
                let mut elements = RoaringTreemap::new();
                part.rows().for_each(|row| _ = elements.insert_range(row.range));
                Chosen::Only(elements)
            }
            (None, None) => Chosen::All,
        };
        self.expect_on_host(expectation, &chosen)
    }

    pub(super) fn expect_on_host(
        &mut self,
        expectation: &Expectation,
        chosen: &Chosen,
    ) -> StepResult<Option<WorstError>> {
        let (part, trees) = (&expectation.part, expectation.trees());
        let is_costly = trees.iter().any(|tree| self.ledger.is_costly(tree));
        let (mut chunked, reach) = self.chunked_buffers(expectation);
        if part.is_rectangle() {
            chunked[0].rectangle = Some((part.clone(), self.memory.download(part)?));
        }
        let chunked_inputs: Vec<BufferId> = chunked.iter().filter(|it| it.is_input).map(|it| it.buffer).collect();
        let mut whole_inputs: Inputs =
            download_inputs(self.memory, self.poison, &trees, &chunked_inputs, part.range.clone())?;
        whole_inputs.extend(self.ledger.inputs(trees.iter().copied()));

        let judge = BatchJudge::new(&self.plan.buffers, expectation, self.poison.scanner(part.buffer), self.readings);
        let judge_chunk = |at: &Positions, slot: &[u8]| {
            let fetched: Vec<_> = chunked.iter().map(|buffer| buffer.fetched(at, slot)).collect();
            let mut inputs = borrowed(&whole_inputs);
            for (buffer, elements) in chunked.iter().zip(&fetched).filter(|(buffer, _)| buffer.is_input) {
                inputs.push((Input { buffer: buffer.buffer, view: View::Got }, elements as &dyn Elements));
            }
            Ok(batches::fold(at, is_costly, |batch| judge.batch(batch, &fetched[0].held, &inputs), Tally::join)?)
        };

        let slot_bytes = reach as usize * chunked.iter().map(|buffer| buffer.elem.size()).sum::<usize>();
        let slots =
            (part.range.end - part.range.start).div_ceil(reach).min((STAGING_BYTES / slot_bytes) as u64) as usize;
        let (device, room) = self.memory.staging_room(slots * slot_bytes)?;
        let tallies = pipeline(
            chosen.groups(part.range.clone(), reach),
            room.chunks_mut(slot_bytes).collect(),
            |at, slot| chunked.iter().try_for_each(|buffer| buffer.fetch(device, at, slot)),
            judge_chunk,
        )?;
        let tally = tallies.into_iter().fold(Tally::default(), Tally::join);
        if tally.wrong > expectation.outliers {
            Err(judge.explain(tally).into())
        } else {
            Ok(judge.worst_error(&tally))
        }
    }

    /// The buffers to fetch in chunks, with the one under test first, and the number of elements in a chunk.
    fn chunked_buffers(&self, expectation: &Expectation) -> (Vec<Chunked>, u64) {
        let (layouts, part) = (&self.plan.buffers, &expectation.part);
        let mut buffers = vec![part.buffer];
        for Input { buffer, view } in expectation.trees().into_iter().flat_map(Tree::inputs) {
            if view == View::Got
                && !buffers.contains(&buffer)
                && !reads_by_index(expectation, buffer)
                && layouts[buffer].elements() >= part.range.end
            {
                buffers.push(buffer);
            }
        }
        let sizes: Vec<usize> = buffers.iter().map(|&buffer| layouts[buffer].elem.size()).collect();
        let reach = (part.range.end - part.range.start).min((CHUNK_BYTES / sizes.iter().sum::<usize>()) as u64);
        let chunked = buffers.into_iter().enumerate().map(|(index, buffer)| Chunked {
            buffer,
            elem: layouts[buffer].elem,
            whole: self.memory.region(&Part::whole(buffer, layouts)),
            slot_offset: reach as usize * sizes[..index].iter().sum::<usize>(),
            scanner: self.poison.scanner(buffer),
            is_input: !reads_by_index(expectation, buffer),
            rectangle: None,
        });
        (chunked.collect(), reach)
    }
}

/// Whether each element is judged on its own.
pub(super) fn is_element_wise(expectation: &Expectation) -> bool {
    expectation.outliers == 0 && !reads_by_index(expectation, expectation.part.buffer)
}

/// Whether the expectation reads what the device holds of this buffer anywhere but at the position.
fn reads_by_index(expectation: &Expectation, buffer: BufferId) -> bool {
    let mut reads = expectation.trees().into_iter().flat_map(Tree::reads);
    reads.any(|(input, indices)| input == Input { buffer, view: View::Got } && !indices.is_empty())
}
