//! One result as text.

use super::excerpt::excerpt;
use super::style::{BOLD, paint, style_of};
use super::{escape_controls, escape_controls_in_lines, units};
use crate::outcome::{Kind, Mismatch};
use crate::report::model::{DeviceRecord, Status, TrialResult};

/// A compiler can go on for pages after its first error.
const MOST_PRINTED_LINES: usize = 40;

/// Everything that is known of a failure. It ends without a line break, as do `line` and `summary`.
pub(crate) fn failure(result: &TrialResult, device: &DeviceRecord, color: bool) -> String {
    let word = paint(word(result.status), style_of(result.status), color);
    let name = paint(&escape_controls(&result.name), BOLD, color);
    let title = format!("{word} {name}  ({}{})", escape_controls(&device.title()), runtime(result));
    let mut lines = vec![title, details(result, color)];
    if !result.output.trim().is_empty() {
        lines.push(format!("  the {} printed:", speaker(result)));
        let output = escape_controls_in_lines(result.output.trim_end());
        lines.extend(output.lines().take(MOST_PRINTED_LINES).map(|line| format!("    | {line}")));
        let more = output.lines().skip(MOST_PRINTED_LINES).count();
        lines.extend((more > 0).then(|| format!("    … and {more} more lines, which the reports hold")));
    }
    lines.extend(result.repeat.iter().map(|command| format!("  repeat: {}", escape_controls(command))));
    lines.extend(round_lines(result).iter().map(|line| format!("  {}", escape_controls(line))));
    lines.join("\n")
}

/// Who printed its output.
pub(in crate::report) fn speaker(result: &TrialResult) -> &'static str {
    match result.kind {
        Some(Kind::Compile) => "compiler",
        Some(Kind::Race) => "sanitizer",
        _ => "device",
    }
}

/// How often a trial ran under `--for`, and each failure that was kept.
pub(in crate::report) fn round_lines(result: &TrialResult) -> Vec<String> {
    let Some(rounds) = result.rounds.as_ref().filter(|rounds| rounds.ran > 0) else { return Vec::new() };
    let mut lines = vec![format!("{} failed, of {}", rounds.failed, units::counted(rounds.ran as usize, "round"))];
    for failure in &rounds.failures {
        let (at, message) = (units::clock_time(failure.at), failure.message.lines().next().unwrap_or_default());
        lines.push(format!("round {}, at {at}, with --seed {}: {message}", failure.round, failure.seed));
    }
    lines
}

/// One line, for any status.
pub(crate) fn line(result: &TrialResult, device: &DeviceRecord, color: bool) -> String {
    let word = paint(&format!("{:5}", word(result.status)), style_of(result.status), color);
    let time = if result.status.ran() { format!(", {}", units::time(result.seconds)) } else { String::new() };
    let worst = result.worst_errors.iter().filter(|it| it.element.is_some()).max_by(|a, b| a.share.total_cmp(&b.share));
    let worst = worst.map(|worst| format!("worst error {}", escape_controls(&units::worst_error(worst))));
    let notes: Vec<String> =
        reason(result).into_iter().chain(worst).chain(result.benches.iter().map(units::bench)).collect();
    let line = format!(
        "{word} {}  ({}{}{time})  {}",
        escape_controls(&result.name),
        escape_controls(&device.id),
        runtime(result),
        notes.join("; ")
    );
    line.trim_end().to_owned()
}

/// What follows the device's name, where the device offers a choice of runtime.
fn runtime(result: &TrialResult) -> String {
    result.runtime.as_ref().map(|runtime| format!(", {} runtime", escape_controls(runtime))).unwrap_or_default()
}

