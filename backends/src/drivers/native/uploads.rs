//! Holds the bytes of uploads that are under way, so that a `write` on a stream can return at once.
//!
//! The bytes lie in pinned memory, from which the device reads them when the stream gets to the upload. Pinning and
//! unpinning can make the driver wait for the device, so memory is pinned in large blocks that are used again.

use std::sync::Arc;

use super::api::Api;
use super::pinned::Pinned;
use crate::{DeviceError, HostBuffer};

/// The size of the first block, which is kept from check to check, and the least size of any other.
const BLOCK_BYTES: usize = 8 << 20;
/// An upload that would bring the bytes under way to more than this first waits for the device.
const MOST_HELD: usize = 256 << 20;
const ALIGNMENT: usize = 256;

#[derive(Default)]
pub(super) struct Uploads {
    /// Each with the number of bytes in use, from its start.
    blocks: Vec<(Pinned, usize)>,
    /// Callers' own buffers that uploads are reading.
    lent: Vec<Arc<HostBuffer>>,
}

impl Uploads {
    /// Pins the first block, unless that is done. Call it before a stream has work that pinning could wait for.
    pub fn prepare(&mut self, api: &'static Api) -> Result<(), DeviceError> {
        if self.blocks.is_empty() {
            self.blocks.push((Pinned::zeroed(api, BLOCK_BYTES)?, 0));
        }
        Ok(())
    }

    /// Whether the caller should wait for the device before it asks to hold this many bytes more.
    pub fn is_full_for(&self, bytes: usize) -> bool {
        let in_use: usize = self.blocks.iter().map(|(_, used)| used).sum();
        in_use > 0 && in_use + bytes > MOST_HELD
    }

    /// A copy of the bytes, which stays as it is until [`device_is_idle`](Self::device_is_idle).
    pub fn hold_copy(&mut self, api: &'static Api, bytes: &[u8]) -> Result<*const u8, DeviceError> {
        let with_room = self.blocks.iter().position(|(block, used)| used + bytes.len() <= block.len());
        if with_room.is_none() {
            self.blocks.push((Pinned::zeroed(api, bytes.len().next_power_of_two().max(BLOCK_BYTES))?, 0));
        }
        let index = with_room.unwrap_or(self.blocks.len() - 1);
        let (block, used) = &mut self.blocks[index];
        let copy = &mut block[*used..][..bytes.len()];
        copy.copy_from_slice(bytes);
        *used += bytes.len().next_multiple_of(ALIGNMENT);
        Ok(copy.as_ptr())
    }

    /// Keeps the buffer alive until [`device_is_idle`](Self::device_is_idle).
    pub fn hold(&mut self, buffer: &Arc<HostBuffer>) -> *const u8 {
        self.lent.push(buffer.clone());
        buffer.as_ptr()
    }

    /// Every upload is done, so its bytes can be written over.
    pub fn device_is_idle(&mut self) {
        self.blocks.iter_mut().for_each(|(_, used)| *used = 0);
        self.lent.clear();
    }

    /// Unpins all but the first block. The device must be idle.
    pub fn shrink(&mut self) {
        self.blocks.truncate(1);
    }
}
