//! Plants the wrong values that `audit` asks for. `Plan::action_on_device` leaves out the steps that it omits.

use gpuspec_backends::{Elem, Scalar};

use super::memory::DeviceMemory;
use super::protocol::{Halt, StepResult};
use crate::expr;
use crate::plan::model::{Part, Plan, Sabotage, StepId};

/// Elements that are looked at at a time.
const STRETCH: u64 = 1 << 20;

/// Does what is due before this step. A fault that would change nothing skips the run.
pub(super) fn plant(plan: &Plan, step: StepId, memory: &mut DeviceMemory<'_>) -> StepResult {
    match &plan.sabotage {
        Some(Sabotage::Zero { before, part }) if *before == step => {
            if is_all_zero(memory, part, plan.buffers[part.buffer].elem)? {
                return Err(Halt::Skipped("it is zero already".to_owned()));
            }
            let region = memory.region(part);
            memory.call(|device| device.memset(region, 0, None))
        }
        Some(Sabotage::Damage { before, part }) if *before == step => {
            let (elem, region) = (plan.buffers[part.buffer].elem, memory.region(part));
            let mut bytes = memory.download(part)?;
            let damaged: Vec<u64> =
                expr::unpack(elem.size(), &bytes).into_iter().map(|bits| far_from(elem, bits)).collect();
            expr::pack(elem.size(), &damaged, &mut bytes);
            memory.call(|device| device.write(region, &bytes, None))
        }
        _ => Ok(()),
    }
}

fn is_all_zero(memory: &mut DeviceMemory<'_>, part: &Part, elem: Elem) -> StepResult<bool> {
    for start in part.range.clone().step_by(STRETCH as usize) {
        let bytes =
            memory.download(&Part { buffer: part.buffer, range: start..part.range.end.min(start + STRETCH) })?;
        if expr::decode(elem, &expr::unpack(elem.size(), &bytes)).floats().iter().any(|&value| value != 0.0) {
            return Ok(false);
        }
    }
    Ok(true)
}

/// A float gets the other sign and more than twice the size; an integer moves by a quarter of its range or more.
fn far_from(elem: Elem, bits: u64) -> u64 {
    match elem.float_format() {
        Some(format) if format.decode(bits).is_finite() => {
            let value = format.decode(bits);
            format.encode_saturating(-(2.0 * value + 1f64.copysign(value)))
        }
        Some(format) => format.encode(1.0),
        None if elem == Elem::Bool => u64::from(bits == 0),
        None => Scalar::new(elem, !bits ^ 1 << (8 * elem.size() - 2)).bits,
    }
}
