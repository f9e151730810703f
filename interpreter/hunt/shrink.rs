//! The programs that are a step simpler than a given one.

use super::evaluate::{first_values, settle};
use super::operations::Dialect;
use super::program::{Input, Node, Program, THREADS, Term, Type};

/// Every step of shrinking lowers it, so shrinking ends. An input counts least: a fault that shows with one needs
/// nothing of the expression that it replaced.
pub(super) fn weight(program: &Program) -> usize {
    let own = |node: &Node| match (&node.term, node.operands.len()) {
        (Term::Block, _) => 0,
        (Term::Input(_), _) => node.ty.width,
        (Term::Constant(_) | Term::Variable(_), _) => node.ty.width + 1,
        // More than the same with its zeros written out.
        (Term::Declare(..), 0) => 30,
        (Term::Compose, 0) => 20,
        _ => 6 + node.ty.width,
    };
    program.body.nodes().map(own).sum()
}

/// The lightest comes first.
pub(super) fn simpler(program: &Program, dialect: Dialect) -> Vec<Program> {
    let values = first_values(program, dialect);
    let (statements, _) = program.statements_and_result();
    let (mut bodies, mut inputs) = (Vec::new(), program.inputs.clone());
    for (place, node) in program.body.nodes().enumerate().skip(1) {
        let mut replacements = replacements(node);
        if let Some(values) = values.get(&std::ptr::from_ref(node)).filter(|_| !matches!(node.term, Term::Input(_))) {
            // Equal values become one input, since a compiler may have made use of their being equal.
            let input = Input { ty: node.ty, values: values.clone() };
            inputs.extend((!inputs.contains(&input)).then(|| input.clone()));
            replacements
                .extend(inputs.iter().position(|it| *it == input).map(|id| Node::new(node.ty, Term::Input(id), [])));
            // As the result of the whole.
            for before in [&[], statements].into_iter().filter(|_| node.ty.width == 1) {
                bodies.push(Node::statement(Term::Block, [before, std::slice::from_ref(node)].concat()));
            }
        }
        bodies.extend(replacements.into_iter().map(|new| replaced(&program.body, place, new)));
        if let (Term::Declare(id, _) | Term::Assign(id, None), [value]) = (&node.term, &node.operands[..]) {
            let mut inlined = replaced(&program.body, place, Node::statement(Term::Block, []));
            inlined.edit(&mut |node| {
                if node.term == Term::Variable(*id) {
                    *node = value.clone();
                }
            });
            bodies.push(inlined);
        }
    }
    let mut found: Vec<Program> = Vec::new();
    for candidate in bodies.into_iter().filter_map(|body| settle(body, &inputs, (THREADS, 1), dialect)) {
        if weight(&candidate) < weight(program) && !found.contains(&candidate) {
            found.push(candidate);
        }
    }
    found.sort_by_cached_key(weight);
    found
}

/// What could stand in a node's place, apart from an input.
fn replacements(node: &Node) -> Vec<Node> {
    let mut found: Vec<Node> = node.nodes().skip(1).filter(|below| below.ty == node.ty).cloned().collect();
    let zero = |ty: Type| {
        let scalar = Node::new(Type::scalar(ty.elem), Term::Constant(0), []);
        if ty.width == 1 { scalar } else { Node::new(ty, Term::Compose, vec![scalar; ty.width]) }
    };
    match (&node.term, &node.operands[..]) {
        // An `if` and a loop need their blocks, and the statements in those have their own turn.
        (Term::Block, _) => return Vec::new(),
        (Term::Declare(_, ty), []) => found.push(Node { operands: vec![zero(*ty)], ..node.clone() }),
        (Term::Compose, []) => found.push(zero(node.ty)),
        (Term::Loop(counter), [_, block]) => {
            let mut once = block.clone();
            once.edit(&mut |node| {
                if node.term == Term::Variable(*counter) {
                    *node = zero(node.ty);
                }
            });
            found.push(once);
        }
        _ => {}
    }
    found.extend((node.ty == Type::NONE).then(|| Node::statement(Term::Block, [])));
    found
}

/// `place` counts as [`Node::nodes`] does. A block that comes to stand in a block is merged with it.
fn replaced(body: &Node, mut place: usize, new: Node) -> Node {
    let mut body = body.clone();
    let mut node = &mut body;
    while place > 0 {
        place -= 1;
        let holds_it =
            |operand: &&mut Node| place.checked_sub(operand.nodes().count()).map(|rest| place = rest).is_none();
        node = node.operands.iter_mut().find(holds_it).expect("the place is in the body");
    }
    *node = new;
    body.edit(&mut |node| {
        if node.term == Term::Block {
            let opened = |inner: Node| if inner.term == Term::Block { inner.operands } else { vec![inner] };
            node.operands = node.operands.drain(..).flat_map(opened).collect();
        }
    });
    body
}