/// The results by name, without times, rates, devices or what they printed: the same on every machine of one kind.
pub(crate) fn stable(results: &[TrialResult]) -> String {
    let mut results: Vec<&TrialResult> = results.iter().collect();
    results.sort_by_key(|result| &result.name);
    let mut text = String::new();
    for result in results {
        let kind = result.kind.map(|kind| format!(" ({})", kind.name())).unwrap_or_default();
        text += &format!("{} {}{kind}", result.status.name(), escape_controls(&result.name));
        text += &match result.status {
            status if status.is_failure() => format!("\n{}\n", details(result, false)),
            // How an expected failure goes wrong may differ from run to run.
            Status::Xfailed => format!(": {}\n", escape_controls(result.expected.as_deref().unwrap_or_default())),
            _ => reason(result).map_or("\n".to_owned(), |reason| format!(": {reason}\n")),
        };
    }
    text
}

/// The message, the place, the elements and the help.
fn details(result: &TrialResult, color: bool) -> String {
    let mut lines = vec![excerpt(message(result), result.place.as_ref(), color)];
    lines.extend(result.mismatch.iter().flat_map(table));
    let notes = result.mismatch.iter().flat_map(|mismatch| &mismatch.pattern).chain(&result.notes);
    lines.extend(notes.map(|note| format!("  note: {}", escape_controls(note))));
    let note = (result.status == Status::Flaky).then_some("it failed like this, then passed when it was tried again");
    for (label, text) in [("flaky", note), ("expected", result.expected.as_deref()), ("help", result.help.as_deref())] {
        lines.extend(
            text.map(|text| {
                format!("  {label}: {}", escape_controls_in_lines(text.trim_end()).replace('\n', "\n    "))
            }),
        );
    }
    lines.join("\n")
}

fn word(status: Status) -> &'static str {
    match status {
        Status::Passed => "PASS",
        Status::Failed => "FAIL",
        Status::Skipped => "SKIP",
        Status::Xfailed => "XFAIL",
        Status::Xpassed => "XPASS",
        Status::Flaky => "FLAKY",
        Status::NotRun => "NOT RUN",
    }
}

fn message(result: &TrialResult) -> &str {
    match result.status {
        _ if !result.message.is_empty() => &result.message,
        Status::Xpassed => "it passed, but `xfail` says that it fails",
        Status::Passed => "",
        _ => "no reason was recorded",
    }
}

fn reason(result: &TrialResult) -> Option<String> {
    let text = match (&result.expected, result.status) {
        (_, Status::Passed) => return None,
        (Some(expected), Status::Xfailed) => expected,
        _ => message(result),
    };
    text.lines().next().map(escape_controls)
}

fn table(mismatch: &Mismatch) -> Vec<String> {
    if mismatch.elements.is_empty() {
        return Vec::new();
    }
    let row = |index: &str, inputs: &[String], last: [&str; 3]| -> Vec<String> {
        let inputs = (0..mismatch.inputs.len()).map(|input| inputs.get(input).map_or("", String::as_str));
        [index].into_iter().chain(inputs).chain(last).map(escape_controls).collect()
    };
    let mut rows = vec![row("index", &mismatch.inputs, ["expected", "got", "error"])];
    for element in &mismatch.elements {
        let error = format!("{}{}", element.error, if element.worst { "  (worst)" } else { "" });
        let index = position(element.index, &mismatch.shape);
        rows.push(row(&index, &element.inputs, [&element.expected, &element.got, error.trim_start()]));
    }
    let widths: Vec<usize> = (0..rows[0].len())
        .map(|column| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0).min(200))
        .collect();
    let mut lines = Vec::new();
    for row in &rows {
        let cells: Vec<String> = row.iter().zip(&widths).map(|(cell, &width)| format!("{cell:width$}")).collect();
        lines.push(format!("    {}", cells.join("   ").trim_end()));
    }
    let more = mismatch.wrong.saturating_sub(mismatch.elements.len() as u64);
    if more > 0 {
        lines.push(format!("    … and {more} more"));
    }
    lines
}

/// The flat index, and with several axes the place on each: `35 [2, 3]`.
fn position(index: u64, shape: &[u64]) -> String {
    if shape.len() < 2 || shape.contains(&0) {
        return index.to_string();
    }
    let mut rest = index;
    let mut axes = Vec::new();
    for length in shape.iter().rev() {
        axes.insert(0, rest % length);
        rest /= length;
    }
    format!("{index} {axes:?}")
}
