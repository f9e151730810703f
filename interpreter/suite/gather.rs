//! From paths to the trials that are chosen and sound: what every command does first.

use std::sync::Arc;

use super::{Origin, Selection, SpecFile, Trial};
use crate::plan::{self, Settings, Validation};
use crate::report::model::Shard;
use crate::spec::{Node, Problem, Severity};

pub(crate) struct Suite {
    pub all: Vec<Trial>,
    pub chosen: Vec<Trial>,
    pub shard: Option<Shard>,
    /// The errors of files that could not be read; the other files' trials are there all the same.
    unread: Vec<Problem>,
}

/// How far validation goes by imagined devices.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Doubt {
    /// A real device's plan follows, and decides what is only likely.
    LeaveToDevice,
    Refuse,
}

impl Suite {
    pub fn gather(origins: Vec<Origin>, selection: &Selection, settings: &Settings) -> Result<Suite, Vec<Problem>> {
        let (files, unread) = super::load(origins);
        let all = super::expand(&files, settings).map_err(|problems| [unread.clone(), problems].concat())?;
        let (chosen, shard) = selection.choose(&all);
        Ok(Suite { all, chosen, shard, unread })
    }

    /// Refuses a `--set` that nothing would take.
    pub fn with_known_overrides(self, settings: &Settings) -> Result<Suite, Vec<Problem>> {
        if settings.overrides.is_empty() || !self.unread.is_empty() {
            return Ok(self);
        }
        let mut files: Vec<&Arc<SpecFile>> = self.all.iter().map(|trial| &trial.file).collect();
        files.dedup_by_key(|file| file.id);
        let included = files.iter().flat_map(|file| plan::included_files(file, settings)).collect::<Vec<_>>();
        let mut names = Vec::new();
        files
            .iter()
            .map(|file| &file.nodes)
            .chain(included.iter().map(|nodes| &**nodes))
            .for_each(|nodes| settable(nodes, &mut names));
        let unknown =
            settings.overrides.iter().filter(|(name, _)| !names.contains(&name.as_str())).map(|(name, entry)| {
                let problem = Problem::at(
                    &crate::spec::Span { range: 0..name.len(), ..entry.span.clone() },
                    format!("no `let`, `each` or `cases` has the name `{name}`"),
                );
                problem.help("`--set` replaces a value that a spec declares").suggest(name, names.iter().copied())
            });
        let problems: Vec<Problem> = unknown.collect();
        if problems.is_empty() { Ok(self) } else { Err(problems) }
    }

    /// Gives the warnings, or all problems if any is an error.
    pub fn validate(&self, settings: &Arc<Settings>, strict: bool, doubt: Doubt) -> Result<Vec<Problem>, Vec<Problem>> {
        let Validation { errors, likely_errors, warnings } = plan::validate(&self.chosen, settings);
        let likely = likely_errors.into_iter().filter(|_| doubt == Doubt::Refuse);
        let warnings = warnings
            .into_iter()
            .map(|warning| if strict { Problem { severity: Severity::Error, ..warning } } else { warning });
        let problems: Vec<Problem> = self.unread.iter().cloned().chain(errors).chain(likely).chain(warnings).collect();
        if problems.iter().any(|problem| problem.severity == Severity::Error) { Err(problems) } else { Ok(problems) }
    }

    /// For a command that plans nothing.
    pub fn readable(self) -> Result<Suite, Vec<Problem>> {
        if self.unread.is_empty() { Ok(self) } else { Err(self.unread) }
    }
}

fn settable<'a>(nodes: &'a [Node], names: &mut Vec<&'a str>) {
    for node in nodes {
        match node.name.as_str() {
            "let" | "each" => names.push(node.args[0].text()),
            "cases" => names.extend(node.children().iter().flat_map(|row| &row.props).map(|prop| prop.name.as_str())),
            _ => settable(node.children(), names),
        }
    }
}
