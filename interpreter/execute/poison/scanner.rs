//! Searches what is read from the device for poison.

use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

use gpuspec_backends::Elem;

use super::map::{Candidate, PoisonMap};
use super::matches::PoisonMatches;
use super::pattern::{Pattern, Patterns};
use crate::expr::{self, BufferId, Elements, EvalError, Positions, simd};

/// Searches one buffer. Several cores use it at once.
#[derive(Clone)]
pub(crate) struct PoisonScanner {
    pub(super) buffer: BufferId,
    pub(super) elems: Arc<[Elem]>,
    pub(super) map: Arc<PoisonMap>,
    pub(super) patterns: Patterns,
    pub(super) found: Arc<Mutex<PoisonMatches>>,
}

impl PoisonScanner {
    /// A quick look at the elements from `start` on. Where it is false, [`scan`](Self::scan) must decide.
    pub fn is_surely_clear(&self, start: u64, bytes: &[u8]) -> bool {
        let first = start * self.size() as u64;
        self.map.stretches(first..first + bytes.len() as u64).into_iter().all(|(candidate, stretch)| {
            let here = &bytes[(stretch.start - first) as usize..(stretch.end - first) as usize];
            let offset = stretch.start.wrapping_add_signed(candidate.shift);
            stretch.start.is_multiple_of(self.size() as u64)
                && self.pattern(candidate).is_surely_absent(offset, self.size(), here)
        })
    }

    /// Notes the elements that equal their poison, and gives their lanes in order.
    pub fn scan(&self, at: &Positions, bits: &[u64]) -> Vec<usize> {
        let mut lanes = match at {
            _ if self.map.is_empty() => Vec::new(),
            Positions::Run(run) => self.scan_run(run.clone(), bits),
            Positions::List(list) => (0..list.len())
                .filter(|&lane| !self.scan_run(list[lane]..list[lane] + 1, &bits[lane..=lane]).is_empty())
                .collect(),
        };
        lanes.sort_unstable();
        lanes
    }

    fn scan_run(&self, run: Range<u64>, bits: &[u64]) -> Vec<usize> {
        let size = self.size() as u64;
        let mut lanes = Vec::new();
        for (candidate, bytes) in self.map.stretches(run.start * size..run.end * size) {
            // Only the elements that lie wholly within the stretch.
            let (start, end) = (bytes.start.div_ceil(size), bytes.end / size);
            if start >= end {
                continue;
            }
            let offset = (start * size).wrapping_add_signed(candidate.shift);
            let poison =
                expr::unpack(self.size(), &self.pattern(candidate).bytes(offset, ((end - start) * size) as usize));
            let first = (start - run.start) as usize;
            if !simd::any_equal(&poison, &bits[first..]) {
                continue;
            }
            let equal: Vec<usize> =
                (first..first + poison.len()).filter(|&lane| poison[lane - first] == bits[lane]).collect();
            let mut found = self.found.lock().unwrap_or_else(PoisonError::into_inner);
            let elements = found.elements.entry((self.buffer, candidate)).or_default();
            if equal.len() == poison.len() {
                elements.insert_range(start..end);
            } else {
                elements.extend(equal.iter().map(|&lane| run.start + lane as u64));
            }
            lanes.extend(equal);
        }
        lanes
    }

    fn size(&self) -> usize {
        self.elems[self.buffer].size()
    }

    fn pattern(&self, candidate: Candidate) -> Pattern {
        self.patterns.poison(candidate.buffer, self.elems[candidate.buffer])
    }
}

/// What the device holds. Whichever expression reads an element, it is searched for poison.
pub(crate) struct Scanned<Held> {
    pub held: Held,
    pub scanner: PoisonScanner,
}

impl<Held: Elements> Elements for Scanned<Held> {
    fn elem(&self) -> Elem {
        self.held.elem()
    }

    fn bits(&self, at: &Positions) -> Result<Vec<u64>, EvalError> {
        let bits = self.held.bits(at)?;
        self.scanner.scan(at, &bits);
        Ok(bits)
    }
}
