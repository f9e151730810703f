//! `expect` and `assert`.

use gpuspec_backends::formula::Op;
use gpuspec_backends::{Elem, Vendor};

use super::check::CheckPlanner;
use super::compute::is_own_position;
use super::data::DataUse;
use super::model::{Action, Assertion, Data, Expectation, Part, Rule, Side, Tolerance};
use super::scope::PlanResult;
use crate::expr::{
    BufferId, Context, Conversion, DeviceFormula, Environment, Input, Layout, Number, NumberClass, Term, Tree, Value,
    View, exact_comparison,
};
use crate::spec::{Entry, Node, Problem};

const BOUNDS: [&str; 3] = ["abs", "rel", "ulp"];

impl CheckPlanner<'_> {
    pub fn expect(&mut self, node: &Node) -> PlanResult {
        let part = self.scope.part_or_rectangle(&node.args[0])?;
        let layout = self.scope.layouts[part.buffer].clone();
        let rule = match node.prop("that") {
            Some(entry) => self.holds(entry, &layout)?,
            None => self.equals(node, &part, &layout)?,
        };
        let count = |name: &str, least: u64| {
            node.prop(name).map(|entry| self.scope.count(entry, &format!("`{name}`"), least..=u64::MAX)).transpose()
        };
        let sample = count("sample", 2.min(part.elements()))?.filter(|&sample| sample < part.elements());
        let (outliers, judged) = (count("outliers", 0)?.unwrap_or(0), sample.unwrap_or(part.elements()));
        if let Some(entry) = node.prop("outliers").filter(|_| outliers >= judged) {
            let problem =
                Problem::at(&entry.span, format!("with {outliers} outliers among {judged} elements, this cannot fail"));
            return Err(problem.help("allow fewer outliers than there are elements").into());
        }
        let unit = node.prop("unit").map(|entry| self.unit(entry, &layout)).transpose()?;
        let mut expectation = Expectation { part, rule, outliers, sample, on_device: None, unit };
        if let Some(entry) = node.prop("on").filter(|entry| entry.text() == "device") {
            expectation.on_device = self.on_device(&expectation, entry)?;
        }
        self.push(node, Action::Expect(Box::new(expectation)))
    }

    fn unit(&self, entry: &Entry, layout: &Layout) -> PlanResult<(String, Tree)> {
        let tree = self.scope.numeric(entry, Context::Host(layout))?.tree;
        if tree.class != NumberClass::Integer {
            let problem = Problem::at(&entry.span, "the number of an SM or CU is an integer");
            return Err(problem
                .help("have the kernel write it to a `u32` buffer, as in `unit=\"got(sm)[i0]\"`")
                .into());
        }
        self.check_inputs(&tree, entry)?;
        Ok(((if self.device.vendor == Vendor::Nvidia { "SM" } else { "CU" }).to_owned(), tree))
    }

    fn holds(&self, entry: &Entry, layout: &Layout) -> PlanResult<Rule> {
        let condition = self.scope.condition(entry, Context::Host(layout))?;
        if !condition.reads_view(View::Got) {
            let problem =
                Problem::at(&entry.span, "this condition never looks at the device, so the device cannot fail it");
            return Err(problem
                .help(format!(
                    "`{0}` is what the spec gave the buffer; write `got({0})` for what the device holds",
                    layout.name
                ))
                .into());
        }
        self.check_inputs(&condition, entry)?;
        Ok(Rule::Holds(condition))
    }

    fn equals(&self, node: &Node, part: &Part, layout: &Layout) -> PlanResult<Rule> {
        let flag = |name: &str| self.scope.flag(node, name);
        let [abs, rel, ulp] = BOUNDS.map(|name| node.prop(name).map(|entry| self.bound(entry, layout)).transpose());
        let mut tolerance = Tolerance {
            abs: abs?,
            rel: rel?,
            ulp: ulp?,
            bitwise: flag("bitwise")?,
            signed_zero: flag("signed-zero")?,
            listed: Vec::new(),
        };
        if let Some(bounds) = flag("close")?.then(|| close(layout.elem)).flatten() {
            [tolerance.rel, tolerance.abs] = bounds.map(|bound| Some(Tree::number(Number::Float(bound))));
        }
        let is_loose = tolerance.bounds().next().is_some();
        let listed = self.listed(node, layout.elem, if is_loose { DataUse::CompareLoosely } else { DataUse::Store })?;
        tolerance.bitwise |=
            !is_loose && node.prop("bitwise").is_none() && listed.as_ref().is_some_and(|listed| listed.is_bits);
        tolerance.listed = listed.as_ref().map(|listed| listed.as_written.clone()).unwrap_or_default();
        let data = self.data(listed, node.args.get(1), layout, &part.shape(&self.scope.layouts))?;
        let data = data.expect("the grammar requires something to expect");
        if matches!(&data, Data::Formula(tree) if is_itself(tree, part.buffer, layout)) {
            let problem = Problem::at(&node.args[1].span, "this compares the buffer with itself, so it cannot fail");
            return Err(problem
                .help(format!(
                    "`{0}` is what the spec gave it, and `reference({0})` what the host computes for it",
                    layout.name
                ))
                .into());
        }
        let (state, own) = (&self.buffers[part.buffer], Input { buffer: part.buffer, view: View::Reference });
        if state.is_launched
            && !state.is_computed
            && matches!(&data, Data::Formula(tree) if tree.inputs().contains(&own))
        {
            let name = &layout.name;
            let message =
                format!("the host cannot run a source kernel, so `reference({name})` is only what `{name}` was given");
            let help =
                format!("write what the kernel should give as a formula; `{name}` alone says that it must not change");
            return Err(Problem::at(&node.args[1].span, message).help(help).into());
        }
        Ok(Rule::Equals(data, Box::new(tolerance)))
    }

    fn bound(&self, entry: &Entry, layout: &Layout) -> PlanResult<Tree> {
        let tree = self.scope.numeric(entry, Context::Host(layout))?.stored_as(Elem::F64)?;
        self.check_inputs(&tree, entry)?;
        match self.scope.number_of(&tree, entry) {
            Ok(bound) if !(0.0..f64::INFINITY).contains(&bound.to_f64()) => {
                Err(Problem::at(&entry.span, format!("a tolerance cannot be {bound}"))
                    .help("it must be finite, and not negative")
                    .into())
            }
            Ok(bound) if !tree.nodes().any(|node| matches!(node.term, Term::Random(_))) => Ok(Tree::number(bound)),
            _ => Ok(tree),
        }
    }

    /// `None` where the device might not agree with the host, which then judges every element.
    fn on_device(&self, expectation: &Expectation, entry: &Entry) -> PlanResult<Option<DeviceFormula>> {
        let refuse =
            |message: &str, help: &str| Problem::at(&entry.span, message).help(format!("{help}, or drop `on=device`"));
        let tree = match &expectation.rule {
            Rule::Equals(Data::Formula(tree), tolerance)
                if tolerance.bounds().next().is_none() && expectation.outliers == 0 && expectation.sample.is_none() =>
            {
                tree
            }
            _ => {
                return Err(refuse(
                    "the device judges only an exact formula",
                    "give a formula with no tolerance, outliers or sample",
                )
                .into());
            }
        };
        if tree.reads().any(|(input, _)| input.view != View::Got || input.buffer == expectation.part.buffer) {
            return Err(refuse(
                "the device has only what it holds now to compare with",
                "use the position, and `got(…)` of other buffers",
            )
            .into());
        }
        let Part { buffer, range, .. } = &expectation.part;
        let formula = exact_comparison(tree, &self.scope.layouts, *buffer, range.clone(), &self.device.computes);
        let is_in_reach = |formula: &DeviceFormula| !formula.buffers.iter().any(|&buffer| self.is_pageable(buffer));
        Ok(formula.filter(is_in_reach).filter(|_| self.device.no_kernels.is_none() && !expectation.part.is_rectangle()))
    }

    pub fn assert(&mut self, node: &Node) -> PlanResult {
        let entry = &node.args[0];
        let condition = self.scope.condition(entry, Context::Single)?;
        self.check_inputs(&condition, entry)?;
        let sides =
            self.scope.resolver(entry, Context::Single).sides().into_iter().filter_map(|(text, value)| match value {
                Value::Number(numeric) => Some((text, Side::Number(numeric.tree))),
                other => Some((text, Side::Text(other.as_text()?.to_owned()))),
            });
        let from_device = self.scope.inputs_from_device(&condition);
        self.push(node, Action::Assert(Assertion { condition, sides: sides.collect(), from_device }))
    }
}

