//! The two sides of an `expect` that has failed, element by element.

use std::sync::Arc;

use rayon::prelude::*;

use super::batch::expected;
use super::compare::Comparator;
use super::expect::sampled;
use crate::execute::arrays::why_not;
use crate::execute::ledger::{Ledger, Stored, borrowed};
use crate::expr::{self, Elements, EvalError, Evaluator, Input, LANES, Memo, Positions, Tree, View, in_lane};
use crate::outcome::Held;
use crate::plan::model::{Expectation, Plan, Rule, StepId};

pub(crate) struct Judged {
    /// The flat position of each element, unless they are all those of a flat part.
    pub positions: Option<Vec<u64>>,
    pub shape: Vec<u64>,
    pub actual: Vec<u8>,
    /// `None` under a condition. The error says why it is not to be had.
    pub expected: Option<Result<Vec<u8>, String>>,
    /// Under a tolerance: each expected value before it was rounded, and the greatest distance from that which passes.
    pub allowed: Vec<[f64; 2]>,
}

impl Judged {
    pub(in crate::execute) fn of(
        plan: &Plan,
        step: StepId,
        expectation: &Expectation,
        ledger: &Ledger,
        held: &[Held],
    ) -> Result<Judged, String> {
        let (part, elem) = (&expectation.part, plan.buffers[expectation.part.buffer].elem);
        let (own, read) = held.split_first().ok_or("they are over the limit on what is saved")?;
        let positions: Option<Vec<u64>> = match expectation.sample {
            Some(count) => Some(sampled(part, count, plan, step).iter().collect()),
            None => part.is_rectangle().then(|| part.rows().flat_map(|row| row.range).collect()),
        };
        let element = |position: &u64| &own.bytes[part.number(*position) as usize * elem.size()..][..elem.size()];
        let actual =
            positions.as_ref().map_or_else(|| own.bytes.clone(), |all| all.iter().flat_map(element).copied().collect());
        let at = positions.clone().map_or(Positions::Run(part.range.clone()), Positions::List);
        let shape = if expectation.sample.is_some() { vec![at.lanes() as u64] } else { part.shape(&plan.buffers) };
        let mut judged = Judged { positions, shape, actual, expected: None, allowed: Vec::new() };
        let Rule::Equals(data, tolerance) = &expectation.rule else { return Ok(judged) };

        let mut inputs = ledger.inputs(expectation.trees());
        inputs.extend(read.iter().map(|Held { buffer, start, bytes }| {
            let stored = Stored { elem: plan.buffers[*buffer].elem, start: *start, bytes: bytes.clone() };
            (Input { buffer: *buffer, view: View::Got }, Arc::new(stored) as Arc<dyn Elements>)
        }));
        let (inputs, memo, comparator) = (borrowed(&inputs), Memo::default(), Comparator::new(elem, false, false));
        let batch = |first: usize| {
            let at = at.slice(first..at.lanes().min(first + LANES));
            let evaluator = Evaluator::new(&plan.buffers, &plan.buffers[part.buffer].shape, &inputs).with_memo(&memo);
            let (bits, exact) = expected(&evaluator, (elem, part), data, tolerance, &at)?;
            let exact = exact.unwrap_or_else(|| expr::decode(elem, &bits));
            let bound = |bound: &Option<Tree>| {
                bound.as_ref().map_or(Ok(vec![0.0]), |tree| Ok(evaluator.values(tree, &at)?.floats().into_owned()))
            };
            let [abs, rel, ulp] = [bound(&tolerance.abs)?, bound(&tolerance.rel)?, bound(&tolerance.ulp)?];
            let allowed = (0..at.lanes()).filter(|_| tolerance.bounds().next().is_some()).map(|lane| {
                let exact =
                    tolerance.listed.get(part.number(at.get(lane)) as usize).copied().unwrap_or(exact.get(lane));
                let near = in_lane(&abs, lane) + in_lane(&rel, lane) * exact.to_f64().abs();
                [exact.to_f64(), near.max(in_lane(&ulp, lane) * comparator.ulp(exact))]
            });
            let mut bytes = vec![0; at.lanes() * elem.size()];
            expr::pack(elem.size(), &expr::spread(bits, at.lanes()), &mut bytes);
            Ok::<_, EvalError>((bytes, Vec::from_iter(allowed)))
        };
        let batches: Result<(Vec<_>, Vec<_>), _> = (0..at.lanes()).into_par_iter().step_by(LANES).map(batch).collect();
        judged.expected = Some(batches.map_err(why_not).map(|(bytes, allowed)| {
            judged.allowed = allowed.concat();
            bytes.concat()
        }));
        Ok(judged)
    }
}
