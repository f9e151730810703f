//! Follows the nodes of a file, and takes out those that are commented out or malformed.

use std::ops::Range;
use std::sync::Arc;

use super::lex::{Lexer, ScanError, Token, TokenKind};
use crate::spec::{Problem, SourceFile, Span};

const MAX_DEPTH: usize = 64;
/// Scanning stops after this many errors, since the file is probably not a spec.
const MAX_ERRORS: usize = 1000;

/// A malformed node is replaced by a node of this name, so that the nodes around it can still be checked.
pub(in crate::spec) const DAMAGED: &str = "$";

pub(in crate::spec) struct Scanned {
    /// Well-formed KDL. Removed text is replaced by spaces, so byte offsets still match the original file.
    pub text: String,
    /// Where each node of the top level stands.
    pub nodes: Vec<Range<usize>>,
    pub problems: Vec<Problem>,
}

/// Returns `Err` if an error, such as an unclosed block, makes the rest of the file unreadable. Errors that the scanner
/// can recover from are in [`Scanned::problems`].
pub(in crate::spec) fn scan(file: &Arc<SourceFile>) -> Result<Scanned, Vec<Problem>> {
    let next = Token { kind: TokenKind::Newline, range: 0..0, error: None };
    let mut scanner = Scanner {
        text: &file.text,
        lexer: Lexer::new(&file.text),
        next,
        last_end: 0,
        top_level: Vec::new(),
        errors: Vec::new(),
    };
    let fatal = scanner.nodes(0).err();
    let readable = fatal.is_none();
    let problem = |error: ScanError| {
        Problem::at(&Span { file: file.clone(), range: error.range }, error.message).help(error.help)
    };
    let problems = scanner.errors.into_iter().chain(fatal).map(problem).collect();
    match String::from_utf8(scanner.lexer.kept) {
        Ok(text) if readable => Ok(Scanned { text, nodes: scanner.top_level, problems }),
        _ => Err(problems),
    }
}

struct Scanner<'a> {
    text: &'a str,
    lexer: Lexer<'a>,
    next: Token,
    last_end: usize,
    top_level: Vec<Range<usize>>,
    errors: Vec<ScanError>,
}

