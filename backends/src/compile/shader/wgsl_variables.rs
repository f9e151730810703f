//! The variables of a WGSL module that a launch can bind, and their types.

use naga::valid::{FunctionInfo, GlobalUse};
use naga::{AddressSpace, ArraySize, Handle, Module, ScalarKind, StorageAccess, TypeInner, VectorSize};

use super::bindings::Variable;
use crate::compile::signature::{Kind, Member, Members, Type};
use crate::source::{Binding, Space};

pub(super) fn variables(module: &Module, entry: &FunctionInfo) -> Vec<Variable> {
    let describe = |(handle, variable): (_, &naga::GlobalVariable)| {
        let (group, index) = match variable.space {
            AddressSpace::Immediate => (0, 0),
            _ => variable.binding.map(|place| (place.group, place.binding))?,
        };
        let space = match variable.space {
            AddressSpace::Storage { access } => Space::Storage { is_writable: access.contains(StorageAccess::STORE) },
            AddressSpace::Immediate => Space::Immediate,
            _ => Space::Uniform,
        };
        let usage: GlobalUse = entry[handle];
        Some(Variable {
            names: Vec::from_iter(variable.name.clone()),
            binding: Binding { group, index, space, is_measured: usage.contains(GlobalUse::QUERY) },
            is_used: !usage.is_empty(),
            ty: type_of(module, variable.ty),
        })
    };
    module.global_variables.iter().filter_map(describe).collect()
}

fn type_of(module: &Module, ty: Handle<naga::Type>) -> Option<Type> {
    let scalar_type = |scalar: naga::Scalar| Type {
        bytes: scalar.width.into(),
        kind: if scalar.kind == ScalarKind::Float { Kind::Float } else { Kind::Integer },
    };
    Some(match module.types[ty].inner {
        TypeInner::Scalar(scalar) | TypeInner::Atomic(scalar) => scalar_type(scalar),
        TypeInner::Vector { size, scalar } => Type::vector(scalar_type(scalar), size as usize),
        TypeInner::Matrix { columns, rows, scalar } => {
            let width = u64::from(scalar.width);
            let column = Type::array(scalar_type(scalar), Some(rows as u64), width);
            Type::array(column, Some(columns as u64), width * if rows == VectorSize::Bi { 2 } else { 4 })
        }
        TypeInner::Array { base, size, stride } => {
            let count = if let ArraySize::Constant(count) = size { Some(count.get().into()) } else { None };
            Type::array(type_of(module, base)?, count, stride.into())
        }
        TypeInner::Struct { ref members, span } => {
            let member = |member: &naga::StructMember| {
                Some(Member {
                    name: member.name.clone()?,
                    offset: member.offset.into(),
                    ty: type_of(module, member.ty)?,
                })
            };
            Type {
                bytes: span.into(),
                kind: Kind::Class(members.iter().map(member).collect::<Option<_>>()?, Members::All),
            }
        }
        _ => return None,
    })
}
