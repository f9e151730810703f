//! One kernel, or one formula, that runs several programs and gives each a row of its output.

use super::buffers::{Buffer, Place, buffers, input_name};
use super::expression::{COMPONENTS, CPP_TYPES, Writer};
use crate::hunt::operations::Dialect;
use crate::hunt::program::{Node, Program, THREADS, Term, Type};

pub(super) fn kernel(name: &str, programs: &[&Program], dialect: Dialect) -> String {
    let (buffers, places) = buffers(programs);
    let bodies = programs.iter().zip(&places).enumerate().map(|(row, (program, places))| {
        let writer = plain_writer(program, dialect);
        let load = |(id, place): (usize, &Place)| load(&writer, (id, program.inputs[id].ty), &buffers, *place);
        let (statements, result) = program.statements_and_result();
        let mut lines: Vec<String> = places.iter().enumerate().map(load).collect();
        lines.extend(statements.iter().flat_map(|statement| writer.statement(statement)));
        lines.push(format!("{} = {};", element(dialect, "out", row * THREADS), writer.expression(result)));
        if programs.len() == 1 { lines } else { block("", lines) }
    });
    let (out, inputs) = buffers.split_last().expect("there is an output");
    let mut lines = Vec::new();
    if dialect.is_cpp() {
        let parameters: String = inputs.iter().map(|it| format!("const {}* in_{}, ", it.elem, it.name)).collect();
        let body = ["const int k = threadIdx.x;".to_owned()].into_iter().chain(bodies.flatten());
        let function = block(&format!("__global__ void {name}({parameters}{}* out) ", out.elem), body.collect());
        let used = CPP_TYPES.iter().filter(|(elem, ..)| function.iter().any(|line| line.contains(elem.name())));
        lines.push(Vec::from_iter(used.map(|(elem, name, _)| format!("typedef {name} {elem};"))).join(" "));
        lines.extend(function);
    } else {
        let inputs = inputs.iter().map(|it| (format!("read> in_{}", it.name), it.elem));
        for (index, (variable, elem)) in inputs.chain([("read_write> out".to_owned(), out.elem)]).enumerate() {
            lines.push(format!("@group(0) @binding({index}) var<storage, {variable}: array<{elem}>;"));
        }
        lines.push(format!("@compute @workgroup_size({THREADS})"));
        lines
            .extend(block(&format!("fn {name}(@builtin(local_invocation_index) k: u32) "), bodies.flatten().collect()));
    }
    lines.join("\n")
}

pub(super) fn formula(programs: &[&Program]) -> String {
    let (buffers, places) = buffers(programs);
    let formulas = programs.iter().zip(places).map(|(program, places)| {
        let read = |(buffer, start): Place| match &buffers[buffer].name {
            name if programs.len() == 1 => name.clone(),
            name => format!("{name}[i1 + {start}]"),
        };
        let writer = Writer { dialect: Dialect::Formula, inputs: places.into_iter().map(read).collect() };
        writer.expression(program.statements_and_result().1)
    });
    let by_row =
        formulas.enumerate().rev().reduce(|(_, rest), (row, own)| (row, format!("i0 == {row} ? {own} : {rest}")));
    by_row.unwrap_or_default().1
}

/// What the program does, without its loads and its store.
pub(in crate::hunt) fn in_one_line(program: &Program, dialect: Dialect) -> String {
    let (writer, (statements, result)) = (plain_writer(program, dialect), program.statements_and_result());
    let lines = statements.iter().flat_map(|statement| writer.statement(statement)).chain([writer.expression(result)]);
    lines.map(|line| line.trim().to_owned()).collect::<Vec<_>>().join(" ")
}

fn plain_writer(program: &Program, dialect: Dialect) -> Writer {
    Writer { dialect, inputs: (0..program.inputs.len()).map(input_name).collect() }
}

/// The thread's own element. In C++ all of them share one address, which takes NVRTC a fifth less time.
fn element(dialect: Dialect, array: &str, start: usize) -> String {
    match start {
        0 => format!("{array}[k]"),
        _ if dialect.is_cpp() => format!("({array} + k)[{start}]"),
        _ => format!("{array}[k + {start}]"),
    }
}

fn load(writer: &Writer, (id, ty): (usize, Type), buffers: &[Buffer], (buffer, start): Place) -> String {
    let (name, array, kind) = (&writer.inputs[id], format!("in_{}", buffers[buffer].name), writer.type_name(ty));
    let value = match ty.width {
        1 => element(writer.dialect, &array, start),
        _ if writer.dialect.is_cpp() => format!("((const {kind}*)({array} + {start}))[k]"),
        width => {
            let components = (start..start + width).map(|at| format!("{array}[{width} * k + {at}]"));
            format!("{kind}({})", Vec::from_iter(components).join(", "))
        }
    };
    if writer.dialect.is_cpp() { format!("const {kind} {name} = {value};") } else { format!("let {name} = {value};") }
}

fn block(head: &str, lines: Vec<String>) -> Vec<String> {
    let inner = lines.into_iter().map(|line| format!("    {line}"));
    [format!("{head}{{")].into_iter().chain(inner).chain(["}".to_owned()]).collect()
}

impl Writer {
    fn statement(&self, node: &Node) -> Vec<String> {
        let is_cpp = self.dialect.is_cpp();
        let first = node.operands.first().filter(|it| it.ty != Type::NONE).map(|it| self.expression(it));
        let (value, is_given) = (first.clone().unwrap_or_default(), first.is_some());
        vec![match (&node.term, &node.operands[..]) {
            (Term::Declare(id, ty), _) => match self.type_name(*ty) {
                kind if is_cpp => format!("{kind} v{id} = {};", if is_given { &value } else { "{}" }),
                _ if is_given => format!("var v{id} = {value};"),
                kind => format!("var v{id}: {kind};"),
            },
            (Term::Assign(id, None), _) => format!("v{id} = {value};"),
            (Term::Assign(id, Some(at)), _) => format!("v{id}.{} = {value};", COMPONENTS[*at]),
            (Term::Break, _) => format!("if ({value}) {{ break; }}"),
            (Term::Continue, _) => format!("if ({value}) {{ continue; }}"),
            (Term::If, [_, then, otherwise]) => {
                let otherwise = (!otherwise.operands.is_empty()).then(|| block("else ", self.statement(otherwise)));
                return [block(&format!("if ({value}) "), self.statement(then)), otherwise.unwrap_or_default()]
                    .concat();
            }
            (Term::Loop(id), [_, body]) => {
                let kind = if is_cpp { "u32" } else { "var" };
                return block(&format!("for ({kind} v{id} = 0u; v{id} < {value}; v{id}++) "), self.statement(body));
            }
            (_, statements) => return statements.iter().flat_map(|statement| self.statement(statement)).collect(),
        }]
    }
}
