//! Draws programs. Each is made of a few operations only, so that any two of them meet often.

use gpuspec_backends::Elem::{self, *};

use super::evaluate::{MOST_THREADS, settle};
use super::operations::{Dialect, OPERATIONS, Operation};
use super::program::{Input, Node, Program, Term, Type};
use super::random::Random;
use crate::expr::{derive, mix};

/// Each type, as often as it should come. Compilers do the most for 32-bit integers.
const TYPES: [Elem; 20] =
    [I32, I32, I32, I32, I32, U32, U32, U32, U32, U32, I64, I64, U64, I16, U16, I8, U8, F32, F32, F64];
/// A program that is defined in fewer threads is drawn again.
const LEAST_THREADS: usize = 8;
const MOST_INPUTS: usize = 3;
/// These become long sequences of instructions, which take twice as long to compile. They come a quarter as often.
const COSTLY: [&str; 4] = ["divide", "remainder", "float-divide", "packed-"];

pub(super) struct Generator {
    seed: u64,
    dialect: Dialect,
    types: Vec<Elem>,
    /// The operations of the dialect on those types, by family.
    families: Vec<Vec<&'static Operation>>,
}

impl Generator {
    /// `computes` has the types that the device offers outside C++.
    pub fn new(seed: u64, dialect: Dialect, computes: &[Elem]) -> Generator {
        let has = |elem: &Elem| match dialect {
            Dialect::Cuda | Dialect::Hip => true,
            Dialect::Wgsl => computes.contains(elem) && elem.size() >= 4 && *elem != F64,
            Dialect::Formula => computes.contains(elem),
        };
        let mut families: Vec<Vec<&Operation>> = Vec::new();
        for operation in OPERATIONS.iter().filter(|operation| operation.spelling(dialect).is_some()) {
            if operation.operands.iter().chain([&operation.result]).all(|elem| *elem == Bool || has(elem)) {
                match families.iter_mut().find(|family| family[0].family() == operation.family()) {
                    Some(family) => family.push(operation),
                    None => families.push(vec![operation]),
                }
            }
        }
        Generator { seed, dialect, types: TYPES.into_iter().filter(has).collect(), families }
    }

    /// How many programs share a kernel. Larger kernels take their compilers longer for each program.
    pub fn batch_size(&self) -> u64 {
        match self.dialect {
            Dialect::Cuda | Dialect::Hip => 192,
            Dialect::Wgsl => 32,
            Dialect::Formula => 16,
        }
    }

    /// It depends on nothing but the generator and the number. The programs of one batch have one type of result.
    pub fn program(&self, number: u64) -> Program {
        let mut for_batch = Random::new(mix(derive(self.seed, "batch"), number / self.batch_size()));
        let elem = for_batch.pick(&self.types).expect("every device has a type");
        let mut draft = Draft::new(self, Random::new(mix(derive(self.seed, "program"), number)));
        loop {
            draft.choose_operations(elem);
            // They get several tries, or those that are often undefined would hardly come.
            if let Some(program) = (0..4).find_map(|_| draft.program(elem)) {
                return program;
            }
        }
    }

    fn family(&self, name: &str) -> &[&'static Operation] {
        self.families.iter().find(|family| family[0].family() == name).expect("every dialect has it")
    }
}

struct Draft<'a> {
    generator: &'a Generator,
    random: Random,
    /// The types that it works in. The first is the result's.
    types: Vec<Elem>,
    operations: Vec<&'static Operation>,
    /// How often, in percent, a leaf is a constant, and a scalar is taken from a vector.
    constants: usize,
    vectors: usize,
    inputs: Vec<Input>,
    /// Those in scope, and whether they may be assigned to.
    variables: Vec<(usize, Type, bool)>,
    declared: usize,
}

