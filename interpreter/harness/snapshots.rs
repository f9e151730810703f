//! An insta snapshot of each spec file's report, so that a check which turns into a skip is noticed.

use std::collections::HashMap;
use std::path::Path;
use std::{env, panic};

use crate::report::model::{Report, TrialResult};
use crate::report::text;
use crate::run::DeviceRunner;
use crate::suite::Suite;

/// insta's assertion on a name and a text. It must be written in the crate under test, or it would look in this one.
pub(crate) type Assert = fn(&str, &str);

/// Compares each file that ran whole. A kind of device that has no snapshot gets one only when insta is asked for it,
/// so the first run on a new machine can pass.
pub(super) fn compare_snapshots(
    package: &Path,
    folder: &str,
    suite: &Suite,
    runners: &[DeviceRunner],
    report: &Report,
    assert: Assert,
) -> bool {
    let is_recording =
        env::var_os("INSTA_CARGO_INSTA").is_some() || env::var("INSTA_UPDATE").is_ok_and(|mode| mode != "no");
    let mut all_hold = true;
    for (runner, on_device) in runners.iter().zip(report.by_device()) {
        let results: HashMap<&str, &TrialResult> =
            on_device.results.into_iter().map(|result| (&result.name[..], result)).collect();
        let below = Path::new("snapshots").join(Path::new(folder).file_name().unwrap_or_default()).join(kind(runner));
        let Ok(directory) = std::path::absolute(package.join(below)) else { continue };
        // A crate that keeps no snapshots at all needs no word about them.
        if !is_recording && !directory.exists() && directory.parent().is_some_and(Path::exists) {
            eprintln!("note: no snapshots were compared, since there are none in {}", directory.display());
        }
        let mut settings = insta::Settings::clone_current();
        settings.set_snapshot_path(&directory);
        settings.set_prepend_module_to_snapshot(false);
        settings.set_omit_expression(true);
        for trials in suite.all.chunk_by(|a, b| a.file.id == b.file.id) {
            let name = trials[0].file.prefix.replace("::", "__");
            let whole: Option<Vec<TrialResult>> =
                trials.iter().map(|trial| results.get(&trial.name[..]).map(|&result| result.clone())).collect();
            if let Some(whole) = whole.filter(|_| is_recording || directory.join(format!("{name}.snap")).exists()) {
                all_hold &= panic::catch_unwind(panic::AssertUnwindSafe(|| {
                    settings.bind(|| assert(&name, &text::stable(&whole)))
                }))
                .is_ok();
            }
        }
    }
    all_hold
}

/// Machines of one kind skip the same checks. Under wgpu that takes the same adapter and driver.
fn kind(runner: &DeviceRunner) -> String {
    let device = &runner.planner.device;
    let words = match device.api.is_empty() {
        true => format!("{} {}", device.id.backend, device.arch),
        false => format!("{} {} {}", device.id.backend, device.name, device.driver),
    };
    let words = words.split(|c: char| !c.is_ascii_alphanumeric() && !"._+".contains(c)).filter(|word| !word.is_empty());
    words.collect::<Vec<_>>().join("-").to_lowercase()
}
