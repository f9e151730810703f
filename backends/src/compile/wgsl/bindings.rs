//! A shader's bindings, and whether a launch's arguments fit them.

use naga::valid::{FunctionInfo, GlobalUse};
use naga::{AddressSpace, Module, ScalarKind, StorageAccess, TypeInner};

use crate::Elem;
use crate::compile::signature::{wrong_argument, wrong_count};
use crate::source::{CompileError, Param, Source};

#[derive(Debug)]
pub(crate) struct Binding {
    group: u32,
    pub index: u32,
    kind: BindingKind,
    /// The entry point touches it.
    pub used: bool,
    /// The entry point takes its `arrayLength`.
    pub measured: bool,
}

#[derive(Clone, Copy, Debug)]
enum BindingKind {
    Storage { writable: bool },
    Scalar(naga::Scalar),
    Other(&'static str),
}

pub(super) fn bindings(module: &Module, entry: &FunctionInfo) -> Vec<Binding> {
    let describe = |(handle, variable): (_, &naga::GlobalVariable)| {
        let place = variable.binding?;
        let inner = match &module.types[variable.ty].inner {
            TypeInner::Struct { members, .. } if members.len() == 1 => &module.types[members[0].ty].inner,
            inner => inner,
        };
        let kind = match (variable.space, inner) {
            (AddressSpace::Storage { access }, _) => {
                BindingKind::Storage { writable: access.contains(StorageAccess::STORE) }
            }
            (AddressSpace::Uniform, TypeInner::Scalar(scalar)) => BindingKind::Scalar(*scalar),
            (AddressSpace::Uniform, _) => BindingKind::Other("a uniform of more than one scalar"),
            _ => BindingKind::Other("a texture or a sampler"),
        };
        let usage: GlobalUse = entry[handle];
        Some(Binding {
            group: place.group,
            index: place.binding,
            kind,
            used: !usage.is_empty(),
            measured: usage.contains(GlobalUse::QUERY),
        })
    };
    module.global_variables.iter().filter_map(describe).collect()
}

/// Checks that the launch's arguments fit the bindings. Returns, for each argument, whether the kernel may write to it.
pub(super) fn check(source: &Source, bindings: &[Binding]) -> Result<Vec<bool>, CompileError> {
    let (entry, given) = (&source.entry, source.params.len());
    let used = || bindings.iter().filter(|binding| binding.used);
    if let Some(Binding { group, .. }) = used().find(|binding| binding.group != 0) {
        let message = format!("`{entry}` uses @group({group}), but a launch's arguments are all in @group(0)");
        return Err(CompileError::Signature { message, argument: None });
    }
    let count = |bindings: &mut dyn Iterator<Item = &Binding>| {
        bindings.map(|binding| binding.index as usize + 1).max().unwrap_or(0)
    };
    let (needed, declared) = (count(&mut used()), count(&mut bindings.iter().filter(|binding| binding.group == 0)));
    if given < needed || given > declared {
        return Err(wrong_count(source, if given < needed { needed } else { declared }));
    }
    let check_one = |(index, param): (usize, &Param)| {
        // Several variables may share a binding, one for each entry point. Prefer the one that this entry point uses.
        let here = bindings.iter().filter(|binding| binding.group == 0 && binding.index as usize == index);
        let Some(Binding { kind, .. }) = here.max_by_key(|binding| (binding.used, fits(*param, binding.kind))) else {
            let message = format!("the source has no @group(0) @binding({index}) for argument {}", index + 1);
            return Err(CompileError::Signature { message, argument: Some(index) });
        };
        match kind {
            _ if fits(*param, *kind) => Ok(matches!(kind, BindingKind::Storage { writable: true })),
            BindingKind::Storage { .. } => Err(wrong_argument(source, index, "a storage buffer")),
            BindingKind::Scalar(scalar) => Err(wrong_argument(source, index, &format!("a uniform {}", name(*scalar)))),
            BindingKind::Other(what) => Err(wrong_argument(source, index, what)),
        }
    };
    source.params.iter().enumerate().map(check_one).collect()
}

/// Whether an argument can be passed to a binding. As in C++, signed and unsigned integers are interchangeable. A
/// narrow type that WGSL lacks is passed in a 32-bit integer.
fn fits(param: Param, kind: BindingKind) -> bool {
    match (param, kind) {
        (Param::Buffer, BindingKind::Storage { .. }) => true,
        (Param::Scalar(elem @ (Elem::F16 | Elem::F32 | Elem::F64)), BindingKind::Scalar(scalar)) => {
            scalar.kind == ScalarKind::Float && usize::from(scalar.width) == elem.size()
        }
        (Param::Scalar(elem), BindingKind::Scalar(scalar)) => {
            scalar.kind != ScalarKind::Float && usize::from(scalar.width) == elem.size().max(4)
        }
        _ => false,
    }
}

fn name(scalar: naga::Scalar) -> String {
    let letter = match scalar.kind {
        ScalarKind::Sint => 'i',
        ScalarKind::Uint => 'u',
        _ => 'f',
    };
    format!("{letter}{}", 8 * scalar.width)
}
