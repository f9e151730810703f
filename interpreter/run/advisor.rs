//! What the runner asks of `doctor`, which lies above it. The fronts hand these functions in.

use gpuspec_backends::{Backend, DeviceInfo};

#[derive(Clone, Copy)]
pub(crate) struct Advisor {
    /// The cause and the fix, if a failure's text holds a known driver error.
    pub explain: fn(&str, &DeviceInfo) -> Option<String>,
    /// The vendor's name, if the machine has a GPU that this backend ought to find.
    pub expected_gpu: fn(Backend) -> Option<&'static str>,
}
