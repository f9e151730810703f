//! Evidence as a JSON file.

use std::io::Read;
use std::path::Path;

use serde_json::Value;

use super::evidence::{Evidence, FORMAT};
use super::scrub::Scrubber;
use crate::spec::files;

/// The most that is read of a file. Real evidence is far smaller; the limit protects against a path like `/dev/zero`.
const MOST_BYTES: u64 = 16 << 20;

pub(super) fn to_json(evidence: &Evidence, scrubber: &Scrubber) -> String {
    let mut json = serde_json::to_value(evidence).expect("evidence is plain data");
    scrubber.scrub(&mut json);
    format!("{json:#}\n")
}

pub(super) fn load(path: &Path) -> Result<Evidence, String> {
    let mut bytes = Vec::new();
    files::open(path)
        .and_then(|file| file.take(MOST_BYTES).read_to_end(&mut bytes))
        .map_err(|error| error.to_string())
        .and_then(|_| parse(&bytes))
        .map_err(|reason| format!("cannot read the evidence in {}: {reason}", path.display()))
}

pub(super) fn parse(bytes: &[u8]) -> Result<Evidence, String> {
    let with_fix = |reason: String| format!("{reason}. `gpuspec doctor --json FILE` writes such a file");
    let text = &files::decode(bytes).map_err(|error| with_fix(format!("line {} is not UTF-8 text", error.line())))?;
    let json: Value = serde_json::from_str(text).map_err(|error| with_fix(error.to_string()))?;
    match json["doctor_format"].as_u64() {
        None => Err(with_fix("it has no `doctor_format`".to_owned())),
        Some(format) if format != u64::from(FORMAT) => Err(format!(
            "it has format {format}, and this gpuspec reads format {FORMAT}. Use the gpuspec that wrote it"
        )),
        // Parse the text again instead of converting `json`, so that an error has a line number.
        Some(_) => serde_json::from_str(text).map_err(|error| with_fix(error.to_string())),
    }
}
