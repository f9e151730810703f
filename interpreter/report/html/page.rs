//! Putting the page together.

use std::io;

use super::data;
use crate::report::model::Report;
use crate::report::text;

const SCRIPT: &str = concat!(
    include_str!("dom.js"),
    include_str!("charts.js"),
    include_str!("sensors.js"),
    include_str!("detail.js"),
    include_str!("rows.js"),
    include_str!("view.js"),
    include_str!("controls.js"),
    include_str!("matrix.js"),
    include_str!("page.js"),
);

pub(in crate::report) fn render(report: &Report) -> io::Result<Vec<u8>> {
    // CI servers often forbid scripts in artifacts, so the verdict and the summary do without.
    let summary = text::summary(report, false).replace('&', "&amp;").replace('<', "&lt;");
    let (verdict, tone) = data::verdict(report);
    let page = format!(
        include_str!("page.html"),
        style = include_str!("page.css"),
        script = SCRIPT,
        data = data::of(report).to_string().replace('<', "\\u003c"),
        verdict = verdict,
        tone = tone,
        summary = summary,
    );
    Ok(page.into_bytes())
}
