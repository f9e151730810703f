//! Host memory that the device reaches directly.

use std::ops::{Deref, DerefMut};

use super::api::Api;
use crate::{DeviceError, ErrorKind};

pub(super) struct Pinned {
    api: &'static Api,
    start: *mut u8,
    bytes: usize,
}

// SAFETY: it owns its bytes, as a `Vec` does.
unsafe impl Send for Pinned {}
// SAFETY: as above.
unsafe impl Sync for Pinned {}

impl Pinned {
    pub fn zeroed(api: &'static Api, bytes: usize) -> Result<Pinned, DeviceError> {
        let mut start = std::ptr::null_mut();
        // SAFETY: it writes one pointer.
        unsafe { api.allocate_pinned(&mut start, bytes.max(1), 0) }?;
        if start.is_null() {
            return Err(DeviceError::new(ErrorKind::Allocation, "the driver gave no pinned memory, and no error"));
        }
        // SAFETY: the driver has just given this many bytes.
        unsafe { start.write_bytes(0, bytes) };
        Ok(Pinned { api, start, bytes })
    }
}

impl Deref for Pinned {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        // SAFETY: the bytes are initialised, and ours until the drop.
        unsafe { std::slice::from_raw_parts(self.start, self.bytes) }
    }
}

impl DerefMut for Pinned {
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: as for `deref`; no transfer outlasts the call that borrows the bytes.
        unsafe { std::slice::from_raw_parts_mut(self.start, self.bytes) }
    }
}

impl Drop for Pinned {
    fn drop(&mut self) {
        // SAFETY: it came from `allocate_pinned`. A refusal only leaks it.
        _ = unsafe { self.api.free_pinned(self.start) };
    }
}
