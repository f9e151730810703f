//! Each operator, with C's meaning on every backend.

use cubecl::ir::{Arithmetic, Bitwise, FmaOperator, UnaryOperator};

use super::ir::Value;
use super::terms::Lowering;
use crate::Elem;
use crate::formula::Op;
use crate::kernels::types::widened;
use crate::undefined::Undefined;

/// Whether WGSL has the operator for f64. Vulkan has the functions listed here only for floats of up to 32 bits.
pub(super) fn wgsl_has_for_f64(op: Op) -> bool {
    use Op::*;
    !matches!(
        op,
        Exp | Exp2 | Log | Log2 | Pow | Sin | Cos | Tan | Asin | Acos | Atan | Atan2 | Sinh | Cosh | Tanh | Erf
    )
}

impl<'a> Lowering<'a> {
    pub(super) fn apply(&self, op: Op, operands: &[Value<'a>]) -> Value<'a> {
        let (a, b) = (operands[0], operands[operands.len().min(2) - 1]);
        let wide = |value: Value<'a>| if value.elem.is_float() { value.to(widened(value.elem)) } else { value };
        match op {
            Op::Not => !a,
            Op::Eq => wide(a).equals(wide(b)),
            // WGSL's `!=` is false for a NaN.
            Op::Ne => !wide(a).equals(wide(b)),
            Op::Lt => wide(a).below(wide(b)),
            Op::Le => wide(a).at_most(wide(b)),
            Op::Gt => wide(b).below(wide(a)),
            Op::Ge => wide(b).at_most(wide(a)),
            Op::IsNan => self.is_nan(wide(a)),
            Op::IsInf => self.is_inf(wide(a)),
            _ if a.elem.is_integer() => self.on_integers(op, a, b),
            Op::Add => a + b,
            Op::Sub => a - b,
            Op::Mul => a * b,
            Op::Fma => {
                let [x, y, z] = [a, b, operands[2]].map(|operand| wide(operand).variable);
                self.ir.emit(widened(a.elem), Arithmetic::Fma(FmaOperator { a: x, b: y, c: z })).to(a.elem)
            }
            _ => self.on_floats(op, wide(a), wide(b)).to(a.elem),
        }
    }

    /// What can overflow is done on unsigned bits, since C++ leaves signed overflow undefined.
    fn on_integers(&self, op: Op, a: Value<'a>, b: Value<'a>) -> Value<'a> {
        let result = match op {
            Op::Add => a.bits() + b.bits(),
            Op::Sub => a.bits() - b.bits(),
            Op::Mul => a.bits() * b.bits(),
            Op::Div => a / self.divisor(a, b),
            Op::Rem => a % self.divisor(a, b),
            Op::Shl => a.bits() << self.shift_count(b),
            Op::Shr => a >> self.shift_count(b),
            Op::BitAnd => a & b,
            Op::BitOr => a | b,
            Op::BitXor => a ^ b,
            Op::BitNot => !a,
            Op::Neg => -a,
            Op::Abs => a.below(a.integer(0)).select(-a, a),
            Op::Min => a.min(b),
            Op::Max => a.max(b),
            Op::Clz => a.bits().leading_zeros(),
            // Vulkan's popcount takes at most 32 bits, so count the two halves separately.
            Op::Popcount if self.limits.wgsl && a.elem.size() == 8 => {
                popcount(a.to(Elem::U32)) + popcount((a.bits() >> 32).to(Elem::U32))
            }
            Op::Popcount => popcount(a.bits()),
            _ => unreachable!("{op:?} does not take integers"),
        };
        result.to(a.elem)
    }

    /// The divisor, or 1 where the division could trap. A zero divisor is recorded as a fault. For `MIN / -1`, dividing
    /// by 1 instead gives the correct wrapped result.
    fn divisor(&self, dividend: Value<'a>, divisor: Value<'a>) -> Value<'a> {
        let mut traps = divisor.is_zero();
        self.fault(Undefined::Divisor as usize, traps);
        if divisor.elem.is_signed_integer() {
            let least =
                dividend.bits().equals(self.ir.integer(dividend.elem.unsigned(), 1 << (8 * dividend.elem.size() - 1)));
            traps = traps | (least & (!divisor).is_zero());
        }
        traps.select(divisor.integer(1), divisor)
    }

    fn shift_count(&self, count: Value<'a>) -> Value<'a> {
        let (width, count) = (8 * count.elem.size() as u64, count.bits());
        self.fault(Undefined::Shift as usize, count.integer(width).at_most(count));
        count & (width - 1)
    }

    /// The operands are f32 or f64.
    fn on_floats(&self, op: Op, a: Value<'a>, b: Value<'a>) -> Value<'a> {
        let function: fn(UnaryOperator) -> Arithmetic = match op {
            Op::Div => return a / b,
            Op::Rem => return self.fmod(a, b),
            Op::Min => return self.ignoring_nan(a, b, a.min(b)),
            Op::Max => return self.ignoring_nan(a, b, a.max(b)),
            Op::Pow => return self.pow(a, b),
            Op::Exp2 => return a.float(2.0).binary(a.elem, Arithmetic::Powf, a),
            Op::Log2 => return self.log2(a),
            Op::Atan2 => return a.binary(a.elem, Arithmetic::ArcTan2, b),
            Op::Neg => Arithmetic::Neg,
            Op::Abs => Arithmetic::Abs,
            Op::Floor => Arithmetic::Floor,
            Op::Ceil => Arithmetic::Ceil,
            Op::Round => Arithmetic::Round,
            Op::Trunc => Arithmetic::Trunc,
            Op::Sqrt => Arithmetic::Sqrt,
            Op::Rsqrt => Arithmetic::InverseSqrt,
            Op::Exp => Arithmetic::Exp,
            Op::Log => Arithmetic::Log,
            Op::Sin => Arithmetic::Sin,
            Op::Cos => Arithmetic::Cos,
            Op::Tan => Arithmetic::Tan,
            Op::Asin => Arithmetic::ArcSin,
            Op::Acos => Arithmetic::ArcCos,
            Op::Atan => Arithmetic::ArcTan,
            Op::Sinh => Arithmetic::Sinh,
            Op::Cosh => Arithmetic::Cosh,
            Op::Tanh => Arithmetic::Tanh,
            Op::Erf => Arithmetic::Erf,
            _ => unreachable!("{op:?} does not take floats"),
        };
        a.unary(a.elem, function)
    }
}

fn popcount(value: Value<'_>) -> Value<'_> {
    value.unary(Elem::U32, Bitwise::CountOnes)
}
