use gpuspec_backends::Elem;
use gpuspec_backends::formula::Op;
use num_bigint::BigInt;
use num_rational::BigRational;
use num_traits::{Signed, ToPrimitive, Zero};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use super::{Column, Conversion, Evaluator, Number, Positions, Tree, arithmetic, mix, store};
use crate::plan::model::Action;
use crate::sample::Sample;

/// An expression and its value, as it is printed.
const VALUES: &str = "
    2 + 3 * 4 - 1 => 13;  1 << 2 + 1 => 8;  6 & 3 | 8 ^ 1 => 11;  ~5 => -6;  -8 >> 1 => -4;  0xff + 0b11 + 1_000 => 1258
    -7 / 2 => -3;  -7 % 2 => -1;  7 % -2 => 1;  7 / 2.0 => 3.5;  -7.5 % 2 => -1.5;  1 / 0.0 => inf;  2 KiB + 1 MB => 1002048
    (1 << 100) + 1 - (1 << 100) => 1;  0xffffffffffffffff + 1 => 18446744073709551616;  1.5e-3 => 0.0015;  true + true => 2
    1 < 2 && 2 <= 2 && !(1 > 2) && 2 >= 2 && 1 != 2 => 1;  nan == nan => 0;  'a' == 'a' => 1;  f32 != f16 => 1
    true || 1 / 0 == 0 => 1;  false && 1 / 0 == 0 => 0;  false ? 1 / 0 : 2 => 2;  sum(k in 0..3, k == 0 ? 0 : 6 / k) => 9
    abs(-3) => 3;  min(2, 3) => 2;  max(2, 3.5) => 3.5;  clamp(9, 0, 5) => 5;  clamp(-9, 0, 5) => 0;  max(nan, 1) => 1.0
    floor(-1.5) => -2.0;  ceil(-1.5) => -1.0;  trunc(-1.5) => -1.0;  round(2.5) => 2.0;  round(3.5) => 4.0;  floor(7) => 7
    div_ceil(7, 2) => 4;  div_ceil(8, 2) => 4;  div_ceil(-7, 2) => -3;  div_ceil(-7, -2) => 4;  div_ceil(7, -2) => -3
    sqrt(9) => 3.0;  rsqrt(4) => 0.5;  exp2(3) => 8.0;  log2(8) => 3.0;  pow(2, 10) => 1024.0;  fma(0.1, 10, -1) => 5.551115123125783e-17
    i32(1e4 * exp(1)) => 27182;  i32(1e4 * log(2)) => 6931;  i32(1e4 * sin(1)) => 8414;  i32(1e4 * cos(1)) => 5403
    i32(1e4 * tan(1)) => 15574;  i32(1e4 * asin(0.5)) => 5235;  i32(1e4 * acos(0.5)) => 10471;  i32(1e4 * atan(2)) => 11071
    i32(1e4 * atan2(1, -2)) => 26779;  i32(1e4 * sinh(1)) => 11752;  i32(1e4 * cosh(1)) => 15430;  i32(1e4 * tanh(1)) => 7615
    i32(1e4 * erf(1)) => 8427;  i32(1e4 * pi) => 31415;  isnan(nan) => 1;  isinf(-inf) => 1;  isinf(nan) => 0
    popcount(0xf0) => 4;  popcount(-1) => 32;  popcount(i64(-1)) => 64;  clz(1) => 31;  clz(u64(1)) => 63;  clz(0) => 32
    sum(k in 2..5, k * k) => 29;  sum(k in 5..2, k) => 0;  min(k in 2..5, -k) => -4;  max(k in 0..5000, k % 4097) => 4096
    sum(a in 0..3, sum(b in 0..a, 10 * a + b)) => 51;  max(k in 0..3, k == 2 ? nan : k) => 1.0
    u8(257) => 1;  i8(200) => -56;  cast(u16, -1) => 65535;  i32(-2.9) => -2;  bool(0.5) => 1;  u64((1 << 100) * (1 << 100) + 5) => 5
    f16(2049) => 2048.0;  f16(2051) => 2052.0;  f16(2049.0000001) => 2050.0;  f16(65520) => inf;  e4m3(500) => NaN;  e2m1(9) => 6.0
    saturate(f16, inf) => 65504.0;  saturate(e4m3, -500) => -448.0;  saturate(u8, 300) => 255;  saturate(i8, -1e9) => -128
    bits(f32, 1) => 1065353216;  bits(i8, -1) => 255;  from_bits(f16, 0xc000) => -2.0;  from_bits(i8, 0xff) => -1;  sizeof(bf16) => 2
    bits(f32, from_bits(f32, 0x7f800001)) => 2139095041;  device.driver < '0.1' => 0;  device.driver < '1.0' => 1
    device.backend == 'cuda' && device.arch == sm_90 => 1;  sm_80+ && !sm_100+ => 1;  target('gfx942') == 'gfx942' => 1
";

#[test]
fn expressions_have_their_values() {
    for case in VALUES.trim().split(['\n', ';']) {
        let (text, wanted) = case.trim().split_once(" => ").unwrap();
        // A `let` is worked out in its own way, so both must agree.
        let sample = Sample::check(&format!("let v \"{text}\"; assert \"({text}) != v\""));
        let Action::Assert(assertion) = &sample.prepared("sm_90").plan.steps[0].action else { panic!() };
        for (_, side) in &assertion.sides {
            let crate::plan::model::Side::Number(tree) = side else { panic!() };
            assert_eq!(value(tree).unwrap().to_string(), wanted, "{text}");
        }
        assert!(!assertion.sides.is_empty());
    }
}

