//! What holds for CUDA and HIP devices alike.

use crate::Elem::{self, *};

/// The types that CubeCL computes in.
pub(crate) const COMPUTES: [Elem; 13] = [Bool, I8, I16, I32, I64, U8, U16, U32, U64, F16, Bf16, F32, F64];

/// What an idle device can give in one piece. The driver keeps some for itself, and only a context could say how much.
pub(crate) fn usable_memory(total: u64) -> u64 {
    let reserve = (total / 32).max((total / 8).min(1 << 30));
    (total - reserve) & !0xfff
}
