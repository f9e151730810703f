//! SPIR-V as a list of instructions, with what they say of each id.
//!
//! naga reads only the SPIR-V that it could translate, and a driver takes far more.

use std::collections::{HashMap, HashSet};

use spirv::{Capability, Decoration, Op};

use crate::compile::signature::{Kind, Member, Members, Type};

const HEADER_WORDS: usize = 5;
/// In a damaged module, a type may hold itself.
const DEEPEST_TYPE: usize = 16;

#[derive(Clone, Copy)]
pub(super) struct Instruction<'a> {
    /// `None` for one that is newer than gpuspec.
    pub op: Option<Op>,
    pub operands: &'a [u32],
    /// Where the operands start among the module's words.
    pub at: usize,
}

pub(crate) struct Spirv<'a> {
    instructions: Vec<Instruction<'a>>,
    /// Types and constants.
    definitions: HashMap<u32, Instruction<'a>>,
}

impl<'a> Spirv<'a> {
    /// `None` if the bytes are not SPIR-V.
    pub fn words(code: &[u8]) -> Option<Vec<u32>> {
        let is_spirv = code.starts_with(&spirv::MAGIC_NUMBER.to_le_bytes()) && code.len().is_multiple_of(4);
        is_spirv.then(|| bytemuck::pod_collect_to_vec(code))
    }

    /// `None` if it is cut short.
    pub fn parse(words: &'a [u32]) -> Option<Spirv<'a>> {
        let (mut instructions, mut definitions, mut at) = (Vec::new(), HashMap::new(), HEADER_WORDS);
        while let Some(first) = words.get(at) {
            let (op, operands) = (Op::from_u32(first & 0xffff), words.get(at + 1..at + (first >> 16) as usize)?);
            let instruction = Instruction { op, operands, at: at + 1 };
            let id = match op {
                Some(Op::Constant | Op::SpecConstant | Op::ConstantComposite | Op::SpecConstantComposite)
                | Some(Op::SpecConstantTrue | Op::SpecConstantFalse) => operands.get(1),
                Some(op) if (Op::TypeVoid as u32..=Op::TypePointer as u32).contains(&(op as u32)) => operands.first(),
                _ => None,
            };
            definitions.extend(id.map(|id| (*id, instruction)));
            instructions.push(instruction);
            at += 1 + operands.len();
        }
        (instructions.last()?.op == Some(Op::FunctionEnd)).then_some(Spirv { instructions, definitions })
    }

    /// One that is newer than gpuspec is given as its number.
    pub fn capabilities(&self) -> impl Iterator<Item = Result<Capability, u32>> {
        self.all(Op::Capability).flat_map(|it| it.operands).map(|&number| Capability::from_u32(number).ok_or(number))
    }

    pub(super) fn all(&self, op: Op) -> impl Iterator<Item = Instruction<'a>> {
        self.instructions.iter().copied().filter(move |instruction| instruction.op == Some(op))
    }

