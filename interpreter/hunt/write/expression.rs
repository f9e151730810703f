//! An expression in each dialect.

use gpuspec_backends::Elem::{self, *};

use crate::hunt::operations::{Dialect, Operation};
use crate::hunt::program::{Node, Term, Type};

pub(super) const COMPONENTS: [&str; 4] = ["x", "y", "z", "w"];

/// Each type's name in C++, and the stem of its vectors' names.
pub(super) const CPP_TYPES: [(Elem, &str, &str); 10] = [
    (I8, "signed char", "char"),
    (U8, "unsigned char", "uchar"),
    (I16, "short", "short"),
    (U16, "unsigned short", "ushort"),
    (I32, "int", "int"),
    (U32, "unsigned", "uint"),
    (I64, "long long", "longlong"),
    (U64, "unsigned long long", "ulonglong"),
    (F32, "float", "float"),
    (F64, "double", "double"),
];

/// As the spec language writes it.
pub(in crate::hunt) fn value(elem: Elem, bits: u64) -> String {
    match elem {
        F32 => format!("{:?}", f32::from_bits(bits as u32)).to_lowercase(),
        F64 => format!("{:?}", f64::from_bits(bits)).to_lowercase(),
        _ if !elem.is_signed_integer() && bits > 0xffff => format!("{bits:#x}"),
        _ => elem.integer_from_bits(bits).to_string(),
    }
}

pub(super) struct Writer {
    pub dialect: Dialect,
    /// What stands for each input.
    pub inputs: Vec<String>,
}

impl Writer {
    pub fn type_name(&self, Type { elem, width }: Type) -> String {
        match CPP_TYPES.iter().find(|known| known.0 == elem) {
            _ if width == 1 => elem.to_string(),
            Some((_, _, stem)) if self.dialect.is_cpp() => format!("{stem}{width}"),
            _ => format!("vec{width}<{elem}>"),
        }
    }

    pub fn expression(&self, node: &Node) -> String {
        let all = || node.operands.iter().map(|operand| self.expression(operand)).collect::<Vec<_>>();
        match &node.term {
            Term::Input(id) => self.inputs[*id].clone(),
            Term::Variable(id) => format!("v{id}"),
            Term::Constant(bits) => self.constant(node.ty.elem, *bits),
            _ if self.dialect.is_cpp() => {
                let components = Vec::from_iter((0..node.ty.width).map(|at| self.component(node, at))).join(", ");
                if node.ty.width == 1 { components } else { format!("make_{}({components})", self.type_name(node.ty)) }
            }
            Term::Apply(operation) => self.apply(operation, node.ty.width, &all()),
            Term::Swizzle(components) => {
                format!("{}.{}", enclosed(&all()[0]), String::from_iter(components.iter().map(|at| COMPONENTS[*at])))
            }
            Term::Index => format!("{}[{}]", enclosed(&all()[0]), all()[1]),
            _ => format!("{}({})", self.type_name(node.ty), all().join(", ")),
        }
    }

    /// CUDA's vectors have no arithmetic, so C++ works on one component at a time.
    fn component(&self, node: &Node, at: usize) -> String {
        match (&node.term, &node.operands[..]) {
            (Term::Apply(operation), operands) => {
                self.apply(operation, 1, &Vec::from_iter(operands.iter().map(|operand| self.component(operand, at))))
            }
            (Term::Swizzle(components), [vector]) => self.component(vector, components[at]),
            (Term::Index, [vector, index]) => {
                let (index, last) = (enclosed(&self.expression(index)), vector.ty.width - 1);
                let test = |at: usize| format!("{index} == {at} ? {} : ", enclosed(&self.component(vector, at)));
                (0..last).map(test).collect::<String>() + &enclosed(&self.component(vector, last))
            }
            (Term::Compose, parts) => {
                let mut all = parts.iter().flat_map(|part| (0..part.ty.width).map(move |at| (part, at))).cycle();
                all.nth(at).map_or_else(|| self.constant(node.ty.elem, 0), |(part, at)| self.component(part, at))
            }
            _ if node.ty.width == 1 => self.expression(node),
            _ => format!("{}.{}", self.expression(node), COMPONENTS[at]),
        }
    }

    fn apply(&self, operation: &Operation, width: usize, operands: &[String]) -> String {
        let spelling = operation.spelling(self.dialect).expect("the generator keeps to the dialect");
        let spelling = operation.with_types(spelling, |elem| self.type_name(Type { elem, width }));
        let mut pieces = spelling.split('$');
        let mut text = pieces.next().unwrap_or_default().to_owned();
        for (letter, rest) in pieces.map(|piece| piece.split_at(1)) {
            let operand = &operands[usize::from(letter.as_bytes()[0] - b'a')];
            let is_argument = (text.ends_with('(') || text.ends_with(", ")) && rest.starts_with([')', ',']);
            text += &if is_argument { operand.clone() } else { enclosed(operand) };
            text += rest;
        }
        // C++ has worked it out as an `int`.
        let (result, cast) = (operation.result, format!("{}(", operation.result));
        let is_promoted = self.dialect.is_cpp() && result.is_integer() && result.size() < 4;
        if is_promoted && !(text.starts_with(&cast) && is_one_term(&text)) { format!("{cast}{text})") } else { text }
    }

    fn constant(&self, elem: Elem, bits: u64) -> String {
        let number = value(elem, bits);
        let (is_cpp, is_wgsl) = (self.dialect.is_cpp(), self.dialect == Dialect::Wgsl);
        let suffix = match elem {
            I32 if is_cpp => "",
            I64 if is_cpp => "ll",
            U64 if is_cpp => "ull",
            F64 if is_cpp => "",
            I32 if is_wgsl => "i",
            I64 if is_wgsl => "li",
            U64 if is_wgsl => "lu",
            U32 if is_cpp || is_wgsl => "u",
            F32 if is_cpp || is_wgsl => "f",
            _ => return format!("{elem}({number})"),
        };
        match elem.integer_range() {
            // Its magnitude is no literal of its type.
            Some((least, _)) if least < 0 && least == elem.integer_from_bits(bits) => {
                format!("{}{suffix} - 1{suffix}", least + 1)
            }
            _ => number + suffix,
        }
    }
}

/// Whether it has no operator outside its brackets.
fn is_one_term(text: &str) -> bool {
    let mut depth = 0;
    text.chars().all(|character| {
        depth += i32::from("([".contains(character)) - i32::from(")]".contains(character));
        depth > 0 || !" -~!".contains(character)
    })
}

fn enclosed(text: &str) -> String {
    if is_one_term(text) { text.to_owned() } else { format!("({text})") }
}
