//! Text to an expression, with C's precedence.

mod brackets;
mod lex;
mod number;
#[cfg(test)]
mod tests;

use std::ops::Range;

use gpuspec_backends::formula::Op;

use super::tree::{Expr, ExprKind, SyntaxError};
use lex::{Lexer, Token, Word};

/// No tree is higher than this, so that it is safe to walk one by recursion.
const MAX_HEIGHT: usize = 256;
/// How far brackets and right operands may nest, which bounds the parser's own recursion.
const MAX_NESTING: usize = 128;

/// From the loosest to the tightest. `None` stands for `||` and `&&`, which have no `Op`.
const LEVELS: [&[(&str, Option<Op>)]; 10] = [
    &[("||", None)],
    &[("&&", None)],
    &[("|", Some(Op::BitOr))],
    &[("^", Some(Op::BitXor))],
    &[("&", Some(Op::BitAnd))],
    &[("==", Some(Op::Eq)), ("!=", Some(Op::Ne))],
    &[("<", Some(Op::Lt)), ("<=", Some(Op::Le)), (">", Some(Op::Gt)), (">=", Some(Op::Ge))],
    &[("<<", Some(Op::Shl)), (">>", Some(Op::Shr))],
    &[("+", Some(Op::Add)), ("-", Some(Op::Sub))],
    &[("*", Some(Op::Mul)), ("/", Some(Op::Div)), ("%", Some(Op::Rem))],
];

type Parsed<T> = Result<T, SyntaxError>;

pub(crate) fn parse(text: &str) -> Parsed<Expr> {
    let mut parser = Parser::new(text)?;
    let tree = parser.expression()?;
    parser.finish()?;
    Ok(tree.expr)
}

/// One or more expressions with commas between them, as in `grid="4, 2"`.
pub(crate) fn parse_list(text: &str) -> Parsed<Vec<Expr>> {
    let mut parser = Parser::new(text)?;
    let first = parser.expression()?;
    let (list, _) = parser.rest_of_list(first)?;
    parser.finish()?;
    Ok(list)
}

fn refuse<T>(range: Range<usize>, message: impl Into<String>, help: impl Into<String>) -> Parsed<T> {
    Err(SyntaxError { message: message.into(), help: help.into(), range })
}

struct Tree {
    expr: Expr,
    height: usize,
}

struct Parser<'a> {
    text: &'a str,
    lexer: Lexer<'a>,
    next: Token,
    /// Where the last token taken stands.
    last: Range<usize>,
    nesting: usize,
}

impl<'a> Parser<'a> {
    fn new(text: &'a str) -> Parsed<Parser<'a>> {
        let mut lexer = Lexer::new(text);
        let next = lexer.token()?;
        Ok(Parser { text, lexer, next, last: 0..0, nesting: 0 })
    }

    fn advance(&mut self) -> Parsed<Token> {
        let token = std::mem::replace(&mut self.next, self.lexer.token()?);
        self.last = token.range.clone();
        Ok(token)
    }

    fn ahead(&self) -> &'a str {
        &self.text[self.next.range.clone()]
    }

    fn take(&mut self, sign: &str) -> Parsed<bool> {
        let found = self.ahead() == sign;
        if found {
            self.advance()?;
        }
        Ok(found)
    }

    fn close(&mut self, sign: &str, opened: Range<usize>) -> Parsed<()> {
        match self.take(sign)? {
            true => Ok(()),
            false if self.next.word == Word::End => {
                let message = format!("this `{}` has no `{sign}`", &self.text[opened.clone()]);
                refuse(opened, message, format!("add the `{sign}`"))
            }
            false => self.stray(&format!("an operator or `{sign}`")),
        }
    }

    fn finish(&self) -> Parsed<()> {
        if self.next.word == Word::End { Ok(()) } else { self.stray("an operator") }
    }

