//! The guard bytes on either side of every buffer.

use std::ops::Range;

use gpuspec_backends::Region;

use super::pass::Pass;
use super::protocol::StepResult;
use crate::expr::{self, BufferId, simd};
use crate::outcome::Failure;
use crate::outcome::Kind;
use crate::plan::model::{GUARD_BYTES, allocation_bytes};

/// Up to this size, one transfer of a buffer with both its guards is quicker than one for each.
pub(super) const ONE_TRANSFER: u64 = 64 << 10;

impl Pass<'_> {
    /// Where the front and the rear guard lie in the buffer's allocation.
    pub fn guard_ranges(&self, buffer: BufferId) -> [Range<u64>; 2] {
        let layout = &self.plan.buffers[buffer];
        [0..GUARD_BYTES, GUARD_BYTES + layout.bytes()..allocation_bytes(layout)]
    }

    /// Each byte lies in 0x90..0xd0, away from the zeros, ones and small numbers that stray writes mostly hold.
    pub fn guard(&self, buffer: BufferId, range: &Range<u64>) -> Vec<u8> {
        let key = expr::mix(
            expr::derive(self.plan.key, if self.is_second() { "second guard" } else { "guard" }),
            buffer as u64,
        );
        simd::count(range.start, (range.end - range.start) as usize, |offset| {
            0x90 + (expr::mix(key, offset) & 0x3f) as u8
        })
    }

    pub fn check_guards(&mut self) -> StepResult {
        (0..self.buffers.len()).try_for_each(|buffer| self.check_guards_of(buffer))
    }

    fn check_guards_of(&mut self, buffer: BufferId) -> StepResult {
        let Some(state) = &self.buffers[buffer] else { return Ok(()) };
        let (allocation, step, is_word_addressed) = (state.allocation, state.last_launch, state.is_word_addressed);
        let layout = &self.plan.buffers[buffer];
        let [front, mut rear] = self.guard_ranges(buffer);
        // WGSL has no access narrower than a word, so the bytes that fill up the last one are the kernel's.
        if is_word_addressed {
            rear.start = rear.start.next_multiple_of(4);
        }
        let mut read = |range: Range<u64>| {
            let mut bytes = vec![0; (range.end - range.start) as usize];
            self.rig
                .device
                .call(|device| {
                    device.read(Region { allocation, offset: range.start, bytes: bytes.len() as u64 }, &mut bytes)
                })
                .map(|()| bytes)
        };
        let (before, after) = if rear.end <= ONE_TRANSFER {
            let mut whole = read(0..rear.end)?;
            let after = whole.split_off(rear.start as usize);
            (whole, after)
        } else {
            (read(front.clone())?, read(rear.clone())?)
        };
        for (range, found, side) in [(rear, after, "after the end"), (front, before, "before the start")] {
            let guard = self.guard(buffer, &range);
            if found[..guard.len()] == guard {
                continue;
            }
            let changed: Vec<u64> = range
                .zip(guard.iter().zip(&found))
                .filter(|(_, (was, is))| was != is)
                .map(|(offset, _)| offset)
                .collect();
            let index = |offset: &u64| (*offset as i64 - GUARD_BYTES as i64).div_euclid(layout.elem.size() as i64);
            let (first, last) = (index(&changed[0]), index(&changed[changed.len() - 1]));
            let reach = if first == last { format!("element {first}") } else { format!("elements {first} to {last}") };
            let message = format!(
                "something wrote {side} of `{}`, which has {} elements: where {reach} would be",
                layout.name,
                layout.elements()
            );
            let help = Some("look at the kernel's bounds test, and at how its grid is rounded up".to_owned());
            return Err(Failure { step: Some(step), help, ..Failure::new(Kind::Overrun, message) }.into());
        }
        Ok(())
    }
}
