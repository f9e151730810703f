//! Operators and conversions on columns of bits.

use crate::formula::Op;
use crate::undefined::Undefined;
use crate::{Elem, FloatFormat, Scalar};

/// The first lane at which the operator has no meaning.
pub(super) fn first_undefined(op: Op, elem: Elem, operands: &[Vec<u64>]) -> Option<(usize, Undefined)> {
    let width = 8 * elem.size() as u64;
    match op {
        Op::Div | Op::Rem if elem.is_integer() => {
            operands[1].iter().position(|&divisor| divisor == 0).map(|lane| (lane, Undefined::Divisor))
        }
        Op::Shl | Op::Shr => operands[1].iter().position(|&count| count >= width).map(|lane| (lane, Undefined::Shift)),
        _ => None,
    }
}

/// Applies `$value` at each lane. A macro, so that the choice of operator lies outside the loop.
macro_rules! lanes {
    ($operands:ident, $decode:expr, |$a:ident| $value:expr) => {
        $operands[0].iter().map(|&$a| $decode($a)).map(|$a| $value).collect()
    };
    ($operands:ident, $decode:expr, |$a:ident, $b:ident| $value:expr) => {
        $operands[0]
            .iter()
            .zip(&$operands[1])
            .map(|(&$a, &$b)| ($decode($a), $decode($b)))
            .map(|($a, $b)| $value)
            .collect()
    };
}

macro_rules! compare {
    ($op:ident, $operands:ident, $decode:expr) => {
        match $op {
            Op::Eq => lanes!($operands, $decode, |a, b| u64::from(a == b)),
            Op::Ne => lanes!($operands, $decode, |a, b| u64::from(a != b)),
            Op::Lt => lanes!($operands, $decode, |a, b| u64::from(a < b)),
            Op::Le => lanes!($operands, $decode, |a, b| u64::from(a <= b)),
            Op::Gt => lanes!($operands, $decode, |a, b| u64::from(a > b)),
            Op::Ge => lanes!($operands, $decode, |a, b| u64::from(a >= b)),
            _ => unreachable!("{:?} does not take operands of this type", $op),
        }
    };
}

macro_rules! integers {
    ($op:ident, $operands:ident, $type:ty, $unsigned:ty) => {{
        let decode = |bits: u64| bits as $type;
        let encode = |value: $type| u64::from(value as $unsigned);
        match $op {
            Op::Add => lanes!($operands, decode, |a, b| encode(a.wrapping_add(b))),
            Op::Sub => lanes!($operands, decode, |a, b| encode(a.wrapping_sub(b))),
            Op::Mul => lanes!($operands, decode, |a, b| encode(a.wrapping_mul(b))),
            Op::Div => lanes!($operands, decode, |a, b| encode(a.wrapping_div(b))),
            Op::Rem => lanes!($operands, decode, |a, b| encode(a.wrapping_rem(b))),
            Op::Shl => lanes!($operands, decode, |a, b| encode(a << b)),
            Op::Shr => lanes!($operands, decode, |a, b| encode(a >> b)),
            Op::BitAnd => lanes!($operands, decode, |a, b| encode(a & b)),
            Op::BitOr => lanes!($operands, decode, |a, b| encode(a | b)),
            Op::BitXor => lanes!($operands, decode, |a, b| encode(a ^ b)),
            Op::Min => lanes!($operands, decode, |a, b| encode(a.min(b))),
            Op::Max => lanes!($operands, decode, |a, b| encode(a.max(b))),
            Op::BitNot => lanes!($operands, decode, |a| encode(!a)),
            Op::Neg => lanes!($operands, decode, |a| encode(a.wrapping_neg())),
            Op::Not => lanes!($operands, decode, |a| u64::from(a == 0)),
            Op::Abs => lanes!($operands, decode, |a| u64::from(a.abs_diff(0))),
            Op::Popcount => lanes!($operands, decode, |a| u64::from(a.count_ones())),
            Op::Clz => lanes!($operands, decode, |a| u64::from(a.leading_zeros())),
            _ => compare!($op, $operands, decode),
        }
    }};
}

/// `elem` is the operands' type, and no lane may be undefined.
pub(super) fn apply(op: Op, elem: Elem, operands: &[Vec<u64>]) -> Vec<u64> {
    match (elem.float_format(), elem) {
        (Some(format), _) => floats(op, format, operands),
        (_, Elem::I32) => integers!(op, operands, i32, u32),
        (_, Elem::I64) => integers!(op, operands, i64, u64),
        (_, Elem::U64) => integers!(op, operands, u64, u64),
        _ => integers!(op, operands, u32, u32),
    }
}

