//! `expect … on=device`: the device compares, and the host checks that it does.

use gpuspec_backends::Geometry;
use roaring::RoaringTreemap;

use super::Judge;
use super::expect::{Chosen, sample};
use crate::execute::protocol::StepResult;
use crate::expr::{self, DeviceFormula};
use crate::outcome::{Failure, Kind};
use crate::plan::model::{Expectation, Part};

/// Elements that the host judges on each side of an end or a boundary.
const MARGIN: u64 = 512;
/// Offsets and indices of 32 bits, signed or not, wrap at multiples of this many bytes.
const BOUNDARY: u64 = 1 << 31;

impl Judge<'_, '_> {
    /// An output that is a copy of poison equals its input under both patterns. Only the host can tell that it is poison.
    pub(super) fn can_judge_on_device(&self, formula: &DeviceFormula) -> bool {
        !self.poison.has_derived() && formula.buffers[1..].iter().all(|&buffer| !self.poison.may_lie_in(buffer))
    }

    pub(super) fn expect_on_device(&mut self, expectation: &Expectation, formula: &DeviceFormula) -> StepResult {
        let (part, range) = (&expectation.part, &expectation.part.range);
        // Their number varies, so that a comparison cannot be right by always giving one count.
        let key = expr::mix(self.plan.key, self.step as u64);
        let count = 3 + key % 5 + u64::from(self.earlier.is_some());
        let planted = if count < part.elements() { sample(range, count, key) } else { range.clone().collect() };
        self.flip(part, &planted)?;
        let found = self
            .memory
            .with_formula(formula, part, Geometry::default(), |device, compute| device.count_false(compute))?;
        self.flip(part, &planted)?;
        if found != planted.len() {
            // The device may count a right element as wrong: the other zero, another NaN, or a formula that it rounds
            // differently. So the host decides.
            self.expect_on_host(expectation, &Chosen::All)?;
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
        if self.poison.may_lie_in(part.buffer) {
            self.poison.repeat_whole_step();
        }
        self.expect_on_host(expectation, &Chosen::Only(samples)).map(drop)
    }

    /// Changes each element, or changes it back.
    fn flip(&mut self, part: &Part, positions: &RoaringTreemap) -> StepResult {
        for position in positions {
            let element = Part::flat(part.buffer, position..position + 1);
            let (mut bytes, region) = (self.memory.download(&element)?, self.memory.region(&element));
            bytes[0] ^= 1;
            self.memory.call(|device| device.write(region, &bytes, None))?;
        }
        Ok(())
    }
}
