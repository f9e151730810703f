//! `iota`, `add` and `mul`.

use cubecl::prelude::*;

use crate::DeviceError;
use crate::kernels::call::{Items, KernelCall};

/// Below this many bytes, a second kernel costs more than vectors save.
const VECTOR_THRESHOLD: u64 = 1 << 18;

pub(super) fn iota<R: Runtime>(
    call: &KernelCall<'_, R>,
    start: crate::Scalar,
    step: crate::Scalar,
) -> Result<(), DeviceError> {
    for dispatch in call.dispatches(0..call.tensors[0].elements(), 0)? {
        count_up::launch::<R>(
            call.client,
            dispatch.grid.clone(),
            call.block,
            call.address,
            call.array(0),
            call.start(0),
            call.scalar(start),
            call.scalar(step),
            dispatch.items(),
            call.types(),
        );
    }
    Ok(())
}

#[cube(launch, address_type = "dynamic")]
fn count_up<E: Numeric, A: Numeric>(
    out: &mut Array<E>,
    out_start: usize,
    start: InputScalar,
    step: InputScalar,
    items: Items,
    #[define(E, A)] _types: [StorageType; 2],
) {
    for index in range_stepped(items.first(), items.end, items.stride()) {
        out[out_start + index] = E::cast_from(A::cast_from(index) * step.get::<A>() + start.get::<A>());
    }
}

/// Uses vector loads and stores if the three tensors are large and have the same alignment. The unaligned elements at
/// either end are then handled one at a time.
pub(super) fn add_or_mul<R: Runtime>(call: &KernelCall<'_, R>, multiply: bool) -> Result<(), DeviceError> {
    let length = call.tensors[0].elements() as usize;
    let widest = (16 / call.stored().size()).min(if call.limits.wgsl { 4 } else { 16 });
    let aligned_alike = (1..3).all(|tensor| call.start(tensor) % widest == call.start(0) % widest);
    let runs = if aligned_alike && call.tensors[0].region().bytes >= VECTOR_THRESHOLD {
        let head = call.start(0).next_multiple_of(widest) - call.start(0);
        let tail = length - (length - head) % widest;
        vec![(0..head, 1), (head..tail, widest), (tail..length, 1)]
    } else {
        vec![(0..length, 1)]
    };
    for (run, width) in runs {
        let [a, b, out] = [0, 1, 2].map(|tensor| (call.start(tensor) + run.start) / width);
        for dispatch in call.dispatches(0..(run.len() / width) as u64, 0)? {
            combine::launch::<R>(
                call.client,
                dispatch.grid.clone(),
                call.block,
                call.address,
                width,
                call.array(0),
                call.array(1),
                call.array(2),
                CombinationLaunch::new(a, b, out, u32::from(multiply)),
                dispatch.items(),
                call.types(),
            );
        }
    }
    Ok(())
}

/// The start offsets are counted in vectors, not in elements.
#[derive(CubeLaunch, CubeType)]
struct Combination {
    a_start: usize,
    b_start: usize,
    out_start: usize,
    multiply: u32,
}

/// The inputs are `mut` because either may alias the output, and the C++ compiler must not assume that they do not.
#[cube(launch, address_type = "dynamic")]
fn combine<E: Numeric, A: Numeric, N: Size>(
    a: &mut Array<Vector<E, N>>,
    b: &mut Array<Vector<E, N>>,
    out: &mut Array<Vector<E, N>>,
    how: Combination,
    items: Items,
    #[define(E, A)] _types: [StorageType; 2],
) {
    for index in range_stepped(items.first(), items.end, items.stride()) {
        let left = Vector::<A, N>::cast_from(a[how.a_start + index]);
        let right = Vector::<A, N>::cast_from(b[how.b_start + index]);
        let result = if how.multiply == 1 { left * right } else { left + right };
        out[how.out_start + index] = Vector::<E, N>::cast_from(result);
    }
}
