//! What a spec can ask of a target and of its instructions.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::chip::{CAPABILITIES, Chip, FIELDS, Facts, TIMINGS};
use super::define::is_field;
use super::id::{FEATURES, Id};
use super::{Fact, Unknown};

/// The fields that come from a target's name and not from the tables.
pub(super) const NAME_FIELDS: [&str; 6] = ["name", "revision", "xnack", "sramecc", "features", "llvm_features"];

/// A chip, with the features that its name sets.
#[derive(Clone, Debug)]
pub(crate) struct Target {
    id: String,
    parsed: Id,
    pub(super) chip: Arc<Chip>,
    words: Arc<BTreeSet<String>>,
}

impl Target {
    pub(super) fn new(id: &str, parsed: Id, chip: Arc<Chip>, words: Arc<BTreeSet<String>>) -> Target {
        Target { id: id.into(), parsed, chip, words }
    }

    /// The name as it was given, with its features.
    pub fn id(&self) -> &str {
        &self.id
    }

    pub fn field(&self, field: &str) -> Result<Fact, Unknown> {
        let settings = self.parsed.features.iter().map(|(name, on)| (name, if *on { '+' } else { '-' }));
        match field {
            "name" => Ok(Fact::Text(self.chip.name.clone())),
            "features" => {
                Ok(Fact::Text(settings.map(|(name, sign)| format!("{name}{sign}")).collect::<Vec<_>>().join(":")))
            }
            "llvm_features" => {
                Ok(Fact::Text(settings.rev().map(|(name, sign)| format!("{sign}{name}")).collect::<Vec<_>>().join(",")))
            }
            "revision" => self.parsed.revision.map(|revision| Fact::Integer(revision.into())).ok_or_else(|| {
                Unknown::new(format!("the name `{}` has no revision", self.id), "one is written as in `gfx1250rev0`")
            }),
            _ if FEATURES.contains(&field) => Ok(Fact::Bool(self.parsed.is_on(field))),
            _ if is_field(field) => self.chip.facts.get(field).cloned().ok_or_else(|| {
                let help = format!("ask `.has('{field}')` first, or {}", state(&self.chip, &format!("{field} VALUE")));
                Unknown::new(format!("the tables have no `{field}` for {}", self.chip.name), help)
            }),
            _ if self.words.contains(field) => {
                Err(Unknown::new(format!("`{field}` is no field"), format!("write `.has('{field}')`")))
            }
            _ => {
                let known: Vec<&str> = NAME_FIELDS.into_iter().chain(FIELDS.map(|(field, _)| field)).collect();
                let help = format!("the fields are {}", known.join(", "));
                Err(Unknown::new(format!("a target has no field `{field}`"), help).suggest(field, known))
            }
        }
    }

    /// Whether the chip supports a capability or an instruction; or, for a field, whether its value is known.
    pub fn has(&self, word: &str) -> Result<bool, Unknown> {
        if is_field(word) {
            return Ok(self.chip.facts.contains_key(word));
        }
        if !self.words.contains(word) {
            let help = format!("`gpuspec targets {}` shows its words; a `target` node adds others", self.chip.name);
            let known = self.words.iter().map(String::as_str).chain(FIELDS.map(|(field, _)| field));
            return Err(Unknown::new(format!("no target knows `{word}`"), help).suggest(word, known));
        }
        self.chip.has(word).ok_or_else(|| undecided(&self.chip, word))
    }

    pub fn instruction(&self, name: &str) -> Result<Instruction, Unknown> {
        if is_field(name) || CAPABILITIES.contains(&name) {
            return Err(Unknown::new(format!("`{name}` is no instruction"), format!("write `.has('{name}')`")));
        }
        if !self.has(name)? {
            let message = format!("{} has no instruction `{name}`", self.chip.name);
            return Err(Unknown::new(message, format!("ask `.has('{name}')` first")));
        }
        Ok(Instruction { name: name.into(), chip: self.chip.clone() })
    }
}

/// How a spec can supply what the tables lack.
fn state(chip: &Chip, line: &str) -> String {
    match chip.defined {
        Some(_) => format!("add `{line}` to its `target` node"),
        None => format!("state it: `target {0} like={0} {{ {line}; }}`", chip.name),
    }
}

pub(super) fn undecided(chip: &Chip, word: &str) -> Unknown {
    Unknown::new(format!("it is not known whether {} has `{word}`", chip.name), state(chip, &format!("has {word}")))
}

/// An instruction that a chip has.
#[derive(Clone, Debug)]
pub(crate) struct Instruction {
    name: String,
    chip: Arc<Chip>,
}

impl Instruction {
    pub fn field(&self, field: &str) -> Result<Fact, Unknown> {
        let (name, known) = (&self.name, TIMINGS.map(|(field, _)| field));
        if field == "name" {
            return Ok(Fact::Text(name.clone()));
        }
        if !known.contains(&field) {
            let help = format!("the fields are name, {}", known.join(", "));
            return Err(Unknown::new(format!("an instruction has no field `{field}`"), help).suggest(field, known));
        }
        self.chip.timings.get(name).and_then(|timings: &Facts| timings.get(field)).cloned().ok_or_else(|| {
            let message = format!("the tables have no `{field}` for {name} on {}", self.chip.name);
            Unknown::new(message, state(&self.chip, &format!("instruction {name} {field}=VALUE")))
        })
    }
}
