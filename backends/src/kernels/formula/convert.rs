//! C's conversions, in steps that CUDA, HIP and WGSL all take the same way.

use super::ir::Value;
use crate::Elem;
use crate::kernels::types::widened;

pub(super) fn convert(value: Value<'_>, to: Elem) -> Value<'_> {
    if value.elem == to {
        return value;
    }
    if value.elem == Elem::Bool {
        return value.select(value.ir.integer(widened(to), 1), value.ir.integer(widened(to), 0)).to(to);
    }
    let value = value.to(widened(value.elem));
    match (value.elem, to) {
        (_, Elem::Bool) => !value.is_zero(),
        (Elem::F64, Elem::F16 | Elem::Bf16) => value.to(to),
        (from, Elem::Bf16) if from.is_integer() => sticky_f32(value).to(to),
        (Elem::I32, Elem::U64) => value.to(Elem::I64).to(to),
        (Elem::U32, Elem::I64) => value.to(Elem::U64).to(to),
        _ => value.to(widened(to)).to(to),
    }
}

/// Converts an integer to f32, and sets the last bit if any bits were dropped, so that rounding it again to bf16 is
/// correct. Going through f32 is needed because HIP has no conversion from a 64-bit integer to bf16.
fn sticky_f32(value: Value<'_>) -> Value<'_> {
    let negative = value.below(value.integer(0));
    let magnitude = negative.select(-value, value).bits();
    let spare = magnitude.integer(8 * value.elem.size() as u64 - u64::from(f32::MANTISSA_DIGITS));
    let last = magnitude.integer(1) << (spare - magnitude.leading_zeros().min(spare));
    let dropped = magnitude & (last - 1);
    let kept = dropped.is_zero().select(magnitude, (magnitude - dropped) | last).to(Elem::F32);
    negative.select(-kept, kept)
}
