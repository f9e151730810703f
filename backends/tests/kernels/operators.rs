//! Every operator and conversion, in every type.

use gpuspec_backends::formula::{Formula, Op, Term};
use gpuspec_backends::{Backend, Elem, ErrorKind};

use crate::rig::{Draft, Rig, apply, assert_none, axis, cast, decode, encode, noise, select, wrap};

/// Applies each operator, which takes so many operands, to each row of operands. Gives one result list for each.
fn table(rig: &mut Rig, elem: Elem, ops: &[(Op, usize)], cases: &[[u64; 3]]) -> Vec<Vec<u64>> {
    let count = cases.len() as u64;
    let mut draft = Draft::new(rig.output(elem, &[ops.len() as u64, count]));
    let operands = [0, 1, 2].map(|operand| {
        let tensor = rig.input(elem, &[count], cases.iter().map(|case| case[operand]));
        draft.load(&tensor, [axis(1)])
    });
    let row = |&(op, arity): &(Op, usize)| match op {
        Op::Shl | Op::Shr => apply(op, [operands[0].clone(), operands[2].clone()]),
        Op::Div | Op::Rem if elem.is_integer() => {
            select(cast(Elem::Bool, operands[1].clone()), apply(op, &operands[..2]), operands[1].clone())
        }
        _ => cast(elem, apply(op, &operands[..arity])),
    };
    let formula = draft.by_row(ops.iter().map(row).collect(), 0);
    rig.compute(&draft, &formula).chunks(cases.len()).map(<[u64]>::to_vec).collect()
}

/// Two operands, then a shift count and the type's width.
type OnIntegers = fn(i128, i128, u32, u32) -> i128;

const ON_INTEGERS: [(Op, usize, OnIntegers); 23] = [
    (Op::Add, 2, |a, b, _, _| a + b),
    (Op::Sub, 2, |a, b, _, _| a - b),
    (Op::Mul, 2, |a, b, _, _| a.wrapping_mul(b)),
    (Op::Div, 2, |a, b, _, _| a.checked_div(b).unwrap_or(0)),
    (Op::Rem, 2, |a, b, _, _| a.checked_rem(b).unwrap_or(0)),
    (Op::Shl, 2, |a, _, count, _| a << count),
    (Op::Shr, 2, |a, _, count, _| a >> count),
    (Op::BitAnd, 2, |a, b, _, _| a & b),
    (Op::BitOr, 2, |a, b, _, _| a | b),
    (Op::BitXor, 2, |a, b, _, _| a ^ b),
    (Op::BitNot, 1, |a, _, _, _| !a),
    (Op::Neg, 1, |a, _, _, _| -a),
    (Op::Abs, 1, |a, _, _, _| a.abs()),
    (Op::Min, 2, |a, b, _, _| a.min(b)),
    (Op::Max, 2, |a, b, _, _| a.max(b)),
    (Op::Popcount, 1, |a, _, _, width| (a << (128 - width)).count_ones().into()),
    (Op::Clz, 1, |a, _, _, width| (a << (128 - width)).leading_zeros().min(width).into()),
    (Op::Eq, 2, |a, b, _, _| (a == b).into()),
    (Op::Ne, 2, |a, b, _, _| (a != b).into()),
    (Op::Lt, 2, |a, b, _, _| (a < b).into()),
    (Op::Le, 2, |a, b, _, _| (a <= b).into()),
    (Op::Gt, 2, |a, b, _, _| (a > b).into()),
    (Op::Ge, 2, |a, b, _, _| (a >= b).into()),
];

fn integer_samples(elem: Elem) -> Vec<u64> {
    let (least, most) = elem.integer_range().unwrap();
    // The last three lie just past a tie of bf16, where rounding to f32 first would make them one.
    let chosen =
        [0, 1, -1, 2, -7, 768, least, most, most / 2 + 1, 1 << 32, 0x4040_0001, -0x4040_0001, 0x4040 << 48 | 1];
    let values = chosen.into_iter().chain((0..5).map(|index| i128::from(noise(index) >> (9 * index))));
    values.map(|value| if elem == Elem::Bool { value as u64 & 1 } else { wrap(elem, value) }).collect()
}

/// NVIDIA's Vulkan driver takes the operands of `%` as unsigned, which gpuspec is meant to show.
pub fn has_wrong_remainder(rig: &Rig) -> bool {
    rig.device.info().api == "vulkan" && rig.device.info().vendor == gpuspec_backends::Vendor::Nvidia
}

