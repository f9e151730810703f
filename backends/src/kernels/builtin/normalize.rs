//! `softmax` and `layer_norm`: two reductions for each row's centre and spread, then one pass over the elements.

use cubecl::prelude::*;

use super::numbers::decay;
use super::reduce::{self, EXPONENTIALS, MAXIMUM, Reduction, SQUARES, SUM};
use super::tree::{Axes, Tree};
use crate::DeviceError;
use crate::kernels::call::{Items, KernelCall, array};

/// Rows that are taken together, which bounds the scratch memory.
const MOST_ROWS: usize = 1 << 19;

/// `eps` is `layer_norm`'s.
pub(super) fn softmax_or_layer_norm<R: Runtime>(call: &KernelCall<'_, R>, eps: Option<f64>) -> Result<(), DeviceError> {
    let length = call.last_axis(0);
    let all_rows = call.tensors[0].elements() as usize / length;
    let (kinds, divisor, [weight, bias, out]) = match eps {
        Some(_) => ([SUM, SQUARES], length, [1, 2, 3]),
        None => ([MAXIMUM, EXPONENTIALS], 1, [0, 0, 1]),
    };
    for first_row in (0..all_rows).step_by(MOST_ROWS) {
        let rows = MOST_ROWS.min(all_rows - first_row);
        let tree = Tree::new(Axes { outer: rows, length, inner: 1 });
        let (centres, spreads) = (tree.partials, tree.partials + rows);
        let scratch = call.scratch(call.accumulator(), spreads + rows)?;
        let [input, output] = [0, out].map(|tensor| call.start(tensor) + first_row * length);
        for (kind, results) in kinds.into_iter().zip([centres, spreads]) {
            reduce::floats(
                call,
                &tree,
                &scratch,
                &Reduction { kind, input, centres, results: Some(results), divisor },
            )?;
        }
        for dispatch in call.dispatches(0..(rows * length) as u64, 0)? {
            let (is_softmax, eps) = (u32::from(eps.is_none()), call.real(eps.unwrap_or(0.0)));
            scale_rows::launch::<R>(
                call.client,
                dispatch.grid.clone(),
                call.block,
                call.address,
                call.array(0),
                call.array(weight),
                call.array(bias),
                array(&scratch, call.accumulator()),
                call.array(out),
                RowsLaunch::new(
                    input,
                    call.start(weight),
                    call.start(bias),
                    centres,
                    spreads,
                    output,
                    length,
                    is_softmax,
                    eps,
                ),
                dispatch.items(),
                call.lacks_exp(),
                call.types(),
            );
        }
    }
    Ok(())
}

#[derive(CubeLaunch, CubeType)]
struct Rows {
    x_start: usize,
    weight_start: usize,
    bias_start: usize,
    centres: usize,
    spreads: usize,
    out_start: usize,
    length: usize,
    is_softmax: u32,
    eps: InputScalar,
}

#[cube(launch, address_type = "dynamic")]
fn scale_rows<E: Float, A: Float>(
    x: &Array<E>,
    weight: &Array<E>,
    bias: &Array<E>,
    scratch: &Array<A>,
    out: &mut Array<E>,
    rows: Rows,
    items: Items,
    #[comptime] lacks_exp: bool,
    #[define(E, A)] _types: [StorageType; 2],
) {
    for index in range_stepped(items.first(), items.end, items.stride()) {
        let row = index / rows.length;
        let column = index % rows.length;
        let centred = A::cast_from(x[rows.x_start + index]) - scratch[rows.centres + row];
        let spread = scratch[rows.spreads + row];
        let result = if rows.is_softmax == 1 {
            decay::<A>(centred, lacks_exp) / spread
        } else {
            let normal = centred / (spread + rows.eps.get::<A>()).sqrt();
            normal * A::cast_from(weight[rows.weight_start + column]) + A::cast_from(bias[rows.bias_start + column])
        };
        out[rows.out_start + index] = E::cast_from(result);
    }
}
