//! The types that a buffer can hold.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::FloatFormat;

/// The type of a buffer's elements. The 6- and 4-bit floats lie one to a byte, in its low bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Elem {
    Bool,
    I8,
    I16,
    I32,
    I64,
    U8,
    U16,
    U32,
    U64,
    F16,
    Bf16,
    F32,
    F64,
    E4m3,
    E5m2,
    E4m3Fnuz,
    E5m2Fnuz,
    E8m0,
    E2m3,
    E3m2,
    E2m1,
}

use Elem::*;

impl Elem {
    pub const ALL: [Elem; 21] = [
        Bool, I8, I16, I32, I64, U8, U16, U32, U64, F16, Bf16, F32, F64, E4m3, E5m2, E4m3Fnuz, E5m2Fnuz, E8m0, E2m3,
        E3m2, E2m1,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Bool => "bool",
            I8 => "i8",
            I16 => "i16",
            I32 => "i32",
            I64 => "i64",
            U8 => "u8",
            U16 => "u16",
            U32 => "u32",
            U64 => "u64",
            F16 => "f16",
            Bf16 => "bf16",
            F32 => "f32",
            F64 => "f64",
            E4m3 => "e4m3",
            E5m2 => "e5m2",
            E4m3Fnuz => "e4m3fnuz",
            E5m2Fnuz => "e5m2fnuz",
            E8m0 => "e8m0",
            E2m3 => "e2m3",
            E3m2 => "e3m2",
            E2m1 => "e2m1",
        }
    }

    pub fn from_name(name: &str) -> Option<Elem> {
        Elem::ALL.into_iter().find(|elem| elem.name() == name)
    }

    /// Bytes for each element.
    pub fn size(self) -> usize {
        match self {
            I64 | U64 | F64 => 8,
            I32 | U32 | F32 => 4,
            I16 | U16 | F16 | Bf16 => 2,
            _ => 1,
        }
    }

    pub fn is_integer(self) -> bool {
        matches!(self, I8 | I16 | I32 | I64 | U8 | U16 | U32 | U64)
    }

    pub fn is_signed_integer(self) -> bool {
        matches!(self, I8 | I16 | I32 | I64)
    }

    pub fn is_float(self) -> bool {
        self != Bool && !self.is_integer()
    }

    /// A float of 8 bits or fewer.
    pub fn is_minifloat(self) -> bool {
        self.is_float() && self.size() == 1
    }

    /// The unsigned integer of the same size.
    pub fn unsigned(self) -> Elem {
        match self.size() {
            1 => U8,
            2 => U16,
            4 => U32,
            _ => U64,
        }
    }

    /// The least and the greatest value of an integer type or `bool`.
    pub fn integer_range(self) -> Option<(i128, i128)> {
        let bits = 8 * self.size();
        match self {
            Bool => Some((0, 1)),
            _ if self.is_signed_integer() => Some((-(1 << (bits - 1)), (1 << (bits - 1)) - 1)),
            _ if self.is_integer() => Some((0, (1 << bits) - 1)),
            _ => None,
        }
    }

    /// The integer that these bits stand for. Bits above the type's size are dropped, so this also wraps.
    pub fn integer_from_bits(self, bits: u64) -> i128 {
        let spare = 64 - 8 * self.size();
        if self.is_signed_integer() {
            i128::from((bits << spare) as i64 >> spare)
        } else {
            i128::from(bits << spare >> spare)
        }
    }

    pub fn float_format(self) -> Option<FloatFormat> {
        FloatFormat::of(self)
    }
}

impl fmt::Display for Elem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// One value as the device holds it: its low `elem.size()` bytes count, and the rest are zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Scalar {
    pub elem: Elem,
    pub bits: u64,
}

impl Scalar {
    /// Drops the bits that lie above the type's size.
    pub fn new(elem: Elem, bits: u64) -> Scalar {
        Scalar { elem, bits: bits & (u64::MAX >> (64 - 8 * elem.size())) }
    }
}
