//! A tree as the device computes it: in its operands' types, with C's conversions made explicit.

use gpuspec_backends::formula::{Formula, Op, Term as Typed};
use gpuspec_backends::{Elem, Scalar};
use serde::{Deserialize, Serialize};

use super::column::Column;
use super::convert;
use super::evaluate::EvalError;
use super::tree::{
    BufferId, Conversion, Fold, Input, Layout, Number, NumberClass, Term, Tree, View, gives_truth, needs_floats,
};

/// The limit, in nodes, on the operand of `saturate`.
/// It copies the operand several times, so the formula of nested calls grows exponentially.
const LARGEST_SATURATED_OPERAND: usize = 500;

/// A formula, with the buffers and scalars that it is launched with.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct DeviceFormula {
    pub formula: Formula,
    /// The output comes first.
    pub buffers: Vec<BufferId>,
    pub scalars: Vec<Scalar>,
}

/// A literal stays untyped until it is combined with a typed operand or converted.
#[derive(Clone)]
pub(super) enum Operand {
    Literal(Number),
    Typed(Formula),
}

pub(crate) struct Typing<'a> {
    layouts: &'a [Layout],
    output: &'a Layout,
    /// One past the last position that is computed.
    end: u64,
    pub(super) position: Elem,
    buffers: Vec<BufferId>,
    scalars: Vec<Scalar>,
    counters: Vec<Elem>,
}

