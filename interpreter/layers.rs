//! Keeps the modules of both crates in one-way layers. `docs/architecture.md` says what each is for.

use std::fs;
use std::path::Path;

use regex::Regex;
use walkdir::WalkDir;

/// The lowest layer comes first. A module may use only the modules of earlier rows.
const INTERPRETER: &[&[&str]] = &[
    &["outcome", "process", "spec"],
    &["syntax"],
    &["target"],
    &["expr"],
    &["plan"],
    &["suite"],
    &["execute"],
    &["validate", "report"],
    &["sensors"],
    &["run"],
    &["audit", "doctor", "hunt"],
    &["export"],
    &["front"],
    &["cli", "harness"],
    &["entry"],
];

const BACKENDS: &[&[&str]] = &[
    &["worker_folder"],
    &["model", "process", "text", "trace"],
    &["sensors", "undefined"],
    &["libraries"],
    &["compile"],
    &["kernels", "cpu"],
    &["gpu"],
    &["drivers"],
    &["open", "probe"],
];

/// Crate roots, and the modules that only tests have.
const OUTSIDE: [&str; 6] = ["lib", "main", "layers", "sample", "snapshot", "tests"];

/// What is wrong with one file of `module`, if anything.
fn breaches(layers: &[&[&str]], module: &str, text: &str) -> Vec<String> {
    let row_of = |name: &str| layers.iter().position(|row| row.contains(&name));
    let Some(own_row) = row_of(module) else { return vec![format!("`{module}` has no layer")] };
    let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
    // Both `crate::a::b` and `crate::{a, b}`; a path may also climb out with `super::super`.
    let paths = Regex::new(r"\b(?:crate|super::super)::(\{[^;]*|\w+)").unwrap();
    let named = paths.captures_iter(code).flat_map(|path| {
        let items = path.get(1).unwrap().as_str().trim_start_matches('{').split(',');
        items.filter_map(|item| item.trim().split([':', '}']).next())
    });
    named
        .filter(|used| *used != module && row_of(used).is_some_and(|row| row >= own_row))
        .map(|used| format!("`{module}` uses `{used}`"))
        .collect()
}

#[test]
fn every_module_uses_only_the_layers_below_it() {
    let mut found = Vec::new();
    for (folder, layers) in [("interpreter", INTERPRETER), ("backends/src", BACKENDS)] {
        let root = Path::new(env!("CARGO_MANIFEST_DIR")).join(folder);
        for entry in WalkDir::new(&root).into_iter().map(Result::unwrap) {
            let below = entry.path().strip_prefix(&root).unwrap().with_extension("");
            let parts: Vec<_> = below.iter().map(|part| part.to_str().unwrap()).collect();
            let is_rust = entry.path().extension().is_some_and(|extension| extension == "rs");
            if is_rust && !OUTSIDE.contains(&parts[0]) && !parts.contains(&"tests") {
                let breaches = breaches(layers, parts[0], &fs::read_to_string(entry.path()).unwrap());
                found.extend(breaches.into_iter().map(|breach| format!("{folder}/{}: {breach}", below.display())));
            }
        }
    }
    assert!(found.is_empty(), "{}", found.join("\n"));
}

#[test]
fn a_use_of_a_higher_layer_is_found_however_it_is_written() {
    for text in
        ["use crate::run::Options;", "use crate::{spec, run};", "use crate::{run::Options};", "crate::run::run();"]
    {
        assert_eq!(breaches(INTERPRETER, "plan", text), ["`plan` uses `run`"], "{text}");
    }
    assert_eq!(breaches(INTERPRETER, "cli", "use crate::harness;"), ["`cli` uses `harness`"]);
    assert_eq!(breaches(INTERPRETER, "new", ""), ["`new` has no layer"]);
    assert!(breaches(INTERPRETER, "plan", "use crate::{expr, plan, spec};").is_empty());
}
