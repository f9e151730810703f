//! Gives a benchmark, or a check that needs much of the memory, sole use of a device. The lock is a file, so it also
//! holds against other runs and other users.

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
    /// Held while waiting for `device`, so that a stream of small checks cannot starve one that needs the device alone.
    gate: File,
    device: File,
    /// What to say of a long wait.
    notice: String,
}

pub(super) struct Held<'a>(&'a File);

impl DeviceLock {
    /// A GPU's lock is named by its PCI address where that is known, so it is the same under every backend. All
    /// software devices share one lock, since they all run on the host's processor.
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

    /// Waits for the lock, which is exclusive if `alone` and shared otherwise.
    /// `tell` is called once if the wait is long.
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

/// Opens a lock file, creating it if needed. Locking needs only read access, so another user's file works too.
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
