//! Element types as CubeCL knows them.

use cubecl::ir::{ElemType, FloatKind, IntKind, StorageType, UIntKind};

use crate::Elem;

/// `elem` is no minifloat: CubeCL's conversions saturate, and HIP has none.
pub(super) fn storage(elem: Elem) -> StorageType {
    StorageType::Scalar(match elem {
        Elem::Bool => ElemType::Bool,
        Elem::I8 => ElemType::Int(IntKind::I8),
        Elem::I16 => ElemType::Int(IntKind::I16),
        Elem::I32 => ElemType::Int(IntKind::I32),
        Elem::I64 => ElemType::Int(IntKind::I64),
        Elem::U8 => ElemType::UInt(UIntKind::U8),
        Elem::U16 => ElemType::UInt(UIntKind::U16),
        Elem::U32 => ElemType::UInt(UIntKind::U32),
        Elem::U64 => ElemType::UInt(UIntKind::U64),
        Elem::F16 => ElemType::Float(FloatKind::F16),
        Elem::Bf16 => ElemType::Float(FloatKind::BF16),
        Elem::F32 => ElemType::Float(FloatKind::F32),
        Elem::F64 => ElemType::Float(FloatKind::F64),
        _ => unreachable!("kernels do not compute in {elem}"),
    })
}

/// The type of the same kind and at least 32 bits.
pub(super) fn widened(elem: Elem) -> Elem {
    match elem {
        Elem::Bool | Elem::U8 | Elem::U16 => Elem::U32,
        Elem::I8 | Elem::I16 => Elem::I32,
        Elem::F16 | Elem::Bf16 => Elem::F32,
        _ => elem,
    }
}