/// The relative and absolute tolerance that `torch.testing.assert_close` has by default. For other types it has none.
fn close(elem: Elem) -> Option<[f64; 2]> {
    match elem {
        Elem::F16 => Some([1e-3, 1e-5]),
        Elem::Bf16 => Some([1.6e-2, 1e-5]),
        Elem::F32 => Some([1.3e-6, 1e-5]),
        Elem::F64 => Some([1e-7, 1e-7]),
        _ => None,
    }
}

/// Whether the tree is the element under test, under operations that change no value.
fn is_itself(tree: &Tree, buffer: BufferId, layout: &Layout) -> bool {
    let same = |tree: &Tree| is_itself(tree, buffer, layout);
    let is = |tree: &Tree, value: f64| tree.constant().is_some_and(|constant| constant.to_f64() == value);
    match (tree.term, &tree.operands[..]) {
        (Term::Read(input, _), indices) => {
            input == Input { buffer, view: View::Got } && (indices.is_empty() || is_own_position(indices, layout))
        }
        (Term::Convert(Conversion::Cast | Conversion::Saturate, elem), [a]) => {
            (elem == layout.elem || (elem == Elem::F64 && layout.elem.size() < 8)) && same(a)
        }
        (Term::Select, [_, a, b]) | (Term::Apply(Op::Min | Op::Max | Op::BitAnd), [a, b]) => same(a) && same(b),
        (Term::Apply(Op::Add | Op::BitOr | Op::BitXor), [a, b]) => (same(a) && is(b, 0.0)) || (is(a, 0.0) && same(b)),
        (Term::Apply(Op::Mul), [a, b]) => (same(a) && is(b, 1.0)) || (is(a, 1.0) && same(b)),
        (Term::Apply(Op::Sub | Op::Shl | Op::Shr), [a, b]) => same(a) && is(b, 0.0),
        (Term::Apply(Op::Div | Op::Pow), [a, b]) => same(a) && is(b, 1.0),
        (Term::Apply(Op::Neg | Op::BitNot), [a]) => a.term == tree.term && same(&a.operands[0]),
        (Term::Apply(Op::Floor | Op::Ceil | Op::Round | Op::Trunc), [a]) => !layout.elem.is_float() && same(a),
        _ => false,
    }
}