impl<'a> Typing<'a> {
    pub fn new(layouts: &'a [Layout], output: BufferId, end: u64) -> Typing<'a> {
        let position = if layouts[output].elements() > i32::MAX as u64 { Elem::I64 } else { Elem::I32 };
        Typing {
            layouts,
            output: &layouts[output],
            end,
            position,
            buffers: vec![output],
            scalars: Vec::new(),
            counters: Vec::new(),
        }
    }

    /// The formula that gives `tree` in the output's type.
    pub fn stored(mut self, tree: &Tree) -> Result<DeviceFormula, EvalError> {
        let value = self.lower(tree)?;
        if let Operand::Literal(number) = value {
            convert::store(self.output.elem, &Column::single(number))?;
        }
        let formula = self.coerce(value, self.output.elem);
        Ok(self.finish(formula))
    }

    pub(super) fn finish(self, formula: Formula) -> DeviceFormula {
        DeviceFormula { formula, buffers: self.buffers, scalars: self.scalars }
    }

    fn lower(&mut self, tree: &Tree) -> Result<Operand, EvalError> {
        let operands = &tree.operands[..];
        let (elem, term) = match tree.term {
            Term::Constant(number) if tree.class == NumberClass::Bool => {
                let sides = [number, Number::Integer(0)].map(Operand::Literal);
                return Ok(Operand::Typed(self.apply(Op::Ne, sides.into())));
            }
            Term::Constant(number) => return Ok(Operand::Literal(number)),
            Term::Position => (self.position, Typed::Position),
            Term::Axis(axis) => (self.position, Typed::Axis(axis)),
            Term::Counter(depth) => (self.counters[depth], Typed::Counter(depth)),
            Term::Read(input, _) if self.layouts[input.buffer].is_host => {
                return Err(only_on_host(&format!("the `host` array `{}`", self.layouts[input.buffer].name)));
            }
            Term::Read(input, elem) => {
                let indices = self.all(operands)?;
                (elem, self.load(input.buffer, indices))
            }
            Term::Apply(op) => {
                let operands = self.all(operands)?;
                return Ok(Operand::Typed(self.apply(op, operands)));
            }
            Term::Select => {
                let [condition, then, otherwise] =
                    [self.lower(&operands[0])?, self.lower(&operands[1])?, self.lower(&operands[2])?];
                let sides = [then, otherwise];
                let elem = match &sides {
                    _ if tree.class == NumberClass::Bool => Elem::Bool,
                    [Operand::Literal(a), Operand::Literal(b)]
                        if self.output.elem == Elem::U32
                            && fits(*a, Elem::U32)
                            && fits(*b, Elem::U32)
                            && !(fits(*a, Elem::I32) && fits(*b, Elem::I32)) =>
                    {
                        Elem::U32
                    }
                    _ => self.common(&sides),
                };
                let [then, otherwise] = sides.map(|side| self.coerce(side, elem));
                (elem, Typed::Select(Box::new([self.coerce(condition, Elem::Bool), then, otherwise])))
            }
            Term::Reduce(Fold { op, gives_counter: false, .. }) => {
                let [from, to] = [self.lower(&operands[0])?, self.lower(&operands[1])?];
                let counter = index_type(self.common(&[from.clone(), to.clone()]));
                self.counters.push(counter);
                let body = self.lower(&operands[2])?;
                self.counters.pop();
                let elem = self.common(std::slice::from_ref(&body));
                let [from, to, body] = [(from, counter), (to, counter), (body, elem)]
                    .map(|(operand, elem)| Box::new(self.coerce(operand, elem)));
                (elem, Typed::Reduce { op, from, to, body })
            }
            Term::Convert(conversion, elem) => {
                return Ok(Operand::Typed(self.convert(conversion, elem, &operands[0])?));
            }
            Term::Reduce(_) => return Err(only_on_host("`argmin` and `argmax`")),
            Term::Scan(..) => return Err(only_on_host("scans and sorts")),
            Term::Maths(function, _) => return Err(only_on_host(&format!("`{}`", function.name()))),
            Term::Random(_) => {
                return Err(EvalError::wrong(
                    "random numbers are drawn on the host",
                    "put them in a buffer with `fill=`, and name that buffer here",
                ));
            }
        };
        Ok(Operand::Typed(Formula { elem, term }))
    }

    fn all(&mut self, operands: &[Tree]) -> Result<Vec<Operand>, EvalError> {
        operands.iter().map(|operand| self.lower(operand)).collect()
    }

    pub(super) fn load(&mut self, buffer: BufferId, mut indices: Vec<Operand>) -> Typed {
        let tensor = self.buffers.iter().position(|&known| known == buffer).unwrap_or_else(|| {
            self.buffers.push(buffer);
            self.buffers.len() - 1
        });
        // Only an explicit index is checked against the buffer's length, so add one if the buffer is too short.
        if indices.is_empty() && self.layouts[buffer].elements() < self.end {
            indices.push(Operand::Typed(Formula { elem: self.position, term: Typed::Position }));
        }
        let is_large = self.layouts[buffer].elements() > i32::MAX as u64;
        let indices = indices.into_iter().map(|index| {
            let elem = if is_large { Elem::I64 } else { index_type(self.common(std::slice::from_ref(&index))) };
            self.coerce(index, elem)
        });
        Typed::Load { tensor, indices: indices.collect() }
    }

    fn apply(&mut self, op: Op, operands: Vec<Operand>) -> Formula {
        let elem = match (op, &operands[0]) {
            (Op::Not, _) => Elem::Bool,
            (Op::Shl | Op::Shr, Operand::Typed(shifted)) => promoted(shifted.elem),
            _ => self.common(&operands),
        };
        let elem = if needs_floats(op) && !elem.is_float() { self.default_float() } else { elem };
        let mut operands: Vec<_> = operands.into_iter().map(|operand| self.coerce(operand, elem)).collect();
        if matches!(op, Op::Floor | Op::Ceil | Op::Round | Op::Trunc) && !elem.is_float() {
            return operands.remove(0);
        }
        Formula { elem: if gives_truth(op) { Elem::Bool } else { elem }, term: Typed::Apply(op, operands) }
    }

    fn convert(&mut self, conversion: Conversion, elem: Elem, operand: &Tree) -> Result<Formula, EvalError> {
        let value = self.lower(operand)?;
        Ok(match (conversion, value) {
            (Conversion::Saturate, Operand::Literal(number)) => {
                self.scalar(elem, convert::saturate(elem, &Column::single(number))[0])
            }
            (Conversion::Saturate, Operand::Typed(value)) => self.saturate(value, elem)?,
            (Conversion::Cast, value) => self.coerce(value, elem),
            (Conversion::Bits, value) => to_bits(self.coerce(value, elem)),
            (Conversion::FromBits, value) if elem.is_float() => {
                Formula { elem, term: Typed::Reinterpret(Box::new(self.coerce(value, elem.unsigned()))) }
            }
            (Conversion::FromBits, value) => self.coerce(value, elem),
        })
    }

    fn saturate(&mut self, value: Formula, elem: Elem) -> Result<Formula, EvalError> {
        if nodes(&value).len() > LARGEST_SATURATED_OPERAND {
            return Err(EvalError::wrong(
                "the argument of `saturate` is too large for a formula",
                "compute it into a buffer first",
            ));
        }
        let (least, greatest) = match (elem.float_format(), elem.integer_range()) {
            (Some(format), _) => (Number::Float(-format.max()), Number::Float(format.max())),
            (_, range) => range
                .map(|(least, greatest)| (Number::Integer(least), Number::Integer(greatest)))
                .expect("what is no float has a range"),
        };
        let mut result = cast(value.clone(), elem);
        let mut tests = vec![(Op::Ge, greatest), (Op::Le, least)];
        // Drop the test of a limit that the operand's type cannot reach.
        // It is not needed, and the limit would wrap when converted to that type.
        tests.retain(|(_, limit)| value.elem.is_float() || elem.is_float() || fits(*limit, promoted(value.elem)));
        if value.elem.is_float() && !elem.is_float() {
            tests.push((Op::IsNan, Number::Integer(0)));
        }
        for (op, limit) in tests {
            let mut operands = vec![Operand::Typed(value.clone())];
            operands.extend((op != Op::IsNan).then_some(Operand::Literal(limit)));
            let sides = [self.apply(op, operands), self.coerce(Operand::Literal(limit), elem), result];
            result = Formula { elem, term: Typed::Select(Box::new(sides)) };
        }
        Ok(result)
    }

    fn default_float(&self) -> Elem {
        if self.output.elem == Elem::F64 { Elem::F64 } else { Elem::F32 }
    }

    /// C's usual arithmetic conversions. A literal takes the others' type where it can.
    fn common(&self, operands: &[Operand]) -> Elem {
        let typed = operands.iter().filter_map(|operand| match operand {
            Operand::Typed(formula) => Some(promoted(formula.elem)),
            Operand::Literal(_) => None,
        });
        operands.iter().fold(typed.reduce(wider).unwrap_or(Elem::I32), |elem, operand| match *operand {
            Operand::Literal(Number::Float(_)) if !elem.is_float() => self.default_float(),
            Operand::Literal(number) if !elem.is_float() && !fits(number, elem) && !fits(number, Elem::I32) => {
                wider(elem, if fits(number, Elem::I64) { Elem::I64 } else { Elem::U64 })
            }
            _ => elem,
        })
    }

    fn coerce(&mut self, operand: Operand, elem: Elem) -> Formula {
        match operand {
            Operand::Typed(formula) => cast(formula, elem),
            Operand::Literal(number) => {
                // An infinity or a NaN has no integer value. C leaves that conversion undefined; here it saturates.
                let column = Column::single(number);
                let bits = convert::cast(elem, column.clone()).unwrap_or_else(|_| convert::saturate(elem, &column));
                self.scalar(elem, bits[0])
            }
        }
    }

    pub(super) fn scalar(&mut self, elem: Elem, bits: u64) -> Formula {
        self.scalars.push(Scalar::new(elem, bits));
        Formula { elem, term: Typed::Scalar(self.scalars.len() - 1) }
    }
}

fn only_on_host(what: &str) -> EvalError {
    let help = "put the values in a buffer with `fill=`, and name that buffer here";
    EvalError::wrong(format!("the device's formulas lack {what}, which only the host has"), help)
}

fn fits(number: Number, elem: Elem) -> bool {
    matches!((number, elem.integer_range()), (Number::Integer(value), Some((least, greatest))) if (least..=greatest).contains(&value))
}

fn promoted(elem: Elem) -> Elem {
    match elem {
        _ if elem.is_minifloat() => Elem::F32,
        _ if !elem.is_float() && elem.size() < 4 => Elem::I32,
        _ => elem,
    }
}

fn wider(a: Elem, b: Elem) -> Elem {
    match (a, b) {
        (Elem::F16, Elem::Bf16) | (Elem::Bf16, Elem::F16) => Elem::F32,
        _ => std::cmp::max_by_key(a, b, |elem| (elem.is_float(), elem.size(), !elem.is_signed_integer())),
    }
}

fn index_type(elem: Elem) -> Elem {
    if elem.size() == 8 { Elem::I64 } else { Elem::I32 }
}

pub(super) fn cast(formula: Formula, elem: Elem) -> Formula {
    if formula.elem == elem { formula } else { Formula { elem, term: Typed::Cast(Box::new(formula)) } }
}

pub(super) fn to_bits(formula: Formula) -> Formula {
    let elem = formula.elem.unsigned();
    if formula.elem.is_float() {
        Formula { elem, term: Typed::Reinterpret(Box::new(formula)) }
    } else {
        cast(formula, elem)
    }
}

fn operands_of(formula: &Formula) -> Vec<&Formula> {
    match &formula.term {
        Typed::Position | Typed::Axis(_) | Typed::Scalar(_) | Typed::Counter(_) => Vec::new(),
        Typed::Load { indices: operands, .. } | Typed::Apply(_, operands) => operands.iter().collect(),
        Typed::Cast(operand) | Typed::Reinterpret(operand) => vec![operand],
        Typed::Select(operands) => operands.iter().collect(),
        Typed::Reduce { from, to, body, .. } => vec![from, to, body],
    }
}

fn nodes(formula: &Formula) -> Vec<&Formula> {
    let (mut nodes, mut waiting) = (Vec::new(), vec![formula]);
    while let Some(node) = waiting.pop() {
        nodes.push(node);
        waiting.extend(operands_of(node).into_iter().rev());
    }
    nodes
}

impl DeviceFormula {
    /// The types that the device must support. `bool` counts only when it is loaded or passed as a scalar, since every
    /// device can compute conditions but not every one can load a `bool`.
    pub fn types(&self) -> impl Iterator<Item = Elem> {
        let needs_type =
            |node: &&Formula| node.elem != Elem::Bool || matches!(node.term, Typed::Load { .. } | Typed::Scalar(_));
        nodes(&self.formula).into_iter().filter(needs_type).map(|node| node.elem)
    }