    /// Refuses the next token, which follows a whole value and cannot continue it.
    fn stray<T>(&self, wanted: &str) -> Parsed<T> {
        let (found, before) = (self.ahead(), &self.text[self.last.clone()]);
        let help = match (before, found) {
            (_, "and") => "write `&&`",
            (_, "or") => "write `||`",
            (_, "xor") => "write `^`",
            (_, "mod") => "write `%`",
            ("not", _) => "write `!` for `not`",
            ("if", _) | (_, "if" | "else") => "a choice is written `condition ? a : b`",
            (_, ")" | "]") => "the brackets do not match",
            (_, ",") => "one value stands here; a decimal point is `.`, and digits are grouped with `_`",
            (_, ":") if before.starts_with("gfx") => "a target's feature ends in `+` or `-`, as in `gfx90a:xnack+`",
            (_, ":") => "a part of a buffer is written `x[4..8]`, and a choice `condition ? a : b`",
            (_, "..") => "a range stands in `x[a..b]` or in `sum(k in a..b, …)`",
            _ if self.next.word == Word::Name && before.starts_with(|c: char| c.is_ascii_digit()) => {
                "write `*` to multiply; the units are KiB, MiB, GiB, TiB, KB, MB, GB and TB"
            }
            (")", _) | (_, "(") => "write `*` to multiply; a conversion is written `f32(x)`",
            _ => "put an operator between the two values; text stands in single quotes, as in 'two words'",
        };
        refuse(self.next.range.clone(), format!("expected {wanted}, found `{found}`"), help)
    }

    fn tree(&self, kind: ExprKind, start: usize, below: usize) -> Parsed<Tree> {
        if below >= MAX_HEIGHT {
            let message = format!("this expression is more than {MAX_HEIGHT} operations deep");
            return refuse(self.last.clone(), message, "use `sum(k in a..b, …)`, or group its terms in brackets");
        }
        Ok(Tree { expr: Expr { kind, range: start..self.last.end }, height: below + 1 })
    }

    fn nested(&mut self, inner: impl FnOnce(&mut Self) -> Parsed<Tree>) -> Parsed<Tree> {
        if self.nesting == MAX_NESTING {
            let message = format!("this expression nests more than {MAX_NESTING} levels deep");
            return refuse(self.last.clone(), message, "name its parts with `let`");
        }
        self.nesting += 1;
        let tree = inner(self);
        self.nesting -= 1;
        tree
    }

    fn expression(&mut self) -> Parsed<Tree> {
        let start = self.next.range.start;
        let condition = self.binary(0)?;
        if !self.take("?")? {
            return Ok(condition);
        }
        let question = self.last.clone();
        let then = self.nested(Self::expression)?;
        self.close(":", question)?;
        let otherwise = self.nested(Self::expression)?;
        let below = condition.height.max(then.height).max(otherwise.height);
        self.tree(ExprKind::Conditional(Box::new([condition.expr, then.expr, otherwise.expr])), start, below)
    }

    fn operator(&self) -> Option<(usize, &'static str, Option<Op>)> {
        LEVELS.iter().enumerate().find_map(|(level, operators)| {
            operators.iter().find(|(sign, _)| *sign == self.ahead()).map(|&(sign, op)| (level, sign, op))
        })
    }

    fn binary(&mut self, loosest: usize) -> Parsed<Tree> {
        let start = self.next.range.start;
        let mut left = self.unary()?;
        let mut previous = None;
        while let Some((level, sign, op)) = self.operator().filter(|(level, ..)| *level >= loosest) {
            let before = self.last.clone();
            let at = self.advance()?.range;
            if previous == Some(level) && matches!(op, Some(Op::Eq | Op::Ne | Op::Lt | Op::Le | Op::Gt | Op::Ge)) {
                return refuse(at, "comparisons cannot be chained", "join them with `&&`, as in `0 <= x && x <= 1`");
            }
            if sign == "^" {
                self.refuse_power(before.start == start, before, at)?;
            }
            let right = self.nested(|parser| parser.binary(level + 1))?;
            let below = left.height.max(right.height);
            let operands = Box::new([left.expr, right.expr]);
            let kind = match op {
                Some(op) => ExprKind::Binary(op, operands),
                None if sign == "&&" => ExprKind::And(operands),
                None => ExprKind::Or(operands),
            };
            left = self.tree(kind, start, below)?;
            previous = Some(level);
        }
        Ok(left)
    }

