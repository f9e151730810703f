//! An expression's tokens.

use std::ops::Range;

use super::{Parsed, number, refuse};

#[derive(Debug, PartialEq)]
pub(super) enum Word {
    Integer(i128),
    Float(f64),
    Text,
    Name,
    Sign,
    End,
}

pub(super) struct Token {
    pub word: Word,
    pub range: Range<usize>,
}

/// Longer signs come before their prefixes.
const SIGNS: [&str; 29] = [
    "<<", ">>", "<=", ">=", "==", "!=", "&&", "||", "..", "+", "-", "*", "/", "%", "&", "|", "^", "~", "!", "<", ">",
    "?", ":", "(", ")", "[", "]", ",", ".",
];

/// Other languages' signs, and what to write for them.
const FOREIGN: [(&str, &str); 10] = [
    ("**", "write `pow(a, b)`"),
    ("//", "`/` divides, and truncates integers; a comment stands outside the quotes"),
    ("/*", "a comment stands outside the quotes"),
    ("===", "write `==`"),
    ("!==", "write `!=`"),
    ("=<", "write `<=`"),
    ("=>", "write `>=`"),
    ("<>", "write `!=`"),
    ("..=", "a range leaves out its end: write `a..b + 1`"),
    ("...", "a range has two dots, and leaves out its end"),
];

pub(super) struct Lexer<'a> {
    text: &'a str,
    at: usize,
}

impl<'a> Lexer<'a> {
    pub fn new(text: &'a str) -> Lexer<'a> {
        Lexer { text, at: 0 }
    }

    pub fn token(&mut self) -> Parsed<Token> {
        let rest = self.text[self.at..].trim_start();
        let start = self.text.len() - rest.len();
        let is_digit = |c: char| c.is_ascii_digit();
        let (word, length) = match rest.chars().next() {
            None => (Word::End, 0),
            Some(_) if rest.strip_prefix('.').unwrap_or(rest).starts_with(is_digit) => number::read(rest, start)?,
            Some(first) if first.is_alphabetic() || first == '_' => (Word::Name, name_length(rest, start)?),
            Some('\'') => match rest[1..].find('\'') {
                Some(length) => (Word::Text, length + 2),
                None => return refuse(start..start + 1, "this text is not closed", "end it with `'`"),
            },
            Some(first) => (Word::Sign, sign_length(rest, first, start)?),
        };
        self.at = start + length;
        Ok(Token { word, range: start..self.at })
    }
}

pub(super) fn word_length(text: &str) -> usize {
    text.find(|c| !crate::spec::continues_name(c)).unwrap_or(text.len())
}

/// The length of a name, or of a whole target pattern.
fn name_length(text: &str, start: usize) -> Parsed<usize> {
    let mut end = word_length(text);
    let Some(model) = text[..end].strip_prefix("gfx").or(text[..end].strip_prefix("sm_")) else { return Ok(end) };
    if model.starts_with(|c: char| !c.is_ascii_digit()) {
        return Ok(end);
    }
    // A `*`, `+` or `-` is part of the pattern only if no operand follows.
    // So `gfx94*` is a pattern, and `gfx942*2` is a product.
    let is_suffix = |at: usize, signs: &[char]| {
        text[at..].strip_prefix(signs).map(str::trim_start).is_some_and(|after| {
            after.is_empty() || after.starts_with("!=") || after.starts_with([')', ']', ',', '?', ':', '&', '|', '='])
        })
    };
    if is_suffix(end, &['+']) && text.starts_with("gfx") {
        let help = "AMD's numbers are in no order of ability: name a family, as `cdna3`, or a pattern, as `gfx94*`";
        return refuse(start + end..start + end + 1, "`+` means \"or later\" only after an `sm_` target", help);
    }
    end += usize::from(is_suffix(end, &['*', '+']));
    while let Some(feature) = text[end..].strip_prefix(':').map(word_length) {
        if feature == 0 || !is_suffix(end + 1 + feature, &['+', '-']) {
            break;
        }
        end += feature + 2;
    }
    Ok(end)
}

fn sign_length(text: &str, first: char, start: usize) -> Parsed<usize> {
    if let Some((sign, help)) = FOREIGN.iter().find(|(sign, _)| text.starts_with(sign)) {
        return refuse(start..start + sign.len(), format!("`{sign}` is no operator"), *help);
    }
    if let Some(sign) = SIGNS.iter().find(|sign| text.starts_with(**sign)) {
        return Ok(sign.len());
    }
    let (what, help) = match first {
        '=' => ("a single `=` compares nothing".into(), "write `==`"),
        '−' | '‐'..='―' => (format!("`{first}` is a typographic minus"), "write `-`"),
        '‘'..='‟' | '«' | '»' | '´' => ("these are typographic quotes".into(), "write text as 'text'"),
        '"' | '`' => ("text in an expression stands in single quotes".into(), "write it as 'text'"),
        _ => {
            let help = match first {
                '×' | '·' | '∗' => "write `*`",
                '÷' => "write `/`",
                '≤' => "write `<=`",
                '≥' => "write `>=`",
                '≠' => "write `!=`",
                '²' | '³' => "write `x * x`, or `pow(x, n)`",
                '#' => "inside quotes, write `true`, `false`, `inf` and `nan` with no `#`",
                '$' | '{' | '}' => "a name stands for its value as it is: write `n`",
                _ => "remove it; text stands in single quotes, as in 'text'",
            };
            (format!("`{}` cannot stand in an expression", first.escape_debug()), help)
        }
    };
    refuse(start..start + first.len_utf8(), what, help)
}
