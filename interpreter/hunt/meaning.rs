//! What an operation gives, by the evaluator that judges `expect`.

use std::sync::Arc;

use gpuspec_backends::Elem;

use crate::expr::{
    self, Context, Elements, Environment, EvalError, Evaluator, Input, Layout, Positions, Resolver, Stop, Tree, Value,
    View,
};
use crate::spec::{Entry, Literal, Location, Problem, SourceFile, Span};
use crate::target::Table;

const OPERAND_NAMES: [&str; 3] = ["a", "b", "c"];

pub(super) struct Meaning {
    operands: Operands,
    result: Elem,
    value: Tree,
    /// True where it is defined. `None` if that is everywhere.
    domain: Option<Tree>,
}

impl Meaning {
    pub fn new(operands: &[Elem], result: Elem, value: &str, domain: Option<&str>) -> Meaning {
        let layout = |(elem, name): (&Elem, &str)| Layout::new(name, *elem, vec![u32::MAX.into()]);
        let operands = Operands(operands.iter().zip(OPERAND_NAMES).map(layout).collect());
        let resolve = |text: &str| {
            let file = Arc::new(SourceFile::new(Location::Embedded("operations".into()), text.into()));
            let span = Span { file, range: 0..text.len() };
            let entry = Entry { value: Literal::Text(text.into()), span: span.clone(), annotation: None };
            let mut resolver = Resolver::new(&operands, &entry, Context::Host(&operands.0[0]));
            let numeric = resolver.value().and_then(|value| resolver.to_numeric(value, &span));
            numeric.unwrap_or_else(|stop| panic!("the table's `{text}` is wrong: {stop:?}")).tree
        };
        Meaning { value: resolve(value), domain: domain.map(resolve), operands, result }
    }

    /// The bits of the result at each position of the operands, where it is defined.
    pub fn apply(&self, operands: &[Vec<u64>]) -> Vec<Option<u64>> {
        let layouts = &self.operands.0;
        let held: Vec<Bits<'_>> = layouts.iter().zip(operands).map(|(layout, bits)| Bits(layout.elem, bits)).collect();
        let input = |(buffer, bits)| (Input { buffer, view: View::Given }, bits as &dyn Elements);
        let inputs: Vec<_> = held.iter().enumerate().map(input).collect();
        let evaluate = |tree: &Tree, elem: Elem, at: &Positions| {
            let bits = Evaluator::new(layouts, &layouts[0].shape, &inputs).bits(tree, elem, at);
            bits.unwrap_or_else(|error| panic!("an operation fails where the table says that it is defined: {error:?}"))
        };
        let all = Positions::Run(0..operands[0].len() as u64);
        let Some(domain) = &self.domain else {
            return evaluate(&self.value, self.result, &all).into_iter().map(Some).collect();
        };
        let is_defined = evaluate(domain, Elem::Bool, &all);
        let defined: Vec<u64> = (0..).zip(&is_defined).filter(|(_, it)| **it == 1).map(|(at, _)| at).collect();
        let values = (!defined.is_empty()).then(|| evaluate(&self.value, self.result, &Positions::List(defined)));
        let mut values = values.into_iter().flatten();
        is_defined.into_iter().map(|it| if it == 1 { values.next() } else { None }).collect()
    }
}

struct Bits<'a>(Elem, &'a [u64]);

impl Elements for Bits<'_> {
    fn elem(&self) -> Elem {
        self.0
    }

    fn bits(&self, at: &Positions) -> Result<Vec<u64>, EvalError> {
        Ok(at.map(|position| self.1[position as usize]))
    }
}

/// A meaning sees its operands, and nothing of any spec or device.
struct Operands(Vec<Layout>);

fn unknown<T>(span: &Span) -> Result<T, Stop> {
    Err(Problem::at(span, "a meaning cannot use this").into())
}

impl Environment for Operands {
    fn declared(&self, name: &str, _: &Span) -> Option<Result<Value, Stop>> {
        let buffer = self.0.iter().position(|layout| layout.name == name)?;
        Some(Ok(Value::Buffer(Input { buffer, view: View::Given })))
    }

    fn word(&self, _: &str, span: &Span) -> Result<Value, Stop> {
        unknown(span)
    }

    fn holds(&self, _: &str, span: &Span) -> Result<bool, Stop> {
        unknown(span)
    }

    fn computes_in(&self, _: Elem) -> Result<bool, Stop> {
        Ok(true)
    }

    fn device_field(&self, _: &str, span: &Span) -> Result<Value, Stop> {
        unknown(span)
    }

    fn table(&self) -> &Table {
        unreachable!("no meaning names a chip")
    }

    fn layouts(&self) -> &[Layout] {
        &self.0
    }

    fn inputs_from_device(&self, _: &Tree) -> Vec<Input> {
        Vec::new()
    }

    fn random_key(&self, call: &str) -> u64 {
        expr::derive(0, call)
    }
}