fn value(tree: &Tree) -> Option<Number> {
    Some(Evaluator::new(&[], &[], &[]).values(tree, &Positions::one(0)).ok()?.get(0))
}

#[test]
fn the_generator_is_splitmix64() {
    assert_eq!([mix(1234567, 0), mix(1234567, 1)], [6457827717110365317, 3203168211198807973]);
}

/// Of every width, and often beside a power of two, where the paths for small and wide integers meet.
fn integers() -> impl Strategy<Value = i128> {
    let beside = (0..127u32, -2..=2i128, any::<bool>())
        .prop_map(|(power, step, is_negative)| if is_negative { step - (1 << power) } else { step + (1 << power) });
    prop_oneof![-3..130i128, (any::<i128>(), 0..128u32).prop_map(|(value, shift)| value >> shift), beside]
}

#[rustfmt::skip]
const OPERATORS: &[Op] = &[
    Op::Add, Op::Sub, Op::Mul, Op::Div, Op::Rem, Op::Shl, Op::Shr, Op::BitAnd, Op::BitOr, Op::BitXor,
    Op::Min, Op::Max, Op::Lt, Op::Ge, Op::Eq, Op::Neg, Op::Abs, Op::BitNot,
];

fn arity(op: Op) -> usize {
    if matches!(op, Op::Neg | Op::Abs | Op::BitNot) { 1 } else { 2 }
}

fn exactly(op: Op, a: i128, b: i128) -> Option<BigInt> {
    let (count, a, b) = (usize::try_from(b.min(200)).ok(), BigInt::from(a), BigInt::from(b));
    Some(match op {
        Op::Div | Op::Rem if b.is_zero() => return None,
        Op::Add => a + b,
        Op::Sub => a - b,
        Op::Mul => a * b,
        Op::Div => a / b,
        Op::Rem => a % b,
        Op::Shl => a << count?,
        Op::Shr => a >> count?,
        Op::BitAnd => a & b,
        Op::BitOr => a | b,
        Op::BitXor => a ^ b,
        Op::Min => a.min(b),
        Op::Max => a.max(b),
        Op::Lt => (a < b).into(),
        Op::Ge => (a >= b).into(),
        Op::Eq => (a == b).into(),
        Op::Neg => -a,
        Op::Abs => a.abs(),
        _ => !a,
    })
}

/// No neighbouring code is nearer to the exact value, and a tie goes to the even one.
fn is_nearest_even(elem: Elem, code: u64, exact: &BigRational) -> bool {
    let error = |code: u64| Some((BigRational::from_float(elem.float_format()?.decode(code))? - exact).abs());
    let own = error(code).unwrap();
    let mut others = [code - 1, code + 1].into_iter().filter_map(error);
    others.all(|other| own < other || (own == other && code.is_multiple_of(2)))
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 6000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn integer_arithmetic_is_exact_or_refused(op in select(OPERATORS), pairs in prop::collection::vec((integers(), integers()), 1..3)) {
        let (a, b): (Vec<_>, Vec<_>) = pairs.iter().copied().unzip();
        let found = arithmetic::apply(op, [a, b].map(Column::from_wide)[..arity(op)].to_vec()).ok();
        let wanted: Option<Vec<i128>> = pairs.iter().map(|&(a, b)| exactly(op, a, b)?.to_i128()).collect();
        prop_assert_eq!(found.map(|column| column.wide().into_owned()), wanted);
    }

    #[test]
    fn a_conversion_wraps_the_exact_result(op in select(OPERATORS), a in integers(), b in integers(), elem in select(&Elem::ALL[1..9])) {
        let tree = Tree::apply(op, &[Tree::integer(a), Tree::integer(b)][..arity(op)]).convert(Conversion::Cast, elem);
        let exact = exactly(op, a, b).filter(|exact| exact.to_i128().is_some() || arithmetic::keeps_low_bits(op));
        let low_bits = exact.map(|exact| (exact & BigInt::from(u64::MAX)).to_u64().unwrap());
        prop_assert_eq!(value(&tree), low_bits.map(|bits| Number::Integer(elem.integer_from_bits(bits))));
    }

    /// The values lie at a tie or one step from it, which is where rounding twice goes wrong.
    #[test]
    fn conversions_round_once(elem in select(&Elem::ALL[9..17]), random: u64, power in 0..126u32, step in -1..=1i128) {
        let format = elem.float_format().unwrap();
        let below = format.round((2f64.powi(power as i32) * (1.0 + random as f64 / 2f64.powi(64))).min(format.max() / 2.0));
        let whole = below as i128 + (format.ulp(below) / 2.0) as i128 + step;
        let tie = below + format.ulp(below) / 2.0;
        let float = f64::from_bits(tie.to_bits().wrapping_add_signed(step as i64));
        for (number, exact) in [
            (Number::Integer(whole.max(1)), BigRational::from_integer(whole.max(1).into())),
            (Number::Float(float), BigRational::from_float(float).unwrap()),
        ] {
            let code = store(elem, &Column::single(number)).unwrap()[0];
            prop_assert!(is_nearest_even(elem, code, &exact), "{number} gives {code:#x}");
            let cast = Tree::number(number).convert(Conversion::Cast, elem);
            prop_assert_eq!(value(&cast), Some(Number::Float(format.decode(code))));
        }
    }
}
