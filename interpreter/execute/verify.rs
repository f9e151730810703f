//! `expect` and `assert`: which elements to fetch, and what their poison means.

use std::ops::Range;

use gpuspec_backends::Region;
use roaring::RoaringTreemap;

use super::batches;
use super::clock::Timed;
use super::contents::{Stored, borrowed};
use super::judge::{Judge, Tally};
use super::ledger::COSTLY;
use super::pass::{Pass, Purpose};
use super::poison::{Doubts, Watched};
use super::protocol::{Halt, StepResult};
use super::staging::{STAGING_BYTES, pipeline};
use crate::expr::{self, BufferId, Elements, EvalError, Evaluator, Input, Number, NumberClass, Positions, Tree, View};
use crate::outcome::Failure;
use crate::outcome::Kind;
use crate::plan::model::{Assertion, Expectation, Part, Side};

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

impl Pass<'_> {
    pub fn expect(&mut self, expectation: &Expectation) -> StepResult {
        if let Some(formula) = &expectation.on_device
            && self.can_judge_on_device(formula)
        {
            return self.expect_on_device(expectation, formula);
        }
        let Part { buffer, range } = &expectation.part;
        let doubted = match self.purpose {
            Purpose::SettleDoubts(doubts) if expectation.outliers == 0 && !reads_by_index(expectation, *buffer) => {
                Some(&doubts[&self.step])
            }
            _ => None,
        };
        let doubted = doubted.filter(|doubts| !doubts.is_whole && doubts.buffers().all(|other| other == *buffer));
        let chosen = match (doubted, expectation.sample) {
            (Some(doubts), _) => Chosen::Only(doubts.of(*buffer)),
            (None, Some(count)) => Chosen::Only(sample(range, count, expr::mix(self.plan.key, self.step as u64))),
            (None, None) => Chosen::All,
        };
        self.judge(expectation, &chosen)
    }

    pub fn judge(&mut self, expectation: &Expectation, chosen: &Chosen) -> StepResult {
        let (layouts, part, trees) = (&self.plan.buffers, &expectation.part, expectation.trees());
        trees.iter().for_each(|tree| self.ledger.settle_inputs(tree, false));
        let is_costly = trees.iter().any(|tree| self.ledger.cost(tree) > COSTLY);

        // What is read only at the position comes in chunks, the buffer under test first. The rest is fetched whole.
        let mut streamed = vec![part.buffer];
        for Input { buffer, view } in trees.iter().flat_map(|tree| tree.inputs()) {
            if view == View::Got
                && !streamed.contains(&buffer)
                && !reads_by_index(expectation, buffer)
                && layouts[buffer].elements() >= part.range.end
            {
                streamed.push(buffer);
            }
        }
        let hidden = usize::from(reads_by_index(expectation, part.buffer));
        let mut fixed = self.snapshots(&trees, &streamed[hidden..], part.range.clone())?;
        fixed.extend(self.ledger.inputs(trees.iter().copied()));

        let judge = Judge::new(layouts, expectation, self.lookout(part.buffer));
        let lookouts: Vec<_> = streamed.iter().map(|&buffer| self.lookout(buffer)).collect();
        let regions: Vec<Region> = streamed.iter().map(|&buffer| self.region(&Part::whole(buffer, layouts))).collect();
        let sizes: Vec<usize> = streamed.iter().map(|&buffer| layouts[buffer].elem.size()).collect();
        let row: usize = sizes.iter().sum();
        let reach = part.elements().min((CHUNK_BYTES / row) as u64);
        // Each streamed buffer has its own share of a chunk.
        let share = |index: usize, bounds: &Range<u64>| {
            let start = reach as usize * sizes[..index].iter().sum::<usize>();
            start..start + (bounds.end - bounds.start) as usize * sizes[index]
        };
        let fetch = |device: &mut Timed, at: &Positions, chunk: &mut [u8]| {
            let bounds = at.bounds();
            regions.iter().enumerate().try_for_each(|(index, whole)| {
                let into = &mut chunk[share(index, &bounds)];
                let from = Region {
                    offset: whole.offset + bounds.start * sizes[index] as u64,
                    bytes: into.len() as u64,
                    ..*whole
                };
                device.call(|device| device.read(from, into))
            })
        };
        let judge_chunk =
            |at: &Positions, chunk: &[u8]| {
                let bounds = at.bounds();
                let held = |index: usize| Stored {
                    elem: layouts[streamed[index]].elem,
                    start: bounds.start,
                    bytes: &chunk[share(index, &bounds)],
                };
                let watched: Vec<_> = (0..streamed.len())
                    .map(|index| Watched { held: held(index), lookout: lookouts[index].clone() })
                    .collect();
                let mut inputs = borrowed(&fixed);
                inputs.extend(watched.iter().skip(hidden).map(|watched| {
                    (Input { buffer: watched.lookout.buffer, view: View::Got }, watched as &dyn Elements)
                }));
                batches::fold(at, is_costly, |batch| judge.batch(batch, &watched[0].held, &inputs), Tally::join)
            };

        let rig = &mut *self.rig;
        let chunk = reach as usize * row;
        let chunks = part.elements().div_ceil(reach).min((STAGING_BYTES / chunk) as u64) as usize;
        let slots = rig.staging.room(&mut rig.device, chunks * chunk)?.chunks_mut(chunk).collect();
        let groups = chosen.groups(part.range.clone(), reach);
        let tallies = pipeline(
            groups,
            slots,
            |at, slot| fetch(&mut rig.device, at, slot),
            |at, slot| Ok(judge_chunk(at, slot)?),
        )?;
        let tally = tallies.into_iter().fold(Tally::default(), Tally::join);
        if tally.wrong > expectation.outliers { Err(judge.explain(tally).into()) } else { Ok(()) }
    }

    pub fn assert(&mut self, assertion: &Assertion) -> StepResult {
        let condition = &assertion.condition;
        self.ledger.settle_inputs(condition, false);
        let mut inputs = self.snapshots(&[condition], &[], 0..1)?;
        inputs.extend(self.ledger.inputs([condition]));
        let inputs = borrowed(&inputs);
        let value = |tree: &Tree| {
            Ok::<_, EvalError>(
                Evaluator::new(&self.plan.buffers, &[], &inputs).values(tree, &Positions::one(0))?.get(0),
            )
        };
        if value(condition)? != Number::Integer(0) {
            return Ok(());
        }
        let sides = assertion.sides.iter().filter_map(|(text, side)| {
            let value = match side {
                Side::Number(tree) if tree.class == NumberClass::Bool => {
                    (value(tree).ok()? != Number::Integer(0)).to_string()
                }
                Side::Number(tree) => value(tree).ok()?.to_string(),
                Side::Text(text) => format!("'{text}'"),
            };
            (value != *text).then(|| format!("`{text}` is {value}"))
        });
        let sides = sides.collect::<Vec<_>>().join(", and ");
        Err(Failure::new(
            Kind::Assert,
            if sides.is_empty() { "this does not hold".to_owned() } else { format!("this does not hold: {sides}") },
        )
        .into())
    }

    /// Keeps a sound step's doubts for a second pass, or in that pass decides them.
    pub fn weigh_doubts(&mut self, result: StepResult, doubts: Doubts) -> StepResult {
        let layouts = &self.plan.buffers;
        let unwritten = |buffer: BufferId, doubts: &Doubts| {
            let elements = doubts.of(buffer);
            let (name, first) = (&layouts[buffer].name, elements.min().unwrap_or(0));
            match elements.len() {
                1 => format!("element {first} of `{name}` was never written"),
                count => format!("{count} elements of `{name}` were never written; the first is {first}"),
            }
        };
        match (result, self.purpose) {
            (Ok(()), Purpose::SettleDoubts(earlier)) => {
                let confirmed = doubts.confirmed(earlier.get(&self.step).unwrap_or(&Doubts::default()));
                let first = confirmed.buffers().next();
                first.map_or(Ok(()), |buffer| Err(Failure::new(Kind::Unwritten, unwritten(buffer, &confirmed)).into()))
            }
            (Ok(()), _) => {
                if !doubts.is_empty() {
                    self.all_doubts.insert(self.step, doubts);
                }
                Ok(())
            }
            (Err(Halt::Failed(mut failure)), _)
                if matches!(failure.kind, Kind::Mismatch | Kind::Assert | Kind::Spec) =>
            {
                if let Some(buffer) = doubts.buffers().find(|&buffer| layouts[buffer].elem.size() >= 4) {
                    failure.message = format!("{}, so {}", unwritten(buffer, &doubts), failure.message);
                    failure.kind = Kind::Unwritten;
                }
                Err(Halt::Failed(failure))
            }
            (failed, _) => failed,
        }
    }
}

/// Whether the expectation reads what the device holds of this buffer anywhere but at the position.
fn reads_by_index(expectation: &Expectation, buffer: BufferId) -> bool {
    let mut reads = expectation.trees().into_iter().flat_map(Tree::reads);
    reads.any(|(input, indices)| input == Input { buffer, view: View::Got } && !indices.is_empty())
}
