//! A trial: one check of a spec file, with one value for each of its parameters.

use std::path::PathBuf;
use std::sync::Arc;

use super::{Entry, Location, Node};

pub(crate) struct SpecFile {
    /// Its place among the files of the run.
    pub id: usize,
    pub location: Location,
    pub prefix: String,
    pub root: Option<PathBuf>,
    pub nodes: Vec<Node>,
}

#[derive(Clone)]
pub(crate) struct Trial {
    pub name: String,
    /// Its place among all the trials of the run's paths, from 1.
    pub number: usize,
    pub file: Arc<SpecFile>,
    pub check: Arc<Node>,
    pub tags: Arc<[String]>,
    pub axes: Arc<[Axis]>,
    /// Which combination of the axes' rows it is; the last axis runs fastest.
    pub combination: usize,
}

/// One `each` or `cases`.
pub(crate) struct Axis {
    /// Where its node starts in the file.
    pub start: usize,
    pub rows: Vec<Row>,
}

pub(crate) struct Row {
    pub label: String,
    pub values: Vec<(String, Entry)>,
}

impl Trial {
    /// The check's name and the parameters, without the file's.
    pub fn own_name(&self) -> &str {
        &self.name[self.file.prefix.len() + 2..]
    }

    pub fn rows(&self) -> impl Iterator<Item = (&Axis, &Row)> {
        let mut stride: usize = self.axes.iter().map(|axis| axis.rows.len()).product();
        self.axes.iter().map(move |axis| {
            stride /= axis.rows.len();
            (axis, &axis.rows[self.combination / stride % axis.rows.len()])
        })
    }

    /// The names that this `each` or `cases` gives a value in this trial.
    pub fn parameters_of(&self, node: &Node) -> impl Iterator<Item = (&str, &Entry)> {
        let start = node.span.range.start;
        self.rows()
            .filter(move |(axis, _)| axis.start == start)
            .flat_map(|(_, row)| row.values.iter().map(|(name, entry)| (&name[..], entry)))
    }
}
