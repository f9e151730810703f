//! A value for each position of a buffer, kept as runs of positions that share one.

use std::collections::BTreeMap;
use std::ops::Range;

/// By their first position, with their ends.
#[derive(Clone)]
pub(super) struct Runs<T>(BTreeMap<u64, (u64, T)>);

impl<T: Clone> Runs<T> {
    pub fn new(range: Range<u64>, value: T) -> Runs<T> {
        Runs(BTreeMap::from([(range.start, (range.end, value))]))
    }

    pub fn set(&mut self, range: Range<u64>, value: T) {
        self.cut(&range);
        while let Some((&start, _)) = self.0.range(range.clone()).next() {
            self.0.remove(&start);
        }
        self.0.insert(range.start, (range.end, value));
    }

    pub fn change(&mut self, range: Range<u64>, change: impl Fn(&mut T)) {
        self.cut(&range);
        self.0.range_mut(range).for_each(|(_, (_, value))| change(value));
    }

    /// Makes a run start at each end of the range.
    fn cut(&mut self, range: &Range<u64>) {
        for cut in [range.start, range.end] {
            if let Some((_, (end, value))) = self.0.range_mut(..cut).next_back().filter(|(_, (end, _))| *end > cut) {
                let rest = (std::mem::replace(end, cut), value.clone());
                self.0.insert(cut, rest);
            }
        }
    }

    /// The runs that lie in the range, trimmed to it.
    pub fn within(&self, range: Range<u64>) -> impl Iterator<Item = (Range<u64>, &T)> {
        let runs = self.0.range(self.at(range.start).0.start..range.end);
        runs.map(move |(&start, (end, value))| (start.max(range.start)..range.end.min(*end), value))
    }

    pub fn at(&self, position: u64) -> (Range<u64>, &T) {
        let (&start, (end, value)) = self.0.range(..=position).next_back().expect("a run starts at 0");
        (start..*end, value)
    }

    pub fn is_one(&self) -> bool {
        self.0.len() == 1
    }
}
