//! From paths to trials: finding spec files, naming their trials, and choosing among them.

mod discover;
mod gather;
pub(crate) mod library;
#[cfg(test)]
mod sample;
mod select;
#[cfg(test)]
mod tests;
mod trials;

use discover::load;
pub(crate) use discover::{Origin, SpecFile, find};
pub(crate) use gather::{Doubt, Suite};
#[cfg(test)]
pub(crate) use sample::Sample;
pub(crate) use select::Selection;
pub(crate) use trials::Trial;
use trials::expand;
