//! What the host knows a buffer to hold: values, and recipes for them.

use std::ops::{Deref, Range};
use std::sync::Arc;

use gpuspec_backends::Elem;

use super::runs::Runs;
use crate::expr::{self, Column, Elements, EvalError, Evaluator, Input, Layout, Memo, Positions, Tree};
use crate::plan::model::Part;

/// The cost of an element that takes a whole range of terms, as a dot product does.
pub(crate) const COSTLY: u64 = 400;

type Evaluated<T> = Result<T, EvalError>;

/// Elements that are at hand as bytes, from the position `start` on.
pub(crate) struct Stored<Bytes> {
    pub elem: Elem,
    pub start: u64,
    pub bytes: Bytes,
}

impl<Bytes: Deref<Target: AsRef<[u8]>> + Send + Sync> Elements for Stored<Bytes> {
    fn elem(&self) -> Elem {
        self.elem
    }

    fn bits(&self, at: &Positions) -> Evaluated<Vec<u64>> {
        let (size, bytes) = (self.elem.size(), (*self.bytes).as_ref());
        let offset = |position: u64| (position - self.start) as usize * size;
        Ok(match (at, size) {
            (Positions::Run(run), _) => expr::unpack(size, &bytes[offset(run.start)..offset(run.end)]),
            (_, 4) => at.map(|position| word::<4>(&bytes[offset(position)..])),
            (_, 8) => at.map(|position| word::<8>(&bytes[offset(position)..])),
            (_, 2) => at.map(|position| word::<2>(&bytes[offset(position)..])),
            _ => at.map(|position| bytes[offset(position)].into()),
        })
    }
}

/// The elements of a part, at hand as bytes with no gaps between its rows.
pub(crate) struct Packed {
    pub elem: Elem,
    pub part: Part,
    pub bytes: Arc<Vec<u8>>,
}

impl Elements for Packed {
    fn elem(&self) -> Elem {
        self.elem
    }

    fn bits(&self, at: &Positions) -> Evaluated<Vec<u64>> {
        let from = |start| Stored { elem: self.elem, start, bytes: &self.bytes[..] };
        match self.part.is_rectangle() {
            true => from(0).bits(&Positions::List(at.map(|position| self.part.number(position)))),
            false => from(self.part.range.start).bits(at),
        }
    }
}

fn word<const SIZE: usize>(bytes: &[u8]) -> u64 {
    let mut word = [0; 8];
    word[..SIZE].copy_from_slice(&bytes[..SIZE]);
    u64::from_le_bytes(word)
}

/// The same bits everywhere.
pub(super) struct Repeated(pub Elem, pub u64);

impl Elements for Repeated {
    fn elem(&self) -> Elem {
        self.0
    }

    fn bits(&self, _: &Positions) -> Evaluated<Vec<u64>> {
        Ok(vec![self.1])
    }
}

/// Elements that the host does not know, with the error that reading one is.
pub(crate) struct Absent(pub Elem, pub EvalError);

impl Elements for Absent {
    fn elem(&self) -> Elem {
        self.0
    }

    fn bits(&self, _: &Positions) -> Evaluated<Vec<u64>> {
        Err(self.1.clone())
    }
}

/// Elements that cannot be worked out with no device, or are not worth it. What reads one gets no value either.
pub(crate) fn out_of_reach(elem: Elem) -> Origin {
    Origin::new(Absent(elem, EvalError::OutOfReach), 0)
}

/// Stands where nothing is meant to read. If that is wrong, the check ends with an error and not with an old value.
pub(super) fn unforeseen(elem: Elem) -> Origin {
    let error =
        EvalError::wrong("gpuspec has dropped values that this step needs", "that is its own fault; please report it");
    Origin::new(Absent(elem, error), 0)
}

/// A formula, with its inputs as they were when it was written.
pub(super) struct Recipe {
    pub tree: Tree,
    pub layouts: Arc<[Layout]>,
    pub output: Layout,
    pub inputs: Vec<(Input, Arc<dyn Elements>)>,
    /// A reference's floats are not rounded to the buffer's type.
    pub is_exact: bool,
    pub memo: Memo,
}

impl Recipe {
    fn with_evaluator<T>(&self, work: impl FnOnce(Evaluator<'_>) -> T) -> T {
        work(Evaluator::new(&self.layouts, &self.output.shape, &borrowed(&self.inputs)).with_memo(&self.memo))
    }
}

pub(crate) fn borrowed(inputs: &[(Input, Arc<dyn Elements>)]) -> Vec<(Input, &dyn Elements)> {
    inputs.iter().map(|(input, elements)| (*input, &**elements)).collect()
}

impl Elements for Recipe {
    fn elem(&self) -> Elem {
        self.output.elem
    }

    fn bits(&self, at: &Positions) -> Evaluated<Vec<u64>> {
        self.with_evaluator(|evaluator| evaluator.bits(&self.tree, self.output.elem, at))
    }

    fn values(&self, at: &Positions) -> Evaluated<Column> {
        if self.output.is_host || (self.is_exact && self.output.elem.is_float()) {
            let values = self.with_evaluator(|evaluator| evaluator.values(&self.tree, at))?;
            return Ok(if self.output.elem.is_float() { values.into_float() } else { values });
        }
        Ok(expr::decode(self.output.elem, &self.bits(at)?))
    }
}

/// Values that have been worked out, exactly or in f64, from the position `start` on.
pub(super) struct Unrounded {
    pub elem: Elem,
    pub start: u64,
    pub values: Column,
}

impl Elements for Unrounded {
    fn elem(&self) -> Elem {
        self.elem
    }