/// Works in f64, which has enough spare bits that rounding again leaves `+ - * /` and `sqrt` correctly rounded.
fn floats(op: Op, format: FloatFormat, operands: &[Vec<u64>]) -> Vec<u64> {
    let decode = |bits| format.decode(bits);
    let encode = |value| format.encode(value);
    let function = |function: fn(f64) -> f64| lanes!(operands, decode, |a| encode(function(a)));
    match op {
        Op::Add => lanes!(operands, decode, |a, b| encode(a + b)),
        Op::Sub => lanes!(operands, decode, |a, b| encode(a - b)),
        Op::Mul => lanes!(operands, decode, |a, b| encode(a * b)),
        Op::Div => lanes!(operands, decode, |a, b| encode(a / b)),
        Op::Rem => lanes!(operands, decode, |a, b| encode(a % b)),
        Op::Min => lanes!(operands, decode, |a, b| encode(a.min(b))),
        Op::Max => lanes!(operands, decode, |a, b| encode(a.max(b))),
        Op::Pow => lanes!(operands, decode, |a, b| encode(libm::pow(a, b))),
        Op::Atan2 => lanes!(operands, decode, |a, b| encode(libm::atan2(a, b))),
        Op::Fma => {
            let fused = |lane: usize| fma(format, [0, 1, 2].map(|operand| decode(operands[operand][lane])));
            (0..operands[0].len()).map(|lane| encode(fused(lane))).collect()
        }
        Op::IsNan => lanes!(operands, decode, |a| u64::from(a.is_nan())),
        Op::IsInf => lanes!(operands, decode, |a| u64::from(a.is_infinite())),
        Op::Neg => function(|a| -a),
        Op::Abs => function(f64::abs),
        Op::Floor => function(f64::floor),
        Op::Ceil => function(f64::ceil),
        Op::Round => function(f64::round_ties_even),
        Op::Trunc => function(f64::trunc),
        Op::Sqrt => function(f64::sqrt),
        Op::Rsqrt => function(|a| a.sqrt().recip()),
        Op::Exp => function(libm::exp),
        Op::Exp2 => function(libm::exp2),
        Op::Log => function(libm::log),
        Op::Log2 => function(libm::log2),
        Op::Sin => function(libm::sin),
        Op::Cos => function(libm::cos),
        Op::Tan => function(libm::tan),
        Op::Asin => function(libm::asin),
        Op::Acos => function(libm::acos),
        Op::Atan => function(libm::atan),
        Op::Sinh => function(libm::sinh),
        Op::Cosh => function(libm::cosh),
        Op::Tanh => function(libm::tanh),
        Op::Erf => function(libm::erf),
        _ => compare!(op, operands, decode),
    }
}

/// A value that rounds to `format` as the exact `a * b + c` does.
fn fma(format: FloatFormat, [a, b, c]: [f64; 3]) -> f64 {
    let sum = a.mul_add(b, c);
    if Some(format) == Elem::F64.float_format() || !sum.is_finite() {
        return sum;
    }
    // A narrower type's product is exact in f64, so Knuth's two-sum gives what the addition lost.
    let product = a * b;
    let part = sum - product;
    round_to_odd(sum, (product - (sum - part)) + (c - part))
}

/// If `lost` is not zero, makes the last bit of `rounded` odd by moving it towards the exact value. A second rounding
/// to a narrower type then cannot mistake the value for an exact tie.
fn round_to_odd(rounded: f64, lost: f64) -> f64 {
    match lost {
        _ if lost == 0.0 || rounded.to_bits() & 1 == 1 => rounded,
        _ if lost > 0.0 => rounded.next_up(),
        _ => rounded.next_down(),
    }
}

/// One step of a reduction with `Add`, `Min` or `Max`.
pub(super) fn fold(op: Op, elem: Elem, total: u64, value: u64) -> u64 {
    match (elem.float_format(), op) {
        (Some(format), Op::Add) => format.encode(format.decode(total) + format.decode(value)),
        (Some(format), Op::Mul) => format.encode(format.decode(total) * format.decode(value)),
        (Some(format), Op::Min) => format.encode(format.decode(total).min(format.decode(value))),
        (Some(format), _) => format.encode(format.decode(total).max(format.decode(value))),
        (None, Op::Add) => Scalar::new(elem, total.wrapping_add(value)).bits,
        (None, Op::Mul) => Scalar::new(elem, total.wrapping_mul(value)).bits,
        (None, Op::Min) => std::cmp::min_by_key(total, value, |&bits| elem.integer_from_bits(bits)),
        (None, _) => std::cmp::max_by_key(total, value, |&bits| elem.integer_from_bits(bits)),
    }
}

pub(super) fn cast(from: Elem, to: Elem, column: Vec<u64>) -> Vec<u64> {
    let bits = column.into_iter();
    match (from.float_format(), to.float_format(), to.integer_range()) {
        (Some(from), Some(to), _) => bits.map(|bits| to.encode(from.decode(bits))).collect(),
        (Some(from), _, _) if to == Elem::Bool => bits.map(|bits| u64::from(from.decode(bits) != 0.0)).collect(),
        // C leaves a float that does not fit undefined. GPUs saturate.
        (Some(from), _, Some((least, most))) => {
            bits.map(|bits| Scalar::new(to, (from.decode(bits) as i128).clamp(least, most) as u64).bits).collect()
        }
        (None, Some(format), _) if from.size() < 8 => {
            bits.map(|bits| format.encode(from.integer_from_bits(bits) as i64 as f64)).collect()
        }
        (None, Some(format), _) => bits
            .map(|bits| {
                let exact = from.integer_from_bits(bits);
                let rounded = exact as f64;
                let lost = if to == Elem::F64 { 0 } else { exact - rounded as i128 };
                format.encode(round_to_odd(rounded, lost as f64))
            })
            .collect(),
        _ if to == Elem::Bool => bits.map(|bits| u64::from(bits != 0)).collect(),
        _ => bits.map(|bits| Scalar::new(to, from.integer_from_bits(bits) as u64).bits).collect(),
    }
}
