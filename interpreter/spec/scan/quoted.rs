//! Where a string ends, and whether it is well formed.

use super::bare::{forbidden, is_forbidden};
use super::lex::{ScanError, is_newline, is_space, strip_newline};

const RAW: &str =
    "write `/` in a path; write source as a raw string, #\"…\"# or #\"\"\"…\"\"\"#; `\\\\` is one backslash";

/// Gives the end of the string that starts at `start`, and its first fault. An error means that it has no end.
pub(super) fn read(text: &str, start: usize) -> Result<(usize, Option<ScanError>), ScanError> {
    let hashes = &text[start..text.len() - text[start..].trim_start_matches('#').len()];
    let multiline = text[start + hashes.len()..].starts_with("\"\"\"");
    let closing = format!("{}{hashes}", if multiline { "\"\"\"" } else { "\"" });
    let opening = start..start + closing.len();
    let mut error = None;
    // Each line's start, and its text less the white space that a backslash removes.
    let mut lines = vec![(opening.end, String::new())];
    let mut at = opening.end;
    while !text[at..].starts_with(&closing) {
        let rest = &text[at..];
        let Some(c) = rest.chars().next().filter(|c| multiline || !is_newline(*c)) else {
            let help = if multiline { "" } else { "; a string of several lines stands between lines of `\"\"\"`" };
            let unclosed = ScanError::new(opening, "a string is not closed", format!("end it with `{closing}`{help}"));
            return if multiline { Err(unclosed) } else { Ok((at, Some(unclosed))) };
        };
        let mut length = c.len_utf8();
        if let Some(next_line) = strip_newline(rest) {
            length = rest.len() - next_line.len();
            lines.push((at + length, String::new()));
        } else if c == '\\' && hashes.is_empty() && rest[1..].starts_with(char::is_whitespace) {
            length = rest.len() - rest[1..].trim_start().len();
        } else {
            if c == '\\' && hashes.is_empty() {
                length = escape_length(rest).unwrap_or_else(|| {
                    error.get_or_insert_with(|| {
                        ScanError::new(at..at + 1, "this backslash starts no escape of KDL's", RAW)
                    });
                    1
                });
            } else if is_forbidden(c) && error.is_none() {
                let (message, help) = forbidden(c);
                error = Some(ScanError::new(at..at + length, message, help));
            }
            // Only a line's indentation, and whether more follows, is of interest.
            if let Some((_, line)) = lines.last_mut().filter(|(_, line)| line.is_empty() || line.ends_with(is_space)) {
                line.push(c);
            }
        }
        at += length;
    }
    let end = at + closing.len();
    if multiline && error.is_none() {
        let indent = lines.last().map_or("", |(_, line)| line);
        let is_blank = |line: &str| line.chars().all(is_space);
        error = if strip_newline(&text[opening.end..]).is_none() {
            Some(ScanError::new(opening, "these quotes must end their line", "start the text on the next line"))
        } else if !is_blank(indent) {
            Some(ScanError::new(at..end, "the closing quotes need a line of their own", "move them to the next line"))
        } else {
            lines.iter().find(|(_, line)| !is_blank(line) && !line.starts_with(indent)).map(|(line, _)| {
                let help = "start every line with the same spaces or tabs that stand before the closing quotes";
                let first = *line..text.ceil_char_boundary(line + 1);
                ScanError::new(first, "this line is indented less than the string's closing quotes", help)
            })
        };
    }
    Ok((end, error))
}

fn escape_length(text: &str) -> Option<usize> {
    if text[1..].starts_with(['\\', '"', 'b', 'f', 'n', 'r', 't', 's']) {
        return Some(2);
    }
    let code = text.strip_prefix("\\u{")?;
    let digits = code.bytes().take(6).take_while(u8::is_ascii_hexdigit).count();
    char::from_u32(u32::from_str_radix(&code[..digits], 16).ok()?)?;
    code[digits..].starts_with('}').then_some(digits + 4)
}
