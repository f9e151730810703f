//! Which poison each byte of one buffer may hold.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::expr::BufferId;

/// The byte at offset `at` may hold the byte of `buffer`'s pattern at `at + shift`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Candidate {
    pub buffer: BufferId,
    pub shift: i64,
    /// The size of the narrowest element that it has lain in. Each piece of that size may have been written on its own.
    pub grain: usize,
}

/// Runs of bytes that do not overlap, by their first offset. Each has its end and its candidates.
#[derive(Clone, Default)]
pub(super) struct PoisonMap(BTreeMap<u64, (u64, Vec<Candidate>)>);

impl PoisonMap {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// From now on these bytes have this candidate alone.
    pub fn replace(&mut self, bytes: Range<u64>, candidate: Candidate) {
        self.split_at_ends(&bytes);
        self.0.extract_if(bytes.clone(), |_, _| true).for_each(drop);
        self.0.insert(bytes.start, (bytes.end, vec![candidate]));
    }

    /// Gives these bytes one more candidate.
    pub fn add(&mut self, bytes: Range<u64>, candidate: Candidate) -> Growth {
        self.split_at_ends(&bytes);
        let (mut gaps, mut covered, mut growth) = (Vec::new(), bytes.start, Growth { work: 1, most_candidates: 1 });
        for (&start, (end, candidates)) in self.0.range_mut(bytes.clone()) {
            gaps.push(std::mem::replace(&mut covered, *end)..start);
            if !candidates.contains(&candidate) {
                candidates.push(candidate);
            }
            growth = growth.and(Growth { work: candidates.len(), most_candidates: candidates.len() });
        }
        gaps.push(covered..bytes.end);
        self.0
            .extend(gaps.into_iter().filter(|gap| !gap.is_empty()).map(|gap| (gap.start, (gap.end, vec![candidate]))));
        growth
    }

    /// How many runs start within these bytes.
    pub fn runs_in(&self, bytes: Range<u64>) -> usize {
        self.0.range(bytes).count()
    }

    /// Each longest stretch within `bytes` that has one candidate throughout, with that candidate.
    pub fn stretches(&self, bytes: Range<u64>) -> Vec<(Candidate, Range<u64>)> {
        let first = self.0.range(..=bytes.start).next_back().map_or(bytes.start, |(&start, _)| start);
        let mut stretches: Vec<(Candidate, Range<u64>)> = Vec::new();
        for (&start, (end, candidates)) in self.0.range(first..bytes.end).filter(|(_, (end, _))| *end > bytes.start) {
            stretches.extend(candidates.iter().map(|&it| (it, start.max(bytes.start)..bytes.end.min(*end))));
        }
        stretches.sort_by_key(|(candidate, stretch)| (*candidate, stretch.start));
        stretches.dedup_by(|(candidate, stretch), (previous, joined)| {
            let continues = candidate == previous && joined.end == stretch.start;
            joined.end = if continues { stretch.end } else { joined.end };
            continues
        });
        stretches
    }

    fn split_at_ends(&mut self, bytes: &Range<u64>) {
        for cut in [bytes.start, bytes.end] {
            if let Some((_, (end, candidates))) = self.0.range_mut(..cut).next_back().filter(|(_, (end, _))| *end > cut)
            {
                let rest = (std::mem::replace(end, cut), candidates.clone());
                self.0.insert(cut, rest);
            }
        }
    }
}

/// What changes to the maps have cost.
#[derive(Clone, Copy, Default)]
pub(super) struct Growth {
    /// Candidates that were looked at.
    pub work: usize,
    /// The most that one byte has had.
    pub most_candidates: usize,
}

impl Growth {
    pub fn and(self, other: Growth) -> Growth {
        Growth { work: self.work + other.work, most_candidates: self.most_candidates.max(other.most_candidates) }
    }
}
