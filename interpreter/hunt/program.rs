//! A generated program: statements, and then one expression, which each thread works out from its own inputs.

use gpuspec_backends::Elem;

use super::operations::Operation;

/// The threads that run each program.
pub(super) const THREADS: usize = 64;

/// A scalar has the width 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Type {
    pub elem: Elem,
    pub width: usize,
}

impl Type {
    /// What a statement has in place of a type.
    pub const NONE: Type = Type { elem: Elem::Bool, width: 0 };

    pub fn scalar(elem: Elem) -> Type {
        Type { elem, width: 1 }
    }

    /// Whether a buffer or a variable can hold it.
    pub fn is_storable(self) -> bool {
        self.elem != Elem::Bool
    }
}

#[derive(Clone, PartialEq)]
pub(super) struct Node {
    pub ty: Type,
    pub term: Term,
    pub operands: Vec<Node>,
}

#[derive(Clone, PartialEq)]
pub(super) enum Term {
    Input(usize),
    /// A scalar's bits.
    Constant(u64),
    Variable(usize),
    /// On vectors, to each component.
    Apply(&'static Operation),
    /// A vector of its operands' components. One scalar stands for them all, and with no operands they are zero.
    Compose,
    /// These components of a vector.
    Swizzle(Vec<usize>),
    /// A vector, and the number of a component.
    Index,
    Block,
    /// With no operand, the variable starts at zero.
    Declare(usize, Type),
    /// To one component, or else to the whole.
    Assign(usize, Option<usize>),
    /// A condition and two blocks.
    If,
    /// The number of rounds, and a block. The variable counts them from 0.
    Loop(usize),
    /// These two leave the loop or the round if their operand is true.
    Break,
    Continue,
}

impl Node {
    pub fn new(ty: Type, term: Term, operands: impl Into<Vec<Node>>) -> Node {
        Node { ty, term, operands: operands.into() }
    }

    pub fn statement(term: Term, operands: impl Into<Vec<Node>>) -> Node {
        Node::new(Type::NONE, term, operands)
    }

    /// This node and all below it, each before its operands.
    pub fn nodes(&self) -> impl Iterator<Item = &Node> {
        let mut waiting = vec![self];
        std::iter::from_fn(move || waiting.pop().inspect(|node| waiting.extend(node.operands.iter().rev())))
    }

    /// Changes each node, after its operands.
    pub fn edit(&mut self, edit: &mut impl FnMut(&mut Node)) {
        self.operands.iter_mut().for_each(|operand| operand.edit(edit));
        edit(self);
    }
}

/// The bits of a value in each thread. A vector has all of its first component, then all of its second, and so on.
pub(super) type Values = Vec<u64>;

#[derive(Clone, PartialEq)]
pub(super) struct Input {
    pub ty: Type,
    pub values: Values,
}

/// A program with inputs for which it is defined, and its right results.
#[derive(Clone, PartialEq)]
pub(super) struct Program {
    /// A block, whose last operand is the result.
    pub body: Node,
    pub inputs: Vec<Input>,
    pub expected: Values,
}

impl Program {
    pub fn statements_and_result(&self) -> (&[Node], &Node) {
        let (result, statements) = self.body.operands.split_last().expect("a program has a result");
        (statements, result)
    }

    pub fn elem(&self) -> Elem {
        self.statements_and_result().1.ty.elem
    }

    /// The same program, with the inputs of these threads alone, repeated to fill all.
    pub fn with_threads(&self, threads: &[usize]) -> Program {
        let pick = |values: &[u64]| -> Values {
            let component = |all: &[u64]| Vec::from_iter(threads.iter().cycle().take(THREADS).map(|at| all[*at]));
            values.chunks(self.expected.len()).flat_map(component).collect()
        };
        let inputs = self.inputs.iter().map(|input| Input { ty: input.ty, values: pick(&input.values) });
        Program { body: self.body.clone(), inputs: inputs.collect(), expected: pick(&self.expected) }
    }
}
