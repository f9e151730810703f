//! The kernel round a formula: its arguments, its loop over positions, and what it reports.

use std::sync::Arc;

use cubecl::ir::{AtomicOp, Builtin, ElemType, StorageType, UIntKind, Variable};
use cubecl::prelude::{
    AddressType, CubeDim, CubeKernel, KernelBuilder, KernelDefinition, KernelId, KernelMetadata, KernelSettings,
};

use super::convert::convert;
use super::ir::{Ir, Value};
use super::terms::{Fault, Lowering, Operand, contains, is_loop};
use crate::Elem;
use crate::formula::{Formula, Op, Term};
use crate::kernels::call::KernelLimits;
use crate::kernels::types::storage;
use crate::undefined::Undefined;

/// The slot, after those of each [`Undefined`], for a loop that the device ended early.
pub(in crate::kernels) const CUT_SHORT: usize = Undefined::ALL.len();
pub(crate) const FAULT_SLOTS: usize = CUT_SHORT + 1;
/// What an untouched fault slot holds. One less stands for every position that does not fit.
pub(in crate::kernels) const NO_FAULT: u32 = u32::MAX;
/// Threads add to this many 64-bit counts, so that they seldom wait for one another.
pub(crate) const COUNT_SLOTS: usize = 1024;

pub(super) const ATOMIC_WORD: StorageType = StorageType::Atomic(ElemType::UInt(UIntKind::U32));

/// All that decides the compiled code. Lengths and values are not among it.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct Recipe {
    pub(super) formula: Formula,
    pub(super) tensors: Vec<TensorForm>,
    pub(super) scalars: Vec<Elem>,
    /// To count where the formula is true: how many positions a thread takes in each round. Otherwise it is stored.
    pub(super) counts: Option<u64>,
    pub(super) limits: KernelLimits,
    pub(super) block: CubeDim,
    pub(super) address: AddressType,
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct TensorForm {
    pub(super) elem: Elem,
    pub(super) rank: usize,
    /// Some position lies past its end.
    pub(super) short: bool,
}

/// A `bool` lies in a buffer as a byte.
pub(super) fn in_buffer(elem: Elem) -> Elem {
    if elem == Elem::Bool { Elem::U8 } else { elem }
}

/// A `bool` is passed as 32 bits, which WGSL has too.
pub(super) fn as_argument(elem: Elem) -> Elem {
    if elem == Elem::Bool { Elem::U32 } else { elem }
}

/// The kernel's arguments, in the order in which a launch gives them.
struct Arguments {
    arrays: Vec<Variable>,
    counts: Option<Variable>,
    faults: Option<Variable>,
    /// The first position, the one past the last, and the blocks that take part.
    items: [Variable; 3],
    /// For each tensor its start, its length and its shape.
    layouts: Vec<Vec<Variable>>,
    scalars: Vec<Variable>,
}

impl Recipe {
    pub(super) fn address_elem(&self) -> Elem {
        if self.address == AddressType::U64 { Elem::U64 } else { Elem::U32 }
    }

    pub(super) fn can_fault(&self) -> bool {
        contains(&self.formula, &|part| match &part.term {
            _ if is_loop(part) && self.limits.rounds.is_some() => true,
            Term::Load { tensor, indices } => !indices.is_empty() || self.tensors[*tensor].short,
            Term::Apply(op, _) => part.elem.is_integer() && matches!(op, Op::Div | Op::Rem | Op::Shl | Op::Shr),
            Term::Reduce { op, .. } => op.identity().is_none(),
            _ => false,
        })
    }

    fn declare(&self, builder: &mut KernelBuilder) -> Arguments {
        let address = storage(self.address_elem());
        Arguments {
            // None is an input to CubeCL, which would promise C++ that it is not the output too.
            arrays: self
                .tensors
                .iter()
                .map(|form| *builder.output_array(storage(in_buffer(form.elem)).into()))
                .collect(),
            counts: self.counts.map(|_| *builder.output_array(ATOMIC_WORD.into())),
            faults: self.can_fault().then(|| *builder.output_array(ATOMIC_WORD.into())),
            items: [(); 3].map(|()| *builder.scalar(address)),
            layouts: self
                .tensors
                .iter()
                .map(|form| (0..2 + form.rank).map(|_| *builder.scalar(address)).collect())
                .collect(),
            scalars: self.scalars.iter().map(|&elem| *builder.scalar(storage(as_argument(elem)))).collect(),
        }
    }

