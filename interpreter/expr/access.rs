//! Buffers in an expression: their elements and their parts.

use super::resolve::{Context, Resolved, Resolver, misfit};
use super::tree::{Input, Layout, NumberClass, Scan, Term, Tree, View};
use super::value::Value;
use crate::spec::Problem;
use crate::syntax::Expr;

impl Resolver<'_> {
    pub(super) fn buffer(&mut self, expr: &Expr) -> Resolved<Input> {
        match self.resolve(expr)? {
            Value::Buffer(input) => Ok(input),
            other => Err(misfit(&self.span(expr), "a buffer", &other).into()),
        }
    }

    pub(super) fn read(&self, input: Input, mut indices: Vec<Tree>) -> Tree {
        if matches!(&indices[..], [index] if index.term == Term::Position) {
            indices.clear();
        }
        let view = if matches!(self.context, Context::Device(_)) { View::Got } else { input.view };
        Tree::read(Input { view, ..input }, self.environment.layouts()[input.buffer].elem, indices)
    }

    pub(super) fn index(&mut self, buffer: &Expr, indices: &[Expr], expr: &Expr) -> Resolved {
        let (scan, input) = match self.resolve(buffer)? {
            Value::Scan(scan, input) => (Some(scan), input),
            Value::Buffer(input) => (None, input),
            other => return Err(misfit(&self.span(buffer), "a buffer", &other).into()),
        };
        let Layout { name, shape, .. } = &self.environment.layouts()[input.buffer];
        if indices.len() != 1 && indices.len() != shape.len() {
            return Err(Problem::at(
                &self.span(expr),
                format!("`{name}` has the shape {shape:?}, and here are {} indices", indices.len()),
            )
            .help("give one flat index, or one for each axis")
            .into());
        }
        let indices = indices.iter().map(|index| self.integer(index)).collect::<Resolved<_>>()?;
        Ok(match scan {
            Some(scan) => self.scanned(scan, input, indices),
            None => self.read(input, indices),
        }
        .into())
    }

    pub(super) fn scanned(&self, scan: Scan, input: Input, indices: Vec<Tree>) -> Tree {
        let elem = self.environment.layouts()[input.buffer].elem;
        let class = match scan {
            Scan::Cumsum => NumberClass::of(elem).max(NumberClass::Integer),
            Scan::Sort => NumberClass::of(elem),
            Scan::Argsort => NumberClass::Integer,
        };
        Tree::new(class, Term::Scan(scan, input, elem), indices)
    }

    pub(super) fn part(&mut self, buffer: &Expr, ends: [Option<&Expr>; 2], expr: &Expr) -> Resolved {
        let input = self.buffer(buffer)?;
        let layout = &self.environment.layouts()[input.buffer];
        let mut bounds = [0, layout.elements().into()];
        for (bound, end) in bounds.iter_mut().zip(ends) {
            if let Some(end) = end {
                let tree = self.integer(end)?;
                *bound = self.to_constant(&tree, &self.span(end))?.whole().unwrap_or(-1);
            }
        }
        let [from, to] = bounds;
        let refuse = |message: String, help: &str| Err(Problem::at(&self.span(expr), message).help(help).into());
        if input.view != View::Given {
            refuse("a part is taken of the buffer itself".to_owned(), "write `x[a..b]`")
        } else if from < 0 || from.max(to) > layout.elements().into() {
            refuse(
                format!("{from}..{to} reaches outside `{}`, which has {} elements", layout.name, layout.elements()),
                "a part counts flat elements from 0, and its end is excluded",
            )
        } else if from >= to {
            refuse(
                format!("the part {from}..{to} is empty, so nothing in it can be wrong"),
                "its end is excluded, and must lie after its start",
            )
        } else {
            Ok(Value::Part(input.buffer, from as u64..to as u64))
        }
    }
}