    /// Refuses a `^` that reads as a power. `alone` says that the token before it is its whole left operand.
    fn refuse_power(&self, alone: bool, before: Range<usize>, caret: Range<usize>) -> Parsed<()> {
        let is_decimal = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
        let (base, exponent) = (&self.text[before.clone()], self.ahead());
        let (usual_base, touches) = (matches!(base, "2" | "10"), before.end == caret.start);
        if !(usual_base && (alone || touches) || is_decimal(base) && is_decimal(exponent) && (usual_base || touches)) {
            return Ok(());
        }
        let exponent = if is_decimal(exponent) || self.next.word == Word::Name { exponent } else { "n" };
        let shift = if base == "2" { format!("`1 << {exponent}` or ") } else { String::new() };
        let help = format!("write {shift}`pow({base}, {exponent})`; for exclusive or, write the number in hexadecimal");
        refuse(caret, "`^` is exclusive or, not a power", help)
    }

    fn unary(&mut self) -> Parsed<Tree> {
        let op = match self.ahead() {
            "-" => Some(Op::Neg),
            "!" => Some(Op::Not),
            "~" => Some(Op::BitNot),
            "+" => None,
            _ => return self.postfix(),
        };
        let start = self.advance()?.range.start;
        let operand = self.nested(Self::unary)?;
        match op {
            Some(op) => self.tree(ExprKind::Unary(op, Box::new(operand.expr)), start, operand.height),
            None => Ok(operand),
        }
    }

    fn postfix(&mut self) -> Parsed<Tree> {
        let start = self.next.range.start;
        let mut tree = self.primary()?;
        loop {
            let height = tree.height;
            let (kind, below) = match self.ahead() {
                "(" => self.call(tree.expr)?,
                "[" => self.index(tree.expr)?,
                "." => {
                    let dot = self.advance()?.range;
                    if self.next.word != Word::Name {
                        return refuse(dot, "a name must follow this `.`", "a field is written `device.name`");
                    }
                    let name = self.advance()?.range;
                    (ExprKind::Field(Box::new(tree.expr), self.text[name].to_owned()), 0)
                }
                _ => return Ok(tree),
            };
            tree = self.tree(kind, start, below.max(height))?;
        }
    }

    fn primary(&mut self) -> Parsed<Tree> {
        let kind = match (&self.next.word, self.ahead()) {
            (Word::Integer(value), _) => ExprKind::Integer(*value),
            (Word::Float(value), _) => ExprKind::Float(*value),
            (Word::Text, quoted) => ExprKind::Text(quoted[1..quoted.len() - 1].to_owned()),
            (Word::Name, name) => ExprKind::Name(name.to_owned()),
            (Word::Sign, "(") => {
                let opened = self.advance()?.range;
                let mut inner = self.nested(Self::expression)?;
                self.close(")", opened.clone())?;
                inner.expr.range = opened.start..self.last.end;
                return Ok(inner);
            }
            (Word::Sign, sign) => {
                let message = format!("expected a value, found `{sign}`");
                return refuse(self.next.range.clone(), message, "a value is a number, a name or 'text'");
            }
            (Word::End, _) if self.last.is_empty() => {
                return refuse(0..self.text.len(), "this expression is empty", "empty text is written \"''\"");
            }
            (Word::End, _) => {
                let message = format!("a value must follow this `{}`", &self.text[self.last.clone()]);
                let help = match &self.text[self.last.clone()] {
                    "%" => crate::spec::PER_CENT_HELP,
                    _ => "add the value, or remove the sign",
                };
                return refuse(self.last.clone(), message, help);
            }
        };
        let start = self.advance()?.range.start;
        self.tree(kind, start, 0)
    }

    fn rest_of_list(&mut self, first: Tree) -> Parsed<(Vec<Expr>, usize)> {
        let (mut list, mut height) = (vec![first.expr], first.height);
        while self.take(",")? {
            let item = self.nested(Self::expression)?;
            height = height.max(item.height);
            list.push(item.expr);
        }
        Ok((list, height))
    }
}