    fn write(&self, ir: &Ir, arguments: &Arguments) {
        let address = |variable: &Variable| ir.value(*variable, self.address_elem());
        let tensors: Vec<_> = (self.tensors.iter().zip(&arguments.arrays).zip(&arguments.layouts))
            .map(|((form, &array), layout)| Operand {
                elem: form.elem,
                array: ir.value(array, in_buffer(form.elem)),
                start: address(&layout[0]),
                length: address(&layout[1]),
                shape: layout[2..].iter().map(address).collect(),
                short: form.short,
            })
            .collect();
        let scalars: Vec<_> = (self.scalars.iter().zip(&arguments.scalars))
            .map(|(&elem, &scalar)| convert(ir.value(scalar, as_argument(elem)), elem))
            .collect();
        let [start, end, blocks] = arguments.items.each_ref().map(address);
        let block = ir.builtin(Builtin::CubePos, end.elem);
        let threads = u64::from(self.block.x) * u64::from(self.block.y) * u64::from(self.block.z);
        let thread = block * threads + ir.builtin(Builtin::UnitPos, Elem::U32).to(end.elem);
        let (first, stride) = (block.below(blocks).select(start + thread, end), blocks * threads);

        let first_fault = Fault { slot: ir.mutable(ir.integer(Elem::U32, 0)), position: ir.mutable(end) };
        let value_at = |position| {
            let (limits, counters) = (self.limits, Vec::new());
            Lowering { ir, limits, tensors: &tensors, scalars: &scalars, first_fault, position, counters }
                .lower(&self.formula)
        };
        if let Some((counts, per_round)) = arguments.counts.zip(self.counts) {
            let truths = ir.mutable(end.integer(0));
            ir.range([first, end, stride * per_round], |first| {
                for position in (0..per_round).map(|step| first + stride * step) {
                    truths.set(truths + convert(value_at(position.min(end - 1)) & position.below(end), end.elem));
                }
            });
            add_count(ir.value(counts, Elem::U32), thread.to(Elem::U32) % COUNT_SLOTS as u64, truths);
        } else {
            let output = &tensors[0];
            ir.range([first, end, stride], |position| {
                output.array.store(output.start + position, convert(value_at(position), output.array.elem));
            });
        }
        if let Some(faults) = arguments.faults {
            ir.when(first_fault.position.below(end), || {
                let position = first_fault.position.min(end.integer(u64::from(NO_FAULT - 1))).to(Elem::U32);
                ir.value(faults, Elem::U32).update(first_fault.slot, AtomicOp::Min, position);
            });
        }
    }
}

/// Adds to a 64-bit count with 32-bit atomics, which every device has.
fn add_count(counts: Value<'_>, slot: Value<'_>, count: Value<'_>) {
    counts.ir.when(!count.is_zero(), || {
        let low = count.to(Elem::U32);
        let carry = convert((counts.update(slot * 2, AtomicOp::Add, low) + low).below(low), Elem::U32);
        let high = if count.elem == Elem::U64 { carry + (count >> 32).to(Elem::U32) } else { carry };
        counts.ir.when(!high.is_zero(), || {
            counts.update(slot * 2 + 1, AtomicOp::Add, high);
        });
    });
}

#[derive(Clone)]
pub(super) struct FormulaKernel(pub(super) Arc<Recipe>);

impl FormulaKernel {
    pub(super) fn settings(&self) -> KernelSettings {
        KernelSettings::default().cube_dim(self.0.block).address_type(self.0.address).kernel_name("formula")
    }
}

impl KernelMetadata for FormulaKernel {
    fn id(&self) -> KernelId {
        KernelId::new::<Self>().cube_dim(self.0.block).address_type(self.0.address).info(self.0.clone())
    }

    fn address_type(&self) -> StorageType {
        self.0.address.unsigned_type()
    }
}

impl CubeKernel for FormulaKernel {
    fn define(&self) -> KernelDefinition {
        let mut builder = KernelBuilder::new();
        self.0.address.register(&mut builder.scope);
        let arguments = self.0.declare(&mut builder);
        let ir = Ir::new(builder.scope);
        self.0.write(&ir, &arguments);
        builder.scope = ir.finish();
        builder.build(self.settings())
    }
}