impl Draft<'_> {
    fn new(generator: &Generator, random: Random) -> Draft<'_> {
        let (types, operations, inputs, variables) = Default::default();
        Draft { generator, random, types, operations, constants: 0, vectors: 0, inputs, variables, declared: 0 }
    }

    fn choose_operations(&mut self, elem: Elem) {
        self.types = vec![elem];
        self.types.extend(self.random.pick(&self.generator.types).filter(|_| self.random.percent(35)));
        self.operations.clear();
        if self.types.len() > 1 {
            let conversions = self.generator.family("convert").iter().filter(|it| it.operands[0] != Bool);
            self.operations = conversions.copied().filter(|it| self.suits(it)).collect();
        }
        let mut wanted = self.random.between(2, 4);
        while wanted > 0 {
            let family = &self.generator.families[self.random.below(self.generator.families.len())];
            let is_costly = COSTLY.iter().any(|name| family[0].family().starts_with(name));
            wanted -= usize::from((!is_costly || self.random.percent(25)) && self.add_row_of(family));
        }
        if self.operations.iter().any(|operation| operation.result == Bool) {
            self.add_row_of(self.generator.family("select"));
            let from_truth = self.generator.family("convert").iter().filter(|it| it.operands[0] == Bool);
            self.operations.extend(from_truth.filter(|it| it.result == elem && self.random.percent(50)));
        }
        self.constants = self.random.pick(&[0, 15, 30, 50]).unwrap_or(0);
        let with_vectors = match self.generator.dialect {
            Dialect::Cuda | Dialect::Hip => 8,
            Dialect::Wgsl => 35,
            Dialect::Formula => 0,
        };
        self.vectors = if self.random.percent(with_vectors) { 50 } else { 0 };
    }

    /// A conversion or a comparison could start from any type, and must keep to those of the program.
    fn suits(&self, operation: &Operation) -> bool {
        let is_used = |elem: &Elem| *elem == Bool || self.types.contains(elem);
        let is_open = operation.result == Bool || operation.family() == "convert";
        is_used(&operation.result) && (!is_open || operation.operands.iter().all(is_used))
    }

    fn add_row_of(&mut self, family: &[&'static Operation]) -> bool {
        let suitable: Vec<&Operation> = family.iter().copied().filter(|it| self.suits(it)).collect();
        let chosen = self.random.pick(&suitable);
        self.operations.extend(suitable.iter().filter(|it| chosen.is_some_and(|chosen| chosen.row == it.row)));
        chosen.is_some()
    }

    fn program(&mut self, elem: Elem) -> Option<Program> {
        (self.inputs, self.variables, self.declared) = Default::default();
        let with_statements = match self.generator.dialect {
            Dialect::Cuda | Dialect::Hip => 10,
            Dialect::Wgsl => 35,
            Dialect::Formula => 0,
        };
        let (mut body, mut size) = (Vec::new(), self.random.between(2, 7).min(self.random.between(2, 7)));
        if self.random.percent(with_statements) {
            body.push(self.declaration(Type::scalar(elem)));
            body.extend((0..self.random.between(1, 2)).map(|_| self.statement(2, false)));
            size = self.random.between(0, 2);
        }
        body.push(self.expression(Type::scalar(elem), size));
        let body = Node::statement(Term::Block, body);
        settle(body, &self.inputs, (MOST_THREADS, LEAST_THREADS), self.generator.dialect)
    }

    fn any_type(&mut self) -> Type {
        let elem = self.random.pick(&self.types).expect("there is the result's");
        Type { elem, width: if self.random.percent(self.vectors) { self.random.between(2, 4) } else { 1 } }
    }

    fn declare(&mut self, ty: Type, is_assignable: bool) -> usize {
        self.declared += 1;
        self.variables.push((self.declared, ty, is_assignable));
        self.declared
    }

    fn declaration(&mut self, ty: Type) -> Node {
        let value = self.random.percent(70).then(|| self.small_expression(ty));
        Node::statement(Term::Declare(self.declare(ty, true), ty), Vec::from_iter(value))
    }

    fn assignment(&mut self) -> Node {
        let assignable: Vec<_> = self.variables.iter().copied().filter(|variable| variable.2).collect();
        let (id, ty, _) = self.random.pick(&assignable).expect("a program's statements start with a declaration");
        let component = (ty.width > 1 && self.random.percent(50)).then(|| self.random.below(ty.width));
        let size = self.random.between(1, 2);
        let value = self.expression(component.map_or(ty, |_| Type::scalar(ty.elem)), size);
        Node::statement(Term::Assign(id, component), [value])
    }

    fn statement(&mut self, depth: usize, is_in_loop: bool) -> Node {
        let condition = |draft: &mut Self| draft.small_expression(Type::scalar(Bool));
        match self.random.below(10) {
            0..=2 if depth > 0 => {
                let (condition, then) = (condition(self), self.block(depth - 1, is_in_loop));
                let otherwise = self.random.percent(40).then(|| self.block(0, is_in_loop));
                Node::statement(Term::If, [condition, then, otherwise.unwrap_or(Node::statement(Term::Block, []))])
            }
            3..=5 if depth > 0 && !is_in_loop => {
                let ty = Type::scalar(U32);
                let fixed = Node::new(ty, Term::Constant(self.random.between(2, 4) as u64), []);
                let rounds = if self.random.percent(15) { self.input(ty) } else { fixed };
                let counter = self.declare(ty, false);
                let block = self.block(depth - 1, true);
                self.variables.pop();
                Node::statement(Term::Loop(counter), [rounds, block])
            }
            3 if is_in_loop => Node::statement(Term::Break, [condition(self)]),
            4 if is_in_loop => Node::statement(Term::Continue, [condition(self)]),
            6 | 7 => {
                let ty = self.any_type();
                self.declaration(ty)
            }
            _ => self.assignment(),
        }
    }

    /// It ends with an assignment, so that it has an effect.
    fn block(&mut self, depth: usize, is_in_loop: bool) -> Node {
        let outer = self.variables.len();
        let count = self.random.below(if depth > 0 { 4 } else { 2 });
        let mut statements: Vec<Node> = (0..count).map(|_| self.statement(depth, is_in_loop)).collect();
        statements.push(self.assignment());
        self.variables.truncate(outer);
        Node::statement(Term::Block, statements)
    }

    fn small_expression(&mut self, ty: Type) -> Node {
        let size = self.random.below(3);
        self.expression(ty, size)
    }

    /// It has about `size` operations.
    fn expression(&mut self, ty: Type, size: usize) -> Node {
        if ty.is_storable() && size == 0 {
            return self.leaf(ty);
        }
        let size = size.saturating_sub(1);
        if ty.is_storable() && self.random.percent(self.vectors) {
            return self.rearrangement(ty, size);
        }
        let gives = |it: &&Operation| it.result == ty.elem && (ty.width == 1 || it.takes_vectors());
        // A truth has no leaves, so it must come to an end in a comparison.
        let can_end = |it: &&Operation| size > 0 || ty.is_storable() || !it.operands.contains(&Bool);
        let mut choices: Vec<&Operation> = self.operations.iter().copied().filter(gives).filter(can_end).collect();
        if choices.is_empty() {
            let bridges = self.generator.family(if ty.is_storable() { "convert" } else { "compare" });
            choices.extend(bridges.iter().copied().filter(gives).filter(|it| self.types.contains(&it.operands[0])));
        }
        let Some(operation) = self.random.pick(&choices) else { return self.leaf(ty) };
        let types: Vec<Type> = operation.operands.iter().map(|&elem| Type { elem, ..ty }).collect();
        Node::new(ty, Term::Apply(operation), self.operands(&types, size))
    }

    fn operands(&mut self, types: &[Type], size: usize) -> Vec<Node> {
        let mut sizes = vec![0; types.len()];
        for _ in 0..size {
            // One of another type, such as a shift's count, is mostly a leaf.
            let [first, second] = [(); 2].map(|()| self.random.below(types.len()));
            sizes[if self.types.contains(&types[first].elem) { first } else { second }] += 1;
        }
        types.iter().zip(sizes).map(|(ty, size)| self.expression(*ty, size)).collect()
    }

    /// Puts a vector together, or takes one apart.
    fn rearrangement(&mut self, ty: Type, size: usize) -> Node {
        if ty.width > 1 && self.random.percent(65) {
            return self.composition(ty, size);
        }
        let whole = Type { width: self.random.between(2, 4), ..ty };
        let vector = self.expression(whole, size);
        if ty.width > 1 || self.random.percent(60) {
            let components = (0..ty.width).map(|_| self.random.below(whole.width)).collect();
            return Node::new(ty, Term::Swizzle(components), [vector]);
        }
        let fixed = Node::new(Type::scalar(U32), Term::Constant(self.random.below(whole.width) as u64), []);
        let index = if self.random.percent(50) { self.input(fixed.ty) } else { fixed };
        Node::new(ty, Term::Index, [vector, index])
    }

    fn composition(&mut self, ty: Type, size: usize) -> Node {
        let (mut parts, mut left) = (Vec::new(), ty.width);
        match self.random.below(6) {
            0 if size == 0 => {}
            1 => parts.push(Type::scalar(ty.elem)),
            _ => {
                while left > 0 {
                    let width = self.random.between(1, left.min(ty.width - 1));
                    parts.push(Type { width, ..ty });
                    left -= width;
                }
            }
        }
        Node::new(ty, Term::Compose, self.operands(&parts, size))
    }

    fn leaf(&mut self, ty: Type) -> Node {
        let in_scope: Vec<usize> = self.variables.iter().filter(|it| it.1 == ty).map(|it| it.0).collect();
        if let Some(id) = self.random.pick(&in_scope).filter(|_| self.random.percent(65)) {
            return Node::new(ty, Term::Variable(id), []);
        }
        match (ty.width, self.random.percent(self.constants)) {
            (1, true) => loop {
                let bits = self.value(ty.elem);
                // No language has a literal for the others.
                if ty.elem.float_format().is_none_or(|format| format.decode(bits).is_finite()) {
                    return Node::new(ty, Term::Constant(bits), []);
                }
            },
            (_, true) => self.composition(ty, 0),
            _ => self.input(ty),
        }
    }

    fn input(&mut self, ty: Type) -> Node {
        let known: Vec<usize> = (0..self.inputs.len()).filter(|id| self.inputs[*id].ty == ty).collect();
        let is_reused = self.inputs.len() >= MOST_INPUTS || self.random.percent(25);
        let id = self.random.pick(&known).filter(|_| is_reused).unwrap_or_else(|| {
            let values = (0..ty.width * MOST_THREADS).map(|_| self.value(ty.elem)).collect();
            self.inputs.push(Input { ty, values });
            self.inputs.len() - 1
        });
        Node::new(ty, Term::Input(id), [])
    }

    fn value(&mut self, elem: Elem) -> u64 {
        self.random.value(elem, !self.generator.dialect.is_cpp())
    }
}
