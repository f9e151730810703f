//! The kdl crate's nodes to ours.

use std::ops::Range;
use std::sync::Arc;

use kdl::{KdlDocument, KdlEntry, KdlNode, KdlValue};
use miette::SourceSpan;

use super::{Entry, Literal, Node, Problem, Property, SourceFile, Span};

/// `text` is the file's as the scanner left it, with each byte in its place.
pub(super) fn node(file: &Arc<SourceFile>, text: &str, place: Range<usize>) -> Result<Node, Problem> {
    let converter = Converter { file, offset: place.start };
    match KdlNode::parse(text[place].trim_end()) {
        Ok(node) => Ok(converter.node(&node)),
        // What follows the first error is mostly its echo.
        Err(error) => Err(match error.diagnostics.into_iter().next() {
            Some(first) => Problem::at(
                &converter.span(range(first.span)),
                format!("this is not valid KDL: {}", first.message.as_deref().unwrap_or("unexpected text")),
            )
            .help(first.help.unwrap_or_else(|| "a spec is written in KDL 2: see https://kdl.dev".into())),
            None => Problem::new(format!("{} is not valid KDL", file.location)),
        }),
    }
}

fn range(span: SourceSpan) -> Range<usize> {
    span.offset()..span.offset() + span.len()
}

struct Converter<'a> {
    file: &'a Arc<SourceFile>,
    /// Where the parsed text starts in the file.
    offset: usize,
}

impl Converter<'_> {
    fn span(&self, range: Range<usize>) -> Span {
        let text = &self.file.text;
        Span {
            file: self.file.clone(),
            range: text.floor_char_boundary(self.offset + range.start)
                ..text.ceil_char_boundary(self.offset + range.end),
        }
    }

    fn nodes(&self, document: &KdlDocument) -> Vec<Node> {
        document.nodes().iter().map(|node| self.node(node)).collect()
    }

    fn node(&self, node: &KdlNode) -> Node {
        let name = range(node.name().span());
        let end = node.entries().last().map_or(name.end, |entry| range(entry.span()).end);
        let (mut args, mut props) = (Vec::new(), Vec::new());
        for entry in node.entries() {
            let value = self.entry(entry);
            match entry.name() {
                Some(name) => {
                    props.push(Property { name: name.value().into(), name_span: self.span(range(name.span())), value });
                }
                None => args.push(value),
            }
        }
        let block = node.children().map(|children| self.nodes(children));
        Node { name: node.name().value().into(), span: self.span(name.start..end), args, props, block }
    }

    fn entry(&self, entry: &KdlEntry) -> Entry {
        let whole = range(entry.span());
        let length = entry.format().map_or(whole.len(), |format| format.value_repr.len());
        let value = match entry.value() {
            KdlValue::String(text) => Literal::Text(text.clone()),
            KdlValue::Integer(value) => Literal::Integer(*value),
            KdlValue::Float(value) => Literal::Float(*value),
            KdlValue::Bool(value) => Literal::Bool(*value),
            KdlValue::Null => Literal::Null,
        };
        let annotation = entry.ty().map(|name| (name.value().to_owned(), self.span(range(name.span()))));
        Entry { value, span: self.span(whole.end - length..whole.end), annotation }
    }
}
