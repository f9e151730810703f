use cubecl::prelude::Runtime;

use super::{attention, conv2d, elementwise, matmul, normalize, reduce};
use crate::kernels::call::KernelCall;
use crate::{Builtin, DeviceError, ErrorKind};

pub(in crate::kernels) fn run<R: Runtime>(mut call: KernelCall<'_, R>, kernel: Builtin) -> Result<(), DeviceError> {
    match kernel {
        Builtin::Iota { start, step } => elementwise::iota(&call, start, step),
        Builtin::Add | Builtin::Mul => elementwise::add_or_mul(&call, kernel == Builtin::Mul),
        Builtin::Sum { axis } => reduce::sum_or_mean(&call, axis, false),
        Builtin::Mean { axis } => reduce::sum_or_mean(&call, axis, true),
        Builtin::Matmul | Builtin::Linear => matmul::matmul_or_linear(&call, kernel == Builtin::Linear),
        Builtin::Conv2d { stride, padding } => conv2d::conv2d(&mut call, stride, padding),
        Builtin::Softmax => normalize::softmax_or_layer_norm(&call, None),
        Builtin::LayerNorm { eps } => normalize::softmax_or_layer_norm(&call, Some(eps)),
        Builtin::Attention { heads } => attention::attention(&call, heads as usize),
        Builtin::BlasMatmul => Err(DeviceError::new(ErrorKind::Missing, "blas_matmul needs a vendor's BLAS library")),
    }
}
