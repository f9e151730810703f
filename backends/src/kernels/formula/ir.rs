//! Writes CubeCL's IR as Rust expressions. Each operator here is the device's own, with no conversion or check.

use std::cell::RefCell;
use std::ops;

use cubecl::ir::{
    Arithmetic, AtomicOp, BinaryOperator, Bitwise, Branch, Builtin, Comparison, ConstantValue, If, IfElse,
    IndexAssignOperator, IndexOperator, Instruction, Operation, Operator, RangeLoop, Scope, Select, Type,
    UnaryOperator, Variable,
};

use crate::Elem;
use crate::kernels::types::storage;

/// The scope that is being written.
pub(super) struct Ir(RefCell<Scope>);

#[derive(Clone, Copy)]
pub(super) struct Value<'a> {
    pub(super) ir: &'a Ir,
    pub(super) variable: Variable,
    pub(super) elem: Elem,
}

impl Ir {
    pub(super) fn new(scope: Scope) -> Ir {
        Ir(RefCell::new(scope))
    }

    pub(super) fn finish(self) -> Scope {
        self.0.into_inner()
    }

    pub(super) fn value(&self, variable: Variable, elem: Elem) -> Value<'_> {
        Value { ir: self, variable, elem }
    }

    pub(super) fn integer(&self, elem: Elem, value: u64) -> Value<'_> {
        self.value(Variable::constant(ConstantValue::UInt(value), storage(elem)), elem)
    }

    pub(super) fn builtin(&self, builtin: Builtin, elem: Elem) -> Value<'_> {
        self.value(Variable::builtin(builtin, storage(elem)), elem)
    }

    pub(super) fn emit(&self, elem: Elem, operation: impl Into<Operation>) -> Value<'_> {
        self.value(self.emit_typed(storage(elem).into(), operation), elem)
    }

    fn emit_typed(&self, result: Type, operation: impl Into<Operation>) -> Variable {
        let result = *self.0.borrow_mut().create_local(result);
        self.register(Instruction::new(operation, result));
        result
    }

    fn register(&self, instruction: impl Into<Instruction>) {
        self.0.borrow_mut().register(instruction);
    }

    /// A variable that can be [`set`](Value::set).
    pub(super) fn mutable(&self, initial: Value<'_>) -> Value<'_> {
        let variable = *self.0.borrow_mut().create_local_restricted(initial.variable.ty);
        self.0.borrow_mut().add_local_mut(variable);
        let variable = self.value(variable, initial.elem);
        variable.set(initial);
        variable
    }

    fn nested(&self, body: impl FnOnce()) -> Scope {
        let child = self.0.borrow_mut().child();
        let parent = self.0.replace(child);
        body();
        self.0.replace(parent)
    }

    pub(super) fn when(&self, condition: Value<'_>, body: impl FnOnce()) {
        let scope = self.nested(body);
        self.register(Branch::If(Box::new(If { cond: condition.variable, scope })));
    }

    pub(super) fn branch(&self, condition: Value<'_>, then: impl FnOnce(), otherwise: impl FnOnce()) {
        let (scope_if, scope_else) = (self.nested(then), self.nested(otherwise));
        self.register(Branch::IfElse(Box::new(IfElse { cond: condition.variable, scope_if, scope_else })));
    }

    pub(super) fn range<'a>(&'a self, [start, end, step]: [Value<'a>; 3], body: impl FnOnce(Value<'a>)) {
        let i = *self.0.borrow_mut().create_local_restricted(start.variable.ty);
        let scope = self.nested(|| body(self.value(i, start.elem)));
        let (start, end, step) = (start.variable, end.variable, Some(step.variable));
        self.register(Branch::RangeLoop(Box::new(RangeLoop { i, start, end, step, inclusive: false, scope })));
    }
}

