//! Runs a program on the host, for many threads at once, and finds those in which it has one right answer.

use std::collections::HashMap;

use gpuspec_backends::Elem;

use super::operations::Dialect;
use super::program::{Input, Node, Program, Term, Values};

/// The most threads that are evaluated at once.
pub(super) const MOST_THREADS: usize = Threads::BITS as usize;
pub(super) const MOST_ROUNDS: u64 = 8;

/// A bit for each thread.
type Threads = u128;

/// Makes a program of the threads in which `body` is defined, if there are `least` of them. `inputs` have a value for
/// each of `threads`. A body that uses a variable outside its scope, or leaves a loop outside one, makes none.
pub(super) fn settle(
    mut body: Node,
    inputs: &[Input],
    (threads, least): (usize, usize),
    dialect: Dialect,
) -> Option<Program> {
    let inputs = renumber(&mut body, inputs);
    let mut host = Host::new(&inputs, threads, dialect);
    let (expected, elem) = (host.run(&body)?, body.operands.last()?.ty.elem);
    let mut defined = host.defined;
    if let Some(format) = elem.float_format() {
        // Results are compared bit for bit, and no language fixes the bits of a NaN. Only C++ fixes the sign of a zero.
        let is_open = |value: f64| value.is_nan() || (value == 0.0 && !dialect.is_cpp());
        defined &= !threads_where(expected.iter().map(|bits| is_open(format.decode(*bits))), threads);
    }
    let defined: Vec<usize> = (0..threads).filter(|thread| defined >> thread & 1 == 1).collect();
    (defined.len() >= least).then(|| Program { body, inputs, expected }.with_threads(&defined))
}

/// The first value that each expression of the program has, by the node's address.
pub(super) fn first_values(program: &Program, dialect: Dialect) -> HashMap<*const Node, Values> {
    let mut host = Host::new(&program.inputs, program.expected.len(), dialect);
    host.first_values = Some(HashMap::new());
    host.run(&program.body);
    host.first_values.unwrap_or_default()
}

/// WGSL and formulas may regroup and fuse float arithmetic, and round it either way. That changes nothing as long as
/// every value is a multiple of 1/16 below 256, since even a product of two such is exact.
pub(super) fn is_plain(value: f64) -> bool {
    value.abs() < 256.0 && (16.0 * value).fract() == 0.0
}

/// Numbers the inputs and the variables in the order in which they are met, and gives the inputs that are used.
fn renumber(body: &mut Node, inputs: &[Input]) -> Vec<Input> {
    let (mut used, mut variables) = (Vec::new(), Vec::new());
    let place = |known: &mut Vec<usize>, id: &mut usize| {
        known.extend((!known.contains(id)).then_some(*id));
        *id = known.iter().position(|it| it == id).expect("it was added");
    };
    body.edit(&mut |node| match &mut node.term {
        Term::Input(id) => place(&mut used, id),
        Term::Variable(id) | Term::Declare(id, _) | Term::Assign(id, _) | Term::Loop(id) => place(&mut variables, id),
        _ => {}
    });
    used.into_iter().map(|id| inputs[id].clone()).collect()
}

/// The threads in which any component is true.
fn threads_where(truths: impl Iterator<Item = bool>, threads: usize) -> Threads {
    (0..threads).cycle().zip(truths).fold(0, |found, (thread, truth)| found | Threads::from(truth) << thread)
}

struct Host<'a> {
    inputs: &'a [Input],
    threads: usize,
    dialect: Dialect,
    variables: Vec<(usize, Values)>,
    /// Those that have come to the current statement.
    active: Threads,
    /// Those that have done nothing undefined.
    defined: Threads,
    /// For each loop that is under way, those that have left it.
    loops: Vec<Threads>,
    first_values: Option<HashMap<*const Node, Values>>,
}

