//! The built-in chips, and those that a spec adds.

use std::collections::BTreeSet;
use std::sync::{Arc, LazyLock};

use super::chip::Chip;
use super::id::{Id, glob_matches, vendor_of};
use super::{Target, Unknown, define};
use crate::spec::{self, Location, Node, Problem, SourceFile};

const BUILT_IN: &str =
    concat!(include_str!("chips/amd.kdl"), include_str!("chips/nvidia.kdl"), include_str!("chips/timings.kdl"));

#[derive(Clone, Debug, Default)]
pub(crate) struct Table {
    pub(super) chips: Vec<Arc<Chip>>,
    /// Every capability and instruction that some chip has.
    pub(super) words: Arc<BTreeSet<String>>,
}

impl Table {
    pub fn builtin() -> Arc<Table> {
        static TABLE: LazyLock<Arc<Table>> = LazyLock::new(|| {
            let file = SourceFile::new(Location::Embedded("chips.kdl".into()), BUILT_IN.into());
            let mut table =
                Table { words: Arc::new(super::chip::CAPABILITIES.map(String::from).into()), chips: Vec::new() };
            for node in spec::parse(Arc::new(file)).expect("the built-in chips parse") {
                table.insert(define::chip(&table, &node).expect("the built-in chips are well defined"));
            }
            Arc::new(table)
        });
        TABLE.clone()
    }

    /// Returns this table with the chip of a spec's `target` node added. It replaces a built-in chip of the same name.
    pub fn with(&self, node: &Node) -> Result<Table, Problem> {
        let chip = Chip { defined: Some(node.span.clone()), ..define::chip(self, node)? };
        if let Some(first) = self.chip(&chip.name).and_then(|chip| chip.defined.as_ref()) {
            // The same node can be seen twice if its file is included by two paths, which is not an error.
            if first.range == node.span.range && first.file.text == node.span.file.text {
                return Ok(self.clone());
            }
            let line = 1 + first.file.text[..first.range.start].matches('\n').count();
            return Err(Problem::at(&node.args[0].span, format!("the target `{}` is defined twice", chip.name))
                .help(format!("the first is at {}:{line}; rename one of them", first.file.location)));
        }
        let mut table = self.clone();
        table.insert(chip);
        Ok(table)
    }

    fn insert(&mut self, chip: Chip) {
        if !chip.words.is_subset(&self.words) {
            Arc::make_mut(&mut self.words).extend(chip.words.iter().cloned());
        }
        match self.chips.iter_mut().find(|known| known.name == chip.name) {
            Some(known) => *known = Arc::new(chip),
            None => self.chips.push(Arc::new(chip)),
        }
    }

    pub(super) fn chip(&self, name: &str) -> Option<&Arc<Chip>> {
        self.chips.iter().find(|chip| chip.name == name)
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.chips.iter().map(|chip| chip.name.as_str())
    }

    pub fn get(&self, id: &str) -> Result<Target, Unknown> {
        let parsed = Id::parse(id)?;
        let name = &parsed.chip;
        let Some(chip) = self.chip(name) else { return Err(self.no_such_chip(name)) };
        if let Some(feature) = parsed.features.keys().find(|feature| chip.has(feature) == Some(false)) {
            return Err(Unknown::new(format!("{name} has no `{feature}` to switch"), "leave it out of the name"));
        }
        if let Some(revision) = parsed.revision.filter(|revision| Some(*revision) >= chip.count("revisions")) {
            return Err(Unknown::new(
                format!("the tables have no revision {revision} of {name}"),
                format!("write `{name}`"),
            ));
        }
        Ok(Target::new(id, parsed, chip.clone(), self.words.clone()))
    }

    pub(super) fn no_such_chip(&self, name: &str) -> Unknown {
        if name.is_empty() {
            return Unknown::new(
                "this target has no name",
                "only cuda and hip devices have one: guard with \"cuda || hip\"",
            );
        }
        let message = format!("the tables have no target `{name}`");
        match vendor_of(name) {
            Some(_) => Unknown::new(message, format!("add it to the spec: `target {name} like=OTHER {{ … }}`")),
            None => Unknown::new(message, "`gpuspec targets` lists them").suggest(name, self.names()),
        }
    }

    /// In the table's order. `*` stands for any text.
    pub fn matching(&self, glob: &str) -> Vec<Target> {
        if !glob.contains('*') {
            return self.get(glob).into_iter().collect();
        }
        let (names, features) = glob.split_at(glob.find(':').unwrap_or(glob.len()));
        let matches = self.names().filter(|name| glob_matches(names, name));
        matches.filter_map(|name| self.get(&format!("{name}{features}")).ok()).collect()
    }
}
