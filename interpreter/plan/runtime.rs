//! Chooses who owns a check's memory and launches: CubeCL's runtime, or the driver.

use gpuspec_backends::{DeviceInfo, Runtime};

use super::model::{Plan, Step};
use super::scope::PlanResult;
use crate::expr::Stop;

/// `asked` is `None` under `--runtime auto`. The answer is `None` on a device that offers no choice.
pub(super) fn choose(plan: &Plan, device: &DeviceInfo, asked: Option<Runtime>) -> PlanResult<Option<Runtime>> {
    if !device.supports.runtime_choice {
        return Ok(None);
    }
    let effects = || plan.all_steps().map(Step::effects);
    let lacking = || effects().find_map(|it| it.needs_driver).map(|need| format!("CubeCL's runtime lacks {need}"));
    let obstacle = device.no_cubecl_runtime.clone().or_else(lacking);
    Ok(Some(match (asked, obstacle) {
        (Some(Runtime::Cubecl), Some(why)) => return Err(Stop::Skip(format!("it needs `--runtime driver`: {why}"))),
        (Some(runtime), _) => runtime,
        (None, None) if effects().any(|it| it.uses_cubecl) => Runtime::Cubecl,
        (None, _) => Runtime::Driver,
    }))
}
