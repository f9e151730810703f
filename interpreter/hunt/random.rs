//! Seeded choices, and values that lie where arithmetic changes its ways.

use gpuspec_backends::{Elem, Scalar};

use crate::expr::mix;

pub(super) struct Random {
    key: u64,
    drawn: u64,
}

impl Random {
    pub fn new(key: u64) -> Random {
        Random { key, drawn: 0 }
    }

    fn bits(&mut self) -> u64 {
        self.drawn += 1;
        mix(self.key, self.drawn)
    }

    pub fn below(&mut self, count: usize) -> usize {
        (self.bits() % count as u64) as usize
    }

    /// Both ends may come.
    pub fn between(&mut self, least: usize, most: usize) -> usize {
        least + self.below(most - least + 1)
    }

    pub fn percent(&mut self, chance: usize) -> bool {
        self.below(100) < chance
    }

    pub fn pick<T: Copy>(&mut self, all: &[T]) -> Option<T> {
        (!all.is_empty()).then(|| all[self.below(all.len())])
    }

    /// With `is_plain`, a float is one that [`is_plain`](super::evaluate::is_plain).
    pub fn value(&mut self, elem: Elem, is_plain: bool) -> u64 {
        let Some(format) = elem.float_format() else { return Scalar::new(elem, self.integer(8 * elem.size())).bits };
        let (width, fraction) = (8 * elem.size(), if elem == Elem::F32 { 23 } else { 52 });
        let magnitude = match self.below(if is_plain { 3 } else { 10 }) {
            0 | 1 => format.encode(self.below(9) as f64),
            2 => format.encode(self.below(64) as f64 / 4.0),
            // Beside a power of two at which an integer type or the fraction ends.
            3 | 4 => {
                let power = self.pick(&[-1, 0, 7, 8, 15, 16, 23, 24, 31, 32, 52, 53, 63, 64]).unwrap_or(0);
                format.encode(2f64.powi(power)) + self.below(3) as u64 - 1
            }
            5 => {
                let infinity = format.encode(f64::INFINITY);
                let edges = [0, 1, (1 << fraction) - 1, 1 << fraction, infinity - 1, infinity, format.encode(f64::NAN)];
                self.pick(&edges).unwrap_or(0)
            }
            6..=8 => format.encode(2f64.powi(self.below(24) as i32 - 8)) | self.bits() >> (64 - fraction),
            _ => self.bits() % format.encode(f64::INFINITY),
        };
        magnitude | u64::from(self.percent(40)) << (width - 1)
    }

    fn integer(&mut self, width: usize) -> u64 {
        let beside = |random: &mut Random, value: u64| value.wrapping_add(random.below(3) as u64).wrapping_sub(1);
        let value = match self.below(12) {
            0 | 1 => self.below(5) as u64,
            2 | 3 => return self.below(width + 1) as u64,
            4 => self.below(300) as u64,
            5 => {
                let power = 1 << self.below(width);
                beside(self, power)
            }
            // The ends of this type and of the narrower ones, signed and unsigned.
            6 | 7 => {
                let bits = 8 << self.below(width.ilog2() as usize - 2);
                let end = 1 << (bits - 1) << self.below(2);
                beside(self, end)
            }
            8 => (u64::MAX >> (63 - self.below(width))) << self.below(width),
            // Each byte at an edge of its own, for packed arithmetic.
            9 => u64::from_le_bytes([(); 8].map(|()| self.pick(&[0, 0, 1, 0x7f, 0x80, 0xff, 0xff]).unwrap_or(0))),
            10 => self.bits() >> (63 - self.below(width)),
            _ => self.bits(),
        };
        if self.percent(30) { value.wrapping_neg() } else { value }
    }
}
