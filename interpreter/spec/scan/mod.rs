//! A pass over the text before the kdl crate sees it.
//!
//! That parser recurses for each `*` and `/` in a comment and for each error, and takes exponential time on nested
//! `/-`. Its errors name no fix. So it is given only well-formed text, with the comments blanked out.

mod bare;
mod lex;
mod nodes;
mod quoted;

pub(super) use nodes::{DAMAGED, scan};
