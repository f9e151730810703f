//! Finds and reads the spec files below the paths given.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use include_dir::{Dir, DirEntry};
use rayon::prelude::*;
use walkdir::WalkDir;

use crate::spec::{self, EMBEDDED, Location, Problem, SpecFile};

/// A spec file that has not been read yet.
pub(crate) struct Origin {
    pub location: Location,
    /// The start of its trials' names.
    pub prefix: String,
    /// The path on the command line that leads to it; none for the suites that the binary carries.
    pub root: Option<PathBuf>,
}

fn is_hidden(depth: usize, path: &Path) -> bool {
    depth > 0 && path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
}

/// A link that leads nowhere, or back up, hides no spec unless it is named as one. An editor's lock is such a link, with
/// a hidden name.
fn is_harmless(error: &walkdir::Error) -> bool {
    let Some(path) = error.path() else { return false };
    let is_stray_link = path.is_symlink() && !is_spec(path) && error.depth() > 0;
    let leads_nowhere = error
        .io_error()
        .is_none_or(|error| matches!(error.raw_os_error(), Some(libc::ENOENT | libc::ENOTDIR | libc::ELOOP)));
    is_hidden(error.depth(), path) || (is_stray_link && leads_nowhere)
}

/// With no paths, the suites that the binary carries. The order is the same on every machine.
pub(crate) fn find(paths: &[PathBuf]) -> Result<Vec<Origin>, Problem> {
    let mut origins = Vec::new();
    if paths.is_empty() {
        embedded(&EMBEDDED, &mut origins);
        origins.sort_by(|a, b| a.prefix.split("::").cmp(b.prefix.split("::")));
    }
    for root in paths {
        let walk = WalkDir::new(root).follow_links(true).sort_by_key(|entry| entry.path().with_extension(""));
        let before = origins.len();
        for entry in walk.into_iter().filter_entry(|entry| !is_hidden(entry.depth(), entry.path())) {
            if entry.as_ref().is_err_and(is_harmless) {
                continue;
            }
            let entry = entry.map_err(|error| {
                let cause = error.io_error().map_or_else(|| error.to_string(), ToString::to_string);
                Problem::new(format!("cannot read {}: {cause}", error.path().unwrap_or(root).display()))
                    .help("give spec files, or folders that hold them")
            })?;
            let below = if entry.depth() == 0 {
                Path::new(entry.file_name())
            } else {
                entry.path().strip_prefix(root).unwrap_or(entry.path())
            };
            if !entry.file_type().is_dir() && (entry.depth() == 0 || is_spec(below)) {
                origins.push(Origin {
                    prefix: prefix(below),
                    location: Location::Disk(entry.path().to_owned()),
                    root: Some(root.clone()),
                });
            }
        }
        if origins.len() == before && paths.len() > 1 {
            return Err(
                Problem::new(format!("{} holds no .kdl file", root.display())).help("look for a slip in the path")
            );
        }
    }
    Ok(origins)
}

fn embedded(folder: &Dir<'static>, origins: &mut Vec<Origin>) {
    for entry in folder.entries() {
        match entry {
            DirEntry::Dir(folder) => embedded(folder, origins),
            DirEntry::File(file) if is_spec(file.path()) => {
                origins.push(Origin {
                    prefix: prefix(file.path()),
                    location: Location::Embedded(file.path().to_owned()),
                    root: None,
                });
            }
            DirEntry::File(_) => {}
        }
    }
}

fn is_spec(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("kdl"))
}

fn prefix(path: &Path) -> String {
    path.with_extension("").iter().map(|part| part.to_string_lossy()).collect::<Vec<_>>().join("::")
}

/// Reads the files in parallel. The files that parse are returned even if others do not, so that their planning errors
/// can be reported in the same run.
pub(crate) fn load(origins: Vec<Origin>) -> (Vec<Arc<SpecFile>>, Vec<Problem>) {
    let read = |(id, Origin { location, prefix, root })| {
        Ok(Arc::new(SpecFile { id, nodes: spec::load(&location)?, location, prefix, root }))
    };
    let results: Vec<Result<_, Vec<Problem>>> = origins.into_par_iter().enumerate().map(read).collect();
    let (mut files, mut problems) = (Vec::new(), Vec::new());
    for result in results {
        match result {
            Ok(file) => files.push(file),
            Err(found) => problems.extend(found),
        }
    }
    (files, problems)
}
