//! Random formulas, on which a device must agree with cpu bit for bit.

use gpuspec_backends::formula::{Formula, Op};
use gpuspec_backends::{CpuDevice, Elem, Tensor};
use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};

use crate::operators::has_wrong_remainder;
use crate::rig::{Draft, Rig, apply, axis, cast, counter, encode, noise, position, reduce, select};

const LENGTH: u64 = 37;
const ROWS: u64 = 6;

struct Writer {
    random: TestRng,
    draft: Draft,
    /// One for each type.
    inputs: Vec<Tensor>,
    counters: usize,
    signed_remainder: bool,
}

impl Writer {
    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.random.next_u32() as usize % choices.len()].clone()
    }

    fn any(&mut self, depth: u32) -> Formula {
        let elem = self.pick(&self.inputs.clone()).elem;
        self.formula(elem, depth)
    }

    /// A value below `limit`, which is a power of two.
    fn small(&mut self, elem: Elem, limit: u64, depth: u32) -> Formula {
        apply(Op::BitAnd, [self.formula(elem, depth), self.draft.scalar(elem, limit - 1)])
    }

    fn leaf(&mut self, elem: Elem) -> Formula {
        let input = self.inputs.iter().find(|input| input.elem == elem).unwrap().clone();
        match self.random.next_u32() % 6 {
            0 => cast(elem, position()),
            1 if self.counters > 0 => cast(elem, counter(self.random.next_u32() as usize % self.counters)),
            2 => self.draft.scalar(elem, sample(elem, self.random.next_u32().into())),
            _ => self.draft.load(&input, [axis(1)]),
        }
    }

    /// Floats stay small multiples of a quarter, so that no rounding or fusing can tell devices apart.
    fn formula(&mut self, elem: Elem, depth: u32) -> Formula {
        use Op::*;
        let Some(depth) = depth.checked_sub(1) else { return self.leaf(elem) };
        match self.random.next_u32() % 10 {
            0 => {
                let (left, test) = (self.any(depth), self.pick(&[Eq, Ne, Lt, Le, Gt, Ge]));
                let right = self.formula(left.elem, depth);
                select(apply(test, [left, right]), self.formula(elem, depth), self.formula(elem, depth))
            }
            1 => {
                let (op, from, to) = (self.pick(&[Add, Min, Max]), self.draft.int(-1), self.small(Elem::I32, 4, depth));
                self.counters += 1;
                let body = self.formula(elem, depth.min(1));
                self.counters -= 1;
                reduce(op, from, to, body)
            }
            2 => {
                let input = self.inputs.iter().find(|input| input.elem == elem).unwrap().clone();
                let index = self.small(Elem::I32, 32, depth);
                self.draft.load(&input, [index])
            }
            3 if elem.is_float() => cast(elem, self.small(Elem::U32, 64, depth)),
            3 => match self.any(depth) {
                real if real.elem.is_float() => cast(elem, cast(Elem::I32, real)),
                whole => cast(elem, whole),
            },
            4 if elem.is_float() => {
                apply(self.pick(&[Neg, Abs, Floor, Ceil, Round, Trunc]), [self.formula(elem, depth)])
            }
            _ if elem.is_float() => {
                apply(self.pick(&[Add, Sub, Min, Max]), [self.formula(elem, depth), self.formula(elem, depth)])
            }
            4 => apply(self.pick(&[Neg, Abs, BitNot, Popcount, Clz]), [self.formula(elem, depth)]),
            5 => apply(
                self.pick(&[Shl, Shr]),
                [self.formula(elem, depth), self.small(elem, 8 * elem.size() as u64, depth)],
            ),
            6 => {
                let op = if elem.is_signed_integer() && !self.signed_remainder { Div } else { self.pick(&[Div, Rem]) };
                let odd = apply(BitOr, [self.formula(elem, depth), self.draft.scalar(elem, 1)]);
                apply(op, [self.formula(elem, depth), odd])
            }
            _ => {
                let op = self.pick(&[Add, Sub, Mul, BitAnd, BitOr, BitXor, Min, Max]);
                apply(op, [self.formula(elem, depth), self.formula(elem, depth)])
            }
        }
    }
}

fn sample(elem: Elem, seed: u64) -> u64 {
    if elem.is_float() {
        encode(elem, (noise(seed) % 81) as f64 / 4.0 - 10.0)
    } else {
        (noise(seed) as i64 >> (seed % 64)) as u64
    }
}

fn run(rig: &mut Rig, types: &[Elem], seed: u8, signed_remainder: bool) -> (Formula, Vec<u64>) {
    let integers: Vec<_> = types.iter().copied().filter(|elem| elem.is_integer()).collect();
    let elem = integers[usize::from(seed) % integers.len()];
    let inputs = types
        .iter()
        .map(|&elem| rig.input(elem, &[LENGTH], (0..LENGTH).map(|index| sample(elem, 7 * index))))
        .collect();
    let (random, draft) =
        (TestRng::from_seed(RngAlgorithm::ChaCha, &[seed; 32]), Draft::new(rig.output(elem, &[ROWS, LENGTH])));
    let mut writer = Writer { random, draft, inputs, counters: 0, signed_remainder };
    let rows = (0..ROWS).map(|_| writer.formula(elem, 3)).collect();
    let formula = writer.draft.by_row(rows, 0);
    let values = rig.compute(&writer.draft, &formula);
    rig.finish();
    (formula, values)
}

pub fn formulas_agree_with_cpu(rig: &mut Rig) {
    let (types, signed_remainder) = (rig.types(|elem| elem.size() >= 4), !has_wrong_remainder(rig));
    let mut cpu = CpuDevice::new();
    for seed in 0..12 {
        let (formula, got) = run(rig, &types, seed, signed_remainder);
        let (_, want) = run(&mut Rig::new(&mut cpu), &types, seed, signed_remainder);
        let wrong = got.iter().zip(&want).position(|(got, want)| got != want);
        assert_eq!(wrong, None, "seed {seed}: {formula:?}");
    }
}