    pub fn terms(&self) -> usize {
        nodes(&self.formula).len()
    }

    /// The tree with which the host computes this formula's reference. Integers wrap as they do on the device. Floats
    /// stay in f64, unless the formula converts them to a type narrower than f32.
    pub fn reference(&self) -> Tree {
        match &self.formula.term {
            Typed::Cast(stored) if self.formula.elem.is_float() => self.on_host(stored),
            _ => self.on_host(&self.formula),
        }
    }

    fn on_host(&self, formula: &Formula) -> Tree {
        let elem = formula.elem;
        let mut operands: Vec<Tree> = operands_of(formula).into_iter().map(|operand| self.on_host(operand)).collect();
        let wrapped = |tree: Tree| if elem.is_integer() { tree.convert(Conversion::Cast, elem) } else { tree };
        match &formula.term {
            Typed::Position => Tree::new(NumberClass::Integer, Term::Position, []),
            Typed::Axis(axis) => Tree::new(NumberClass::Integer, Term::Axis(*axis), []),
            Typed::Counter(depth) => wrapped(Tree::new(NumberClass::Integer, Term::Counter(*depth), [])),
            Typed::Scalar(index) => Tree::integer(self.scalars[*index].bits).convert(Conversion::FromBits, elem),
            Typed::Load { tensor, .. } => {
                Tree::read(Input { buffer: self.buffers[*tensor], view: View::Reference }, elem, operands)
            }
            Typed::Cast(_) => {
                operands.remove(0).convert(Conversion::Cast, if elem == Elem::F32 { Elem::F64 } else { elem })
            }
            Typed::Reinterpret(_) if elem.is_float() => operands.remove(0).convert(Conversion::FromBits, elem),
            Typed::Reinterpret(float) => operands.remove(0).convert(Conversion::Bits, float.elem),
            Typed::Apply(op, _) => wrapped(Tree::apply(*op, operands)),
            Typed::Select(_) => Tree::new(NumberClass::of(elem), Term::Select, operands),
            Typed::Reduce { op, .. } => wrapped(Tree::new(
                NumberClass::of(elem),
                Term::Reduce(Fold { wraps: *op == Op::Mul && elem.is_integer(), ..Fold::of(*op) }),
                operands,
            )),
        }
    }
}
