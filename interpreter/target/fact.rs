//! An answer about a chip, or why there is none.

use std::fmt;

use crate::spec::nearest;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Fact {
    Bool(bool),
    Integer(i128),
    Text(String),
}

impl fmt::Display for Fact {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Fact::Bool(value) => value.fmt(f),
            Fact::Integer(value) => value.fmt(f),
            Fact::Text(text) => text.fmt(f),
        }
    }
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{message}")]
pub(crate) struct Unknown {
    pub message: String,
    pub help: String,
}

impl Unknown {
    pub(super) fn new(message: impl Into<String>, help: impl Into<String>) -> Unknown {
        Unknown { message: message.into(), help: help.into() }
    }

    pub(super) fn suggest<'a>(self, word: &str, known: impl IntoIterator<Item = &'a str>) -> Unknown {
        match nearest(word, known) {
            Some(near) => Unknown { help: format!("did you mean `{near}`?"), ..self },
            None => self,
        }
    }
}
