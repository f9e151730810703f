//! Fits a launch to a SPIR-V module. Only the numbers of its bindings and the values of its specialization constants
//! are changed on its way to the driver.

use std::collections::BTreeSet;

use spirv::{BuiltIn, Decoration, ExecutionMode, ExecutionModel, Op, StorageClass};

use super::bindings::{self, Variable};
use super::spirv_module::{Instruction, Spirv, text};
use crate::compile::signature::{Kind, refusal};
use crate::source::{Binding, CompileError, Compiled, Define, Place, Source, Space};

fn damaged() -> CompileError {
    CompileError::Invalid("this file is cut short or damaged, or is not SPIR-V".to_owned())
}

pub(in crate::compile) fn prepare(source: &Source, file: &[u8]) -> Result<Compiled, CompileError> {
    let mut words = Spirv::words(file).ok_or_else(damaged)?;
    for (name, define) in &source.defines {
        let edits = specialize(&Spirv::parse(&words).ok_or_else(damaged)?, name, define)?;
        edits.into_iter().for_each(|(at, word)| words[at] = word);
    }
    let module = Spirv::parse(&words).ok_or_else(damaged)?;
    let (entry, symbol) = find_entry(&module, &source.entry)?;
    let body = module.reachable(entry).ok_or_else(damaged)?;
    let (ids, variables): (Vec<u32>, Vec<Variable>) =
        module.all(Op::Variable).filter_map(|declared| variable(&module, declared, &body)).unzip();
    let used = |(id, variable): (&u32, &Variable)| {
        (variable.is_used && variable.binding.space != Space::Immediate).then_some((*id, variable.binding))
    };
    let used: Vec<(u32, Binding)> = ids.iter().zip(&variables).filter_map(used).collect();
    let mut parameters = bindings::bind(source, &merge_views(variables))?;
    let block = block(&module, entry).filter(|axes| !axes.contains(&0)).ok_or_else(|| {
        CompileError::Invalid("the size of this shader's workgroup is missing, zero or no plain constant".to_owned())
    })?;

    // wgpu numbers the bindings of a group from 0 with no gaps, and expects the shader to do so too.
    let closed_up = |binding: Binding| {
        let below = used.iter().filter(|(_, other)| other.group == binding.group && other.index < binding.index);
        BTreeSet::from_iter(below.map(|(_, other)| other.index)).len() as u32
    };
    let mut code = words.clone();
    for (id, binding) in &used {
        let number =
            module.after(Op::Decorate, &[*id, Decoration::Binding as u32]).filter(|it| !it.operands.is_empty());
        number.into_iter().for_each(|number| code[number.at] = closed_up(*binding));
    }
    for parameter in &mut parameters {
        if let Place::Binding(binding) = &mut parameter.place {
            binding.index = closed_up(*binding);
        }
    }
    Ok(Compiled {
        code: bytemuck::cast_slice(&code).to_vec(),
        symbol,
        block: Some(block),
        parameters,
        ..Compiled::default()
    })
}

/// GLSL often declares one storage buffer several times, as views with different types. One argument serves them all.
fn merge_views(variables: Vec<Variable>) -> Vec<Variable> {
    let view = |it: &Variable| {
        (it.is_used && matches!(it.binding.space, Space::Storage { .. }))
            .then_some((it.binding.group, it.binding.index))
    };
    let mut merged: Vec<Variable> = Vec::new();
    for variable in variables {
        let Some(first) = merged.iter_mut().find(|other| view(other).is_some() && view(other) == view(&variable))
        else {
            merged.push(variable);
            continue;
        };
        first.names.extend(variable.names);
        first.binding.is_measured |= variable.binding.is_measured;
        if variable.binding.space == (Space::Storage { is_writable: true }) {
            first.binding.space = variable.binding.space;
        }
        first.ty = first.ty.take().zip(variable.ty).map(|(a, b)| std::cmp::max_by_key(a, b, |ty| ty.bytes));
    }
    merged
}

