//! The built-in kernels that take any numeric type.

use std::ops::Range;

use super::evaluate::LANES;
use super::memory::{Memory, View};
use super::network;
use super::number::{Integer, Number, Real, dot, sum};
use crate::{Builtin, DeviceError, Elem, ErrorKind, Tensor};

pub(super) fn run(memory: &mut Memory, kernel: Builtin, tensors: &[Tensor]) -> Result<(), DeviceError> {
    match tensors[0].elem {
        Elem::F64 => run_real::<f64>(memory, kernel, tensors),
        elem if elem.is_float() => run_real::<f32>(memory, kernel, tensors),
        _ => run_number::<Integer>(memory, kernel, tensors),
    }
}

fn run_real<N: Real>(memory: &mut Memory, kernel: Builtin, tensors: &[Tensor]) -> Result<(), DeviceError> {
    let width = last_axis(&tensors[tensors.len() - 1]);
    match kernel {
        Builtin::Softmax => fill(memory, tensors, width, |views, row| network::softmax(N::gather(&views[0], row))),
        Builtin::LayerNorm { eps } => {
            let [weight, bias] = [1, 2].map(|index| whole::<N>(memory, tensors, index));
            fill(memory, tensors, width, |views, row| {
                network::layer_norm(N::gather(&views[0], row), &weight, &bias, eps)
            })
        }
        Builtin::Attention { heads } => {
            let qkv = whole::<N>(memory, tensors, 0);
            let batch = tensors[0].shape[1] as usize;
            fill(memory, tensors, width / heads as usize, |_, head| network::attention(&qkv, batch, width, head))
        }
        _ => run_number::<N>(memory, kernel, tensors),
    }
}

fn run_number<N: Number>(memory: &mut Memory, kernel: Builtin, tensors: &[Tensor]) -> Result<(), DeviceError> {
    let output = &tensors[tensors.len() - 1];
    match kernel {
        Builtin::Iota { start, step } => {
            let scalars = N::decode(output.elem, vec![start.bits, step.bits]);
            fill(memory, tensors, LANES, |_, run| run.map(|index| N::step(scalars[0], index, scalars[1])).collect())
        }
        Builtin::Add => fill(memory, tensors, LANES, |views, run| pairs(views, run, N::add)),
        Builtin::Mul => fill(memory, tensors, LANES, |views, run| pairs(views, run, N::mul)),
        Builtin::Sum { axis } | Builtin::Mean { axis } => {
            let shape = &tensors[0].shape;
            let length = axis.map_or(tensors[0].elements(), |axis| shape[axis]) as usize;
            let inner = axis.map_or(1, |axis| shape[axis + 1..].iter().product::<u64>()) as usize;
            let divisor = if matches!(kernel, Builtin::Mean { .. }) { length } else { 1 };
            fill(memory, tensors, LANES.div_ceil(length), |views, run| {
                let first = |index: usize| index / inner * inner * length + index % inner;
                run.map(|index| strided_sum::<N>(&views[0], first(index), inner, length).divide(divisor)).collect()
            })
        }
        Builtin::Matmul | Builtin::Linear => {
            let (depth, width) = (last_axis(&tensors[0]), last_axis(output));
            let (columns, bias) = if kernel == Builtin::Linear {
                (whole(memory, tensors, 1), whole(memory, tensors, 2))
            } else {
                let transposed = (0..depth * width).map(|index| index % depth * width + index / depth);
                (N::gather(&memory.views(tensors)[1], transposed), vec![N::default(); width])
            };
            fill(memory, tensors, width, |views, run| {
                let row = run.start / width;
                let row = N::gather(&views[0], row * depth..(row + 1) * depth);
                columns.chunks(depth).zip(&bias).map(|(column, &bias)| dot(&row, column) + bias).collect()
            })
        }
        Builtin::Conv2d { stride, padding } => {
            let [x, weight, bias] = [0, 1, 2].map(|index| whole::<N>(memory, tensors, index));
            let shapes = [0, 1, 3].map(|index| [0, 1, 2, 3].map(|axis| tensors[index].shape[axis] as usize));
            let layer = network::Conv2d { x, weight, bias, shapes, stride: stride as usize, padding: padding as usize };
            fill(memory, tensors, 64, |_, run| run.map(|index| layer.at(index)).collect())
        }
        Builtin::BlasMatmul => Err(DeviceError::new(ErrorKind::Missing, "cpu has no vendor's BLAS library")),
        Builtin::Softmax | Builtin::LayerNorm { .. } | Builtin::Attention { .. } => {
            unreachable!("{kernel:?} takes floats")
        }
    }
}

/// Computes the whole output, `run` elements at a time.
fn fill<N: Number>(
    memory: &mut Memory,
    tensors: &[Tensor],
    run: usize,
    produce: impl Fn(&[View<'_>], Range<usize>) -> Vec<N> + Sync,
) -> Result<(), DeviceError> {
    let output = &tensors[tensors.len() - 1];
    let positions = 0..output.elements() as usize;
    memory.fill(output, positions, run, tensors, |views, run| Ok(N::encode(output.elem, produce(views, run))))
}

fn whole<N: Number>(memory: &Memory, tensors: &[Tensor], index: usize) -> Vec<N> {
    let view = memory.views(tensors)[index];
    N::gather(&view, 0..view.len())
}

fn last_axis(tensor: &Tensor) -> usize {
    tensor.shape.last().map_or(1, |&length| length as usize)
}

fn pairs<N: Number>(views: &[View<'_>], run: Range<usize>, combine: impl Fn(N, N) -> N) -> Vec<N> {
    let (a, b) = (N::gather(&views[0], run.clone()), N::gather(&views[1], run));
    a.into_iter().zip(b).map(|(a, b)| combine(a, b)).collect()
}

/// Sums in parallel by halving. The splits depend only on the length, so the result is the same on any number of cores.
fn strided_sum<N: Number>(x: &View<'_>, first: usize, stride: usize, length: usize) -> N {
    if length <= 8 * LANES {
        return sum(&N::gather(x, (0..length).map(|step| first + step * stride)));
    }
    let half = length / 2;
    let (left, right): (N, N) = rayon::join(
        || strided_sum(x, first, stride, half),
        || strided_sum(x, first + half * stride, stride, length - half),
    );
    left + right
}
