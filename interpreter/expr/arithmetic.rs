//! Operators and functions on columns: exact for integers, f64 for floats.

use std::mem::take;

use gpuspec_backends::formula::Op;

use super::circular;
use super::column::{Column, in_lane};
use super::evaluate::EvalError;
use super::simd::{map, merge, union, update, zip};
use super::tree::needs_floats;

pub(super) fn apply(op: Op, mut operands: Vec<Column>) -> Result<Column, EvalError> {
    if needs_floats(op) || operands.iter().any(|operand| matches!(operand, Column::Float(_))) {
        return Ok(on_floats(op, operands));
    }
    match &mut operands[..] {
        [Column::Small(a), Column::Small(b)] if stays_small(op, a, b) => {
            return Ok(Column::Small(wrapping(op, take(a), take(b))));
        }
        [Column::Small(a)] if stays_small(op, a, &[]) => return Ok(Column::Small(wrapping(op, take(a), Vec::new()))),
        _ => {}
    }
    let (first, last) = (&operands[0], &operands[operands.len() - 1]);
    if let (Column::Small(a), Column::Small(b)) = (first, last)
        && let Some(results) = on_small(op, a, b)
    {
        return Ok(Column::Small(results));
    }
    let (a, b) = (first.wide(), last.wide());
    let results = (0..a.len().max(b.len())).map(|lane| on_wide(op, in_lane(&a, lane), in_lane(&b, lane)));
    Ok(Column::from_wide(results.collect::<Result<_, _>>()?))
}

/// The operators whose low 64 bits depend only on their operands' low 64 bits.
pub(super) fn keeps_low_bits(op: Op) -> bool {
    matches!(op, Op::Add | Op::Sub | Op::Mul | Op::Neg | Op::BitAnd | Op::BitOr | Op::BitXor | Op::BitNot)
}

/// Whether [`wrapping`] is exact for these operands.
fn stays_small(op: Op, a: &[i64], b: &[i64]) -> bool {
    match op {
        Op::Add | Op::Sub | Op::Neg => width(a).max(width(b)) <= 61,
        Op::Mul => width(a) + width(b) <= 62,
        _ => keeps_low_bits(op),
    }
}

/// One of the operators of [`keeps_low_bits`], modulo 2^64. A unary one takes no notice of `b`.
pub(super) fn wrapping(op: Op, a: Vec<i64>, b: Vec<i64>) -> Vec<i64> {
    match op {
        Op::Add => merge(a, b, i64::wrapping_add),
        Op::Sub => merge(a, b, i64::wrapping_sub),
        Op::Mul => merge(a, b, i64::wrapping_mul),
        Op::BitAnd => merge(a, b, |a, b| a & b),
        Op::BitOr => merge(a, b, |a, b| a | b),
        Op::BitXor => merge(a, b, |a, b| a ^ b),
        Op::Neg => update(a, i64::wrapping_neg),
        _ => update(a, |a| !a),
    }
}

/// Computes `clz` or `popcount`. The operand counts as 32 bits wide, unless its type or its value needs 64.
pub(super) fn count_bits(op: Op, operand: &Column, is_64_bit: bool) -> Column {
    Column::Small(map(&operand.wide(), |value| {
        let fits_32 = !is_64_bit && (i128::from(i32::MIN)..=i128::from(u32::MAX)).contains(&value);
        i64::from(match (op, fits_32) {
            (Op::Clz, true) => (value as u32).leading_zeros(),
            (Op::Clz, false) => (value as u64).leading_zeros(),
            (_, true) => (value as u32).count_ones(),
            (_, false) => (value as u64).count_ones(),
        })
    }))
}

/// The bits that the largest magnitude needs.
fn width(values: &[i64]) -> u32 {
    64 - union(values, |value| (value ^ (value >> 63)) as u64).leading_zeros()
}

/// The fast path, in i64. Returns `None` if it lacks the operator, or if the result might overflow or be an error.
fn on_small(op: Op, a: &[i64], b: &[i64]) -> Option<Vec<i64>> {
    let counts_up_to = |limit: i64| union(b, |count| u64::from(count < 0 || count > limit)) == 0;
    // f64 division has vector instructions, and for operands of up to 52 bits it truncates to the exact quotient.
    let divides_as_floats = || width(a).max(width(b)) <= 52 && union(b, |divisor| u64::from(divisor == 0)) == 0;
    let quotient = |a: i64, b: i64| (a as f64 / b as f64) as i64;
    Some(match op {
        Op::Div if divides_as_floats() => zip(a, b, quotient),
        Op::Rem if divides_as_floats() => zip(a, b, |a, b| a.wrapping_sub(quotient(a, b).wrapping_mul(b))),
        Op::Shl if counts_up_to(62 - i64::from(width(a))) => zip(a, b, |a, b| a.wrapping_shl(b as u32)),
        Op::Shr if counts_up_to(63) => zip(a, b, |a, b| a.wrapping_shr(b as u32)),
        Op::Min => zip(a, b, i64::min),
        Op::Max => zip(a, b, i64::max),
        Op::Not => map(a, |a| i64::from(a == 0)),
        _ => compare(op, a, b)?,
    })
}

