//! `attention`: the scores of a batch of rows, then the values weighted by their softmax.
//!
//! A row is one head of one token.

use cubecl::prelude::*;

use super::numbers::decay;
use crate::DeviceError;
use crate::kernels::call::{Items, KernelCall, array};

/// Scores that are kept at once, unless one row has more.
const MOST_SCORES: usize = 1 << 23;

pub(super) fn attention<R: Runtime>(call: &KernelCall<'_, R>, heads: usize) -> Result<(), DeviceError> {
    let [sequence, batch] = [0, 1].map(|axis| call.tensors[0].shape[axis] as usize);
    let depth = call.last_axis(1) / heads;
    let all_rows = sequence * batch * heads;
    let most_rows = (MOST_SCORES / sequence).clamp(1, all_rows);
    let scratch = call.scratch(call.accumulator(), most_rows * sequence)?;
    for first_row in (0..all_rows).step_by(most_rows) {
        let rows = most_rows.min(all_rows - first_row);
        let layout = || HeadsLaunch::new(call.start(0), first_row, sequence, batch, heads, depth);
        for dispatch in call.dispatches(0..(rows * sequence) as u64, depth as u64 + 1)? {
            score::launch::<R>(
                call.client,
                dispatch.grid.clone(),
                call.block,
                call.address,
                call.array(0),
                array(&scratch, call.accumulator()),
                layout(),
                call.real((depth as f64).sqrt().recip()),
                dispatch.items(),
                call.types(),
            );
        }
        for dispatch in call.dispatches(0..(rows * depth) as u64, 2 * (sequence as u64 + 1))? {
            attend::launch::<R>(
                call.client,
                dispatch.grid.clone(),
                call.block,
                call.address,
                call.array(0),
                array(&scratch, call.accumulator()),
                call.array(1),
                layout(),
                call.start(1) + first_row * depth,
                dispatch.items(),
                call.lacks_exp(),
                call.types(),
            );
        }
    }
    Ok(())
}

#[derive(CubeLaunch, CubeType)]
struct Heads {
    qkv_start: usize,
    first_row: usize,
    sequence: usize,
    batch: usize,
    heads: usize,
    depth: usize,
}

#[cube]
impl Heads {
    /// The row's place in its sequence.
    fn place(&self, row: usize) -> usize {
        (self.first_row + row) / (self.batch * self.heads)
    }

    /// Where the row's head starts in the query (0), key (1) or value (2) of its sequence's first token.
    fn start(&self, row: usize, third: usize) -> usize {
        let head = (self.first_row + row) % self.heads;
        let token = (self.first_row + row) / self.heads % self.batch;
        self.qkv_start + ((3 * token + third) * self.heads + head) * self.depth
    }

    /// The distance from one token of a sequence to the next.
    fn stride(&self) -> usize {
        3 * self.batch * self.heads * self.depth
    }
}

#[cube(launch, address_type = "dynamic")]
fn score<E: Float, A: Float>(
    qkv: &Array<E>,
    scores: &mut Array<A>,
    layout: Heads,
    scale: InputScalar,
    items: Items,
    #[define(E, A)] _types: [StorageType; 2],
) {
    for item in range_stepped(items.first(), items.end, items.stride()) {
        let row = item / layout.sequence;
        let query = layout.start(row, 0usize) + layout.place(row) * layout.stride();
        let key = layout.start(row, 1usize) + item % layout.sequence * layout.stride();
        let mut total = A::from_int(0);
        for column in 0..layout.depth {
            total += A::cast_from(qkv[query + column]) * A::cast_from(qkv[key + column]);
        }
        scores[item] = total * scale.get::<A>();
    }
}

#[cube(launch, address_type = "dynamic")]
fn attend<E: Float, A: Float>(
    qkv: &Array<E>,
    scores: &Array<A>,
    out: &mut Array<E>,
    layout: Heads,
    out_start: usize,
    items: Items,
    #[comptime] lacks_exp: bool,
    #[define(E, A)] _types: [StorageType; 2],
) {
    for item in range_stepped(items.first(), items.end, items.stride()) {
        let row = item / layout.depth;
        let first = row * layout.sequence;
        let values = layout.start(row, 2usize) + item % layout.depth;
        let mut most = scores[first];
        for other in 1..layout.sequence {
            most = most.max(scores[first + other]);
        }
        let mut weights = A::from_int(0);
        let mut total = A::from_int(0);
        for other in 0..layout.sequence {
            let weight = decay::<A>(scores[first + other] - most, lacks_exp);
            weights += weight;
            total += weight * A::cast_from(qkv[values + other * layout.stride()]);
        }
        out[out_start + item] = E::cast_from(total / weights);
    }
}
