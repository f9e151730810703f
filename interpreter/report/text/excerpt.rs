//! A message over the lines of the spec that it is about.

use miette::{
    GraphicalReportHandler, GraphicalTheme, LabeledSpan, MietteDiagnostic, MietteError, MietteSpanContents, SourceCode,
    SourceSpan, SpanContents,
};

use super::{harmless, harmless_lines};
use crate::report::model::Place;

pub(super) fn excerpt(message: &str, place: Option<&Place>, color: bool) -> String {
    let diagnostic = MietteDiagnostic::new(harmless_lines(message.trim_end()));
    let report = match place.map(Place::bounded).filter(|place| !place.text.is_empty()) {
        Some(place) => {
            let [before, at, after] = place.parts().map(harmless_lines);
            let lines = Lines {
                file: harmless(&place.file),
                line: place.line - 1,
                column: place.cut + place.parts()[0].chars().count(),
                text: format!("{before}{at}{after}"),
            };
            let label = LabeledSpan::underline((before.len(), at.len()));
            miette::Report::new(diagnostic.with_label(label)).with_source_code(lines)
        }
        None => miette::Report::new(diagnostic),
    };
    let theme = if color { GraphicalTheme::unicode() } else { GraphicalTheme::unicode_nocolor() };
    let handler = GraphicalReportHandler::new_themed(theme).with_wrap_lines(false).with_links(false);
    let mut text = String::new();
    handler.render_report(&mut text, report.as_ref()).expect("a String takes any text");
    text.trim_matches('\n').to_owned()
}

/// Some lines of a file, which know where in it they were.
struct Lines {
    file: String,
    line: usize,
    column: usize,
    text: String,
}

impl SourceCode for Lines {
    fn read_span<'a>(
        &'a self,
        _: &SourceSpan,
        _: usize,
        _: usize,
    ) -> Result<Box<dyn SpanContents<'a> + 'a>, MietteError> {
        let (data, whole, count) = (self.text.as_bytes(), (0, self.text.len()).into(), self.text.lines().count());
        Ok(Box::new(MietteSpanContents::new_named(self.file.clone(), data, whole, self.line, self.column, count)))
    }
}
