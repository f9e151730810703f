//! The types that built-in kernels work in.

use cubecl::prelude::*;

use crate::kernels::call::KernelCall;
use crate::kernels::types::{storage, widened};
use crate::{Elem, Scalar};

impl<R: Runtime> KernelCall<'_, R> {
    /// The element type that the kernel sees. Signed integers are treated as unsigned: sums and products have the same
    /// bits either way, and C++ defines overflow only for unsigned types.
    pub(super) fn stored(&self) -> Elem {
        let elem = self.tensors[0].elem;
        if elem.is_float() { elem } else { elem.unsigned() }
    }

    pub(super) fn accumulator(&self) -> Elem {
        widened(self.stored())
    }

    /// The stored type and the accumulator type, which kernels take as `E` and `A`.
    pub(super) fn types(&self) -> [StorageType; 2] {
        [self.stored(), self.accumulator()].map(storage)
    }

    /// Converts a scalar of the tensors' type to a kernel argument of the accumulator's type.
    pub(super) fn scalar(&self, scalar: Scalar) -> InputScalar {
        match scalar.elem.float_format() {
            Some(format) => self.real(format.decode(scalar.bits)),
            None => InputScalar::new(scalar.bits, storage(self.accumulator())),
        }
    }

    pub(super) fn real(&self, value: f64) -> InputScalar {
        InputScalar::new(value, storage(self.accumulator()))
    }

    /// Vulkan has no `exp` for f64.
    pub(super) fn lacks_exp(&self) -> bool {
        self.limits.wgsl && self.accumulator() == Elem::F64
    }

    pub(super) fn last_axis(&self, tensor: usize) -> usize {
        self.tensors[tensor].shape.last().map_or(1, |&length| length as usize)
    }
}

/// `exp` of a value that is not above zero.
#[cube]
pub(super) fn decay<A: Float>(power: A, #[comptime] lacks_exp: bool) -> A {
    if comptime![lacks_exp] { A::cast_from(decay_by_series(f64::cast_from(power))) } else { power.exp() }
}

/// ln 2 in two parts, the first short enough that its multiples are exact.
const LN_2_HIGH: f64 = 0.693_147_180_369_123_8;
const LN_2_LOW: f64 = 1.908_214_929_270_587_7e-10;

#[cube]
fn decay_by_series(power: f64) -> f64 {
    let bounded = select(power < -750.0f64, -750.0f64, power);
    let halvings = (bounded * -std::f64::consts::LOG2_E).round();
    let rest = fma(halvings, LN_2_LOW, fma(halvings, LN_2_HIGH, bounded));
    let mut result = 1.0f64;
    #[unroll]
    for term in 0..13u32 {
        result = fma(result, rest / f64::cast_from(13 - term), 1.0f64);
    }
    let mut factor = 0.5f64;
    #[unroll]
    for bit in 0..11u32 {
        result *= select((u32::cast_from(halvings) >> bit) & 1 == 1, factor, 1.0f64);
        factor *= factor;
    }
    result
}
