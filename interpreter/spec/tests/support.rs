use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::spec::{self, Location, Node, Problem, SourceFile};

pub(super) fn parse(text: &str) -> Result<Vec<Node>, Vec<Problem>> {
    spec::parse(Arc::new(SourceFile::new(Location::Disk("spec.kdl".into()), text.into())))
}

/// The samples in one folder, by paths that are the same on every machine.
pub(super) fn samples(folder: &str) -> Vec<PathBuf> {
    let entries = fs::read_dir(Path::new("interpreter/tests/inputs").join(folder)).unwrap();
    let mut paths: Vec<PathBuf> = entries.map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    paths
}

pub(super) fn snapshot(name: &str, text: &str) {
    crate::snapshot::assert("diagnostics", name, text);
}
