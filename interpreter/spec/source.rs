//! Where text comes from, and places in it.

use std::borrow::Cow;
use std::ops::Range;
use std::path::{Component, Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::{fmt, io};

use include_dir::{Dir, include_dir};
use serde::{Deserialize, Serialize};

/// The suites that the binary carries.
pub(crate) static EMBEDDED: Dir<'static> = include_dir!("$CARGO_MANIFEST_DIR/specs");

/// A file on disk, or one of the suites that the binary carries.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum Location {
    Disk(PathBuf),
    /// A path below `specs/`.
    Embedded(PathBuf),
}

impl Location {
    /// The file that `path` names when it is written in this one.
    pub fn sibling(&self, path: &str) -> Location {
        match self {
            Location::Disk(file) => Location::Disk(file.with_file_name("").join(path)),
            Location::Embedded(file) => {
                let mut resolved = file.with_file_name("");
                for component in Path::new(path).components() {
                    match component {
                        Component::CurDir => {}
                        Component::ParentDir if resolved.pop() => {}
                        other => resolved.push(other),
                    }
                }
                Location::Embedded(resolved)
            }
        }
    }

    pub fn open(&self) -> io::Result<Box<dyn io::Read>> {
        match self {
            Location::Disk(path) => super::files::open(path),
            Location::Embedded(path) => match EMBEDDED.get_file(path) {
                Some(file) => Ok(Box::new(file.contents())),
                None => Err(io::ErrorKind::NotFound.into()),
            },
        }
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let path: Cow<'_, Path> = match self {
            Location::Disk(path) => path.into(),
            Location::Embedded(path) => Path::new("specs").join(path).into(),
        };
        path.display().fmt(f)
    }
}

#[derive(Debug)]
pub(crate) struct SourceFile {
    pub location: Location,
    pub text: String,
    /// Found when a line's number is first asked for, since a large file may be asked once for each of its checks.
    line_breaks: OnceLock<Vec<usize>>,
}

impl SourceFile {
    pub fn new(location: Location, text: String) -> SourceFile {
        SourceFile { location, text, line_breaks: OnceLock::new() }
    }
}

/// A range of bytes in a file.
#[derive(Clone)]
pub(crate) struct Span {
    pub file: Arc<SourceFile>,
    pub range: Range<usize>,
}

impl Span {
    pub fn text(&self) -> &str {
        &self.file.text[self.range.clone()]
    }

    /// From 1.
    pub fn line(&self) -> usize {
        let find = || self.file.text.match_indices('\n').map(|(at, _)| at).collect();
        1 + self.file.line_breaks.get_or_init(find).partition_point(|&at| at < self.range.start)
    }

    /// As `a.kdl:3`.
    pub fn whereabouts(&self) -> String {
        format!("{}:{}", self.file.location, self.line())
    }

    /// As `` `do step n=4` at a.kdl:3 ``.
    pub fn cite(&self) -> String {
        let words = Vec::from_iter(self.text().split_whitespace().filter(|word| *word != "\\")).join(" ");
        format!("`{}` at {}", super::words::brief(&words), self.whereabouts())
    }
}

impl fmt::Debug for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{:?}", self.file.location, self.range)
    }
}
