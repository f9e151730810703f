//! What one batch of positions has worked out, for the other batches.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use super::column::Column;
use super::evaluate::Evaluated;
use super::tree::{Input, Number, Scan, Tree};

/// Beyond this many values it starts afresh, so that its size has a bound.
const MOST_RANGES: usize = 1 << 18;

/// The address of a range's node, and the values that the range depends on.
type RangeKey = (usize, Vec<i128>);
type Scanned = Arc<OnceLock<Evaluated<Arc<Column>>>>;

/// It holds only as long as the trees stay where they are, and their inputs stay the same.
#[derive(Default)]
pub(crate) struct Memo {
    ranges: Mutex<HashMap<RangeKey, Number>>,
    scans: Mutex<HashMap<(Scan, Input), Scanned>>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Memo {
    /// The range's value for each key. `work_out` gets the places of the keys that are new, and gives their values.
    pub(super) fn ranges(
        &self,
        range: &Tree,
        keys: Vec<Vec<i128>>,
        work_out: impl FnOnce(&[usize]) -> Evaluated,
    ) -> Evaluated<Vec<Number>> {
        let keys: Vec<RangeKey> = keys.into_iter().map(|key| (std::ptr::from_ref(range).addr(), key)).collect();
        let known = lock(&self.ranges);
        let mut values: Vec<Option<Number>> = keys.iter().map(|key| known.get(key).copied()).collect();
        drop(known);
        let new: Vec<usize> = (0..keys.len()).filter(|&place| values[place].is_none()).collect();
        if !new.is_empty() {
            let column = work_out(&new)?;
            let mut known = lock(&self.ranges);
            if known.len() > MOST_RANGES {
                known.clear();
            }
            for (lane, place) in new.into_iter().enumerate() {
                known.insert(keys[place].clone(), *values[place].insert(column.get(lane)));
            }
        }
        Ok(values.into_iter().flatten().collect())
    }

    /// Other threads wait for the one that works it out.
    pub(super) fn scan(
        &self,
        scan: Scan,
        input: Input,
        work_out: impl FnOnce() -> Evaluated,
    ) -> Evaluated<Arc<Column>> {
        let scanned = lock(&self.scans).entry((scan, input)).or_default().clone();
        scanned.get_or_init(|| work_out().map(Arc::new)).clone()
    }
}
