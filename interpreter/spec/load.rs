//! From a file to its checked tree.

use std::io::{self, Read};
use std::sync::Arc;

use super::{Location, Node, Problem, SourceFile, convert, grammar, scan};

const MAX_BYTES: u64 = 4 << 20;

pub(crate) fn load(location: &Location) -> Result<Vec<Node>, Vec<Problem>> {
    parse(read_text(location).map_err(|problem| vec![problem])?)
}

/// Gives the tree, or every problem of the file in the order of its text.
pub(crate) fn parse(file: Arc<SourceFile>) -> Result<Vec<Node>, Vec<Problem>> {
    let scanned = scan::scan(&file)?;
    let mut problems = scanned.problems;
    // Convert one top-level node at a time, since the kdl crate's tree takes about 300 times the memory of its text.
    let nodes = scanned.nodes.into_iter().map(|range| convert::node(&file, &scanned.text, range));
    match nodes.collect::<Result<Vec<Node>, Problem>>() {
        Ok(nodes) => {
            grammar::check(&nodes, &mut problems);
            if problems.is_empty() {
                return Ok(nodes);
            }
        }
        Err(problem) => problems.push(problem),
    }
    problems.sort_by_key(|problem| problem.span.as_ref().map(|span| span.range.start));
    Err(problems)
}

/// Reads a spec or a kernel's source.
pub(crate) fn read_text(location: &Location) -> Result<Arc<SourceFile>, Problem> {
    let mut bytes = Vec::new();
    location.open().and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes)).map_err(|error| {
        let problem = Problem::new(format!("cannot read {location}: {error}"));
        match error.kind() {
            io::ErrorKind::NotFound => problem.help("a path in a spec is relative to the file that holds it"),
            _ => problem.help("name a file that you are allowed to read"),
        }
    })?;
    if bytes.len() as u64 > MAX_BYTES {
        return Err(Problem::new(format!("{location} is over the limit of 4 MiB a file"))
            .help("split it, and keep large data in .npy files, named by `file=`"));
    }
    let text = str::from_utf8(&bytes).map_err(|error| {
        let line = 1 + bytes[..error.valid_up_to()].iter().filter(|byte| **byte == b'\n').count();
        Problem::new(format!("line {line} of {location} is not UTF-8 text")).help("save the file as UTF-8")
    })?;
    let text = text.strip_prefix('\u{feff}').unwrap_or(text).to_owned();
    Ok(Arc::new(SourceFile { location: location.clone(), text }))
}
