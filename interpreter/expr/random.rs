//! Random numbers that are a function of a key and a position, so that any element can be computed again.

use super::column::{Column, Positions, in_lane};
use super::evaluate::EvalError;
use super::tree::{Distribution, Draw};

/// SplitMix64's output for the `index`th state after `key`.
#[inline]
pub(crate) fn mix(key: u64, index: u64) -> u64 {
    let z = key.wrapping_add(index.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15));
    let z = (z ^ (z >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let z = (z ^ (z >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    z ^ (z >> 31)
}

/// A key that depends on `key` and on `text`, the same on every machine.
pub(crate) fn derive(key: u64, text: &str) -> u64 {
    text.bytes().fold(mix(key, text.len() as u64), |key, byte| mix(key, byte.into()))
}

/// In [0, 1).
fn fraction(bits: u64) -> f64 {
    (bits >> 11) as f64 / (1u64 << 53) as f64
}

pub(super) fn draw(draw: Draw, first: &Column, second: &Column, positions: &Positions) -> Result<Column, EvalError> {
    let lanes = 0..positions.lanes().max(first.lanes()).max(second.lanes());
    let bits = |lane: usize| mix(draw.key, positions.get(lane));
    let empty = |lane: usize| {
        let within = draw.stored_as.map(|elem| format!(" of {elem}")).unwrap_or_default();
        EvalError::wrong(
            format!("no value{within} can be drawn from {} up to {}", first.get(lane), second.get(lane)),
            "the bounds must be finite, and the upper one, which is excluded, must be the larger",
        )
    };
    if draw.distribution == Distribution::Integer {
        let (low, high) = (first.wide(), second.wide());
        let values = lanes.map(|lane| {
            let low = in_lane(&low, lane);
            let count = in_lane(&high, lane)
                .checked_sub(low)
                .filter(|count| (1..=1 << 64).contains(count))
                .ok_or_else(|| empty(lane))?;
            let survives_rounding = |value: &i128| {
                let format = draw.stored_as.and_then(|elem| elem.float_format());
                format.is_none_or(|format| (low as f64..(low + count) as f64).contains(&format.round(*value as f64)))
            };
            attempts(bits(lane))
                .map(|bits| low + ((u128::from(bits) * count as u128) >> 64) as i128)
                .find(survives_rounding)
                .ok_or_else(|| empty(lane))
        });
        return Ok(Column::from_wide(values.collect::<Result<_, _>>()?));
    }
    let (first, second) = (first.floats(), second.floats());
    if draw.distribution == Distribution::Normal {
        return Ok(Column::Float(
            lanes.map(|lane| in_lane(&first, lane) + in_lane(&second, lane) * normal(bits(lane))).collect(),
        ));
    }
    let format = draw.stored_as.map(|elem| elem.float_format());
    let rounded = |value: f64| match format {
        Some(Some(format)) => format.round(value),
        Some(None) => value.floor(),
        None => value,
    };
    let values = lanes.map(|lane| {
        let (low, high) = (in_lane(&first, lane), in_lane(&second, lane));
        attempts(bits(lane))
            .map(|bits| rounded(low * (1.0 - fraction(bits)) + high * fraction(bits)))
            .find(|value| (low..high).contains(value) && value.is_finite())
            .ok_or_else(|| empty(lane))
    });
    Ok(Column::Float(values.collect::<Result<_, _>>()?))
}

/// The random bits for up to 200 attempts at one value.
/// Another attempt is needed when rounding takes a value out of its range.
fn attempts(bits: u64) -> impl Iterator<Item = u64> {
    (0..200).scan(bits, |bits, attempt| {
        *bits = if attempt == 0 { *bits } else { mix(*bits, 0) };
        Some(*bits)
    })
}

/// Box and Muller's transform, through `libm`, whose results do not depend on the machine's C library.
fn normal(bits: u64) -> f64 {
    let radius = (-2.0 * libm::log(1.0 - fraction(bits))).sqrt();
    radius * libm::cos(std::f64::consts::TAU * fraction(mix(bits, 0)))
}
