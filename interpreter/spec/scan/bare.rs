//! Classifies an unquoted word as text or a number, or explains why it is not valid.

use super::lex::TokenKind;
use crate::spec::words::{PER_CENT_HELP, brief, unit_like};

const KEYWORDS: [&str; 6] = ["true", "false", "inf", "-inf", "nan", "null"];

/// A message and its help.
type Refusal = (String, String);

/// The characters that KDL allows nowhere in a document.
pub(super) fn is_forbidden(c: char) -> bool {
    matches!(c, '\0'..='\u{8}' | '\u{e}'..='\u{1f}' | '\u{7f}' | '\u{200e}' | '\u{200f}' | '\u{feff}')
        || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

pub(super) fn forbidden(c: char) -> Refusal {
    let help = if c == '\0' { "save the file as UTF-8" } else { "remove it" };
    (format!("the invisible character U+{:04X} cannot stand in a spec", u32::from(c)), help.into())
}

/// Whether this text, which starts with `#`, is a shell-style comment rather than an attempt at a keyword like `#true`.
pub(super) fn is_hash_comment(text: &str) -> bool {
    let word = text[1..].split(|c: char| !c.is_ascii_alphabetic() && c != '-' && c != '+').next().unwrap_or_default();
    keyword_like(word).is_none()
}

fn keyword_like(word: &str) -> Option<&'static str> {
    let word = word.trim_start_matches('+').to_ascii_lowercase().replace("infinity", "inf");
    KEYWORDS.into_iter().find(|keyword| *keyword == word)
}

pub(super) fn classify(word: &str) -> Result<TokenKind, Refusal> {
    let refuse = |message: &str, help: &str| Err((message.to_owned(), help.to_owned()));
    if let Some(c) = word.chars().find(|c| is_forbidden(*c)) {
        return Err(forbidden(c));
    }
    if word.contains(|c| matches!(c, '‘'..='‟' | '«' | '»')) {
        return refuse("these are typographic quotes", "write plain double quotes: \"…\"");
    }
    if word.starts_with('`') || word.starts_with('\'') && word.matches('\'').count() == 1 {
        return refuse("a string stands in double quotes", "write \"…\"");
    }
    if KEYWORDS.contains(&word) {
        return Err((format!("`{word}` needs a `#` outside quotes"), format!("write `#{word}`")));
    }
    if let Some(name) = word.strip_prefix('#') {
        if KEYWORDS.contains(&name) {
            return Ok(TokenKind::Number);
        }
        if let Some(keyword) = keyword_like(name) {
            return Err((format!("`{word}` is no keyword"), format!("write `#{keyword}`")));
        }
    }
    if word.contains(['(', ')', '[', ']', '/', '\\', '#']) {
        return match word {
            _ if word.starts_with('[') => refuse("a list has no brackets", "values are separated by spaces"),
            "*/" => refuse("this `*/` ends no comment", "remove it, or start the comment with `/*`"),
            "\\" => refuse("this `\\` is not at the end of its line", "move it there to continue the line"),
            _ => Err(needs_quotes(word)),
        };
    }
    if word.contains(',') {
        return refuse(
            "values are separated by spaces, not commas",
            "remove the comma; axes need quotes: `grid=\"4, 2\"`",
        );
    }
    let unsigned = word.strip_prefix(['+', '-']).unwrap_or(word);
    if unsigned.strip_prefix('.').unwrap_or(unsigned).starts_with(|c: char| c.is_ascii_digit()) {
        return number(word, unsigned).map(|()| TokenKind::Number);
    }
    Ok(TokenKind::Text)
}

fn needs_quotes(word: &str) -> Refusal {
    let help = "put double quotes round the whole formula, part or path, as in \"f(x, 2)\" or \"data/x.npy\"";
    (format!("`{}` needs quotes", brief(word)), help.into())
}

fn number(word: &str, unsigned: &str) -> Result<(), Refusal> {
    let (radix, body) = match unsigned.split_at_checked(2) {
        Some(("0x" | "0X", body)) => (16, body),
        Some(("0o" | "0O", body)) => (8, body),
        Some(("0b" | "0B", body)) => (2, body),
        _ => (10, unsigned),
    };
    let mut runs = [Some(body), None, None];
    if radix == 10 {
        let (mantissa, exponent) = body.split_once(['e', 'E']).map_or((body, None), |(a, b)| (a, Some(b)));
        let (whole, fraction) = mantissa.split_once('.').map_or((mantissa, None), |(a, b)| (a, Some(b)));
        runs = [Some(whole), fraction, exponent.map(|run| run.strip_prefix(['+', '-']).unwrap_or(run))];
    }
    let is_digits = |run: &&str| run.starts_with(|c| c != '_') && run.chars().all(|c| c.is_digit(radix) || c == '_');
    if !runs.iter().flatten().all(is_digits) {
        return Err(malformed(word, radix));
    }
    let is_float = runs[1].or(runs[2]).is_some();
    let (message, help) = if runs
        .iter()
        .flatten()
        .any(|run| i128::from_str_radix(&run.replace('_', ""), radix).is_err())
    {
        ("this number has too many digits", "write it with an exponent, as in `1.5e-40`")
    } else if is_float && body.replace('_', "").parse().is_ok_and(f64::is_infinite) {
        ("this number is too large for f64", "write `#inf` for infinity")
    } else if !is_float && radix == 10 && body.len() > 1 && body.starts_with('0') {
        ("a leading zero would mean octal in C", "leave it out, or write `0o17` for octal and `0x0f` for hexadecimal")
    } else {
        return Ok(());
    };
    Err((message.into(), help.into()))
}

fn malformed(word: &str, radix: u32) -> Refusal {
    let digits = word.trim_end_matches(char::is_alphabetic);
    let (shown, suffix) = (brief(word), &word[digits.len()..]);
    if let Some(unit) = unit_like(suffix) {
        return ("a size with a unit needs quotes".into(), format!("write \"{} {unit}\"", brief(digits)));
    }
    let help = match digits.replace('_', "").parse::<f64>() {
        _ if radix != 10 && word.chars().all(char::is_alphanumeric) => "the forms are `0xff`, `0o17` and `0b11`".into(),
        Ok(value) if suffix.is_empty() => format!("a point has digits on both sides: write `{value:?}`"),
        Ok(_) => {
            format!("a number takes no suffix: write `{}`; text that starts with a digit needs quotes", brief(digits))
        }
        Err(_) if word.strip_suffix('%').is_some_and(|number| number.parse::<f64>().is_ok()) => PER_CENT_HELP.into(),
        Err(_) => return needs_quotes(word),
    };
    (format!("`{shown}` is no number"), help)
}
