use cubecl::prelude::Runtime;

use super::{attention, conv2d, elementwise, matmul, normalize, reduce};
use crate::kernels::job::Job;
use crate::{Builtin, DeviceError, ErrorKind};

pub(in crate::kernels) fn run<R: Runtime>(mut job: Job<'_, R>, kernel: Builtin) -> Result<(), DeviceError> {
    match kernel {
        Builtin::Iota { start, step } => elementwise::iota(&job, start, step),
        Builtin::Add | Builtin::Mul => elementwise::add_or_mul(&job, kernel == Builtin::Mul),
        Builtin::Sum { axis } => reduce::sum_or_mean(&job, axis, false),
        Builtin::Mean { axis } => reduce::sum_or_mean(&job, axis, true),
        Builtin::Matmul | Builtin::Linear => matmul::matmul_or_linear(&job, kernel == Builtin::Linear),
        Builtin::Conv2d { stride, padding } => conv2d::conv2d(&mut job, stride, padding),
        Builtin::Softmax => normalize::softmax_or_layer_norm(&job, None),
        Builtin::LayerNorm { eps } => normalize::softmax_or_layer_norm(&job, Some(eps)),
        Builtin::Attention { heads } => attention::attention(&job, heads as usize),
        Builtin::BlasMatmul => Err(DeviceError::new(ErrorKind::Missing, "blas_matmul needs a vendor's BLAS library")),
    }
}
