//! Searches what is read from the device for poison.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use gpuspec_backends::Elem;

use super::history::Derived;
use super::map::{Candidate, PoisonMap};
use super::matches::PoisonMatches;
use super::pattern::{Pattern, Patterns};
use crate::expr::{self, BufferId, Elements, EvalError, Positions, simd};

/// What the scanners have found in the current step.
#[derive(Default)]
pub(super) struct Findings {
    pub matches: PoisonMatches,
    /// The first element read that was made from poison: its buffer, its position, and the buffer that held the poison.
    pub derived: Option<(BufferId, u64, BufferId)>,
}

/// Searches one buffer. Several cores use it at once.
#[derive(Clone)]
pub(crate) struct PoisonScanner {
    pub(super) buffer: BufferId,
    pub(super) elems: Arc<[Elem]>,
    pub(super) map: Arc<PoisonMap>,
    pub(super) derived: Option<Arc<Derived>>,
    pub(super) patterns: Patterns,
    pub(super) found: Arc<Mutex<Findings>>,
}

impl PoisonScanner {
    /// A quick look at the elements from `start` on. Where it is false, [`scan`](Self::scan) must decide.
    pub fn is_surely_clear(&self, start: u64, bytes: &[u8]) -> bool {
        let first = start * self.size() as u64;
        let is_absent = |(candidate, stretch): (Candidate, Range<u64>)| {
            let here = &bytes[(stretch.start - first) as usize..(stretch.end - first) as usize];
            let offset = stretch.start.wrapping_add_signed(candidate.shift);
            self.pattern(candidate).is_surely_absent(offset, candidate.grain, here)
        };
        self.derived.is_none() && self.map.stretches(first..first + bytes.len() as u64).into_iter().all(is_absent)
    }

    /// Notes the pieces that equal their poison. Gives the lanes that hold nothing else, in order.
    pub fn scan(&self, at: &Positions, bits: &[u64]) -> Vec<usize> {
        if let Some(Derived { elements, origin }) = self.derived.as_deref()
            && let Some(element) = (0..at.lanes()).map(|lane| at.get(lane)).find(|&at| elements.contains(at))
        {
            let (found, here) = (&mut self.found().derived, (self.buffer, element, *origin));
            *found = Some(found.map_or(here, |known| known.min(here)));
        }
        match at {
            _ if self.map.is_empty() => Vec::new(),
            Positions::Run(run) => self.scan_run(run.clone(), bits),
            Positions::List(list) => (0..list.len())
                .filter(|&lane| !self.scan_run(list[lane]..list[lane] + 1, &bits[lane..=lane]).is_empty())
                .collect(),
        }
    }

    fn scan_run(&self, run: Range<u64>, bits: &[u64]) -> Vec<usize> {
        let (size, start) = (self.size(), run.start * self.size() as u64);
        // For each lane, a bit for each of its bytes that has matched. It stays empty until one has.
        let mut matched: Vec<u8> = Vec::new();
        for (candidate, stretch) in self.map.stretches(start..run.end * size as u64) {
            let (grain, skipped) = (candidate.grain, (stretch.start - start) as usize);
            let offset = stretch.start.wrapping_add_signed(candidate.shift);
            let poison = self.pattern(candidate).bytes(offset, (stretch.end - stretch.start) as usize);
            let poison = expr::unpack(grain, &poison);
            let held: Cow<'_, [u64]> = if grain == size {
                bits[skipped / size..].into()
            } else {
                let mut bytes = vec![0; bits.len() * size];
                expr::pack(size, bits, &mut bytes);
                expr::unpack(grain, &bytes[skipped..]).into()
            };
            if !simd::any_equal(&poison, &held) {
                continue;
            }
            let equal: Vec<usize> = (0..poison.len()).filter(|&piece| poison[piece] == held[piece]).collect();
            matched.resize(bits.len(), 0);
            for byte in equal.iter().map(|piece| skipped + piece * grain) {
                matched[byte / size] |= u8::MAX >> (8 - grain) << (byte % size);
            }
            let (mut found, first) = (self.found(), stretch.start / grain as u64);
            let pieces = found.matches.pieces.entry((self.buffer, candidate)).or_default();
            if equal.len() == poison.len() {
                pieces.insert_range(first..first + poison.len() as u64);
            } else {
                pieces.extend(equal.iter().map(|&piece| first + piece as u64));
            }
        }
        (0..matched.len()).filter(|&lane| matched[lane].count_ones() as usize == size).collect()
    }

    fn found(&self) -> MutexGuard<'_, Findings> {
        self.found.lock().unwrap_or_else(PoisonError::into_inner)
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
