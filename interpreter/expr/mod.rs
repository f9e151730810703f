//! Expressions: their names, their types, and the host's evaluator.

mod access;
mod arithmetic;
mod circular;
mod column;
mod constants;
mod convert;
mod defined;
mod evaluate;
mod exact;
mod foreign_names;
mod functions;
mod maths;
mod memo;
mod passed;
mod random;
mod ranges;
mod resolve;
mod scans;
pub(crate) mod simd;
#[cfg(test)]
mod tests;
mod tree;
mod typing;
mod value;

pub(crate) use column::{Column, LANES, Positions, in_lane, spread};
pub(crate) use convert::{decode, holds, pack, store, unpack};
pub(crate) use defined::Defined;
pub(crate) use evaluate::{Elements, EvalError, Evaluator};
pub(crate) use exact::exact_comparison;
pub(crate) use foreign_names::{help_for as help_for_foreign_name, no_such_type};
pub(crate) use functions::built_in_names;
pub(crate) use memo::Memo;
pub(crate) use passed::{Field, Passed, Passing};
pub(crate) use random::{derive, mix};
pub(crate) use resolve::{Context, Environment, Resolver, misfit};
pub(crate) use tree::{BufferId, Conversion, Distribution, Fold, Input, Layout, Number, NumberClass, Term, Tree, View};
pub(crate) use typing::{DeviceFormula, Typing};
pub(crate) use value::{Numeric, Stop, Value};
