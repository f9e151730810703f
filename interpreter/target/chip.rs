//! One row of the table.

use std::collections::{BTreeMap, BTreeSet};

use super::Fact;
use crate::spec::Span;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum FieldType {
    Bool,
    Count,
    Text,
    OneOf(&'static [&'static str]),
}

pub(super) const FIELDS: [(&str, FieldType); 16] = [
    ("vendor", FieldType::OneOf(&["amd", "nvidia"])),
    ("family", FieldType::Text),
    ("products", FieldType::Text),
    ("integrated", FieldType::Bool),
    ("revisions", FieldType::Count),
    ("default_wave", FieldType::Count),
    ("max_block", FieldType::Count),
    ("default_shared", FieldType::Count),
    ("max_shared", FieldType::Count),
    ("wait_counters", FieldType::OneOf(&["combined", "split"])),
    ("max_vmcnt", FieldType::Count),
    ("max_lgkmcnt", FieldType::Count),
    ("fp4_instruction", FieldType::Text),
    ("min_ptx", FieldType::Text),
    ("first_cuda", FieldType::Text),
    ("dropped_in_cuda", FieldType::Text),
];

pub(super) const TIMINGS: [(&str, FieldType); 3] =
    [("wait_count", FieldType::Count), ("wait_queue", FieldType::Text), ("latency", FieldType::Count)];

/// The built-in words that name no instruction.
pub(super) const CAPABILITIES: [&str; 19] = [
    "wave32",
    "wave64",
    "xnack",
    "sramecc",
    "mfma",
    "wmma",
    "fp8",
    "fp8_fnuz",
    "fp8_ocp",
    "mfma_fp8",
    "explicit_nc",
    "direct_to_lds",
    "atomic_add",
    "tc_f16",
    "tc_bf16",
    "tc_tf32",
    "tc_fp8",
    "tc_fp4",
    "clusters",
];

pub(super) type Facts = BTreeMap<&'static str, Fact>;

#[derive(Clone, Debug, Default)]
pub(super) struct Chip {
    pub name: String,
    /// Where a spec defined it.
    pub defined: Option<Span>,
    pub facts: Facts,
    /// The capabilities and instructions that the chip has.
    /// It lacks every word that is neither here nor in `undecided`.
    pub words: BTreeSet<String>,
    pub undecided: BTreeSet<String>,
    pub timings: BTreeMap<String, Facts>,
}

impl Chip {
    pub fn has(&self, word: &str) -> Option<bool> {
        (!self.undecided.contains(word)).then(|| self.words.contains(word))
    }

    pub fn text(&self, field: &str) -> Option<&str> {
        match self.facts.get(field)? {
            Fact::Text(text) => Some(text),
            _ => None,
        }
    }

    pub fn count<T: TryFrom<i128>>(&self, field: &str) -> Option<T> {
        match self.facts.get(field)? {
            Fact::Integer(value) => T::try_from(*value).ok(),
            _ => None,
        }
    }

    /// The guard words of its family: `rdna3.5` answers to `rdna`, `rdna3` and `rdna3_5`.
    pub fn family_words(&self) -> Vec<String> {
        let Some(family) = self.text("family") else { return Vec::new() };
        let generation = family.split('.').next().unwrap_or(family);
        let line = generation.trim_end_matches(|c: char| c.is_ascii_digit());
        [line, generation, family].iter().map(|word| word.to_lowercase().replace('.', "_")).collect()
    }
}
