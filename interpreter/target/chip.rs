//! One row of the table.

use std::collections::{BTreeMap, BTreeSet};

use super::Fact;
use crate::spec::Span;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Sort {
    Bool,
    Count,
    Text,
    OneOf(&'static [&'static str]),
}

pub(super) const FIELDS: [(&str, Sort); 16] = [
    ("vendor", Sort::OneOf(&["amd", "nvidia"])),
    ("family", Sort::Text),
    ("products", Sort::Text),
    ("integrated", Sort::Bool),
    ("revisions", Sort::Count),
    ("default_wave", Sort::Count),
    ("max_block", Sort::Count),
    ("default_shared", Sort::Count),
    ("max_shared", Sort::Count),
    ("wait_counters", Sort::OneOf(&["combined", "split"])),
    ("max_vmcnt", Sort::Count),
    ("max_lgkmcnt", Sort::Count),
    ("fp4_instruction", Sort::Text),
    ("min_ptx", Sort::Text),
    ("first_cuda", Sort::Text),
    ("dropped_in_cuda", Sort::Text),
];

pub(super) const TIMINGS: [(&str, Sort); 3] =
    [("wait_count", Sort::Count), ("wait_queue", Sort::Text), ("latency", Sort::Count)];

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
    /// It lacks each word of the table that is neither here nor in `undecided`.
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