impl Scanner<'_> {
    fn advance(&mut self) -> Result<Token, ScanError> {
        self.last_end = self.next.range.end;
        Ok(std::mem::replace(&mut self.next, self.lexer.token()?))
    }

    fn report(&mut self, error: ScanError) -> Result<(), ScanError> {
        if self.errors.len() == MAX_ERRORS {
            let message = format!("the file was read no further, after {MAX_ERRORS} errors");
            return Err(ScanError::new(error.range, message, "make sure that it is a spec"));
        }
        self.errors.push(error);
        Ok(())
    }

    fn at_node_end(&self) -> bool {
        matches!(self.next.kind, TokenKind::Newline | TokenKind::Semicolon | TokenKind::Close | TokenKind::End)
    }

    /// Reads up to the `}` of the block, or the end of the file.
    fn nodes(&mut self, depth: usize) -> Result<(), ScanError> {
        loop {
            match self.next.kind {
                TokenKind::End => return Ok(()),
                TokenKind::Close if depth > 0 => return Ok(()),
                TokenKind::Close => {
                    let help = "remove it, or add the `{` that it belongs to";
                    return Err(ScanError::new(self.next.range.clone(), "this `}` closes no block", help));
                }
                TokenKind::Newline => drop(self.advance()?),
                TokenKind::Semicolon => {
                    let spare = self.advance()?.range;
                    self.lexer.blank(spare);
                }
                TokenKind::Slashdash => {
                    let start = self.slashdash()?;
                    self.node(depth)?;
                    self.lexer.blank(start..self.last_end);
                }
                _ => {
                    let start = self.next.range.start;
                    self.node(depth)?;
                    self.top_level.extend((depth == 0).then_some(start..self.last_end));
                }
            }
        }
    }

    /// Takes a `/-` and the line breaks after it, and gives its start.
    fn slashdash(&mut self) -> Result<usize, ScanError> {
        let range = self.advance()?.range;
        while self.next.kind == TokenKind::Newline {
            self.advance()?;
        }
        if self.at_node_end() || self.next.kind == TokenKind::Slashdash {
            return Err(ScanError::new(range, "this `/-` has nothing to comment out", "remove it"));
        }
        Ok(range.start)
    }

    fn block(&mut self, depth: usize) -> Result<(), ScanError> {
        let open = self.advance()?.range;
        if depth == MAX_DEPTH {
            let message = format!("this block is past the limit of {MAX_DEPTH} levels of nesting");
            return Err(ScanError::new(
                open,
                message,
                "see that each block is closed, and move inner steps into `steps`",
            ));
        }
        self.nodes(depth + 1)?;
        if self.advance()?.kind != TokenKind::Close {
            return Err(ScanError::new(
                open,
                "a block is not closed",
                "add the `}` of this block, or of one inside it",
            ));
        }
        Ok(())
    }

    fn node(&mut self, depth: usize) -> Result<(), ScanError> {
        let start = self.next.range.start;
        let mut error = self.name()?;
        let mut has_block = false;
        while !self.at_node_end() {
            let removed = if self.next.kind == TokenKind::Slashdash { Some(self.slashdash()?) } else { None };
            let here = self.next.range.clone();
            if has_block && (removed.is_none() || self.next.kind != TokenKind::Open) {
                error = error.or_else(|| Some(self.after_block(here.clone())));
            }
            if self.next.kind == TokenKind::Open {
                self.block(depth)?;
                has_block |= removed.is_none();
            } else {
                if removed.is_none() && here.start == self.last_end && self.next.kind != TokenKind::Equals {
                    error = error.or_else(|| Some(self.touching(here)));
                }
                error = error.or(self.entry()?);
            }
            if let Some(from) = removed {
                self.lexer.blank(from..self.last_end);
            }
        }
        if let Some(error) = error {
            self.lexer.blank(start..self.last_end);
            self.lexer.kept[start..start + DAMAGED.len()].copy_from_slice(DAMAGED.as_bytes());
            self.report(error)?;
        }
        if self.next.kind == TokenKind::Semicolon {
            self.advance()?;
        }
        Ok(())
    }

    fn name(&mut self) -> Result<Option<ScanError>, ScanError> {
        let range = self.next.range.clone();
        let (message, help) = match self.next.kind {
            TokenKind::Text if self.next.error.is_none() && self.is_reserved_name() => {
                ("this is no node's name", "remove it")
            }
            TokenKind::Text => {
                let error = self.advance()?.error;
                if error.is_some() || self.next.kind != TokenKind::Equals {
                    return Ok(error);
                }
                let help = "end the line before with `\\` to continue it; a value is named by `let NAME VALUE`";
                ("a line cannot start with a property", help)
            }
            TokenKind::Open => ("this block belongs to no node", "move the `{` to the end of the line before"),
            TokenKind::Annotation => MISPLACED_TYPE,
            _ => (
                "a line must start with a name",
                "end the line before with `\\` to continue it, or start with `values`",
            ),
        };
        Ok(Some(ScanError::new(range, message, help)))
    }

    fn is_reserved_name(&self) -> bool {
        let name = &self.text[self.next.range.clone()];
        name == DAMAGED
            || name.contains('"') && kdl::KdlIdentifier::parse(name).is_ok_and(|name| name.value() == DAMAGED)
    }

    /// Takes an argument or a property, and gives its first fault.
    fn entry(&mut self) -> Result<Option<ScanError>, ScanError> {
        let is_name = self.next.kind == TokenKind::Text;
        let error = self.value()?;
        if !is_name || self.next.kind != TokenKind::Equals {
            return Ok(error);
        }
        let equals = self.advance()?.range;
        if self.at_node_end() || matches!(self.next.kind, TokenKind::Open | TokenKind::Slashdash) {
            let help = "give one on the same line; a path with `{name}` in it needs quotes";
            return Ok(error.or(Some(ScanError::new(equals, "this `=` has no value", help))));
        }
        Ok(error.or(self.value()?))
    }

    fn value(&mut self) -> Result<Option<ScanError>, ScanError> {
        let token = self.advance()?;
        Ok(match token.kind {
            TokenKind::Annotation if matches!(self.next.kind, TokenKind::Text | TokenKind::Number) => {
                self.advance()?.error
            }
            TokenKind::Annotation => {
                Some(ScanError::new(token.range, "this type has no value", "write `(u32)n`; a formula needs quotes"))
            }
            TokenKind::Equals => {
                let help = "a comparison needs quotes, as in \"n == 4\"; a property is written `name=value`";
                Some(ScanError::new(token.range, "this `=` follows no property's name", help))
            }
            _ => token.error,
        })
    }

    fn after_block(&self, range: Range<usize>) -> ScanError {
        match &self.text[range.clone()] {
            word @ ("else" | "else-if") => {
                ScanError::new(range, format!("`{word}` needs a line of its own"), "break the line after the `}`")
            }
            _ => {
                let help = "put arguments and properties before the `{`, and the next step on a new line";
                ScanError::new(range, "nothing can follow a block on its line", help)
            }
        }
    }

    fn touching(&self, range: Range<usize>) -> ScanError {
        let help = "put a space between two values; inside a string, write 'text' in single quotes, or use #\"…\"#";
        ScanError::new(
            range.start..self.text.ceil_char_boundary(range.start + 1),
            "this touches the value before it",
            help,
        )
    }
}

const MISPLACED_TYPE: (&str, &str) =
    ("a type annotation stands only on an argument of `launch`", "end the line before with `\\` to continue it");
