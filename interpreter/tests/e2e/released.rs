//! Files that the first release read or wrote, which every later one must take.

use std::fs;

use serde_json::Value;

use crate::support::{Project, StandIn, Test, tests};

const RELEASED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/interpreter/tests/released");

pub fn tests() -> Vec<Test> {
    tests![its_specs_pass_and_its_report_is_a_baseline: [StandIn], its_report_opens_whole: []]
}

fn report() -> String {
    format!("{RELEASED}/report.json")
}

fn its_specs_pass_and_its_report_is_a_baseline() {
    let (project, stand_in) = (Project::new(), StandIn::new("gfx942"));
    let run = project.gpuspec(["run", &format!("{RELEASED}/specs"), "--device", "hip", "--baseline", &report()]);
    run.with(&stand_in).run().exits(0).prints("no change");
}

/// Whether `new` has all that `old` has.
fn holds(new: &Value, old: &Value) -> bool {
    match (new, old) {
        (Value::Object(new), Value::Object(old)) => {
            old.iter().all(|(key, old)| new.get(key).is_some_and(|new| holds(new, old)))
        }
        (Value::Array(new), Value::Array(old)) => {
            new.len() == old.len() && new.iter().zip(old).all(|(new, old)| holds(new, old))
        }
        _ => new == old,
    }
}

fn its_report_opens_whole() {
    let outcome = Project::new().gpuspec(["report", &report(), "--json", "again.json"]).run();
    let stored: Value = serde_json::from_slice(&fs::read(report()).unwrap()).unwrap();
    assert!(holds(&outcome.exits(1).report, &stored), "{outcome}");
}
