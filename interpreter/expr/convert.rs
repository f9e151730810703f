//! Between exact values and the bits of an element type.

use gpuspec_backends::{Elem, FloatFormat, Scalar};

use super::column::Column;
use super::evaluate::EvalError;
use super::simd::{self, map, union};
use super::tree::Number;

pub(crate) fn decode(elem: Elem, bits: &[u64]) -> Column {
    let spare = 64 - 8 * elem.size() as u32;
    match (elem, elem.float_format()) {
        (Elem::F32, _) => Column::Float(map(bits, |bits| f32::from_bits(bits as u32).into())),
        (_, Some(format)) => Column::Float(map(bits, |bits| format.decode(bits))),
        (Elem::U64, _) if union(bits, |bits| bits >> 63) != 0 => Column::Wide(map(bits, i128::from)),
        _ if elem.is_signed_integer() => {
            Column::Small(map(bits, |bits| (bits.wrapping_shl(spare) as i64).wrapping_shr(spare)))
        }
        _ => Column::Small(map(bits, |bits| bits.wrapping_shl(spare).wrapping_shr(spare) as i64)),
    }
}

/// The bits of each value, rounded once to nearest even. An integer type must have room for it.
pub(crate) fn store(elem: Elem, values: &Column) -> Result<Vec<u64>, EvalError> {
    if let Some(format) = elem.float_format() {
        return Ok(encode(elem, format, values, false));
    }
    let (least, greatest) = elem.integer_range().expect("what is no float has a range");
    let mask = Scalar::new(elem, u64::MAX).bits;
    if let Column::Small(values) = values {
        let (least, greatest) = (least as i64, greatest.min(i64::MAX.into()) as i64);
        if union(values, |value| u64::from((value < least) | (value > greatest))) == 0 {
            return Ok(map(values, |value| value as u64 & mask));
        }
    }
    let fit = |value: Number| {
        let rounded = match value {
            Number::Float(value) => Number::Float(value.round_ties_even()).whole(),
            Number::Integer(value) => Some(value),
        };
        rounded.filter(|rounded| (least..=greatest).contains(rounded)).map(|rounded| rounded as u64 & mask).ok_or_else(
            || {
                EvalError::wrong(
                    format!("{value} does not fit {elem}, which holds {least} to {greatest}"),
                    format!("write `{elem}(…)` to wrap it, or `saturate({elem}, …)` to clamp it"),
                )
            },
        )
    };
    (0..values.lanes()).map(|lane| fit(values.get(lane))).collect()
}

/// An explicit conversion, such as `u8(x)`. Integers wrap around, and a float becomes an integer by truncation, as in
/// C. It fails only if that float is NaN, infinite or at least 1e38 in magnitude.
pub(super) fn cast(elem: Elem, values: Column) -> Result<Vec<u64>, EvalError> {
    match (elem, elem.float_format(), &values) {
        (_, Some(format), _) => Ok(encode(elem, format, &values, false)),
        (Elem::Bool, _, _) => Ok(map(&values.floats(), |value| u64::from(value != 0.0))),
        (_, _, Column::Float(floats)) => {
            match floats.iter().find(|value| Number::Float(value.trunc()).whole().is_none()) {
                Some(value) => Err(EvalError::wrong(
                    format!("{value:?} has no value as {elem}"),
                    format!("write `saturate({elem}, …)` to clamp it"),
                )),
                None => Ok(wrap(elem, values.into_low_bits())),
            }
        }
        _ => Ok(wrap(elem, values.into_low_bits())),
    }
}

pub(super) fn wrap(elem: Elem, values: Vec<i64>) -> Vec<u64> {
    let mask = Scalar::new(elem, u64::MAX).bits;
    simd::update(bytemuck::cast_vec(values), |value: u64| value & mask)
}