impl<'a> Host<'a> {
    fn new(inputs: &'a [Input], threads: usize, dialect: Dialect) -> Host<'a> {
        let all = Threads::MAX >> (MOST_THREADS - threads);
        let (variables, loops) = (Vec::new(), Vec::new());
        Host { inputs, threads, dialect, variables, active: all, defined: all, loops, first_values: None }
    }

    /// `None` if no thread is free of it: a compiler may refuse that even where no thread comes.
    fn rule_out(&mut self, is_undefined: impl Iterator<Item = bool>) -> Option<()> {
        let undefined = threads_where(is_undefined, self.threads);
        self.defined &= !(undefined & self.active);
        ((undefined.count_ones() as usize) < self.threads).then_some(())
    }

    fn truth(&mut self, node: &Node) -> Option<Threads> {
        Some(threads_where(self.run(node)?.into_iter().map(|bits| bits == 1), self.threads))
    }

    fn variable(&mut self, id: usize) -> Option<&mut Values> {
        self.variables.iter_mut().find(|(known, _)| *known == id).map(|(_, values)| values)
    }

    /// A statement has no values.
    fn run(&mut self, node: &Node) -> Option<Values> {
        let threads = self.threads;
        match (&node.term, &node.operands[..]) {
            (Term::Block, statements) => {
                let outer = self.variables.len();
                let last = statements.iter().try_fold(Values::new(), |_, statement| self.run(statement));
                self.variables.truncate(outer);
                return last;
            }
            (Term::Declare(id, ty), value) => {
                let values = value.first().map_or(Some(vec![0; ty.width * threads]), |value| self.run(value))?;
                self.variables.push((*id, values));
            }
            (Term::Assign(id, component), [value]) => {
                let (values, active) = (self.run(value)?, self.active);
                let held = self.variable(*id)?[component.unwrap_or(0) * threads..].iter_mut();
                let changed = (0..threads).cycle().zip(held.zip(values)).filter(|(at, _)| active >> at & 1 == 1);
                changed.for_each(|(_, (held, value))| *held = value);
            }
            (Term::If, [condition, then, otherwise]) => {
                let (before, chosen, mut after) = (self.active, self.truth(condition)?, 0);
                for (block, takers) in [(then, chosen), (otherwise, !chosen)] {
                    self.active = before & takers;
                    self.run(block)?;
                    after |= self.active;
                }
                self.active = after;
            }
            (Term::Loop(counter), [rounds, block]) => self.run_loop(*counter, rounds, block)?,
            (Term::Break | Term::Continue, [condition]) => {
                let leaving = self.truth(condition)? & self.active;
                *self.loops.last_mut()? |= if node.term == Term::Break { leaving } else { 0 };
                self.active &= !leaving;
            }
            _ => return self.expression(node),
        }
        Some(Values::new())
    }

    fn run_loop(&mut self, counter: usize, rounds: &Node, block: &Node) -> Option<()> {
        let (rounds, before) = (self.run(rounds)?, self.active);
        self.rule_out(rounds.iter().map(|rounds| *rounds > MOST_ROUNDS))?;
        self.loops.push(0);
        for round in 0..MOST_ROUNDS {
            let going_on = threads_where(rounds.iter().map(|rounds| round < *rounds), self.threads);
            self.active = before & self.defined & going_on & !self.loops.last()?;
            // The block is looked at once, even if no thread enters it.
            if round > 0 && self.active == 0 {
                break;
            }
            self.variables.push((counter, vec![round; self.threads]));
            self.run(block)?;
            self.variables.pop();
        }
        self.loops.pop();
        self.active = before;
        Some(())
    }

    fn expression(&mut self, node: &Node) -> Option<Values> {
        let threads = self.threads;
        let operands = node.operands.iter().map(|operand| self.run(operand)).collect::<Option<Vec<Values>>>()?;
        let partial: Vec<Option<u64>> = match (&node.term, &operands[..]) {
            (Term::Apply(operation), _) => operation.meaning().apply(&operands),
            (Term::Index, [vector, index]) => {
                let component =
                    |(thread, index): (usize, &u64)| vector.get(*index as usize * threads + thread).copied();
                index.iter().enumerate().map(component).collect()
            }
            (term, _) => {
                let values = match (term, &operands[..]) {
                    (Term::Input(id), _) => self.inputs[*id].values.clone(),
                    (Term::Constant(bits), _) => vec![*bits; threads],
                    (Term::Variable(id), _) => self.variable(*id)?.clone(),
                    (Term::Swizzle(components), [vector]) => {
                        components.iter().flat_map(|at| &vector[at * threads..][..threads]).copied().collect()
                    }
                    (_, []) => vec![0; node.ty.width * threads],
                    (_, parts) => parts.concat().into_iter().cycle().take(node.ty.width * threads).collect(),
                };
                values.into_iter().map(Some).collect()
            }
        };
        let format = node.ty.elem.float_format().filter(|_| !self.dialect.is_cpp());
        let is_sure = |bits: u64| format.is_none_or(|format| is_plain(format.decode(bits)));
        self.rule_out(partial.iter().map(|bits| !bits.is_some_and(is_sure)))?;
        let values: Values = partial.into_iter().map(Option::unwrap_or_default).collect();
        if let Some(first_values) = self.first_values.as_mut().filter(|_| node.ty.elem != Elem::Bool) {
            first_values.entry(node).or_insert_with(|| values.clone());
        }
        Some(values)
    }
}
