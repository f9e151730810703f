//! Problems as text for a terminal.

use std::collections::HashSet;
use std::ops::Range;

use miette::{GraphicalReportHandler, GraphicalTheme, LabeledSpan, MietteDiagnostic};

use super::words::head;
use super::{Lines, Problem, Severity, Span};

const MAX_SHOWN: usize = 20;
/// How many characters of a line are shown before the place, in it, and after it.
const MAX_EXCERPT: [usize; 3] = [80, 100, 40];
const MAX_MESSAGE: usize = 2000;

/// Each problem once, errors first. The text ends with a line break, unless it is empty.
pub(crate) fn render(problems: &[Problem], color: bool) -> String {
    let mut seen = HashSet::new();
    let mut distinct: Vec<&Problem> = problems
        .iter()
        .filter(|it| seen.insert((&it.message, it.span.as_ref().map(|span| (&span.file.location, &span.range)))))
        .collect();
    distinct.sort_by_key(|problem| problem.severity == Severity::Warning);

    let theme = if color { GraphicalTheme::unicode() } else { GraphicalTheme::unicode_nocolor() };
    // Wrapping would break a path or a command that is there to be copied.
    let handler = GraphicalReportHandler::new_themed(theme).with_wrap_lines(false).with_context_lines(0);
    let mut shown: Vec<String> = distinct.iter().take(MAX_SHOWN).map(|problem| one(&handler, problem)).collect();
    if distinct.len() > MAX_SHOWN {
        shown.push(format!("  … and {} more\n", distinct.len() - MAX_SHOWN));
    }
    shown.join("\n")
}

fn one(handler: &GraphicalReportHandler, problem: &Problem) -> String {
    let prose = |text: &str| head(text, MAX_MESSAGE).split('\n').map(printable).collect::<Vec<_>>().join("\n");
    let mut diagnostic = MietteDiagnostic::new(prose(&problem.message)).with_severity(match problem.severity {
        Severity::Error => miette::Severity::Error,
        Severity::Warning => miette::Severity::Warning,
    });
    diagnostic.help = problem.help.as_deref().map(prose);
    let report = match problem.span.as_ref().map(excerpt) {
        Some((lines, place)) => {
            let label = LabeledSpan::new_primary_with_span(None, place);
            miette::Report::new(diagnostic.with_label(label)).with_source_code(lines)
        }
        None => miette::Report::new(diagnostic),
    };
    let mut text = String::new();
    let notes: String = problem.notes.iter().map(|note| format!("  note: {}\n", prose(note))).collect();
    match handler.render_report(&mut text, report.as_ref()) {
        Ok(()) => text.trim_start_matches('\n').to_owned() + &notes,
        Err(_) => format!("{report}\n"),
    }
}

/// Escapes the characters that could control a terminal or change the direction of the text.
fn printable(text: &str) -> String {
    let steers = |c: char| {
        c.is_control() && c != '\t'
            || matches!(c, '\u{200b}'..='\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{feff}')
    };
    text.chars().map(|c| if steers(c) { c.escape_unicode().to_string() } else { c.to_string() }).collect()
}

fn tail(text: &str, chars: usize) -> String {
    match text.char_indices().nth_back(chars) {
        Some((at, c)) => format!("…{}", &text[at + c.len_utf8()..]),
        None => text.to_owned(),
    }
}

/// The line that a span starts on, cut to a length that can be read, and where the span lies in that.
fn excerpt(span: &Span) -> (Lines, Range<usize>) {
    let text = &span.file.text;
    let start = text.floor_char_boundary(span.range.start);
    let line_start = text[..start].rfind(['\n', '\r']).map_or(0, |at| at + 1);
    let line_end = text[start..].find(['\n', '\r']).map_or(text.len(), |length| start + length);
    let end = text.ceil_char_boundary(span.range.end).clamp(start, line_end);
    let before = printable(&tail(&text[line_start..start], MAX_EXCERPT[0]));
    let inside = printable(&head(&text[start..end], MAX_EXCERPT[1]));
    let after = printable(&head(&text[end..line_end], MAX_EXCERPT[2].max(120usize.saturating_sub(end - line_start))));
    let lines = Lines {
        file: printable(&span.file.location.to_string()),
        text: format!("{before}{inside}{after}\n"),
        line: text[..start].matches(['\n', '\r']).count() - text[..start].matches("\r\n").count(),
        column: text[line_start..start].chars().count(),
    };
    (lines, before.len()..before.len() + inside.len())
}
