//! A spec as a tree. Each node has been checked against the grammar, so its required arguments are there.

use std::ops::Range;

use super::{Keyword, Span};

#[derive(Clone, Debug)]
pub(crate) struct Node {
    pub name: String,
    /// From the name to the last entry: the children are left out.
    pub span: Span,
    pub args: Vec<Entry>,
    pub props: Vec<Property>,
    /// `None` with no block, so that `if x` and `if x {}` differ.
    pub block: Option<Vec<Node>>,
}

impl Node {
    /// It means nothing for a row of `cases` or a line of a `target`, whose names are the spec's own.
    pub fn keyword(&self) -> Option<Keyword> {
        Keyword::named(&self.name)
    }

    pub fn prop(&self, name: &str) -> Option<&Entry> {
        self.props.iter().find(|prop| prop.name == name).map(|prop| &prop.value)
    }

    pub fn holds_checks(&self) -> bool {
        self.children().iter().any(|child| child.name == "check" || child.holds_checks())
    }

    /// The fields of a `struct` are left out, since one may have a keyword's name.
    pub fn children(&self) -> &[Node] {
        if self.name == "struct" { &[] } else { self.fields() }
    }

    /// All that its block holds.
    pub fn fields(&self) -> &[Node] {
        self.block.as_deref().unwrap_or_default()
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Property {
    pub name: String,
    pub name_span: Span,
    pub value: Entry,
}

#[derive(Clone, Debug)]
pub(crate) struct Entry {
    pub value: Literal,
    /// The value as written, with its quotes.
    pub span: Span,
    /// The `u32` of `(u32)n`.
    pub annotation: Option<(String, Span)>,
}

#[derive(Clone, Debug)]
pub(crate) enum Literal {
    Bool(bool),
    Integer(i128),
    Float(f64),
    Text(String),
    /// The grammar allows it only as an argument of a kernel.
    Null,
}

impl Entry {
    /// The string, or a number or boolean as it was written.
    pub fn text(&self) -> &str {
        match &self.value {
            Literal::Text(text) => text,
            _ => self.span.text(),
        }
    }

    /// Where a range of [`text`](Self::text) stands in the file; the whole entry, where escapes hide that.
    pub fn span_of(&self, range: Range<usize>) -> Span {
        match self.span.text().find(self.text()) {
            Some(at) => {
                let start = self.span.range.start + at;
                Span { file: self.span.file.clone(), range: start + range.start..start + range.end }
            }
            None => self.span.clone(),
        }
    }
}
