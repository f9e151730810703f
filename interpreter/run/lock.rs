//! Lets a benchmark, or a check that takes much of the memory, have a device alone: against other runs and other users too.

use std::fs::{File, Permissions, TryLockError};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{env, io, thread};

use gpuspec_backends::DeviceInfo;

use crate::process::{Interrupted, is_interrupted};
use crate::report::text::escape_controls;

const RETRY: Duration = Duration::from_millis(2);
/// A longer wait would look like a hang.
const SILENT_WAIT: Duration = Duration::from_secs(3);

pub(super) struct DeviceLock {
    /// Whoever waits for the device holds this, so that a stream of small checks cannot keep a large one out.
    gate: File,
    device: File,
    /// What to say of a long wait.
    notice: String,
}

pub(super) struct Held<'a>(&'a File);

impl DeviceLock {
    /// A chip has one lock under every backend, and all that run on the host's processor share one.
    pub fn of(info: &DeviceInfo) -> io::Result<DeviceLock> {
        let key = match &info.pci {
            _ if !info.hardware => "host".to_owned(),
            Some(address) => address.clone(),
            None => info.id.to_string(),
        };
        let folder = env::var_os("TMPDIR").filter(|folder| !folder.is_empty()).map_or("/tmp".into(), PathBuf::from);
        let [gate, device] = ["gate", "lock"].map(|role| folder.join(format!("gpuspec-{key}.{role}")));
        let notice = escape_controls(&format!(
            "waiting for {}: a benchmark or a large check needs it alone, and another check holds {}",
            info.id,
            device.display()
        ));
        Ok(DeviceLock { gate: open(&gate)?, device: open(&device)?, notice })
    }

    /// `tell` gets the reason for a wait that grows long.
    pub fn hold(&self, alone: bool, tell: &dyn Fn(&str)) -> Result<Held<'_>, Interrupted> {
        let (began, mut notice) = (Instant::now(), Some(&self.notice));
        let mut pause = || {
            if let Some(notice) = notice.take_if(|_| began.elapsed() > SILENT_WAIT) {
                tell(notice);
            }
            thread::sleep(RETRY);
        };
        let _gate = acquire(&self.gate, true, &mut pause)?;
        acquire(&self.device, alone, &mut pause)
    }
}

/// Reading is enough for a lock, so a file that another user made will do.
fn open(path: &Path) -> io::Result<File> {
    if let Ok(made) = File::create_new(path) {
        made.set_permissions(Permissions::from_mode(0o644))?;
    }
    File::open(path)
}

fn acquire(file: &File, alone: bool, mut pause: impl FnMut()) -> Result<Held<'_>, Interrupted> {
    loop {
        match if alone { file.try_lock() } else { file.try_lock_shared() } {
            Err(TryLockError::WouldBlock) if is_interrupted() => return Err(Interrupted),
            Err(TryLockError::WouldBlock) => pause(),
            // Where the file system has no locks, checks still run; only their timing may suffer.
            Ok(()) | Err(TryLockError::Error(_)) => return Ok(Held(file)),
        }
    }
}

impl Drop for Held<'_> {
    fn drop(&mut self) {
        self.0.unlock().ok();
    }
}