impl<'a> Value<'a> {
    /// A constant of this value's type.
    pub(super) fn integer(self, value: u64) -> Value<'a> {
        self.ir.integer(self.elem, value)
    }

    /// A finite constant of this value's type: CubeCL cannot print the others.
    pub(super) fn float(self, value: f64) -> Value<'a> {
        Value { variable: Variable::constant(ConstantValue::Float(value), self.variable.ty), ..self }
    }

    pub(super) fn unary<O: Into<Operation>>(self, result: Elem, operation: fn(UnaryOperator) -> O) -> Value<'a> {
        self.ir.emit(result, operation(UnaryOperator { input: self.variable }))
    }

    pub(super) fn binary<O: Into<Operation>>(
        self,
        result: Elem,
        operation: fn(BinaryOperator) -> O,
        other: Value<'_>,
    ) -> Value<'a> {
        self.ir.emit(result, operation(BinaryOperator { lhs: self.variable, rhs: other.variable }))
    }

    pub(super) fn to(self, elem: Elem) -> Value<'a> {
        if elem == self.elem { self } else { self.unary(elem, Operator::Cast) }
    }

    pub(super) fn reinterpret(self, elem: Elem) -> Value<'a> {
        if self.elem.is_float() || elem.is_float() { self.unary(elem, Operator::Reinterpret) } else { self.to(elem) }
    }

    /// The same bits as an unsigned integer.
    pub(super) fn bits(self) -> Value<'a> {
        self.reinterpret(self.elem.unsigned())
    }

    pub(super) fn equals(self, other: Value<'_>) -> Value<'a> {
        self.binary(Elem::Bool, Comparison::Equal, other)
    }

    pub(super) fn below(self, other: Value<'_>) -> Value<'a> {
        self.binary(Elem::Bool, Comparison::Lower, other)
    }

    pub(super) fn at_most(self, other: Value<'_>) -> Value<'a> {
        self.binary(Elem::Bool, Comparison::LowerEqual, other)
    }

    pub(super) fn is_zero(self) -> Value<'a> {
        self.equals(self.integer(0))
    }

    pub(super) fn min(self, other: Value<'_>) -> Value<'a> {
        self.binary(self.elem, Arithmetic::Min, other)
    }

    pub(super) fn max(self, other: Value<'_>) -> Value<'a> {
        self.binary(self.elem, Arithmetic::Max, other)
    }

    pub(super) fn leading_zeros(self) -> Value<'a> {
        self.unary(Elem::U32, Bitwise::LeadingZeros).to(self.elem)
    }

    /// Picks by this condition between two values that are already computed.
    pub(super) fn select(self, then: Value<'_>, otherwise: Value<'_>) -> Value<'a> {
        let select = Select { cond: self.variable, then: then.variable, or_else: otherwise.variable };
        self.ir.emit(then.elem, Operator::Select(select))
    }

    pub(super) fn set(self, value: Value<'_>) {
        self.ir.register(Instruction::new(Operation::Copy(value.variable), self.variable));
    }

    /// An element of this array.
    pub(super) fn load(self, index: Value<'_>) -> Value<'a> {
        let index = IndexOperator { list: self.variable, index: index.variable, vector_size: 0, unroll_factor: 1 };
        Value { variable: self.ir.emit_typed(self.variable.ty, Operator::Index(index)), ..self }
    }

    pub(super) fn store(self, index: Value<'_>, value: Value<'_>) {
        let store =
            IndexAssignOperator { index: index.variable, value: value.variable, vector_size: 0, unroll_factor: 1 };
        self.ir.register(Instruction::new(Operator::IndexAssign(store), self.variable));
    }

    /// Updates an element of this array of atomics, and gives what it held.
    pub(super) fn update(
        self,
        index: Value<'_>,
        operation: fn(BinaryOperator) -> AtomicOp,
        value: Value<'_>,
    ) -> Value<'a> {
        let index = IndexOperator { list: self.variable, index: index.variable, vector_size: 0, unroll_factor: 1 };
        let element = self.ir.emit_typed(self.variable.ty, Operator::UncheckedIndex(index));
        Value { variable: element, ..self }.binary(self.elem, operation, value)
    }
}

macro_rules! operator {
    ($trait:ident, $method:ident, $operation:path $(, $on_bool:path)?) => {
        impl<'a> ops::$trait for Value<'a> {
            type Output = Value<'a>;

            fn $method(self, other: Value<'a>) -> Value<'a> {
                $(if self.elem == Elem::Bool {
                    return self.binary(self.elem, $on_bool, other);
                })?
                self.binary(self.elem, $operation, other)
            }
        }

        impl<'a> ops::$trait<u64> for Value<'a> {
            type Output = Value<'a>;

            fn $method(self, other: u64) -> Value<'a> {
                self.binary(self.elem, $operation, self.integer(other))
            }
        }
    };
}

operator!(Add, add, Arithmetic::Add);
operator!(Sub, sub, Arithmetic::Sub);
operator!(Mul, mul, Arithmetic::Mul);
operator!(Div, div, Arithmetic::Div);
operator!(Rem, rem, Arithmetic::Modulo);
operator!(Shl, shl, Bitwise::ShiftLeft);
operator!(Shr, shr, Bitwise::ShiftRight);
operator!(BitXor, bitxor, Bitwise::BitwiseXor);
operator!(BitAnd, bitand, Bitwise::BitwiseAnd, Operator::And);
operator!(BitOr, bitor, Bitwise::BitwiseOr, Operator::Or);

impl<'a> ops::Not for Value<'a> {
    type Output = Value<'a>;

    fn not(self) -> Value<'a> {
        match self.elem {
            Elem::Bool => self.unary(self.elem, Operator::Not),
            _ => self.unary(self.elem, Bitwise::BitwiseNot),
        }
    }
}

impl<'a> ops::Neg for Value<'a> {
    type Output = Value<'a>;

    /// Integers go through their unsigned type, since C++ leaves signed overflow undefined.
    fn neg(self) -> Value<'a> {
        if self.elem.is_float() {
            return self.unary(self.elem, Arithmetic::Neg);
        }
        let bits = self.bits();
        (bits.integer(0) - bits).to(self.elem)
    }
}