fn compare<T: Copy + PartialOrd>(op: Op, a: &[T], b: &[T]) -> Option<Vec<i64>> {
    Some(match op {
        Op::Eq => zip(a, b, |a, b| i64::from(a == b)),
        Op::Ne => zip(a, b, |a, b| i64::from(a != b)),
        Op::Lt => zip(a, b, |a, b| i64::from(a < b)),
        Op::Le => zip(a, b, |a, b| i64::from(a <= b)),
        Op::Gt => zip(a, b, |a, b| i64::from(a > b)),
        Op::Ge => zip(a, b, |a, b| i64::from(a >= b)),
        _ => return None,
    })
}

fn on_wide(op: Op, a: i128, b: i128) -> Result<i128, EvalError> {
    let result = match op {
        Op::Div | Op::Rem if b == 0 => {
            return Err(EvalError::wrong(
                format!("{a} is divided by zero"),
                "guard the division with `?:`, or divide floats",
            ));
        }
        Op::Shl | Op::Shr if b < 0 => {
            return Err(EvalError::wrong(format!("{a} is shifted by {b}"), "a shift's count cannot be negative"));
        }
        Op::Add => a.checked_add(b),
        Op::Sub => a.checked_sub(b),
        Op::Mul => a.checked_mul(b),
        Op::Div => a.checked_div(b),
        Op::Rem => a.checked_rem(b),
        Op::Shl if a == 0 => Some(0),
        Op::Shl => (b < 127).then(|| a.checked_mul(1 << b)).flatten(),
        Op::Shr => Some(a >> b.min(127)),
        Op::BitAnd => Some(a & b),
        Op::BitOr => Some(a | b),
        Op::BitXor => Some(a ^ b),
        Op::BitNot => Some(!a),
        Op::Neg => a.checked_neg(),
        Op::Abs => a.checked_abs(),
        Op::Min => Some(a.min(b)),
        Op::Max => Some(a.max(b)),
        Op::Floor | Op::Ceil | Op::Round | Op::Trunc => Some(a),
        _ => compare(op, &[a], &[b]).map(|truth| truth[0].into()),
    };
    result.ok_or_else(|| {
        EvalError::wrong(
            "an integer here needs more than 128 bits",
            "wrap it with a conversion, as `u64(a * b)`, or compute in floats",
        )
    })
}

fn on_floats(op: Op, mut operands: Vec<Column>) -> Column {
    if let (Op::Add | Op::Sub | Op::Mul | Op::Div, [a, b]) = (op, &mut operands[..]) {
        let [a, b] =
            [a, b].map(|side| if let Column::Float(values) = side { take(values) } else { side.floats().into_owned() });
        return Column::Float(match op {
            Op::Add => merge(a, b, |a, b| a + b),
            Op::Sub => merge(a, b, |a, b| a - b),
            Op::Mul => merge(a, b, |a, b| a * b),
            _ => merge(a, b, |a, b| a / b),
        });
    }
    let floats: Vec<_> = operands.iter().map(Column::floats).collect();
    let (a, b) = (&floats[0][..], &floats[floats.len() - 1][..]);
    Column::Float(match op {
        Op::Rem => zip(a, b, |a, b| a % b),
        Op::Min => zip(a, b, f64::min),
        Op::Max => zip(a, b, f64::max),
        Op::Pow => zip(a, b, f64::powf),
        Op::Atan2 => zip(a, b, f64::atan2),
        Op::Fma => zip(&zip(a, &floats[1], |a, b| (a, b)), b, |(a, b), c| a.mul_add(b, c)),
        Op::Neg => map(a, |a| -a),
        Op::Abs => map(a, f64::abs),
        Op::Floor => map(a, f64::floor),
        Op::Ceil => map(a, f64::ceil),
        Op::Round => map(a, f64::round_ties_even),
        Op::Trunc => map(a, f64::trunc),
        Op::Sqrt => map(a, f64::sqrt),
        Op::Rsqrt => map(a, |a| a.sqrt().recip()),
        Op::Exp => map(a, f64::exp),
        Op::Exp2 => map(a, f64::exp2),
        Op::Log => map(a, f64::ln),
        Op::Log2 => map(a, f64::log2),
        Op::Sin => map(a, circular::sin),
        Op::Cos => map(a, circular::cos),
        Op::Tan => map(a, f64::tan),
        Op::Asin => map(a, f64::asin),
        Op::Acos => map(a, f64::acos),
        Op::Atan => map(a, f64::atan),
        Op::Sinh => map(a, f64::sinh),
        Op::Cosh => map(a, f64::cosh),
        Op::Tanh => map(a, f64::tanh),
        Op::Erf => map(a, libm::erf),
        Op::IsNan => return Column::Small(map(a, |a| a.is_nan().into())),
        Op::IsInf => return Column::Small(map(a, |a| a.is_infinite().into())),
        _ => return Column::Small(compare(op, a, b).expect("the resolver keeps floats from the integer operators")),
    })
}