    /// The rest of the first instruction whose operands start with these.
    pub(super) fn after(&self, op: Op, first: &[u32]) -> Option<Instruction<'a>> {
        self.all(op).find_map(|it| {
            Some(Instruction { operands: it.operands.strip_prefix(first)?, at: it.at + first.len(), ..it })
        })
    }

    pub(super) fn definition(&self, id: u32) -> Option<Instruction<'a>> {
        self.definitions.get(&id).copied()
    }

    /// Its value, or 0 if it has none.
    pub(super) fn decoration(&self, id: u32, decoration: Decoration) -> Option<u32> {
        self.after(Op::Decorate, &[id, decoration as u32]).map(|it| it.operands.first().copied().unwrap_or(0))
    }

    pub(super) fn member_decoration(&self, id: u32, member: u32, decoration: Decoration) -> Option<u32> {
        let found = self.after(Op::MemberDecorate, &[id, member, decoration as u32]);
        found.map(|it| it.operands.first().copied().unwrap_or(0))
    }

    /// Empty if it has none.
    pub(super) fn name(&self, id: u32) -> String {
        self.after(Op::Name, &[id]).map(|it| text(it.operands)).unwrap_or_default()
    }

    pub(super) fn constant(&self, id: u32) -> Option<u32> {
        let definition = self.definition(id).filter(|it| matches!(it.op, Some(Op::Constant | Op::SpecConstant)))?;
        definition.operands.get(2).copied()
    }

    /// The instructions of a function and of all that it calls. `None` if one is missing, as from a file that is cut short.
    pub(super) fn reachable(&self, entry: u32) -> Option<Vec<Instruction<'a>>> {
        let (mut waiting, mut seen, mut found) = (vec![entry], HashSet::from([entry]), Vec::new());
        while let Some(function) = waiting.pop() {
            let is_its = |it: &Instruction<'_>| it.op == Some(Op::Function) && it.operands.get(1) == Some(&function);
            let start = self.instructions.iter().position(is_its)?;
            for instruction in self.instructions[start..].iter().take_while(|it| it.op != Some(Op::FunctionEnd)) {
                let callee = instruction.operands.get(2).filter(|_| instruction.op == Some(Op::FunctionCall));
                waiting.extend(callee.filter(|callee| seen.insert(**callee)));
                found.push(*instruction);
            }
        }
        Some(found)
    }

    /// `None` for what a buffer cannot hold.
    pub(super) fn type_of(&self, id: u32) -> Option<Type> {
        self.nested_type(id, (0, false), 0)
    }

    /// `matrices` is the stride of the enclosing member's matrices, and whether they lie row by row.
    fn nested_type(&self, id: u32, matrices: (u32, bool), depth: usize) -> Option<Type> {
        let definition = self.definition(id).filter(|_| depth < DEEPEST_TYPE)?;
        let inner = |id: u32| self.nested_type(id, matrices, depth + 1);
        let stride = || self.decoration(id, Decoration::ArrayStride).map(u64::from);
        Some(match (definition.op?, &definition.operands[1..]) {
            (Op::TypeInt, [bits, ..]) => Type { bytes: u64::from(bits / 8), kind: Kind::Integer },
            (Op::TypeFloat, [bits, ..]) => Type { bytes: u64::from(bits / 8), kind: Kind::Float },
            (Op::TypeVector, &[component, count]) => Type::vector(inner(component)?, count as usize),
            (Op::TypeMatrix, &[column, columns]) => {
                let &[_, component, rows] = self.definition(column)?.operands else { return None };
                let (component, (stride, is_by_rows)) = (inner(component)?, matrices);
                let ([outer, inner], width) =
                    (if is_by_rows { [rows, columns] } else { [columns, rows] }, component.bytes);
                Type::array(Type::array(component, Some(inner.into()), width), Some(outer.into()), stride.into())
            }
            // A length that is worked out from specialization constants is not known here.
            (Op::TypeArray, &[of, length]) => Type::array(inner(of)?, self.constant(length).map(u64::from), stride()?),
            (Op::TypeRuntimeArray, &[of]) => Type::array(inner(of)?, None, stride()?),
            (Op::TypeStruct, members) => {
                let member = |(&ty, index): (&u32, u32)| {
                    let decoration = |decoration| self.member_decoration(id, index, decoration);
                    let matrices =
                        (decoration(Decoration::MatrixStride).unwrap_or(0), decoration(Decoration::RowMajor).is_some());
                    Some(Member {
                        name: self.after(Op::MemberName, &[id, index]).map(|it| text(it.operands)).unwrap_or_default(),
                        offset: decoration(Decoration::Offset)?.into(),
                        ty: self.nested_type(ty, matrices, depth + 1)?,
                    })
                };
                let members: Vec<Member> = members.iter().zip(0..).map(member).collect::<Option<_>>()?;
                let bytes = members.iter().map(|member| member.offset.saturating_add(member.ty.bytes)).max()?;
                Type { bytes, kind: Kind::Class(members, Members::All) }
            }
            _ => return None,
        })
    }
}

/// The string that the words start with.
pub(super) fn text(words: &[u32]) -> String {
    crate::text::from_c_array(bytemuck::cast_slice(words))
}