pub fn on_integers(rig: &mut Rig) {
    let mut mismatches = Vec::new();
    for elem in rig.types(|elem| elem.is_integer() && elem.size() >= 4) {
        let (samples, width) = (integer_samples(elem), 8 * elem.size() as u32);
        let pairs = samples.iter().flat_map(|&a| samples.iter().map(move |&b| (a, b)));
        let cases: Vec<_> = pairs.zip((0..width.into()).cycle()).map(|((a, b), count)| [a, b, count]).collect();
        let results = table(rig, elem, &ON_INTEGERS.map(|(op, arity, _)| (op, arity)), &cases);
        for ((op, _, reference), results) in ON_INTEGERS.into_iter().zip(results) {
            for (case, got) in cases.iter().zip(results) {
                let [a, b, count] = case.map(|bits| elem.integer_from_bits(bits));
                let excused = op == Op::Rem && a.min(b) < 0 && has_wrong_remainder(rig);
                if got != wrap(elem, reference(a, b, count as u32, width)) && !excused {
                    mismatches.push(format!("{elem} {op:?}({a}, {b}; {count}) gave {}", elem.integer_from_bits(got)));
                }
            }
        }
    }
    assert_none(mismatches);
}

type OnFloats = fn(f64, f64, f64) -> f64;

const EXACT: [(Op, usize, OnFloats); 20] = [
    (Op::Add, 2, |a, b, _| a + b),
    (Op::Sub, 2, |a, b, _| a - b),
    (Op::Mul, 2, |a, b, _| a * b),
    (Op::Rem, 2, |a, b, _| a % b),
    (Op::Neg, 1, |a, _, _| -a),
    (Op::Abs, 1, |a, _, _| a.abs()),
    (Op::Min, 2, |a, b, _| a.min(b)),
    (Op::Max, 2, |a, b, _| a.max(b)),
    (Op::Floor, 1, |a, _, _| a.floor()),
    (Op::Ceil, 1, |a, _, _| a.ceil()),
    (Op::Round, 1, |a, _, _| a.round_ties_even()),
    (Op::Trunc, 1, |a, _, _| a.trunc()),
    (Op::IsNan, 1, |a, _, _| a.is_nan().into()),
    (Op::IsInf, 1, |a, _, _| a.is_infinite().into()),
    (Op::Eq, 2, |a, b, _| (a == b).into()),
    (Op::Ne, 2, |a, b, _| (a != b).into()),
    (Op::Lt, 2, |a, b, _| (a < b).into()),
    (Op::Le, 2, |a, b, _| (a <= b).into()),
    (Op::Gt, 2, |a, b, _| (a > b).into()),
    (Op::Ge, 2, |a, b, _| (a >= b).into()),
];

const ROUNDED: [(Op, usize, OnFloats); 4] = [
    (Op::Div, 2, |a, b, _| a / b),
    (Op::Sqrt, 1, |a, _, _| a.sqrt()),
    (Op::Rsqrt, 1, |a, _, _| 1.0 / a.sqrt()),
    (Op::Fma, 3, f64::mul_add),
];

const TRANSCENDENTAL: [(Op, usize, OnFloats); 16] = [
    (Op::Exp, 1, |a, _, _| a.exp()),
    (Op::Exp2, 1, |a, _, _| a.exp2()),
    (Op::Log, 1, |a, _, _| a.ln()),
    (Op::Log2, 1, |a, _, _| a.log2()),
    (Op::Pow, 2, |a, b, _| a.powf(b)),
    (Op::Sin, 1, |a, _, _| a.sin()),
    (Op::Cos, 1, |a, _, _| a.cos()),
    (Op::Tan, 1, |a, _, _| a.tan()),
    (Op::Asin, 1, |a, _, _| a.asin()),
    (Op::Acos, 1, |a, _, _| a.acos()),
    (Op::Atan, 1, |a, _, _| a.atan()),
    (Op::Atan2, 2, |a, b, _| a.atan2(b)),
    (Op::Sinh, 1, |a, _, _| a.sinh()),
    (Op::Cosh, 1, |a, _, _| a.cosh()),
    (Op::Tanh, 1, |a, _, _| a.tanh()),
    (Op::Erf, 1, |a, _, _| libm::erf(a)),
];

