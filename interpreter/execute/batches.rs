//! Spreads the host's work over its cores, and keeps it within its memory.

use rayon::prelude::*;

use crate::expr::{self, Elements, EvalError, LANES, Positions};

/// Below this much, asking the system costs more than the memory could.
const SURELY_THERE: u64 = 256 << 20;

/// Refuses what could get the process killed for want of memory.
pub(super) fn reserve(bytes: u64) -> Result<(), EvalError> {
    let has_room = bytes <= SURELY_THERE || bytes <= gpuspec_backends::host_memory() / 4 * 3;
    if has_room { Ok(()) } else { Err(EvalError::OutOfReach) }
}

/// Costly elements come in small batches, so that a small buffer of them still keeps every core busy.
fn batch_lanes(lanes: usize, is_costly: bool) -> usize {
    if is_costly { lanes.div_ceil(4 * rayon::current_num_threads()).clamp(1, LANES) } else { LANES }
}

/// Cheap batches go to the cores several at a time: waking one costs more than a batch.
fn least_share(is_costly: bool) -> usize {
    if is_costly { 1 } else { 8 }
}

/// Joins `work` of each batch, in order.
pub(super) fn fold<T: Default + Send>(
    at: &Positions,
    is_costly: bool,
    work: impl Fn(&Positions) -> Result<T, EvalError> + Sync,
    join: impl Fn(T, T) -> T + Sync,
) -> Result<T, EvalError> {
    let (lanes, size) = (at.lanes(), batch_lanes(at.lanes(), is_costly));
    if lanes <= size {
        return work(at);
    }
    let batches = (0..lanes.div_ceil(size)).into_par_iter().with_min_len(least_share(is_costly));
    batches
        .map(|batch| work(&at.slice(batch * size..lanes.min((batch + 1) * size))))
        .try_reduce(T::default, |a, b| Ok(join(a, b)))
}

/// Calls `work` with each batch of positions from `start` on, and its share of `output`, which has `width` items for each.
pub(super) fn fill<T: Send>(
    output: &mut [T],
    width: usize,
    start: u64,
    is_costly: bool,
    work: impl Fn(&Positions, &mut [T]) -> Result<(), EvalError> + Sync,
) -> Result<(), EvalError> {
    let size = batch_lanes(output.len() / width, is_costly);
    let batch = |(batch, share): (usize, &mut [T])| {
        let first = start + (batch * size) as u64;
        work(&Positions::Run(first..first + (share.len() / width) as u64), share)
    };
    if output.len() <= size * width {
        return batch((0, output));
    }
    output.par_chunks_mut(size * width).with_min_len(least_share(is_costly)).enumerate().try_for_each(batch)
}

/// The bytes of the elements from `start` on.
pub(super) fn fill_bytes(
    source: &dyn Elements,
    start: u64,
    is_costly: bool,
    bytes: &mut [u8],
) -> Result<(), EvalError> {
    let size = source.elem().size();
    fill(bytes, size, start, is_costly, |at, share| {
        expr::pack(size, &expr::spread(source.bits(at)?, at.lanes()), share);
        Ok(())
    })
}
