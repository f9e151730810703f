//! The host memory that large transfers pass through, and keeping the host's cores and the link busy at once.

use std::panic::{self, AssertUnwindSafe};
use std::sync::mpsc;

use gpuspec_backends::HostBuffer;

use super::guard_bytes::ONE_TRANSFER;
use crate::execute::clock::Timed;
use crate::execute::protocol::StepResult;

pub(crate) const STAGING_BYTES: usize = 128 << 20;
/// Below this size, pinning memory would cost more than it saves.
const WORTH_PINNING: usize = 8 << 20;

/// The memory that transfers are fastest with, kept from check to check.
#[derive(Default)]
pub(super) struct Staging {
    pinned: Option<HostBuffer>,
    plain: Vec<u8>,
    small: Option<HostBuffer>,
}

impl Staging {
    /// `bytes` is at most [`STAGING_BYTES`].
    pub fn room(&mut self, device: &mut Timed, bytes: usize) -> StepResult<&mut [u8]> {
        if bytes > WORTH_PINNING && self.pinned.is_none() {
            self.pinned = Some(device.call(|device| device.host_buffer(STAGING_BYTES))?);
        }
        Ok(match &mut self.pinned {
            Some(pinned) => &mut pinned[..bytes],
            None => {
                self.plain.resize(bytes.max(self.plain.len()), 0);
                &mut self.plain[..bytes]
            }
        })
    }

    /// Pinned memory for reading guard bytes, of at most [`ONE_TRANSFER`] bytes. Most of a small check's traffic is that.
    pub fn small_room(&mut self, device: &mut Timed, bytes: usize) -> StepResult<&mut [u8]> {
        let small = match self.small.take() {
            Some(small) => small,
            None => device.call(|device| device.host_buffer(ONE_TRANSFER as usize))?,
        };
        Ok(&mut self.small.insert(small)[..bytes])
    }
}

/// Runs `host` on the other cores while this thread, the only one that may call the device, runs `device`.
pub(super) fn overlap<H: Send, D>(host: impl FnOnce() -> H + Send, device: impl FnOnce() -> D) -> (H, D) {
    let mut from_host = None;
    let from_device = rayon::in_place_scope(|scope| {
        scope.spawn(|_| from_host = Some(host()));
        device()
    });
    (from_host.expect("the scope waits for it"), from_device)
}

/// Fetches each item into a free slot on this thread, and has the other cores work on it. With many small slots, no core
/// has to wait for the slowest one. The results are in the items' order.
pub(crate) fn pipeline<Item: Send, T: Send>(
    items: impl Iterator<Item = Item>,
    mut free: Vec<&mut [u8]>,
    mut fetch: impl FnMut(&Item, &mut [u8]) -> StepResult,
    work: impl Fn(&Item, &[u8]) -> StepResult<T> + Sync,
) -> StepResult<Vec<T>> {
    let mut items = items.enumerate().peekable();
    let (sender, finished) = mpsc::channel();
    let mut results = Vec::new();
    let mut keep = |index: usize, result: std::thread::Result<StepResult<T>>| {
        result.unwrap_or_else(|panic| panic::resume_unwind(panic)).map(|value| results.push((index, value)))
    };
    rayon::in_place_scope(|scope| {
        while let Some((index, item)) = items.next() {
            let slot = match free.pop() {
                Some(slot) => slot,
                None => {
                    let (index, slot, result) = finished.recv().expect("every slot comes back");
                    keep(index, result)?;
                    slot
                }
            };
            fetch(&item, slot)?;
            if items.peek().is_none() {
                return keep(index, Ok(work(&item, slot)));
            }
            let (sender, work) = (sender.clone(), &work);
            scope.spawn(move |_| {
                let result = panic::catch_unwind(AssertUnwindSafe(|| work(&item, slot)));
                sender.send((index, slot, result)).ok();
            });
        }
        Ok(())
    })?;
    finished.try_iter().try_for_each(|(index, _, result)| keep(index, result))?;
    results.sort_unstable_by_key(|(index, _)| *index);
    Ok(results.into_iter().map(|(_, value)| value).collect())
}