/// Checks the operators on every pair of samples. `allowed` is the error for a result, or none to leave it unchecked.
fn check_floats(
    rig: &mut Rig,
    elem: Elem,
    ops: &[(Op, usize, OnFloats)],
    samples: &[f64],
    allowed: impl Fn(Op, f64) -> Option<f64>,
) -> Vec<String> {
    let pairs = samples.iter().flat_map(|&a| samples.iter().map(move |&b| [a, b, 0.3]));
    let cases: Vec<_> = pairs.map(|case| case.map(|value| encode(elem, value))).collect();
    let results = table(rig, elem, &ops.iter().map(|&(op, arity, _)| (op, arity)).collect::<Vec<_>>(), &cases);
    let mut mismatches = Vec::new();
    for (&(op, arity, reference), results) in ops.iter().zip(results) {
        for (case, got) in cases.iter().zip(results) {
            let operands = case.map(|bits| decode(elem, bits));
            let (got, want) =
                (decode(elem, got), decode(elem, encode(elem, reference(operands[0], operands[1], operands[2]))));
            let near = |allowed: f64| got == want || (got.is_nan() && want.is_nan()) || (got - want).abs() <= allowed;
            if !allowed(op, want).is_none_or(near) {
                mismatches.push(format!("{elem} {op:?}{:?} gave {got:?}, not {want:?}", &operands[..arity]));
            }
        }
    }
    mismatches.dedup();
    mismatches
}

const ORDINARY: [f64; 12] = [0.1, -0.3, 0.5, 0.97, 1.0, -1.0, 1.5, -2.0, 2.5, 3.0, -3.0, 7.3];

pub fn on_floats(rig: &mut Rig) {
    let (ieee, mut mismatches) = (rig.device.info().ieee, Vec::new());
    for elem in rig.types(Elem::is_float) {
        let format = elem.float_format().unwrap();
        let extremes = [0.0, -0.0, 1000.0, format.max(), f64::INFINITY, f64::NEG_INFINITY, f64::NAN];
        let tiny = [format.least(), format.least() * 77.0];
        let samples = [&ORDINARY[..], &extremes, if ieee { &tiny } else { &[] }].concat();
        mismatches.extend(check_floats(rig, elem, &EXACT, &samples, |_, _| Some(0.0)));

        let has_functions = elem != Elem::F64 || rig.device.info().id.backend != Backend::Wgpu;
        let ops = [&ROUNDED[..], if has_functions { &TRANSCENDENTAL } else { &[] }].concat();
        mismatches.extend(check_floats(
            rig,
            elem,
            &ops,
            if ieee { &samples } else { &ORDINARY },
            |op, want| match op {
                Op::Div | Op::Sqrt if ieee => Some(0.0),
                _ if ieee => Some(4.0 * format.ulp(want)),
                // Vulkan leaves a function undefined outside its domain, and promises 11 bits of some within it.
                _ => want.is_finite().then(|| 2.0 * format.ulp(want) + 1e-3 * want.abs().max(1.0)),
            },
        ));
    }
    assert_none(mismatches);
}

pub fn powers_of_two_are_exact(rig: &mut Rig) {
    let cases =
        |value: fn(i32) -> f64| (-126..128).map(|power| [encode(Elem::F32, value(power)); 3]).collect::<Vec<_>>();
    let (exponents, powers) = (cases(f64::from), cases(|power| 2f64.powi(power)));
    for (op, from, to) in [(Op::Log2, &powers, &exponents), (Op::Exp2, &exponents, &powers)] {
        assert_eq!(
            table(rig, Elem::F32, &[(op, 1)], from)[0],
            to.iter().map(|case| case[0]).collect::<Vec<_>>(),
            "{op:?}"
        );
    }
}

pub fn an_f64_function_runs_or_is_missing(rig: &mut Rig) {
    for elem in rig.types(|elem| elem == Elem::F64) {
        let mut draft = Draft::new(rig.output(elem, &[1]));
        let formula = apply(Op::Exp, [draft.scalar(elem, 0)]);
        match rig.device.info().id.backend {
            Backend::Wgpu => assert_eq!(rig.try_compute(&draft, &formula).unwrap_err().kind, ErrorKind::Missing),
            _ => assert_eq!(rig.compute(&draft, &formula), [1f64.to_bits()]),
        }
    }
}

