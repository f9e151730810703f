//! KDL text to a tree with spans, whose nodes have the shape that the language allows.

mod array;
mod convert;
pub(crate) mod files;
mod grammar;
mod keyword;
pub(crate) mod library;
mod lines;
mod load;
mod npy;
mod problem;
mod render;
mod scan;
mod source;
#[cfg(test)]
mod tests;
mod tree;
mod trial;
mod words;

pub(crate) use array::Array;
pub(crate) use keyword::Keyword;
pub(crate) use lines::Lines;
pub(crate) use load::{load, parse};
pub(crate) use npy::write_npy;
pub(crate) use problem::{Problem, Severity, nearest};
pub(crate) use render::render;
pub(crate) use source::{EMBEDDED, Location, SourceFile, Span};
pub(crate) use tree::{Entry, Literal, Node, Property};
pub(crate) use trial::{Axis, Row, SpecFile, Trial};
pub(crate) use words::{PER_CENT_HELP, UNITS, continues_name, is_name};
