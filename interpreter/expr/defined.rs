//! A spec's own functions. A call is replaced by the function's formula, so the host and every device can evaluate it.

use std::sync::Arc;

use super::resolve::{Resolved, Resolver, syntax_problem};
use super::tree::{Term, Tree};
use super::value::{Numeric, Value};
use crate::spec::{Entry, Literal, Node, Problem, Span};
use crate::syntax::Expr;

// Functions that call each other twice over would otherwise grow without bound.
const MOST_TERMS: usize = 1_000_000;
const MOST_HEIGHT: usize = 256;
const DEEPEST_CALL: usize = 16;

#[derive(Debug)]
pub(crate) struct Defined {
    name: String,
    parameters: Vec<String>,
    body: Entry,
    /// `None` where the body is a plain number or truth.
    formula: Option<Expr>,
}

/// The call whose formula a resolver is working on.
#[derive(Default)]
pub(super) struct Frame {
    arguments: Vec<(String, Value)>,
    /// How many counters were in force at the call.
    counters: usize,
    /// The functions that are under way, this one last.
    callers: Vec<Arc<Defined>>,
    /// How much the calls of the whole expression have written out so far, in terms and in bytes of formulas.
    written: usize,
}

impl Defined {
    /// Reads a `function` node.
    pub fn of(node: &Node) -> Resolved {
        let [name, parameters @ .., body] = &node.args[..] else { unreachable!("the grammar requires both") };
        let repeats =
            |(index, it): &(usize, &Entry)| parameters[..*index].iter().any(|other| other.text() == it.text());
        if let Some((_, second)) = parameters.iter().enumerate().find(repeats) {
            return Err(Problem::at(&second.span, "two parameters have this name").help("rename one of them").into());
        }
        let formula = match &body.value {
            Literal::Text(text) => Some(crate::syntax::parse(text).map_err(|error| syntax_problem(body, error))?),
            _ => None,
        };
        let parameters = parameters.iter().map(|parameter| parameter.text().to_owned()).collect();
        Ok(Value::Defined(Arc::new(Defined { name: name.text().to_owned(), parameters, body: body.clone(), formula })))
    }
}

impl Resolver<'_> {
    pub(super) fn call_defined(
        &mut self,
        function: Arc<Defined>,
        callee: &Expr,
        arguments: &[Expr],
        expr: &Expr,
    ) -> Resolved {
        self.count(callee, &Vec::from_iter(function.parameters.iter().map(String::as_str)), arguments, expr)?;
        let span = self.span(expr);
        if self.frame.callers.iter().any(|caller| Arc::ptr_eq(caller, &function)) {
            let problem = Problem::at(&span, format!("`{}` calls itself", function.name));
            return Err(problem.help("write the loop as a range, such as `sum(k in 0..n, …)`").into());
        }
        let values = arguments.iter().map(|argument| self.resolve(argument)).collect::<Resolved<Vec<_>>>()?;
        self.frame.written += function.body.text().len();
        if self.frame.written > MOST_TERMS || self.frame.callers.len() >= DEEPEST_CALL {
            return Err(too_large(&span).into());
        }
        let mut inner = Resolver::new(self.environment, &function.body, self.context);
        // The caller's counters keep their places, and lose their names.
        inner.counters = vec![String::new(); self.counters.len()];
        inner.frame = Frame {
            arguments: function.parameters.iter().cloned().zip(values).collect(),
            counters: self.counters.len(),
            callers: [&self.frame.callers[..], std::slice::from_ref(&function)].concat(),
            written: self.frame.written,
        };
        let value = match &function.formula {
            Some(formula) => inner.resolve(formula),
            None => inner.value(),
        };
        self.frame.written = inner.frame.written;
        match value? {
            Value::Number(Numeric { tree, .. }) if height(&tree) > MOST_HEIGHT => Err(too_large(&span).into()),
            value => Ok(value),
        }
    }

    /// The value of a parameter of the function that is under way.
    pub(super) fn argument(&mut self, name: &str, expr: &Expr) -> Option<Resolved> {
        let mut value = self.frame.arguments.iter().find(|(parameter, _)| parameter == name)?.1.clone();
        if let Value::Number(numeric) = &mut value {
            self.frame.written += numeric.tree.nodes().count();
            deepen(&mut numeric.tree, self.frame.counters, self.counters.len() - self.frame.counters);
        }
        Some(if self.frame.written > MOST_TERMS { Err(too_large(&self.span(expr)).into()) } else { Ok(value) })
    }
}

fn too_large(span: &Span) -> Problem {
    Problem::at(span, "with its functions written out, this expression is too large")
        .help("keep the values of an inner call in a `host` array or a buffer")
}

/// Renumbers the counters of an argument's own ranges, which now stand inside `by` ranges of the function's.
fn deepen(tree: &mut Tree, from: usize, by: usize) {
    if let Term::Counter(depth) = &mut tree.term
        && *depth >= from
    {
        *depth += by;
    }
    tree.operands.iter_mut().for_each(|operand| deepen(operand, from, by));
}

fn height(tree: &Tree) -> usize {
    1 + tree.operands.iter().map(height).max().unwrap_or(0)
}
