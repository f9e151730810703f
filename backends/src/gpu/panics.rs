//! Turns a runtime's panics into errors.
//!
//! CubeCL catches a panic on its own thread, tells nobody, and goes on: a later read would return old bytes.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe, PanicHookInfo};
use std::sync::{Mutex, Once, PoisonError};

use crate::kernels::without_backtrace;
use crate::{DeviceError, ErrorKind};

/// The first panic that has not been reported: later ones follow from it.
static UNREPORTED: Mutex<Option<String>> = Mutex::new(None);

thread_local! {
    static CONTAINED: Cell<bool> = const { Cell::new(false) };
}

/// Runs `work`, and fails if it panics, or if a runtime's thread has since the last call.
pub(crate) fn contain<T>(work: impl FnOnce() -> Result<T, DeviceError>) -> Result<T, DeviceError> {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let earlier = panic::take_hook();
        panic::set_hook(Box::new(move |panic| if is_ours(panic) { record(panic) } else { earlier(panic) }));
    });
    let outer = CONTAINED.replace(true);
    let result = panic::catch_unwind(AssertUnwindSafe(work));
    CONTAINED.set(outer);
    check()?;
    result.unwrap_or_else(|_| Err(DeviceError::new(ErrorKind::Crash, "the runtime panicked")))
}

/// Fails if there has been a panic since the last call.
pub(super) fn check() -> Result<(), DeviceError> {
    let message = UNREPORTED.lock().unwrap_or_else(PoisonError::into_inner).take();
    message.map_or(Ok(()), |message| Err(DeviceError::new(ErrorKind::Crash, message)))
}

fn is_ours(panic: &PanicHookInfo) -> bool {
    let on_cubecls_thread =
        std::thread::current().name().is_some_and(|name| name.starts_with("DSD-") || name.starts_with("DSU-"));
    // The thread that polls wgpu for CubeCL has no name.
    let in_wgpu = panic.location().is_some_and(|place| place.file().contains("/wgpu-"));
    CONTAINED.get() || on_cubecls_thread || in_wgpu
}

fn record(panic: &PanicHookInfo) {
    let words = without_backtrace(panic.payload_as_str().unwrap_or("no message"));
    let place = panic.location().map_or_else(String::new, |place| {
        // From the crate's folder on: the rest is a path of the machine that built this.
        let file = place.file();
        let start = file.rfind("/src/").and_then(|end| file[..end].rfind('/')).map_or(0, |slash| slash + 1);
        format!(" at {}:{}", &file[start..], place.line())
    });
    UNREPORTED
        .lock()
        .unwrap_or_else(PoisonError::into_inner)
        .get_or_insert(format!("the runtime panicked{place}: {words}"));
}
