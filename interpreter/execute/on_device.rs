//! `expect … on=device`: the device compares, and the host checks that it does.

use gpuspec_backends::Geometry;
use roaring::RoaringTreemap;

use super::pass::Pass;
use super::protocol::StepResult;
use super::verify::{Chosen, sample};
use crate::expr::{self, DeviceFormula};
use crate::outcome::Failure;
use crate::outcome::Kind;
use crate::plan::model::{Expectation, Part};

/// Elements that the host judges on each side of an end or a boundary.
const MARGIN: u64 = 512;
/// Offsets and indices of 32 bits, signed or not, wrap at multiples of this many bytes.
const BOUNDARY: u64 = 1 << 31;

impl Pass<'_> {
    /// Poison that a copy has brought equals its source under both patterns, so only the host can tell it.
    pub fn can_judge_on_device(&mut self, formula: &DeviceFormula) -> bool {
        formula.buffers[1..].iter().all(|&buffer| !self.state(buffer).may_hold_poison())
    }

    pub fn expect_on_device(&mut self, expectation: &Expectation, formula: &DeviceFormula) -> StepResult {
        let (part, range) = (&expectation.part, &expectation.part.range);
        // Their number varies, so that a comparison cannot be right by always giving one count.
        let key = expr::mix(self.plan.key, self.step as u64);
        let count = 3 + key % 5 + u64::from(self.is_second());
        let planted = if count < part.elements() { sample(range, count, key) } else { range.clone().collect() };
        self.flip(part, &planted)?;
        let found =
            self.with_formula(formula, part, Geometry::default(), |device, compute| device.count_false(compute))?;
        self.flip(part, &planted)?;
        if found != planted.len() {
            // The host has the last word: the other zero, another NaN, or a formula that the device rounds, is no fault of the buffer's.
            self.judge(expectation, &Chosen::All)?;
            if found < planted.len() {
                let message = format!(
                    "the device found {found} of the {} errors that were planted for it, so its comparison cannot be trusted",
                    planted.len()
                );
                return Err(Failure::new(Kind::Mismatch, message).into());
            }
            return Ok(());
        }
        let stride = BOUNDARY / self.plan.buffers[part.buffer].elem.size() as u64;
        let mut samples = planted;
        for edge in
            (range.start.next_multiple_of(stride)..range.end).step_by(stride as usize).chain([range.start, range.end])
        {
            samples.insert_range(edge.saturating_sub(MARGIN).max(range.start)..range.end.min(edge + MARGIN));
        }
        // The device cannot tell a right value from poison that equals it, so the check runs with both patterns.
        if self.state(part.buffer).may_hold_poison() {
            self.doubt_whole_step();
        }
        self.judge(expectation, &Chosen::Only(samples))
    }

    /// Changes each element, or changes it back.
    fn flip(&mut self, part: &Part, positions: &RoaringTreemap) -> StepResult {
        for position in positions {
            let element = Part { buffer: part.buffer, range: position..position + 1 };
            let (mut bytes, region) = (self.download(&element)?, self.region(&element));
            bytes[0] ^= 1;
            self.rig.device.call(|device| device.write(region, &bytes, None))?;
        }
        Ok(())
    }
}
