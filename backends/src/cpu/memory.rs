//! The cpu device's allocations, and typed access to them.

use std::ops::Range;

use rayon::prelude::*;

use crate::{Allocation, DeviceError, Elem, ErrorKind, Region, Tensor};

/// Elements that are computed before any of them is stored, so that inputs may share the output's allocation.
const BATCH: usize = 1 << 18;

pub(super) struct Memory {
    allocations: Vec<Vec<u8>>,
    capacity: u64,
}

impl Memory {
    pub(super) fn new(capacity: u64) -> Memory {
        Memory { allocations: Vec::new(), capacity }
    }

    pub(super) fn allocate(&mut self, bytes: u64) -> Result<Allocation, DeviceError> {
        let free = self.capacity - self.allocations.iter().map(|held| held.len() as u64).sum::<u64>();
        if bytes > free {
            let message = format!("cannot allocate {bytes} bytes: out of memory, with {free} bytes free");
            return Err(DeviceError::new(ErrorKind::Allocation, message));
        }
        self.allocations.push(zeroed(bytes as usize)?);
        Ok(Allocation(self.allocations.len() - 1))
    }

    pub(super) fn free(&mut self, allocation: Allocation) {
        self.allocations[allocation.0] = Vec::new();
    }

    pub(super) fn release_all(&mut self) {
        self.allocations.clear();
    }

    pub(super) fn bytes(&self, region: Region) -> &[u8] {
        &self.allocations[region.allocation.0][span(region)]
    }

    pub(super) fn bytes_mut(&mut self, region: Region) -> &mut [u8] {
        &mut self.allocations[region.allocation.0][span(region)]
    }

    pub(super) fn copy(&mut self, from: Region, to: Region) {
        match self.allocations.get_disjoint_mut([from.allocation.0, to.allocation.0]) {
            Ok([source, target]) => target[span(to)].copy_from_slice(&source[span(from)]),
            Err(_) => self.allocations[to.allocation.0].copy_within(span(from), to.offset as usize),
        }
    }

    pub(super) fn views<'a>(&'a self, tensors: &'a [Tensor]) -> Vec<View<'a>> {
        let view =
            |tensor: &'a Tensor| View { bytes: self.bytes(tensor.region()), elem: tensor.elem, shape: &tensor.shape };
        tensors.iter().map(view).collect()
    }

    /// Stores at `positions` of `output` the bits that `produce` gives for each run of `run` of them, on all cores.
    pub(super) fn fill(
        &mut self,
        output: &Tensor,
        positions: Range<usize>,
        run: usize,
        tensors: &[Tensor],
        produce: impl Fn(&[View<'_>], Range<usize>) -> Result<Vec<u64>, DeviceError> + Sync,
    ) -> Result<(), DeviceError> {
        let size = output.elem.size();
        let batch = run * (BATCH / run).max(rayon::current_num_threads());
        for batch in runs(positions, batch) {
            let views = self.views(tensors);
            let parts: Vec<_> = runs(batch.clone(), run).collect();
            let parts: Vec<_> = parts.into_par_iter().map(|part| produce(&views, part)).collect();
            let parts = parts.into_iter().collect::<Result<Vec<_>, _>>()?;
            let target = &mut self.bytes_mut(output.region())[batch.start * size..batch.end * size];
            target.par_chunks_mut(run * size).zip(parts).for_each(|(target, bits)| match size {
                1 => store::<1>(target, &bits),
                2 => store::<2>(target, &bits),
                4 => store::<4>(target, &bits),
                _ => store::<8>(target, &bits),
            });
        }
        Ok(())
    }
}

/// A tensor's elements, as bits.
#[derive(Clone, Copy)]
pub(super) struct View<'a> {
    bytes: &'a [u8],
    pub(super) elem: Elem,
    pub(super) shape: &'a [u64],
}

impl View<'_> {
    pub(super) fn len(&self) -> usize {
        self.bytes.len() / self.elem.size()
    }

    pub(super) fn gather(&self, indices: impl Iterator<Item = usize>) -> Vec<u64> {
        match self.elem.size() {
            1 if self.elem == Elem::Bool => indices.map(|index| u64::from(self.bytes[index] != 0)).collect(),
            1 => load::<1>(self.bytes, indices),
            2 => load::<2>(self.bytes, indices),
            4 => load::<4>(self.bytes, indices),
            _ => load::<8>(self.bytes, indices),
        }
    }
}

/// Cuts a range into runs of `length`; the last may be shorter.
pub(super) fn runs(range: Range<usize>, length: usize) -> impl Iterator<Item = Range<usize>> {
    range.clone().step_by(length).map(move |start| start..range.end.min(start + length))
}

pub(super) fn zeroed(bytes: usize) -> Result<Vec<u8>, DeviceError> {
    bytemuck::allocation::try_zeroed_vec(bytes)
        .map_err(|()| DeviceError::new(ErrorKind::Allocation, format!("cannot allocate {bytes} bytes: out of memory")))
}

fn span(region: Region) -> Range<usize> {
    region.offset as usize..(region.offset + region.bytes) as usize
}

fn load<const SIZE: usize>(bytes: &[u8], indices: impl Iterator<Item = usize>) -> Vec<u64> {
    let (elements, _) = bytes.as_chunks::<SIZE>();
    let widen = |index: usize| {
        let mut word = [0; 8];
        word[..SIZE].copy_from_slice(&elements[index]);
        u64::from_le_bytes(word)
    };
    indices.map(widen).collect()
}

fn store<const SIZE: usize>(bytes: &mut [u8], bits: &[u64]) {
    for (element, bits) in bytes.as_chunks_mut::<SIZE>().0.iter_mut().zip(bits) {
        element.copy_from_slice(&bits.to_le_bytes()[..SIZE]);
    }
}
