//! The kernels that every backend has.

use serde::{Deserialize, Serialize};

use crate::Scalar;

/// A built-in kernel with its settings.
///
/// The caller has checked its tensors: they have one type, their shapes fit, none is empty, and the output is the last.
/// Only `Add` and `Mul` may have the output among their inputs. Floats narrower than f32 accumulate in f32.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Builtin {
    /// `out[i] = start + i * step`, with both scalars in the output's type.
    Iota {
        start: Scalar,
        step: Scalar,
    },
    Add,
    Mul,
    /// With no axis, over everything.
    Sum {
        axis: Option<usize>,
    },
    /// Integer means truncate.
    Mean {
        axis: Option<usize>,
    },
    /// (m, k) by (k, n).
    Matmul,
    /// x (…, in), weight (out, in), bias (out).
    Linear,
    /// x (n, c, h, w), weight (out, c, kh, kw), bias (out).
    Conv2d {
        stride: u64,
        padding: u64,
    },
    /// Over the last axis. Floats only.
    Softmax,
    /// x, weight, bias; over the last axis. Floats only.
    LayerNorm {
        eps: f64,
    },
    /// qkv (sequence, batch, 3·d) to (sequence, batch, d). Floats only.
    Attention {
        heads: u64,
    },
    /// `Matmul` through cuBLAS or hipBLAS, for f16, bf16, f32 and f64, never in tf32.
    BlasMatmul,
}
