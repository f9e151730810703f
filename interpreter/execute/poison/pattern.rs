//! The bytes of poison, and the guard bytes.

use std::sync::Arc;

use gpuspec_backends::Elem;

use super::map::Candidate;
use crate::expr::{self, BufferId, simd};

/// A pattern repeats after this many bytes, so that a device can fill a large buffer by copying.
pub(crate) const PERIOD: u64 = 4 << 20;
/// Guard bytes repeat after this many elements. It is prime, so that no usual stride meets only one of them.
const GUARD_PERIOD: u64 = 127;

/// The patterns of one pass.
#[derive(Clone)]
pub(crate) struct Patterns {
    poison_key: u64,
    guard_key: u64,
    /// Every byte of poison differs from the one that the pass before had in its place.
    uses_inverse_pattern: bool,
    /// For each buffer whose poison is uniform, the one candidate of the buffers that share it. Uniform poison is one byte,
    /// repeated, so it can be recognised wherever it has been copied to.
    pub(super) uniform_groups: Arc<[Option<Candidate>]>,
}

impl Patterns {
    pub(super) fn new(key: u64, uses_inverse_pattern: bool, buffers: usize) -> Patterns {
        Patterns {
            poison_key: expr::derive(key, "poison"),
            guard_key: expr::derive(key, "guard"),
            uses_inverse_pattern,
            uniform_groups: vec![None; buffers].into(),
        }
    }

    /// A float's poison is large and finite: it shows in any sum that it gets into, and it is never the NaN that a check expects.
    pub fn poison(&self, buffer: BufferId, elem: Elem) -> Pattern {
        let group = self.uniform_groups[buffer];
        let key = expr::mix(self.poison_key, group.map_or(buffer, |group| group.buffer) as u64);
        let flip = if self.uses_inverse_pattern { u64::MAX } else { 0 };
        // A 1 in each byte that holds the top of a float's exponent.
        let tops: u64 = match elem.size() {
            _ if group.is_some() => EVERY_BYTE,
            size if elem.is_float() => (size - 1..8).step_by(size).map(|byte| 1 << (8 * byte)).sum(),
            _ => 0,
        };
        let (keep, set) = (!(tops * 0x70), tops * 0x60);
        if group.is_some() {
            return Pattern { key, flip, keep: 0, set: ((((key & 0xff) * EVERY_BYTE) ^ flip) & keep) | set };
        }
        Pattern { key, flip, keep, set }
    }

    /// The guard bytes on one side of a buffer, from the start of an element on.
    ///
    /// Each element is near the greatest value of its type, so a kernel that reads one shows that in a sum or a maximum.
    /// Adding to so large a float changes nothing, so beside the inverse pattern they are small and negative instead.
    pub fn guard_bytes(&self, buffer: BufferId, elem: Elem, length: usize) -> Vec<u8> {
        let size = elem.size();
        let greatest = match elem.float_format() {
            Some(format) => format.encode(format.max()),
            None => u64::MAX >> (64 - 8 * size + usize::from(elem.is_signed_integer())),
        };
        let greatest = (greatest >> (8 * size - 8)) as u8;
        let mut period = Vec::with_capacity(GUARD_PERIOD as usize * size);
        for element in 0..GUARD_PERIOD {
            let random = expr::mix(self.guard_key, element);
            // Counting on from the buffer's number makes a copy from one buffer's guard to another's change it.
            let turn = (random as u8).wrapping_add(buffer as u8);
            // The low bytes keep away from the zeros, ones and small numbers that stray writes mostly hold.
            period
                .extend(expr::mix(random, buffer as u64).to_le_bytes()[1..size].iter().map(|byte| 0x90 + byte % 0x40));
            period.push(match size {
                _ if self.uses_inverse_pattern => 0x90 + turn % 0x20,
                // A float of 4 or 6 bits has few values, so the bits above it vary instead.
                1 if greatest < 0x40 => 0x80 | turn << (greatest.ilog2() + 2) | greatest,
                1 => greatest - 1 - turn % if elem.is_float() { 8 } else { 16 },
                _ => greatest - 1,
            });
        }
        let mut bytes = period.repeat(length.div_ceil(period.len()));
        bytes.truncate(length);
        bytes
    }
}

const EVERY_BYTE: u64 = u64::from_ne_bytes([1; 8]);

/// One buffer's poison: random words, of which only the bits in `keep` are used, with the bits in `set` added.
#[derive(Clone, Copy)]
pub(crate) struct Pattern {
    key: u64,
    flip: u64,
    keep: u64,
    set: u64,
}

impl Pattern {
    #[inline]
    fn word(self, index: u64) -> u64 {
        ((expr::mix(self.key, index % (PERIOD / 8)) ^ self.flip) & self.keep) | self.set
    }

    /// True where no element of `bytes`, which lie at `offset`, can equal the pattern. It looks at a word at a time.
    pub(super) fn is_surely_absent(self, offset: u64, size: usize, bytes: &[u8]) -> bool {
        let (words, []) = bytes.as_chunks() else { return false };
        // The lowest and the highest bit of each element: subtracting borrows through one only where it is zero.
        let lows = u64::MAX / (u64::MAX >> (64 - 8 * size));
        let highs = lows << (8 * size - 1);
        let zero_elements = |place: u64, word: [u8; 8]| {
            let difference = u64::from_le_bytes(word) ^ self.word((offset / 8).wrapping_add(place));
            difference.wrapping_sub(lows) & !difference & highs
        };
        offset.is_multiple_of(8) && simd::union_by_place(words, zero_elements) == 0
    }

    /// Its bytes from `offset` on.
    pub fn bytes(self, offset: u64, length: usize) -> Vec<u8> {
        let skip = (offset % 8) as usize;
        let mut bytes = simd::count(offset / 8, (skip + length).div_ceil(8), |index| self.word(index).to_le_bytes())
            .into_flattened();
        bytes.truncate(skip + length);
        bytes.drain(..skip);
        bytes
    }
}