/// Clamps each value to the range of `elem`. For an integer type, NaN becomes 0.
pub(super) fn saturate(elem: Elem, values: &Column) -> Vec<u64> {
    match (elem.float_format(), elem.integer_range()) {
        (Some(format), _) => encode(elem, format, values, true),
        (_, range) => {
            let (least, greatest) = range.expect("what is no float has a range");
            wrap(elem, map(&values.wide(), |value| value.clamp(least, greatest) as i64))
        }
    }
}

/// Checks that each integer is a bit pattern of this type. A negative one stands for its two's complement.
pub(crate) fn as_bits(elem: Elem, values: Column) -> Result<Vec<u64>, EvalError> {
    let width = 8 * elem.size();
    let fits = |value: &i128| (-(1 << (width - 1))..1 << width).contains(value);
    let all_fit =
        matches!(&values, Column::Small(values) if width == 64 || union(values, |value| value as u64 >> width) == 0);
    if !all_fit && let Some(value) = values.wide().iter().find(|value| !fits(value)) {
        return Err(EvalError::wrong(
            format!("{value:#x} has more than the {width} bits of {elem}"),
            "mask it, or use a wider type",
        ));
    }
    Ok(wrap(elem, values.into_low_bits()))
}

fn encode(elem: Elem, format: FloatFormat, values: &Column, saturating: bool) -> Vec<u64> {
    let is_exact = match values {
        Column::Small(values) => union(values, |value| value.unsigned_abs() >> 53) == 0,
        Column::Wide(_) => false,
        Column::Float(_) => true,
    };
    let floats = if is_exact || elem == Elem::F64 { values.floats() } else { map(&values.wide(), round_to_odd).into() };
    match elem {
        _ if saturating => map(&floats, |value| format.encode_saturating(value)),
        Elem::F32 => map(&floats, |value| (value as f32).to_bits().into()),
        _ => map(&floats, |value| format.encode(value)),
    }
}

/// Converts to f64, and sets the last bit if any bits were dropped. Rounding the result to a narrower float then gives
/// the same answer as rounding the integer directly.
fn round_to_odd(value: i128) -> f64 {
    let magnitude = value.unsigned_abs();
    let dropped = (128 - magnitude.leading_zeros()).saturating_sub(53);
    let sticky = u128::from(magnitude & ((1 << dropped) - 1) != 0);
    (((magnitude >> dropped | sticky) << dropped) as f64).copysign(value as f64)
}

/// Little-endian elements of `size` bytes.
pub(crate) fn unpack(size: usize, bytes: &[u8]) -> Vec<u64> {
    match size {
        1 => map(bytes, u64::from),
        2 => map(bytes.as_chunks().0, |bytes| u16::from_le_bytes(bytes).into()),
        4 => map(bytes.as_chunks().0, |bytes| u32::from_le_bytes(bytes).into()),
        _ => map(bytes.as_chunks().0, u64::from_le_bytes),
    }
}

/// Whether [`unpack`] would give these bits.
pub(crate) fn holds(size: usize, bytes: &[u8], bits: &[u64]) -> bool {
    match size {
        1 => simd::all_equal(bytes, bits, u64::from),
        2 => simd::all_equal(bytes.as_chunks().0, bits, |bytes| u16::from_le_bytes(bytes).into()),
        4 => simd::all_equal(bytes.as_chunks().0, bits, |bytes| u32::from_le_bytes(bytes).into()),
        _ => simd::all_equal(bytes.as_chunks().0, bits, u64::from_le_bytes),
    }
}

pub(crate) fn pack(size: usize, bits: &[u64], bytes: &mut [u8]) {
    match size {
        1 => simd::store(bits, bytes, |bits| bits as u8),
        2 => simd::store(bits, bytes.as_chunks_mut().0, |bits| (bits as u16).to_le_bytes()),
        4 => simd::store(bits, bytes.as_chunks_mut().0, |bits| (bits as u32).to_le_bytes()),
        _ => simd::store(bits, bytes.as_chunks_mut().0, u64::to_le_bytes),
    }
}
