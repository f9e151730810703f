//! A device's allocations. Small ones are kept for the next check, which then costs no call to CubeCL or the driver.

use cubecl::server::Handle;

use super::Slice;
use crate::{Allocation, DeviceError, ErrorKind, Region, Tensor};

const SMALLEST_BLOCK: u64 = 4 << 10;
const LARGEST_KEPT_BLOCK: u64 = 16 << 20;
const MOST_KEPT: u64 = 128 << 20;

pub(super) struct Block<B> {
    pub buffer: B,
    /// Keeps the buffer alive, where it is CubeCL's.
    pub handle: Option<Handle>,
    pub capacity: u64,
}

pub(super) struct Memory<B> {
    /// Each with the size that was asked for.
    live: Vec<(Block<B>, u64)>,
    /// Least recently used first.
    spare: Vec<Block<B>>,
}

/// Small sizes are rounded up, so that few kinds of block serve them all.
pub(super) fn capacity_for(bytes: u64) -> u64 {
    if bytes <= LARGEST_KEPT_BLOCK { bytes.next_power_of_two().max(SMALLEST_BLOCK) } else { bytes }
}

impl<B> Memory<B> {
    pub fn new() -> Memory<B> {
        Memory { live: Vec::new(), spare: Vec::new() }
    }

    pub fn take_spare(&mut self, capacity: u64) -> Option<Block<B>> {
        let index = self.spare.iter().rposition(|block| block.capacity == capacity)?;
        Some(self.spare.remove(index))
    }

    pub fn take_all_spare(&mut self) -> Vec<Block<B>> {
        std::mem::take(&mut self.spare)
    }

    pub fn add(&mut self, block: Block<B>, bytes: u64) -> Allocation {
        self.live.push((block, bytes));
        Allocation(self.live.len() - 1)
    }

    /// Ends every allocation, and gives the blocks that are not worth keeping.
    pub fn release(&mut self) -> Vec<Block<B>> {
        let (small, mut unwanted): (Vec<_>, Vec<_>) =
            self.live.drain(..).map(|(block, _)| block).partition(|block| block.capacity <= LARGEST_KEPT_BLOCK);
        self.spare.extend(small);
        let mut kept: u64 = self.spare.iter().map(|block| block.capacity).sum();
        unwanted.extend(self.spare.extract_if(.., |block| {
            let over = kept > MOST_KEPT;
            kept -= if over { block.capacity } else { 0 };
            over
        }));
        unwanted
    }

    /// The drivers trust their spans, so each is checked here.
    pub fn slice(&self, region: Region) -> Result<Slice<'_, B>, DeviceError> {
        Ok(Slice { buffer: &self.block(region)?.buffer, offset: region.offset, bytes: region.bytes })
    }

    pub fn handles(&self, tensors: &[Tensor]) -> Result<Vec<Handle>, DeviceError> {
        let handle =
            |tensor: &Tensor| Ok(self.block(tensor.region())?.handle.clone().expect("CubeCL made every block"));
        tensors.iter().map(handle).collect()
    }

    fn block(&self, region: Region) -> Result<&Block<B>, DeviceError> {
        let end = region.offset.checked_add(region.bytes);
        match self.live.get(region.allocation.0) {
            Some((block, bytes)) if end.is_some_and(|end| end <= *bytes) => Ok(block),
            _ => Err(DeviceError::new(ErrorKind::Launch, format!("{region:?} lies outside the device's allocations"))),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn add(memory: &mut Memory<u32>, name: u32, bytes: u64) {
        memory.add(Block { buffer: name, handle: None, capacity: capacity_for(bytes) }, bytes);
    }

    #[test]
    fn small_blocks_are_used_again_and_large_ones_given_back() {
        let mut memory = Memory::new();
        add(&mut memory, 1, 5000);
        add(&mut memory, 2, LARGEST_KEPT_BLOCK + 4);
        assert_eq!(memory.release().iter().map(|block| block.buffer).collect::<Vec<_>>(), [2]);
        assert_eq!(memory.take_spare(capacity_for(8000)).map(|block| block.buffer), Some(1));
        assert!(memory.take_spare(capacity_for(8000)).is_none());
    }

    #[test]
    fn the_oldest_blocks_go_once_too_much_is_kept() {
        let mut memory = Memory::new();
        (0..10).for_each(|name| add(&mut memory, name, LARGEST_KEPT_BLOCK));
        assert_eq!(memory.release().iter().map(|block| block.buffer).collect::<Vec<_>>(), [0, 1]);
    }
}