/// The words that change when the specialization constant of this name is set. `constant_3` is the one with that id.
fn specialize(module: &Spirv<'_>, name: &str, define: &Define) -> Result<Vec<(usize, u32)>, CompileError> {
    let constants = module.all(Op::Decorate).filter_map(|it| match *it.operands {
        [id, decoration, number] if decoration == Decoration::SpecId as u32 => Some((id, format!("constant_{number}"))),
        _ => None,
    });
    let mut edits = Vec::new();
    for (id, _) in constants.filter(|(id, numbered)| numbered == name || module.name(*id) == name) {
        let Instruction { operands, at, .. } = module.definition(id).ok_or_else(damaged)?;
        let ty = module.definition(operands[0]).ok_or_else(damaged)?;
        let float = match *define {
            Define::Integer(value) => Some(value as f64),
            Define::Float(bits) => Some(f64::from_bits(bits)),
            _ => None,
        };
        let bits = match (ty.op, &ty.operands[1..], define, float) {
            (Some(Op::TypeBool), _, Define::Bool(truth), _) => {
                let op = if *truth { Op::SpecConstantTrue } else { Op::SpecConstantFalse };
                edits.push((at - 1, (operands.len() as u32 + 1) << 16 | op as u32));
                continue;
            }
            (Some(Op::TypeInt), &[bits @ 8..=64, signed], &Define::Integer(value), _)
                if if signed == 0 { value >> bits == 0 } else { matches!(value >> (bits - 1), 0 | -1) } =>
            {
                value as u64
            }
            (Some(Op::TypeFloat), [32], _, Some(value)) => (value as f32).to_bits().into(),
            (Some(Op::TypeFloat), [64], _, Some(value)) => value.to_bits(),
            _ => {
                let message = format!("the specialization constant `{name}` cannot hold this value");
                return Err(refusal(message, &[], Some("give it a value of its own type")));
            }
        };
        edits.extend((at + 2..at + operands.len()).zip([bits as u32, (bits >> 32) as u32]));
    }
    if edits.is_empty() {
        let help = "`define` takes the name of one, or `constant_3` for that with the id 3";
        return Err(refusal(format!("the shader has no specialization constant `{name}`"), &[], Some(help)));
    }
    Ok(edits)
}

fn find_entry(module: &Spirv<'_>, name: &str) -> Result<(u32, String), CompileError> {
    let compute =
        module.all(Op::EntryPoint).filter_map(|it| it.operands.strip_prefix(&[ExecutionModel::GLCompute as u32]));
    let entries: Vec<(u32, String)> = compute.filter_map(|rest| Some((*rest.first()?, text(&rest[1..])))).collect();
    Ok(entries[bindings::find_entry(&Vec::from_iter(entries.iter().map(|(_, own)| &own[..])), name)?].clone())
}

fn variable(module: &Spirv<'_>, declared: Instruction<'_>, body: &[Instruction<'_>]) -> Option<(u32, Variable)> {
    let &[pointer, id, class, ..] = declared.operands else { return None };
    let block = *module.definition(pointer)?.operands.get(2)?;
    let ty = module.type_of(block).filter(|ty| matches!(ty.kind, Kind::Class(..)));
    let members = if let Some(Kind::Class(members, _)) = ty.as_ref().map(|ty| &ty.kind) { &members[..] } else { &[] };
    let is_read_only = module.decoration(id, Decoration::NonWritable).is_some()
        || (0..members.len() as u32)
            .all(|member| module.member_decoration(block, member, Decoration::NonWritable).is_some());
    let space = match StorageClass::from_u32(class)? {
        StorageClass::PushConstant => Space::Immediate,
        StorageClass::Uniform if module.decoration(block, Decoration::BufferBlock).is_none() => Space::Uniform,
        StorageClass::UniformConstant => Space::Uniform,
        StorageClass::Uniform | StorageClass::StorageBuffer => Space::Storage { is_writable: !is_read_only },
        _ => return None,
    };
    // These take no variable, and hold plain numbers that could pass for its id.
    let has_literals = |it: &Instruction<'_>| {
        matches!(
            it.op,
            Some(Op::Line | Op::ExtInst | Op::CompositeExtract | Op::CompositeInsert | Op::VectorShuffle | Op::Switch)
        )
    };
    let uses = || body.iter().filter(|it| it.operands.contains(&id) && !has_literals(it));
    let number = |decoration| module.decoration(id, decoration).unwrap_or(0);
    let binding = Binding {
        group: number(Decoration::DescriptorSet),
        index: number(Decoration::Binding),
        space,
        is_measured: uses().any(|it| it.op == Some(Op::ArrayLength)),
    };
    // In GLSL a block often has no variable's name, only its own and its one member's.
    let only_member = members.first().filter(|_| members.len() == 1).map(|member| member.name.clone());
    let mut names = vec![module.name(id), only_member.unwrap_or_default(), module.name(block)];
    names.retain(|name| !name.is_empty());
    Some((id, Variable { names, binding, is_used: uses().next().is_some(), ty }))
}

fn block(module: &Spirv<'_>, entry: u32) -> Option<[u32; 3]> {
    let constants =
        |ids: &[u32]| ids.iter().map(|id| module.constant(*id)).collect::<Option<Vec<_>>>()?.try_into().ok();
    // This built-in constant outranks the entry point's own modes.
    let marker = [Decoration::BuiltIn as u32, BuiltIn::WorkgroupSize as u32];
    if let Some(marked) = module.all(Op::Decorate).find(|it| it.operands.get(1..) == Some(&marker)) {
        return constants(module.definition(marked.operands[0])?.operands.get(2..)?);
    }
    match module.after(Op::ExecutionMode, &[entry, ExecutionMode::LocalSize as u32]) {
        Some(sizes) => sizes.operands.try_into().ok(),
        None => constants(module.after(Op::ExecutionModeId, &[entry, ExecutionMode::LocalSizeId as u32])?.operands),
    }
}
