//! Colour, and keeping users' text from acting on the terminal.

use std::path::Path;

use clap::builder::styling::{AnsiColor, Style};

use crate::report::model::Status;

pub(super) const BOLD: Style = Style::new().bold();
pub(super) const RED: Style = AnsiColor::Red.on_default().bold();
pub(super) const GREEN: Style = AnsiColor::Green.on_default().bold();
pub(super) const YELLOW: Style = AnsiColor::Yellow.on_default().bold();

pub(super) fn paint(text: &str, style: Style, color: bool) -> String {
    if color { format!("{style}{text}{style:#}") } else { text.to_owned() }
}

pub(super) fn style_of(status: Status) -> Style {
    match status {
        Status::Passed => GREEN,
        Status::Failed | Status::Xpassed | Status::Flaky => RED,
        Status::Skipped | Status::Xfailed | Status::NotRun => YELLOW,
    }
}

/// One line, with each character that a terminal would obey, or that XML forbids, spelt out as `\u{1b}`.
pub(crate) fn escape_controls(text: &str) -> String {
    escape(text, &[])
}

/// As `escape_controls`, keeping line breaks and tabs.
pub(crate) fn escape_controls_in_lines(text: &str) -> String {
    escape(&text.replace("\r\n", "\n"), &['\n', '\t'])
}

fn escape(text: &str, keep: &[char]) -> String {
    let mut safe = String::with_capacity(text.len());
    for c in text.chars() {
        let reorders = matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if (c.is_control() || reorders || matches!(c, '\u{fffe}' | '\u{ffff}')) && !keep.contains(&c) {
            safe.extend(c.escape_default());
        } else {
            safe.push(c);
        }
    }
    safe
}

/// So that it cannot be taken for an option.
pub(crate) fn path_argument(path: &Path) -> String {
    format!("{}{}", if path.as_os_str().as_encoded_bytes().starts_with(b"-") { "./" } else { "" }, path.display())
}

/// The words as a shell would read them.
pub(crate) fn command(words: &[String]) -> String {
    shlex::Quoter::new().allow_nul(true).join(words.iter().map(String::as_str)).unwrap_or_default()
}
