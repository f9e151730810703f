//! Telling poison that has been through so many copies that its pattern and offset are no longer known.
//!
//! Some bits of every byte differ between the two patterns, whatever the type. An element in which they all change from one
//! pass to the next follows the poison.

use std::ops::BitOrAssign;

use roaring::RoaringTreemap;

use crate::expr::Positions;

/// A float's poison holds the other three fixed.
const FLIPPED_BITS: [usize; 5] = [0, 1, 2, 3, 7];

/// Those bits of each element that a step has read. They are taken from its top byte, which a sum's order hardly changes.
#[derive(Default)]
pub(super) struct TopBits {
    read: RoaringTreemap,
    set: [RoaringTreemap; FLIPPED_BITS.len()],
}

impl TopBits {
    pub fn of(size: usize, at: &Positions, bits: &[u64]) -> TopBits {
        let lanes = 0..at.lanes();
        let with_bit = |bit: usize| {
            let is_set = |&lane: &usize| bits[lane] >> (8 * (size - 1) + bit) & 1 == 1;
            lanes.clone().filter(is_set).map(|lane| at.get(lane)).collect()
        };
        TopBits { read: lanes.clone().map(|lane| at.get(lane)).collect(), set: FLIPPED_BITS.map(with_bit) }
    }

    pub fn flipped_since(&self, earlier: &TopBits) -> RoaringTreemap {
        let planes = self.set.iter().zip(&earlier.set);
        planes.fold(&self.read & &earlier.read, |flipped, (now, before)| flipped & (now ^ before))
    }
}

impl BitOrAssign for TopBits {
    fn bitor_assign(&mut self, other: TopBits) {
        self.read |= &other.read;
        self.set.iter_mut().zip(&other.set).for_each(|(all, more)| *all |= more);
    }
}
