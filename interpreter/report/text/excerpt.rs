//! A message over the lines of the spec that it is about.

use miette::{GraphicalReportHandler, GraphicalTheme, LabeledSpan, MietteDiagnostic};

use super::{escape_controls, escape_controls_in_lines};
use crate::report::model::Place;
use crate::spec::Lines;

pub(super) fn excerpt(message: &str, place: Option<&Place>, color: bool) -> String {
    let diagnostic = MietteDiagnostic::new(escape_controls_in_lines(message.trim_end()));
    let report = match place.map(Place::bounded).filter(|place| !place.text.is_empty()) {
        Some(place) => {
            let [before, at, after] = place.parts().map(escape_controls_in_lines);
            let lines = Lines {
                file: escape_controls(&place.file),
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
