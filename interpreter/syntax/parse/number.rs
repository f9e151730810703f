//! Numbers and their units.

use super::lex::{Word, word_length};
use super::{Parsed, refuse};
use crate::spec::UNITS;

/// Reads the number at the start of `text`, which stands at `start` in the expression. Gives its length too.
pub(super) fn read(text: &str, start: usize) -> Parsed<(Word, usize)> {
    let (radix, prefix) = match text.get(..2) {
        Some("0x" | "0X") => (16, 2),
        Some("0o" | "0O") => (8, 2),
        Some("0b" | "0B") => (2, 2),
        _ => (10, 0),
    };
    let digits_end = |from: usize| {
        text[from..].find(|c: char| !c.is_digit(radix) && c != '_').map_or(text.len(), |length| from + length)
    };
    let whole = digits_end(prefix);
    let mut end = whole;
    if radix == 10 {
        if text[end..].starts_with('.') && !text[end..].starts_with("..") {
            end = digits_end(end + 1);
        }
        let exponent = text[end..].strip_prefix(['e', 'E']).map(|rest| rest.strip_prefix(['+', '-']).unwrap_or(rest));
        if let Some(exponent) = exponent.filter(|rest| rest.starts_with(|c: char| c.is_ascii_digit())) {
            end = digits_end(text.len() - exponent.len());
        }
    }
    let (written, digits) = (&text[..end], text[prefix..end].replace('_', ""));

    let after = text[end..].trim_start();
    let unit = UNITS.iter().find(|(unit, _)| *unit == &after[..word_length(after)]);
    let suffix = &text[end..end + word_length(&text[end..])];
    if digits.is_empty() || unit.is_none() && !suffix.is_empty() {
        let help = match suffix.to_lowercase().as_str() {
            _ if radix != 10 => {
                "the forms are `0xff`, `0o17` and `0b11`; for a float's bits, `from_bits(f32, 0x1)`".into()
            }
            "f" | "h" | "u" | "l" | "ul" | "ll" | "ull" | "f16" | "f32" | "f64" | "i32" | "i64" | "u32" | "u64" => {
                format!("a number takes no suffix: write `{written}`, or convert it, as in `f32({written})`")
            }
            _ => "write `*` to multiply; the units are KiB, MiB, GiB, TiB, KB, MB, GB and TB".into(),
        };
        return refuse(start..start + end + suffix.len(), format!("`{written}{suffix}` is no number"), help);
    }
    let (scale, length) = unit.map_or((1, end), |(unit, scale)| (*scale, text.len() - after.len() + unit.len()));
    let range = start..start + length;

    if end > whole {
        return match digits.parse::<f64>().map(|value| value * scale as f64) {
            // `1.1 GB` is a whole number, though 1.1 is not exact.
            Ok(value) if scale > 1 && value < 1e30 && (value - value.round()).abs() <= value * f64::EPSILON => {
                Ok((Word::Integer(value.round() as i128), length))
            }
            Ok(value) if value.is_finite() => Ok((Word::Float(value), length)),
            _ => refuse(range, "this number is too large for f64", "write `inf` for infinity"),
        };
    }
    if radix == 10 && digits.len() > 1 && digits.starts_with('0') {
        return refuse(range, "a leading zero would mean octal in C", "leave it out, or write `0o17` for octal");
    }
    match i128::from_str_radix(&digits, radix).ok().and_then(|value| value.checked_mul(scale)) {
        Some(value) => Ok((Word::Integer(value), length)),
        None => refuse(range, "this integer needs more than 127 bits", "write it as a float, as in `1e40`"),
    }
}
