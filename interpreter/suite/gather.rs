//! From paths to the trials that are chosen and sound: what every command does first.

use std::sync::Arc;

use super::{Origin, Picked, Selection, ShardChoice};
use crate::plan::{self, Settings};
use crate::spec::{Node, Problem, SpecFile, Trial};

pub(crate) struct Suite {
    pub all: Vec<Trial>,
    /// Those that pass the filters and tags, for all shards together.
    pub selected: Vec<Trial>,
    /// This shard's share of those.
    pub chosen: Vec<Trial>,
    /// `None` also where there is nothing to share out.
    pub shard: Option<ShardChoice>,
    /// The errors of files that could not be read; the other files' trials are there all the same.
    pub unread: Vec<Problem>,
}

impl Suite {
    pub fn gather(origins: Vec<Origin>, selection: &Selection, settings: &Settings) -> Result<Suite, Vec<Problem>> {
        let (files, unread) = super::load(origins);
        let all = super::expand(&files, settings).map_err(|problems| [unread.clone(), problems].concat())?;
        if let Some(last) =
            selection.pick.as_ref().map(Picked::last).filter(|last| *last > all.len() && unread.is_empty())
        {
            let problem = Problem::new(format!("--pick names trial {last}, and these paths have {}", all.len()));
            return Err(vec![problem.help("the numbers hold only for the paths and specs of the run that gave them")]);
        }
        let selected = selection.select(&all);
        let shard = selection.shard.filter(|_| !selected.is_empty());
        let chosen = shard.map_or_else(|| selected.clone(), |shard| shard.share(&selected));
        Ok(Suite { all, selected, chosen, shard, unread })
    }

    /// Refuses a `--set` whose name is not declared by any `let`, `each` or `cases`.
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

    /// Fails if any file could not be read. This is for commands that skip validation, which would report those errors.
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
