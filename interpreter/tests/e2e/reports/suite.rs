//! What the tests of reports share.

use std::fs;
use std::time::{Duration, Instant};

use serde_json::Value;

use crate::support::{Outcome, Project};

pub const PASSES: &str = "check good { buffer x u8 4 fill=1; expect x 1; }\n";
pub const FAILS: &str = "check bad {\n    buffer x i32 4 fill=i\n    expect x \"i == 2 ? 7 : i\"\n}\n";
pub const SKIPS: &str = "check elsewhere { if gfx942; buffer x u8 4 fill=1; expect x 1; }\n";
/// Eleven trials.
pub const MANY: &str = "check many { each n 1 2 3 4 5 6 7 8 9 10 11; buffer x u8 n fill=1; expect x 1; }\n";

/// A project whose `a.kdl` has these checks.
pub fn project(checks: &[&str]) -> Project {
    Project::new().file("a.kdl", checks.concat())
}

/// Runs `a.kdl` on `cpu`, with options that have no spaces in them.
pub fn run(project: &Project, options: &str) -> Outcome {
    project.gpuspec(["run", "a.kdl", "--device", "cpu"]).args(options.split_whitespace()).run()
}

pub fn report(project: &Project, arguments: &str) -> Outcome {
    project.gpuspec(["report"]).args(arguments.split_whitespace()).run()
}

pub fn read(project: &Project, name: &str) -> String {
    fs::read_to_string(project.path(name)).unwrap()
}

/// A report's results by name, with everything but their times.
pub fn timeless(report: &Value) -> Vec<Value> {
    let mut results = report["results"].as_array().unwrap().clone();
    results.iter_mut().for_each(|result| result["seconds"] = Value::Null);
    results.sort_by_key(|result| result["name"].to_string());
    results
}

/// Whether `run.xml`, `run.html` and `run.ocp` each show a pass.
pub fn look_green(project: &Project) -> [bool; 3] {
    [
        read(project, "run.xml").lines().nth(1).unwrap().contains(r#"failures="0" errors="0""#),
        read(project, "run.html").contains("<title>gpuspec: Passed"),
        read(project, "run.ocp").lines().last().unwrap().contains(r#""result":"PASS""#),
    ]
}

pub const EVERY_FORMAT: &str = "--json run.json --junit run.xml --html run.html --ocp run.ocp";

#[track_caller]
pub fn wait_for<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(found) = probe() {
            return found;
        }
        assert!(started.elapsed() < Duration::from_secs(90), "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(50));
    }
}
