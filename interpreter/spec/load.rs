//! From a file to its checked tree.

use std::io::{self, Read};
use std::sync::Arc;

use super::{Location, Node, Problem, SourceFile, convert, files, grammar, scan};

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

fn read_text(location: &Location) -> Result<Arc<SourceFile>, Problem> {
    let text = files::decode(&read_bytes(location)?).map(String::from).map_err(|error| {
        Problem::new(format!("line {} of {location} is not UTF-8 text", error.line())).help("save the file as UTF-8")
    })?;
    Ok(Arc::new(SourceFile::new(location.clone(), text)))
}

/// Of a spec or a kernel's source.
pub(super) fn read_bytes(location: &Location) -> Result<Vec<u8>, Problem> {
    let mut bytes = Vec::new();
    location.open().and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes)).map_err(|error| {
        let problem = Problem::new(format!("cannot read {location}: {error}"));
        match error.kind() {
            io::ErrorKind::NotFound => problem.help("a path in a spec is relative to the file that holds it"),
            io::ErrorKind::PermissionDenied => problem.help("name a file that you are allowed to read"),
            _ => problem.help("name a plain file"),
        }
    })?;
    if bytes.len() as u64 > MAX_BYTES {
        return Err(Problem::new(format!("{location} is over the limit of 4 MiB a file"))
            .help("split it, and keep large data in .npy files, named by `file=`"));
    }
    Ok(bytes)
}
