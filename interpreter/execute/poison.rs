//! The bytes that stand for "nothing wrote here", and noticing them in what comes back.
//!
//! An element that equals its poison is in doubt: it may be a right value. The check then runs again with the other pattern,
//! which differs in every byte, and an element that follows the poison both times is unwritten.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

use gpuspec_backends::Elem;
use roaring::{MultiOps, RoaringTreemap};

use super::unlisted::TopBits;
use crate::expr::{self, BufferId, Elements, EvalError, Positions, simd};

/// The pattern repeats after this many bytes, so that a device can fill a large buffer by copying.
pub(super) const PERIOD: u64 = 4 << 20;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Pattern {
    key: u64,
    flip: u64,
    keep: u64,
    set: u64,
}

impl Pattern {
    /// A float's poison is large and finite: it shows in any sum that it gets into, and it is never the NaN that a check expects.
    pub fn new(key: u64, elem: Elem, is_second: bool) -> Pattern {
        let tops = if elem.is_float() {
            (0..8).skip(elem.size() - 1).step_by(elem.size()).map(|byte| 1 << (8 * byte)).sum()
        } else {
            0u64
        };
        Pattern { key, flip: if is_second { u64::MAX } else { 0 }, keep: !(tops * 0x70), set: tops * 0x60 }
    }

    #[inline]
    fn word(self, index: u64) -> u64 {
        ((expr::mix(self.key, index % (PERIOD / 8)) ^ self.flip) & self.keep) | self.set
    }

    /// True where no element of `bytes`, which lie at `offset`, can equal the pattern. It looks at a word at a time.
    fn is_surely_absent(self, offset: u64, size: usize, bytes: &[u8]) -> bool {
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

/// A pattern that some of a buffer may hold: its own, or one that a copy brought.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Poison {
    pub pattern: Pattern,
    /// In bytes of the buffer.
    pub range: Range<u64>,
    /// Added to an offset in the buffer to get the one in the pattern.
    pub shift: i64,
}

impl Poison {
    /// What a copy of the bytes `from` to the offset `to` carries along.
    pub fn carried(&self, from: &Range<u64>, to: u64) -> Option<Poison> {
        let (start, end) = (self.range.start.max(from.start), self.range.end.min(from.end));
        let shift = self.shift + from.start as i64 - to as i64;
        (start < end).then(|| Poison {
            pattern: self.pattern,
            range: start - from.start + to..end - from.start + to,
            shift,
        })
    }

    fn lanes(&self, size: usize, at: &Positions, bits: &[u64]) -> Vec<usize> {
        let inside = self.range.start.div_ceil(size as u64)..self.range.end / size as u64;
        let poison = |run: Range<u64>| {
            expr::unpack(
                size,
                &self.pattern.bytes(
                    (run.start * size as u64).wrapping_add_signed(self.shift),
                    (run.end - run.start) as usize * size,
                ),
            )
        };
        match at {
            Positions::Run(run) => {
                let (start, end) = (run.start.max(inside.start), run.end.min(inside.end));
                if start >= end {
                    return Vec::new();
                }
                let (first, poison) = ((start - run.start) as usize, poison(start..end));
                if !simd::any_equal(&poison, &bits[first..]) {
                    return Vec::new();
                }
                (first..first + poison.len()).filter(|&lane| poison[lane - first] == bits[lane]).collect()
            }
            Positions::List(list) => (0..list.len())
                .filter(|&lane| inside.contains(&list[lane]) && poison(list[lane]..list[lane] + 1)[0] == bits[lane])
                .collect(),
        }
    }
}

/// What one step must look at again with the other pattern.
#[derive(Default)]
pub(super) struct Doubts {
    /// It may have met poison that it cannot recognise.
    pub is_whole: bool,
    /// The elements that equal a poison, by buffer and by that poison's place in the buffer's list.
    /// They are kept apart, since a right byte may well equal one poison first and another next.
    pub elements: BTreeMap<(BufferId, usize), RoaringTreemap>,
    /// Of the buffers that may hold poison that is not in their lists.
    unlisted: BTreeMap<BufferId, TopBits>,
}

impl Doubts {
    pub fn is_empty(&self) -> bool {
        !self.is_whole && self.elements.is_empty()
    }

    pub fn of(&self, buffer: BufferId) -> RoaringTreemap {
        self.elements.range((buffer, 0)..(buffer + 1, 0)).map(|(_, elements)| elements).union()
    }

    pub fn buffers(&self) -> impl Iterator<Item = BufferId> {
        self.elements.keys().map(|(buffer, _)| *buffer)
    }

    /// The elements that followed one poison through both patterns.
    pub fn confirmed(mut self, earlier: &Doubts) -> Doubts {
        self.elements.retain(|key, elements| {
            *elements &= earlier.elements.get(key).unwrap_or(&RoaringTreemap::new());
            !elements.is_empty()
        });
        for (buffer, now) in &self.unlisted {
            let flipped = earlier.unlisted.get(buffer).map(|before| now.flipped_since(before));
            self.elements.extend(flipped.filter(|all| !all.is_empty()).map(|all| ((*buffer, usize::MAX), all)));
        }
        self
    }
}

/// Looks out for one buffer's poison on behalf of one step.
#[derive(Clone)]
pub(super) struct Lookout {
    pub buffer: BufferId,
    pub poisons: Arc<Vec<Poison>>,
    pub has_unlisted_poison: bool,
    pub doubts: Arc<Mutex<Doubts>>,
}

impl Lookout {
    /// A quick look at the elements from `start` on. Where it is false, [`notice`](Self::notice) must decide.
    pub fn is_surely_clear(&self, size: usize, start: u64, bytes: &[u8]) -> bool {
        let first = start * size as u64;
        let end = first + bytes.len() as u64;
        let mut here = self.poisons.iter().filter(|poison| poison.range.start < end && first < poison.range.end);
        here.all(|poison| poison.pattern.is_surely_absent(first.wrapping_add_signed(poison.shift), size, bytes))
    }

    /// Notes the elements that equal their poison, and gives their lanes in order.
    pub fn notice(&self, size: usize, at: &Positions, bits: &[u64]) -> Vec<usize> {
        if self.has_unlisted_poison {
            let read = TopBits::of(size, at, bits);
            *self.doubts.lock().unwrap_or_else(PoisonError::into_inner).unlisted.entry(self.buffer).or_default() |=
                read;
        }
        let mut lanes = Vec::new();
        for (index, poison) in self.poisons.iter().enumerate() {
            let found = poison.lanes(size, at, bits);
            if found.is_empty() {
                continue;
            }
            let mut doubts = self.doubts.lock().unwrap_or_else(PoisonError::into_inner);
            let doubts = doubts.elements.entry((self.buffer, index)).or_default();
            match at {
                Positions::Run(run) if found.len() == at.lanes() => _ = doubts.insert_range(run.clone()),
                _ => doubts.extend(found.iter().map(|&lane| at.get(lane))),
            }
            lanes.extend(found);
        }
        lanes.sort_unstable();
        lanes
    }
}

/// What the device holds. Whichever expression reads an element, it is checked for poison.
pub(super) struct Watched<Held> {
    pub held: Held,
    pub lookout: Lookout,
}

impl<Held: Elements> Elements for Watched<Held> {
    fn elem(&self) -> Elem {
        self.held.elem()
    }

    fn bits(&self, at: &Positions) -> Result<Vec<u64>, EvalError> {
        let bits = self.held.bits(at)?;
        self.lookout.notice(self.elem().size(), at, &bits);
        Ok(bits)
    }
}
