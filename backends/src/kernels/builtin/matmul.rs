//! `matmul` and `linear`: a block takes a square tile of the output, and goes along k through shared memory.

use cubecl::prelude::*;

use crate::DeviceError;
use crate::kernels::call::{Items, KernelCall};

/// Each thread accumulates a `PATCH` by `PATCH` piece of the output in registers.
const PATCH: usize = 4;
/// How many steps of k are in shared memory at once. For f64 the two slabs take up to 16 KiB, which every device has.
const SLAB: usize = 16;

/// How a block of any size divides its work. Threads beyond `side` squared only help to load.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Tiling {
    threads: usize,
    side: usize,
    /// The loops within a slab are unrolled. That is slow to compile, so it is done only when the kernel would
    /// otherwise exceed the device's limit on loop iterations.
    unrolled: bool,
}

impl Tiling {
    fn tile(self) -> usize {
        self.side * PATCH
    }

    /// Elements of each slab that one thread loads.
    fn loads(self) -> usize {
        (self.tile() * SLAB).div_ceil(self.threads)
    }

    /// How often a thread goes round a loop for one tile.
    fn rounds(self, depth: usize) -> u64 {
        let per_slab = if self.unrolled { 1 } else { self.loads() + SLAB + 3 };
        (depth.div_ceil(SLAB) * per_slab + 1) as u64
    }
}

pub(super) fn matmul_or_linear<R: Runtime>(call: &KernelCall<'_, R>, linear: bool) -> Result<(), DeviceError> {
    let (bias, out) = if linear { (2, 3) } else { (1, 2) };
    let (depth, columns) = (call.last_axis(0), call.last_axis(out));
    let rows = call.tensors[out].elements() as usize / columns;
    let threads = call.threads() as usize;
    let mut tiling = Tiling { threads, side: threads.min(256).isqrt(), unrolled: false };
    tiling.unrolled = call.limits.rounds.is_some_and(|limit| tiling.rounds(depth) >= limit);
    let tiles = rows.div_ceil(tiling.tile()) * columns.div_ceil(tiling.tile());
    let (depth_stride, column_stride) = if linear { (1, depth) } else { (columns, 1) };
    for dispatch in call.shared_dispatches(0..tiles as u64, 1, tiling.rounds(depth))? {
        multiply::launch::<R>(
            call.client,
            dispatch.grid.clone(),
            call.block,
            call.address,
            call.array(0),
            call.array(1),
            call.array(bias),
            call.array(out),
            ProductLaunch::new(
                MatrixLaunch::new(call.start(0), rows, depth, 1),
                MatrixLaunch::new(call.start(1), columns, column_stride, depth_stride),
                depth,
                u32::from(linear),
                call.start(bias),
                call.start(out),
            ),
            dispatch.items(),
            tiling,
            call.types(),
        );
    }
    Ok(())
}

/// An operand as lines along k: the rows of the first, or the columns of the second.
#[derive(CubeLaunch, CubeType)]
struct Matrix {
    start: usize,
    lines: usize,
    line_stride: usize,
    depth_stride: usize,
}

#[derive(CubeLaunch, CubeType)]
struct Product {
    a: Matrix,
    b: Matrix,
    depth: usize,
    has_bias: u32,
    bias_start: usize,
    out_start: usize,
}

/// An element, or zero beyond the matrix.
#[cube]
fn element<E: Numeric, A: Numeric>(array: &Array<E>, matrix: &Matrix, line: usize, k: usize, depth: usize) -> A {
    let mut value = A::from_int(0);
    if line < matrix.lines && k < depth {
        value = A::cast_from(array[matrix.start + line * matrix.line_stride + k * matrix.depth_stride]);
    }
    value
}

#[cube(launch, address_type = "dynamic")]
fn multiply<E: Numeric, A: Numeric>(
    a: &Array<E>,
    b: &Array<E>,
    bias: &Array<E>,
    out: &mut Array<E>,
    product: Product,
    items: Items,
    #[comptime] tiling: Tiling,
    #[define(E, A)] _types: [StorageType; 2],
) {
    let side = comptime![tiling.side];
    let tile = comptime![tiling.tile()];
    let slab = comptime![tiling.tile() * SLAB];
    let threads = comptime![tiling.threads];
    let unrolled = comptime![tiling.unrolled];
    // CubeCL declares several shared arrays in a random order, and a source that changes is never found in the cache.
    let mut slabs = SharedMemory::<A>::new(comptime![2 * slab]);
    let mut totals = Array::<A>::new(comptime![PATCH * PATCH]);
    let mut factors = Array::<A>::new(PATCH);

    let thread = UNIT_POS as usize;
    let down = thread / side % side;
    let across = thread % side;
    let tiles_across = (product.b.lines - 1) / tile + 1;
    let first = select(CUBE_POS < items.blocks, items.start + CUBE_POS, items.end);
    for item in range_stepped(first, items.end, items.blocks) {
        let top = item / tiles_across * tile;
        let left = item % tiles_across * tile;
        #[unroll]
        for index in 0..comptime![PATCH * PATCH] {
            totals[index] = A::from_int(0);
        }
        for front in range_stepped(0usize, product.depth, SLAB) {
            #[unroll(unrolled)]
            for load in 0..comptime![tiling.loads()] {
                let index = load * threads + thread;
                if index < slab {
                    slabs[index] =
                        element::<E, A>(a, &product.a, top + index / SLAB, front + index % SLAB, product.depth);
                    slabs[slab + index] =
                        element::<E, A>(b, &product.b, left + index % tile, front + index / tile, product.depth);
                }
            }
            sync_cube();
            #[unroll(unrolled)]
            for k in 0..SLAB {
                #[unroll]
                for column in 0..PATCH {
                    factors[column] = slabs[slab + k * tile + column * side + across];
                }
                #[unroll]
                for row in 0..PATCH {
                    let factor = slabs[(row * side + down) * SLAB + k];
                    #[unroll]
                    for column in 0..PATCH {
                        totals[row * PATCH + column] += factor * factors[column];
                    }
                }
            }
            sync_cube();
        }
        #[unroll]
        for index in 0..comptime![PATCH * PATCH] {
            let row = top + index / PATCH * side + down;
            let column = left + index % PATCH * side + across;
            if thread < side * side && row < product.a.lines && column < product.b.lines {
                let mut total = totals[index];
                if product.has_bias == 1 {
                    total += A::cast_from(bias[product.bias_start + column]);
                }
                out[product.out_start + row * product.b.lines + column] = E::cast_from(total);
            }
        }
    }
}
