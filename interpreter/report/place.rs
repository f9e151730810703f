//! Cutting a place out of its file.

use std::ops::Range;

use super::model::Place;
use crate::spec::Span;

/// Bytes kept on each side of the place, within its lines.
const MARGIN: usize = 160;
/// Bytes kept of the place itself.
const LONGEST: usize = 1200;

impl Place {
    pub fn of(span: &Span) -> Place {
        Place::within(span.file.location.to_string(), &span.file.text, span.range.clone())
    }

    /// A copy that is safe to slice and small enough to show. A place read from a report file may have any offsets.
    pub(super) fn bounded(&self) -> Place {
        let inner = Place::within(self.file.clone(), &self.text, self.offset..self.offset.saturating_add(self.length));
        let line = self.line.clamp(1, u32::MAX as usize) + inner.line - 1;
        Place { line, cut: self.cut.min(u32::MAX as usize) + inner.cut, ..inner }
    }

    /// The text before, at and after a bounded place.
    pub(super) fn parts(&self) -> [&str; 3] {
        let (before, rest) = self.text.split_at(self.offset);
        let (at, after) = rest.split_at(self.length);
        [before, at, after]
    }

    fn within(file: String, text: &str, range: Range<usize>) -> Place {
        let start = text.floor_char_boundary(range.start);
        let end = text.floor_char_boundary(range.end.clamp(start, start + LONGEST));
        let end = start + text[start..end].trim_end().len();
        let line_start = text[..start].rfind('\n').map_or(0, |newline| newline + 1);
        let line_end = text[end..].find(['\r', '\n']).map_or(text.len(), |newline| end + newline);
        let from = text.ceil_char_boundary(line_start.max(start.saturating_sub(MARGIN)));
        let to = text.floor_char_boundary(line_end.min(end + MARGIN));
        Place {
            file,
            line: 1 + text[..line_start].matches('\n').count(),
            cut: text[line_start..from].chars().count(),
            text: text[from..to].to_owned(),
            offset: start - from,
            length: end - start,
        }
    }
}
