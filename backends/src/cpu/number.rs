//! The types that built-in kernels accumulate in.

use std::num::Wrapping;
use std::ops::{Add, Mul};

use super::memory::View;
use crate::Elem;

/// Wide enough that a sum of 64-bit integers is exact, which a mean needs.
pub(super) type Integer = Wrapping<i128>;

pub(super) trait Number: Copy + Default + Send + Sync + Add<Output = Self> + Mul<Output = Self> {
    fn decode(elem: Elem, bits: Vec<u64>) -> Vec<Self>;
    fn encode(elem: Elem, values: Vec<Self>) -> Vec<u64>;
    /// `start + index * step`.
    fn step(start: Self, index: usize, step: Self) -> Self;
    fn divide(self, count: usize) -> Self;

    fn gather(tensor: &View<'_>, indices: impl Iterator<Item = usize>) -> Vec<Self> {
        Self::decode(tensor.elem, tensor.gather(indices))
    }
}

pub(super) trait Real: Number + Into<f64> {
    fn from_f64(value: f64) -> Self;

    /// Applies a function and rounds its result to this type.
    fn map(self, function: impl Fn(f64) -> f64) -> Self {
        Self::from_f64(function(self.into()))
    }
}

impl Number for Integer {
    fn decode(elem: Elem, bits: Vec<u64>) -> Vec<Self> {
        bits.into_iter().map(|bits| Wrapping(elem.integer_from_bits(bits))).collect()
    }

    fn encode(elem: Elem, values: Vec<Self>) -> Vec<u64> {
        values
            .into_iter()
            .map(|value| if elem == Elem::Bool { u64::from(value.0 != 0) } else { value.0 as u64 })
            .collect()
    }

    fn step(start: Self, index: usize, step: Self) -> Self {
        start + Wrapping(index as i128) * step
    }

    fn divide(self, count: usize) -> Self {
        self / Wrapping(count as i128)
    }
}

impl Real for f32 {
    fn from_f64(value: f64) -> f32 {
        value as f32
    }
}

impl Real for f64 {
    fn from_f64(value: f64) -> f64 {
        value
    }
}

macro_rules! real_number {
    ($type:ty) => {
        impl Number for $type {
            fn decode(elem: Elem, bits: Vec<u64>) -> Vec<Self> {
                let format = elem.float_format().expect("only floats accumulate in a float");
                bits.into_iter().map(|bits| Self::from_f64(format.decode(bits))).collect()
            }

            fn encode(elem: Elem, values: Vec<Self>) -> Vec<u64> {
                let format = elem.float_format().expect("only floats accumulate in a float");
                values.into_iter().map(|value| format.encode(value.into())).collect()
            }

            fn step(start: Self, index: usize, step: Self) -> Self {
                step.map(|step| step.mul_add(index as f64, start.into()))
            }

            fn divide(self, count: usize) -> Self {
                self.map(|total| total / count as f64)
            }
        }
    };
}

real_number!(f32);
real_number!(f64);

/// Adds in pairs, so that the error grows with the logarithm of the length.
pub(super) fn sum<N: Number>(values: &[N]) -> N {
    if values.len() <= 16 {
        return values.iter().fold(N::default(), |total, &value| total + value);
    }
    let (left, right) = values.split_at(values.len() / 2);
    sum(left) + sum(right)
}

/// Keeps eight running totals, which the compiler can vectorise.
pub(super) fn dot<N: Number>(a: &[N], b: &[N]) -> N {
    let ((a, a_rest), (b, b_rest)) = (a.as_chunks::<8>(), b.as_chunks::<8>());
    let mut totals = [N::default(); 8];
    for (a, b) in a.iter().zip(b) {
        totals = std::array::from_fn(|lane| totals[lane] + a[lane] * b[lane]);
    }
    a_rest.iter().zip(b_rest).fold(sum(&totals), |total, (&a, &b)| total + a * b)
}
