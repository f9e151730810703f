//! A typed formula: one value for each element of an output.
//!
//! Every conversion is explicit, and every number is a launch argument, so one compiled kernel serves all sizes and values.

use serde::{Deserialize, Serialize};

use crate::{Elem, Geometry, Scalar, Tensor};

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Formula {
    /// The type of the result.
    pub elem: Elem,
    pub term: Term,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Term {
    /// The flat position in the whole output, as i32 or i64.
    Position,
    /// The position on one axis of the whole output, as i32 or i64.
    Axis(usize),
    /// An index into [`Compute::scalars`].
    Scalar(usize),
    /// The counter of an enclosing `Reduce`; 0 is the outermost.
    Counter(usize),
    /// An element of [`Compute::tensors`]: at the position with no index, flat with one, else by axis.
    /// Indices are i32 or i64. One out of range reads nothing and is an [`ErrorKind::Spec`](crate::ErrorKind::Spec).
    Load { tensor: usize, indices: Vec<Formula> },
    /// C's conversion: integers wrap, a float becomes an integer by truncation, anything but zero is true,
    /// and floats round to nearest even.
    Cast(Box<Formula>),
    /// The same bits as another type of the same size.
    Reinterpret(Box<Formula>),
    /// The operands have one type, which but for comparisons and tests is the result's. It is never a minifloat,
    /// nor an integer narrower than 32 bits, and `bool` only for `Not`, `Eq` and `Ne`.
    Apply(Op, Vec<Formula>),
    /// Condition, then, else. Only the chosen side is evaluated.
    Select(Box<[Formula; 3]>),
    /// Folds `body` with `Add`, `Mul`, `Min` or `Max`, in order, over a counter that has the type of the bounds.
    /// An empty sum is 0, and an empty product 1; an empty `Min` or `Max` is an [`ErrorKind::Spec`](crate::ErrorKind::Spec).
    Reduce { op: Op, from: Box<Formula>, to: Box<Formula>, body: Box<Formula> },
}

/// An operator or function. Integer arithmetic wraps.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Op {
    Add,
    Sub,
    Mul,
    /// Integers truncate. An integer divisor of zero is an [`ErrorKind::Spec`](crate::ErrorKind::Spec).
    Div,
    /// Has the dividend's sign. A divisor of zero is as for `Div`.
    Rem,
    /// A count that is negative, or not below the type's width, is an [`ErrorKind::Spec`](crate::ErrorKind::Spec).
    Shl,
    /// Keeps the sign of a signed type. The count is as for `Shl`.
    Shr,
    BitAnd,
    BitOr,
    BitXor,
    BitNot,
    Neg,
    Not,
    Eq,
    Ne,
    Lt,
    Le,
    Gt,
    Ge,
    Abs,
    /// Gives the other operand where one is NaN, as `Max` does.
    Min,
    Max,
    Floor,
    Ceil,
    /// Ties to even.
    Round,
    Trunc,
    Sqrt,
    Rsqrt,
    Exp,
    Exp2,
    Log,
    Log2,
    Pow,
    Sin,
    Cos,
    Tan,
    Asin,
    Acos,
    Atan,
    Atan2,
    Sinh,
    Cosh,
    Tanh,
    Erf,
    Fma,
    Popcount,
    Clz,
    IsNan,
    IsInf,
}

impl Op {
    /// What a fold with it gives for an empty range, if anything.
    pub fn identity(self) -> Option<u8> {
        match self {
            Op::Add => Some(0),
            Op::Mul => Some(1),
            _ => None,
        }
    }
}

/// One launch of a formula.
#[derive(Clone, Debug)]
pub struct Compute<'a> {
    pub formula: &'a Formula,
    /// Whole buffers, each once. The first is the output, and gives the positions; the formula may load from it too.
    pub tensors: &'a [Tensor],
    pub scalars: &'a [Scalar],
    /// The flat positions to compute, each once, whatever the geometry.
    pub positions: std::ops::Range<u64>,
    pub geometry: Geometry,
}
