//! File names made of users' names.

use std::collections::HashSet;

const LONGEST: usize = 100;

/// Letters, digits and `_`, with one `-` for each run of anything else. Every system and every shell takes that.
pub(super) fn plain(name: &str) -> String {
    let words = name.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').filter(|word| !word.is_empty());
    let joined = Vec::from_iter(words).join("-");
    // The end of a trial's name says the most.
    let end = joined[joined.len().saturating_sub(LONGEST)..].trim_start_matches('-');
    if end.is_empty() { "unnamed".to_owned() } else { end.to_owned() }
}

/// The plain name, and then the same with `-2`, `-3` and so on.
pub(super) fn variants(name: &str) -> impl Iterator<Item = String> + use<> {
    let name = plain(name);
    [name.clone()].into_iter().chain((2..).map(move |number| format!("{name}-{number}")))
}

/// The names that are taken in one folder, which may not tell capitals apart.
#[derive(Default)]
pub(super) struct Names(HashSet<String>);

impl Names {
    pub fn fresh(&mut self, name: &str) -> String {
        variants(name).find(|name| self.0.insert(name.to_lowercase())).expect("they have no end")
    }
}