    fn bits(&self, at: &Positions) -> Evaluated<Vec<u64>> {
        expr::store(self.elem, &self.values(at)?)
    }

    fn values(&self, at: &Positions) -> Evaluated<Column> {
        Ok(self.values.pick(&at.map(|position| (position - self.start) as usize)))
    }
}

/// Another type's bytes, as a copy leaves them. The element at position p starts at the source's byte `p * size + shift`.
pub(super) struct Reinterpreted {
    pub elem: Elem,
    pub source: Arc<dyn Elements>,
    pub shift: i64,
}

impl Elements for Reinterpreted {
    fn elem(&self) -> Elem {
        self.elem
    }

    fn bits(&self, at: &Positions) -> Evaluated<Vec<u64>> {
        let (size, source_size) = (self.elem.size() as u64, self.source.elem().size() as u64);
        let run = |run: Range<u64>| {
            let [from, to] = [run.start, run.end].map(|position| (position * size).wrapping_add_signed(self.shift));
            let covering = Positions::Run(from / source_size..to.div_ceil(source_size));
            let mut bytes = vec![0; covering.lanes() * source_size as usize];
            expr::pack(source_size as usize, &expr::spread(self.source.bits(&covering)?, covering.lanes()), &mut bytes);
            Ok(expr::unpack(size as usize, &bytes[(from % source_size) as usize..][..(to - from) as usize]))
        };
        match at {
            Positions::Run(whole) => run(whole.clone()),
            Positions::List(list) => list.iter().map(|&position| Ok(run(position..position + 1)?[0])).collect(),
        }
    }
}

/// Where a run of elements comes from, and what it takes to compute one.
#[derive(Clone)]
pub(crate) struct Origin {
    pub elements: Arc<dyn Elements>,
    /// Nodes evaluated for each element: 0 for what is at hand.
    pub cost: u64,
    /// Added to a position in the buffer to get the one in `elements`.
    pub shift: i64,
}

impl Origin {
    pub fn new(elements: impl Elements + 'static, cost: u64) -> Origin {
        Origin { elements: Arc::new(elements), cost, shift: 0 }
    }
}

/// A buffer as runs of elements, each with an origin of its own.
#[derive(Clone)]
pub(super) struct Contents {
    elem: Elem,
    elements: u64,
    runs: Runs<Origin>,
    /// No run costs more.
    pub cost: u64,
}

impl Contents {
    pub fn new(elements: u64, source: Origin) -> Contents {
        Contents { elem: source.elements.elem(), elements, cost: source.cost, runs: Runs::new(0..elements, source) }
    }

    pub fn set(&mut self, range: Range<u64>, source: Origin) {
        self.cost = if range == (0..self.elements) { source.cost } else { self.cost.max(source.cost) };
        self.runs.set(range, source);
    }

    /// The runs that lie in the range, trimmed to it.
    pub fn runs(&self, range: Range<u64>) -> impl Iterator<Item = (Range<u64>, &Origin)> {
        self.runs.within(range)
    }

    /// These ranges as they are now. Holding all of it would make the next change copy every run.
    pub fn excerpt(self: &Arc<Contents>, ranges: &[Range<u64>]) -> Arc<Contents> {
        if ranges.contains(&(0..self.elements)) {
            return self.clone();
        }
        let mut excerpt = Contents::new(self.elements, unforeseen(self.elem));
        let runs = ranges.iter().flat_map(|range| self.runs(range.clone()));
        runs.for_each(|(run, source)| excerpt.set(run, source.clone()));
        Arc::new(excerpt)
    }

    /// `read` of each stretch of lanes that lies in one run, with the stretch's length.
    fn stretches<T>(
        &self,
        at: &Positions,
        read: impl Fn(&dyn Elements, &Positions) -> Evaluated<T>,
    ) -> Evaluated<Vec<(T, usize)>> {
        let bounds = if self.runs.is_one() { 0..0 } else { at.bounds() };
        let (run, source) = self.runs.at(bounds.start);
        if bounds.end <= run.end {
            return Ok(vec![(read(&*source.elements, &at.shifted(source.shift))?, at.lanes())]);
        }
        let (mut stretches, mut first) = (Vec::new(), 0);
        while first < at.lanes() {
            let (run, source) = self.runs.at(at.get(first));
            let end = (first..at.lanes()).find(|&lane| !run.contains(&at.get(lane))).unwrap_or(at.lanes());
            stretches.push((read(&*source.elements, &at.slice(first..end).shifted(source.shift))?, end - first));
            first = end;
        }
        Ok(stretches)
    }
}

impl Elements for Contents {
    fn elem(&self) -> Elem {
        self.elem
    }

    fn bits(&self, at: &Positions) -> Evaluated<Vec<u64>> {
        let mut stretches = self.stretches(at, |elements, at| elements.bits(at))?;
        Ok(if stretches.len() == 1 {
            stretches.remove(0).0
        } else {
            stretches.into_iter().flat_map(|(bits, lanes)| expr::spread(bits, lanes)).collect()
        })
    }

    fn values(&self, at: &Positions) -> Evaluated<Column> {
        let mut stretches = self.stretches(at, |elements, at| elements.values(at))?;
        Ok(if stretches.len() == 1 { stretches.remove(0).0 } else { Column::join(&stretches) })
    }
}
