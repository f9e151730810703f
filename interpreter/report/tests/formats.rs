use serde_json::{Value, json};

use super::samples::{FORMAT_1, rich, run, snapshot};
use crate::report::model::{Report, Status};
use crate::report::{Exit, html, json, junit, ocp, text};

fn rendered(render: fn(&Report) -> std::io::Result<Vec<u8>>, report: &Report) -> String {
    String::from_utf8(render(report).unwrap()).unwrap()
}

/// Whether `new` has every key and value of `old`.
fn holds(new: &Value, old: &Value) -> bool {
    match (new, old) {
        (Value::Object(new), Value::Object(old)) => {
            old.iter().all(|(key, old)| new.get(key).is_some_and(|new| holds(new, old)))
        }
        (Value::Array(new), Value::Array(old)) => {
            new.len() == old.len() && new.iter().zip(old).all(|(a, b)| holds(a, b))
        }
        _ => new == old,
    }
}

#[test]
fn format_1_opens_whole() {
    let report = rich();
    assert!(holds(&serde_json::to_value(&report).unwrap(), &serde_json::from_str(FORMAT_1).unwrap()));
    assert!(report.other.is_empty() && report.results.iter().all(|result| result.other.is_empty()));
    assert!(report.devices.iter().all(|device| device.other.is_empty()) && report.runs[0].other.is_empty());
}

#[test]
fn the_documented_keys_are_enough() {
    let minimal = json!({ "format": 1, "complete": true,
        "devices": [{ "id": "cuda:0", "name": "GPU", "backend": "cuda", "arch": "sm_90", "hardware": true }],
        "results": [{ "name": "a", "device": "cuda:0", "status": "failed", "kind": "mismatch", "message": "m", "seconds": 0.001 }] });
    let report = json::parse(minimal.to_string().as_bytes()).unwrap();
    assert_eq!(report.exit(), Exit::Failed);
    for render in [junit::render, ocp::render, html::render] {
        assert!(rendered(render, &report).contains("mismatch"));
    }
}

#[test]
fn other_files_are_refused_with_the_reason() {
    for (text, reason) in [
        ("", "empty or cut short"),
        (&FORMAT_1[..900], "empty or cut short"),
        ("<html>", "not a gpuspec report"),
        ("{}", "not a gpuspec report"),
        (r#"{"format": 2, "results": 5}"#, "has format 2"),
        (&FORMAT_1.replace("\"flaky\"", "\"fine\""), "unknown variant `fine`"),
        (&FORMAT_1.replacen("\"id\": \"wgpu:0\"", "\"id\": \"cuda:0\"", 1), "two devices"),
        (&FORMAT_1.replacen("\"id\": \"wgpu:0\"", "\"id\": \"hip:0\"", 1), "not among its devices"),
        (&FORMAT_1.replace("\"index\": 1,", "\"index\": 3,"), "no shard 3/2"),
        (&FORMAT_1.replace("8, 9]", "8, 99]"), "do not fit"),
    ] {
        let error = json::parse(text.as_bytes()).unwrap_err();
        assert!(error.contains(reason), "{error}");
    }
}

#[test]
fn the_published_schema_is_current() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/report.schema.json");
    let schema = serde_json::to_value(schemars::schema_for!(Report)).unwrap();
    if std::env::var_os("INSTA_UPDATE").is_some_and(|mode| mode == "always") {
        std::fs::write(path, format!("{schema:#}\n")).unwrap();
    }
    let published: Value = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
    assert!(published == schema, "docs/report.schema.json is stale: run this test with INSTA_UPDATE=always");
}

#[test]
fn junit_and_ocp_show_every_status() {
    snapshot("junit", &rendered(junit::render, &rich()));
    // The command line is that of the test itself.
    let command = regex::Regex::new(r#""commandLine":"(\\.|[^"\\])*""#).unwrap();
    snapshot("ocp", &command.replace(&rendered(ocp::render, &rich()), r#""commandLine":"…""#));
}

#[test]
fn only_a_pass_looks_like_one() {
    let passed = run("n1", 1, &[("a", Status::Passed)]);
    let others = [Status::Failed, Status::Flaky, Status::Xpassed, Status::Skipped, Status::NotRun];
    let others = others.map(|status| run("n1", 1, &[("a", status)]));
    let unfinished = [Report { complete: false, ..passed.clone() }, Report::default(), run("n1", 1, &[])];
    for report in others.iter().chain(&unfinished).chain([&passed]) {
        let looks = [
            rendered(junit::render, report).lines().nth(1).unwrap().contains(r#"failures="0" errors="0""#),
            rendered(ocp::render, report).lines().last().unwrap().contains(r#""result":"PASS""#),
            rendered(html::render, report).contains("<title>gpuspec: Passed"),
        ];
        assert_eq!(looks, [*report == passed; 3], "{report:?}");
    }
}

#[test]
fn no_text_of_a_report_acts_in_any_format() {
    fn spoil(key: &str, value: &mut Value) {
        match value {
            Value::String(_) if ["status", "kind", "change", "was", "was_kind"].contains(&key) => {}
            Value::String(text) => text.push_str("<img src=x> & ]]></script><!--\x1b[2J\x07\0\r\u{9b}\u{202e}\u{ffff}"),
            Value::Array(items) => items.iter_mut().for_each(|item| spoil(key, item)),
            Value::Object(fields) => fields.iter_mut().for_each(|(key, field)| spoil(key, field)),
            _ => {}
        }
    }
    let mut value = serde_json::from_str(FORMAT_1).unwrap();
    spoil("", &mut value);
    let report = json::parse(value.to_string().as_bytes()).unwrap();
    let mut terminal = text::summary(&report, false) + &text::stable(&report.results);
    for result in &report.results {
        terminal +=
            &(text::failure(result, &report.devices[0], false) + &text::line(result, &report.devices[0], false));
    }
    let [xml, page, stream] = [junit::render, html::render, ocp::render].map(|render| rendered(render, &report));
    for text in [&terminal, &xml, &page, &stream] {
        assert!(
            !text.contains(|c: char| (c.is_control() && c != '\n') || c == '\u{202e}' || c == '\u{ffff}'),
            "{text}"
        );
        assert!(text.contains("u{1b}[2J") && !text.contains("\\u001b"));
    }
    assert!(xml.contains("&lt;img src=x&gt; &amp; ]]&gt;") && !xml.contains("<img"));
    assert!(!page.contains("<img") && !page.contains("<!--") && page.matches("</script").count() == 2);
}
