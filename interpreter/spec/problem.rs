//! What is wrong with a spec: a place, a description and a fix.

use std::sync::Arc;

use super::Span;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Severity {
    Error,
    Warning,
}

#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub(crate) struct Problem {
    pub severity: Severity,
    pub message: String,
    /// Absent only where there is no text to point at, as for a file that cannot be read.
    pub span: Option<Span>,
    pub help: Option<String>,
    /// The `repeat`s and `do`s through which its place was reached.
    pub notes: Box<[String]>,
}

impl Problem {
    pub fn at(span: &Span, message: impl Into<String>) -> Problem {
        Problem { span: Some(span.clone()), ..Problem::new(message) }
    }

    pub fn new(message: impl Into<String>) -> Problem {
        Problem { severity: Severity::Error, message: message.into(), span: None, help: None, notes: Box::default() }
    }

    pub fn help(self, help: impl Into<String>) -> Problem {
        Problem { help: Some(help.into()), ..self }
    }

    pub fn warning(self) -> Problem {
        Problem { severity: Severity::Warning, ..self }
    }

    pub fn has_place_of(&self, other: &Problem) -> bool {
        let place = |problem: &Problem| problem.span.as_ref().map(|span| (Arc::as_ptr(&span.file), span.range.clone()));
        place(self) == place(other)
    }

    /// If `word` looks like a misspelling of a known word, replaces the help with a suggestion of that word.
    pub fn suggest<'a>(self, word: &str, known: impl IntoIterator<Item = &'a str>) -> Problem {
        match nearest(word, known) {
            Some(near) => self.help(format!("did you mean `{near}`?")),
            None => self,
        }
    }
}

/// The known word that is closest to `word`, if it is close enough to have been meant.
pub(crate) fn nearest<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word: String = word.to_lowercase().chars().take(64).collect();
    known
        .into_iter()
        .map(|candidate| (strsim::osa_distance(&word, &candidate.to_lowercase()), candidate))
        .filter(|(distance, _)| *distance <= word.chars().count().div_ceil(3))
        .min()
        .map(|(_, candidate)| candidate)
}
