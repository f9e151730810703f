//! KDL's tokens.

use std::ops::Range;

use super::{bare, quoted};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum TokenKind {
    Text,
    /// A number, or a keyword such as `#true`.
    Number,
    Annotation,
    Equals,
    Open,
    Close,
    Semicolon,
    Newline,
    Slashdash,
    End,
}

/// A fault of the text, with its fix.
pub(super) struct ScanError {
    pub range: Range<usize>,
    pub message: String,
    pub help: String,
}

impl ScanError {
    pub fn new(range: Range<usize>, message: impl Into<String>, help: impl Into<String>) -> ScanError {
        ScanError { range, message: message.into(), help: help.into() }
    }
}

pub(super) struct Token {
    pub kind: TokenKind,
    pub range: Range<usize>,
    pub error: Option<ScanError>,
}

pub(super) fn is_newline(c: char) -> bool {
    matches!(c, '\n'..='\r' | '\u{85}' | '\u{2028}' | '\u{2029}')
}

pub(super) fn is_space(c: char) -> bool {
    c.is_whitespace() && !is_newline(c)
}

pub(super) struct Lexer<'a> {
    text: &'a str,
    at: usize,
    /// A copy of the text for the kdl crate, in which whatever it must not see is replaced by spaces.
    pub kept: Vec<u8>,
}

impl<'a> Lexer<'a> {
    pub fn new(text: &'a str) -> Lexer<'a> {
        Lexer { text, at: 0, kept: text.into() }
    }

    pub fn blank(&mut self, range: Range<usize>) {
        self.kept[range].fill(b' ');
    }

    /// An error means that the rest of the text cannot be read.
    pub fn token(&mut self) -> Result<Token, ScanError> {
        self.skip_space()?;
        let (start, rest) = (self.at, &self.text[self.at..]);
        let mut error = None;
        let (kind, length) = match rest.chars().next() {
            None => (TokenKind::End, 0),
            Some(c) if is_newline(c) => (TokenKind::Newline, c.len_utf8()),
            Some('{') => (TokenKind::Open, 1),
            Some('}') => (TokenKind::Close, 1),
            Some(';') => (TokenKind::Semicolon, 1),
            Some('=') => (TokenKind::Equals, 1),
            Some('/') if rest.starts_with("/-") => (TokenKind::Slashdash, 2),
            Some('(') if let Some(length) = annotation_length(rest) => (TokenKind::Annotation, length),
            Some(_) if rest.trim_start_matches('#').starts_with('"') => {
                let end;
                (end, error) = quoted::read(self.text, start)?;
                (TokenKind::Text, end - start)
            }
            Some('#') if bare::is_hash_comment(rest) => {
                let help = "comments start with `//`; the keywords are `#true`, `#false`, `#inf`, `#-inf` and `#nan`";
                error = Some(ScanError::new(start..start + 1, "`#` does not start a comment", help));
                (TokenKind::Text, line_length(rest))
            }
            Some(_) => {
                let word = &rest[..word_length(rest)];
                let kind = bare::classify(word).unwrap_or_else(|(message, help)| {
                    error = Some(ScanError::new(start..start + word.len(), message, help));
                    TokenKind::Text
                });
                (kind, word.len())
            }
        };
        self.at += length;
        if matches!(kind, TokenKind::Text | TokenKind::Number) && self.text[self.at..].starts_with("//") {
            let help = "put a space before a comment, and quotes round a path or a formula; `/` divides";
            error = error.or(Some(ScanError::new(self.at..self.at + 2, "`//` starts a comment here", help)));
        }
        Ok(Token { kind, range: start..self.at, error })
    }

    fn skip_space(&mut self) -> Result<(), ScanError> {
        loop {
            let rest = self.text[self.at..].trim_start_matches(is_space);
            self.at = self.text.len() - rest.len();
            let length = if rest.starts_with("//") {
                line_length(rest)
            } else if rest.starts_with("/*") {
                comment_length(rest).ok_or_else(|| {
                    ScanError::new(self.at..self.at + 2, "a comment is not closed", "end it with `*/`; comments nest")
                })?
            } else if let Some(length) = continuation_length(rest) {
                length
            } else {
                return Ok(());
            };
            self.blank(self.at..self.at + length);
            self.at += length;
        }
    }
}

pub(super) fn line_length(text: &str) -> usize {
    text.find(is_newline).unwrap_or(text.len())
}

pub(super) fn strip_newline(text: &str) -> Option<&str> {
    text.strip_prefix("\r\n").or(text.strip_prefix(is_newline))
}

fn comment_length(text: &str) -> Option<usize> {
    let (mut depth, mut at) = (0, 0);
    loop {
        match text.as_bytes().get(at..at + 2)? {
            b"/*" => (depth, at) = (depth + 1, at + 2),
            b"*/" if depth == 1 => return Some(at + 2),
            b"*/" => (depth, at) = (depth - 1, at + 2),
            _ => at += 1,
        }
    }
}

/// A `\` that joins two lines, up to the start of the second.
fn continuation_length(text: &str) -> Option<usize> {
    let mut rest = text.strip_prefix('\\')?.trim_start_matches(is_space);
    while rest.starts_with("/*") {
        rest = rest[comment_length(rest)?..].trim_start_matches(is_space);
    }
    if rest.starts_with("//") {
        rest = &rest[line_length(rest)..];
    }
    let next_line = if rest.is_empty() { rest } else { strip_newline(rest)? };
    Some(text.len() - next_line.len())
}

fn annotation_length(text: &str) -> Option<usize> {
    let inside = text[1..].trim_start_matches(is_space);
    let (name, rest) = inside.split_at(inside.find(|c| !crate::spec::continues_name(c))?);
    let rest = rest.trim_start_matches(is_space).strip_prefix(')')?;
    (!name.is_empty() && bare::classify(name) == Ok(TokenKind::Text)).then_some(text.len() - rest.len())
}

/// The length of an unquoted word. It includes signs that KDL forbids in a word, so that `a/b` or `f(x)` gets one error
/// for the whole of it.
fn word_length(text: &str) -> usize {
    let ends = |(at, c): &(usize, char)| {
        c.is_whitespace()
            || matches!(c, '{' | '}' | ';' | '=' | '"')
            || text[*at..].starts_with("//")
            || text[*at..].starts_with("/*")
            || *c == '\\' && text[at + 1..].starts_with(char::is_whitespace)
    };
    text.char_indices().skip(1).find(ends).map_or(text.len(), |(at, _)| at)
}
