//! Exact conversion between f64 and every float type.
//!
//! `half` rounds twice on the way from f64, and CubeCL's fp8 limits are wrong, so neither can be the judge.

use crate::Elem;

/// What a format does with the codes at the ends of its range.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Specials {
    /// The top exponent holds the infinities and NaNs.
    Ieee,
    /// No infinity; all ones is NaN.
    NanOnly,
    /// No infinity and no -0, whose code is NaN.
    Fnuz,
    /// Every code is a finite number.
    Finite,
    /// Powers of two alone, with no sign or zero; all ones is NaN.
    Scale,
}

/// The layout of one float type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FloatFormat {
    exponent_bits: u32,
    fraction_bits: u32,
    bias: i32,
    specials: Specials,
}

impl FloatFormat {
    pub(crate) fn of(elem: Elem) -> Option<FloatFormat> {
        let (exponent_bits, fraction_bits, bias, specials) = match elem {
            Elem::F64 => (11, 52, 1023, Specials::Ieee),
            Elem::F32 => (8, 23, 127, Specials::Ieee),
            Elem::Bf16 => (8, 7, 127, Specials::Ieee),
            Elem::F16 => (5, 10, 15, Specials::Ieee),
            Elem::E5m2 => (5, 2, 15, Specials::Ieee),
            Elem::E4m3 => (4, 3, 7, Specials::NanOnly),
            Elem::E4m3Fnuz => (4, 3, 8, Specials::Fnuz),
            Elem::E5m2Fnuz => (5, 2, 16, Specials::Fnuz),
            Elem::E8m0 => (8, 0, 127, Specials::Scale),
            Elem::E2m3 => (2, 3, 1, Specials::Finite),
            Elem::E3m2 => (3, 2, 3, Specials::Finite),
            Elem::E2m1 => (2, 1, 1, Specials::Finite),
            _ => return None,
        };
        Some(FloatFormat { exponent_bits, fraction_bits, bias, specials })
    }

    fn sign_bit(self) -> u64 {
        1 << (self.exponent_bits + self.fraction_bits)
    }

    /// The code of the largest finite value.
    fn max_code(self) -> u64 {
        let all_ones = self.sign_bit() - 1;
        match self.specials {
            Specials::Ieee => all_ones - (1 << self.fraction_bits),
            Specials::NanOnly | Specials::Scale => all_ones - 1,
            Specials::Fnuz | Specials::Finite => all_ones,
        }
    }

    /// The exponent of the smallest normal value.
    fn min_exponent(self) -> i32 {
        i32::from(self.specials != Specials::Scale) - self.bias
    }

    /// The largest finite value.
    pub fn max(self) -> f64 {
        self.decode(self.max_code())
    }

    /// The smallest value above zero.
    pub fn least(self) -> f64 {
        self.ulp(0.0)
    }

    /// The value of a code. A byte with bits set above a 6- or 4-bit code is no number, and gives NaN.
    #[inline]
    pub fn decode(self, code: u64) -> f64 {
        match self.fraction_bits {
            52 => return f64::from_bits(code),
            23 => return f64::from(f32::from_bits(code as u32)),
            _ => {}
        }
        let magnitude = code & (self.sign_bit() - 1);
        let is_infinity = self.specials == Specials::Ieee && magnitude == self.max_code() + 1;
        let value = if is_infinity {
            f64::INFINITY
        } else if magnitude > self.max_code()
            || code >= 2 * self.sign_bit()
            || (self.specials == Specials::Fnuz && code == self.sign_bit())
        {
            f64::NAN
        } else if self.specials == Specials::Scale {
            power_of_two(magnitude as i32 - self.bias)
        } else {
            let binade = (magnitude >> self.fraction_bits).saturating_sub(1);
            let significand = magnitude - (binade << self.fraction_bits);
            significand as f64 * power_of_two(binade as i32 + self.min_exponent() - self.fraction_bits as i32)
        };
        if code & self.sign_bit() == 0 { value } else { -value }
    }

    /// Rounds once, to nearest even. Overflow gives infinity, else NaN, else the largest value: whichever the format has.
    #[inline]
    pub fn encode(self, value: f64) -> u64 {
        match self.fraction_bits {
            52 => return value.to_bits(),
            23 => return u64::from((value as f32).to_bits()),
            _ => {}
        }
        if self.specials == Specials::Scale {
            return self.encode_scale(value);
        }
        let sign = if value.is_sign_negative() { self.sign_bit() } else { 0 };
        if value.is_nan() {
            return self.nan(sign);
        }
        let exponent = exponent_of(value).max(self.min_exponent());
        let significand = (value.abs() * power_of_two(self.fraction_bits as i32 - exponent)).round_ties_even();
        let binade = ((exponent - self.min_exponent()) as u64) << self.fraction_bits;
        let magnitude = binade.saturating_add(significand as u64);
        match self.specials {
            Specials::Fnuz if magnitude == 0 => 0,
            _ if magnitude <= self.max_code() => sign | magnitude,
            Specials::Fnuz => self.sign_bit(),
            Specials::Finite => sign | self.max_code(),
            _ => sign | (self.max_code() + 1),
        }
    }

    /// Like [`encode`](Self::encode), but overflow and infinity give the largest finite value.
    pub fn encode_saturating(self, value: f64) -> u64 {
        self.encode(value.clamp(-self.max(), self.max()))
    }

    /// The nearest value of this format.
    #[inline]
    pub fn round(self, value: f64) -> f64 {
        self.decode(self.encode(value))
    }

    /// The distance between neighbouring values at `value`.
    #[inline]
    pub fn ulp(self, value: f64) -> f64 {
        let max_exponent = (self.max_code() >> self.fraction_bits) as i32 - self.bias;
        let exponent = exponent_of(value).clamp(self.min_exponent(), max_exponent);
        power_of_two(exponent) * power_of_two(-(self.fraction_bits as i32))
    }

    fn nan(self, sign: u64) -> u64 {
        match self.specials {
            Specials::Ieee => sign | (self.max_code() + 1) | (1 << (self.fraction_bits - 1)),
            Specials::NanOnly | Specials::Scale => sign | (self.max_code() + 1),
            Specials::Fnuz => self.sign_bit(),
            // These formats have no NaN. This is ml_dtypes' choice: the zero of the other sign.
            Specials::Finite => sign ^ self.sign_bit(),
        }
    }

    /// With no fraction bit to be even, a tie goes up.
    fn encode_scale(self, value: f64) -> u64 {
        if value.is_nan() || value <= 0.0 {
            return self.nan(0);
        }
        let exponent = exponent_of(value).max(self.min_exponent());
        let rounds_up = value >= 1.5 * power_of_two(exponent);
        ((exponent + self.bias) as u64 + u64::from(rounds_up)).min(self.nan(0))
    }
}

#[inline]
fn exponent_of(value: f64) -> i32 {
    ((value.to_bits() >> 52) & 0x7ff) as i32 - 1023
}

#[inline]
fn power_of_two(exponent: i32) -> f64 {
    f64::from_bits(((exponent.clamp(-1022, 1023) + 1023) as u64) << 52)
}