/// What C gives, where it says.
fn converted(from: Elem, to: Elem, bits: u64) -> Option<u64> {
    let (real, whole) = (decode(from, bits), from.integer_from_bits(bits));
    match to.integer_range() {
        _ if to == Elem::Bool => Some((real != 0.0).into()),
        Some(_) if !from.is_float() => Some(wrap(to, whole)),
        Some((least, most)) => (real > least as f64 - 1.0 && real < most as f64).then(|| encode(to, real)),
        None if from.is_float() || to == Elem::F64 => Some(encode(to, real)),
        // Low bits only break ties, so one of them can stand for all.
        None if whole.abs() >> 53 != 0 => Some(encode(
            to,
            (whole.signum() * (whole.abs() | i128::from(whole % 4096 != 0) << 12) / 4096 * 4096) as f64,
        )),
        None => Some(encode(to, real)),
    }
}

pub fn conversions(rig: &mut Rig) {
    let (types, ieee, mut mismatches) = (rig.types(|_| true), rig.device.info().ieee, Vec::new());
    let reals = [0.0, -0.0, 0.7, -0.7, 1.0, 2.5, -3.5, 100.9, -127.5, 255.5, 2049.0, 2051.0, 6e4, 3e9, -1e18, 1.5e19];
    // Just past a tie of f16 and of bf16.
    let reals = [&reals[..], &[1.0 + 2f64.powi(-11) + 2f64.powi(-40), 1.0 + 2f64.powi(-8) + 2f64.powi(-40)]].concat();
    let samples = |elem: Elem| match elem.is_float() {
        true => reals.iter().map(|&real| encode(elem, real)).collect(),
        false => integer_samples(elem),
    };
    let count = reals.len() as u64;
    let inputs: Vec<_> = types.iter().map(|&from| rig.input(from, &[count], samples(from))).collect();
    for &to in &types {
        let mut draft = Draft::new(rig.output(to, &[types.len() as u64, count]));
        let rows = inputs.iter().map(|input| cast(to, draft.load(input, [axis(1)]))).collect();
        let formula = draft.by_row(rows, 0);
        let cases = types.iter().flat_map(|&from| samples(from).into_iter().map(move |bits| (from, bits)));
        for ((from, bits), got) in cases.zip(rig.compute(&draft, &formula)) {
            let Some(want) = converted(from, to, bits) else { continue };
            // WGSL lets a conversion to a float round either way.
            if got.abs_diff(want) > u64::from(to.is_float() && !ieee) {
                mismatches.push(format!("{from} {bits:#x} as {to} gave {got:#x}, not {want:#x}"));
            }
        }
    }
    assert_none(mismatches);
}

pub fn scalars_and_bits(rig: &mut Rig) {
    for elem in rig.types(|elem| elem.is_float() && rig.device.info().computes.contains(&elem.unsigned())) {
        let values = [-1.5, -0.0, f64::INFINITY, f64::NEG_INFINITY, f64::NAN].map(|value| encode(elem, value));
        for (from, to) in [(elem, elem.unsigned()), (elem.unsigned(), elem)] {
            let mut draft = Draft::new(rig.output(to, &[values.len() as u64]));
            let rows =
                values.map(|bits| Formula { elem: to, term: Term::Reinterpret(draft.scalar(from, bits).into()) });
            let formula = draft.by_row(rows.into(), 0);
            assert_eq!(rig.compute(&draft, &formula), values, "{from} as {to}");
        }
    }
}

pub fn on_truths(rig: &mut Rig) {
    let mut draft = Draft::new(rig.output(Elem::U32, &[4, 2]));
    let (a, b) = (cast(Elem::Bool, axis(1)), draft.scalar(Elem::Bool, 1));
    let rows = [apply(Op::Not, [a.clone()]), apply(Op::Eq, [a.clone(), b.clone()]), apply(Op::Ne, [a, b.clone()]), b];
    let formula = cast(Elem::U32, draft.by_row(rows.into(), 0));
    assert_eq!(rig.compute(&draft, &formula), [1, 0, 0, 1, 1, 0, 1, 1]);

    for elem in rig.types(|elem| elem == Elem::Bool) {
        let mut draft = Draft::new(rig.output(elem, &[3]));
        let bytes = rig.input(elem, &[3], [0, 1, 0x80]);
        let formula = apply(Op::Eq, [draft.load(&bytes, []), draft.scalar(elem, 1)]);
        assert_eq!(rig.compute(&draft, &formula), [0, 1, 1]);
    }
}
