//! The arguments of a launch, and `struct`.

use super::check::CheckPlanner;
use super::model::{Argument, Part};
use super::scope::PlanResult;
use crate::expr::{Context, Field, Passed, Passing, Value};
use crate::spec::{Entry, Literal, Node, Problem};

// A struct may hold another many times over, so a few lines could fill the host's memory.
const MOST_VALUES: usize = 16_384;
const DEEPEST_STRUCT: usize = 16;

impl CheckPlanner<'_> {
    pub fn structure(&mut self, node: &Node) -> PlanResult {
        let mut fields: Vec<Field> = Vec::new();
        for line in node.fields() {
            self.visit(line)?;
            if fields.iter().any(|field| field.name == line.name) {
                let problem = Problem::at(&line.span, format!("the field `{}` is given twice", line.name));
                return Err(problem.help("keep one of them; an array has its values on one line").into());
            }
            let values = line.args.iter().map(|entry| self.passed(entry)).collect::<PlanResult<_>>()?;
            fields.push(Field { name: line.name.clone(), span: line.span.clone(), values });
        }
        let fields: std::sync::Arc<[Field]> = fields.into();
        let whole = Passed { what: Passing::Struct(fields.clone()), span: node.span.clone() };
        if whole.walk().enumerate().any(|(count, (_, depth))| count > MOST_VALUES || depth > DEEPEST_STRUCT) {
            let limit = format!("this struct is over the limit of 16,384 values and {DEEPEST_STRUCT} levels");
            return Err(Problem::at(&node.span, limit).help("pass large data in a buffer").into());
        }
        self.declare_for_check(node.args[0].text(), Value::Struct(fields));
        Ok(())
    }

    pub fn passed(&self, entry: &Entry) -> PlanResult<Passed> {
        let what = match (&entry.annotation, &entry.value) {
            (Some((annotation, span)), _) => {
                let name = Entry { value: Literal::Text(annotation.clone()), span: span.clone(), annotation: None };
                Passing::Scalar(self.scalar(entry, self.scope.elem(&name)?)?)
            }
            (None, Literal::Null) => Passing::Null,
            (None, _) => match self.scope.resolver(entry, Context::Single).value()? {
                Value::Number(_) => {
                    let help = format!("write the kernel's own type before it, as `(u32){}`", entry.span.text());
                    return Err(Problem::at(&entry.span, "a scalar needs its type").help(help).into());
                }
                Value::Struct(fields) => Passing::Struct(fields),
                _ => self.scope.part(entry).map(|Part { buffer, range }| Passing::Buffer(buffer, range))?,
            },
        };
        Ok(Passed { what, span: entry.span.clone() })
    }

    /// What the device gets: each buffer, null and scalar in order, those in structs too.
    pub fn lend(&mut self, passed: &[Passed]) -> PlanResult<Vec<Argument>> {
        let mut arguments = Vec::new();
        for (outer, (inner, _)) in passed.iter().flat_map(|outer| outer.walk().map(move |inner| (outer, inner))) {
            arguments.push(match &inner.what {
                Passing::Struct(_) => continue,
                Passing::Null => Argument::Null,
                Passing::Scalar(scalar) => Argument::Scalar(*scalar),
                Passing::Buffer(buffer, range) => {
                    self.scope.refuse_freed(*buffer, &outer.span)?;
                    self.buffers[*buffer].is_launched = true;
                    Argument::Buffer(Part { buffer: *buffer, range: range.clone() })
                }
            });
        }
        Ok(arguments)
    }
}
