//! Spreads a kernel's items over a grid, in as many launches as the device needs.

use std::ops::Range;

use cubecl::prelude::*;
use cubecl::server::Handle;

use super::request::{Request, WorkingMemory};
use crate::source::Language;
use crate::{DeviceError, DeviceInfo, Elem, ErrorKind, Geometry};

/// Mesa's software renderer silently ends every loop once a thread has gone round 65535 times in all.
const LAVAPIPE_ROUNDS: u64 = 65_000;
/// Up to here a position plus a grid's stride fits in 32 bits.
const NARROW_REACH: u64 = (1 << 31) - (1 << 16);
/// The threads in a block that is not given.
pub(super) const USUAL_BLOCK: u32 = 256;
/// The most blocks that every backend takes on one axis.
const MOST_BLOCKS: u64 = 65_535;

/// What kernels need to know of their device.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct KernelLimits {
    pub(super) wgsl: bool,
    /// How many times one thread can go round loops, where that is limited.
    pub(super) rounds: Option<u64>,
    pub(super) block: u32,
}

impl KernelLimits {
    pub(super) fn of(info: &DeviceInfo) -> KernelLimits {
        let wgsl = info.supports.language == Some(Language::Wgsl);
        KernelLimits {
            wgsl,
            rounds: (wgsl && !info.hardware).then_some(LAVAPIPE_ROUNDS),
            block: info.max_block.min(USUAL_BLOCK),
        }
    }
}

pub(super) fn too_many_rounds() -> DeviceError {
    DeviceError::new(ErrorKind::Missing, "the kernel's loops are longer than this software renderer can run")
}

/// The items of one launch, and how many of its blocks share them. The other blocks do nothing.
#[derive(CubeLaunch, CubeType)]
pub(super) struct Items {
    pub(super) start: usize,
    pub(super) end: usize,
    pub(super) blocks: usize,
}

#[cube]
impl Items {
    /// This thread's first item. `ABSOLUTE_POS` would wrap at 2^32.
    pub(super) fn first(&self) -> usize {
        select(CUBE_POS < self.blocks, self.start + CUBE_POS * CUBE_DIM as usize + UNIT_POS as usize, self.end)
    }

    pub(super) fn stride(&self) -> usize {
        self.blocks * CUBE_DIM as usize
    }
}

/// One launch.
pub(super) struct Dispatch {
    pub(super) grid: CubeCount,
    pub(super) items: Range<u64>,
    pub(super) blocks: u64,
}

impl Dispatch {
    pub(super) fn items<R: Runtime>(&self) -> ItemsLaunch<R> {
        ItemsLaunch::new(self.items.start as usize, self.items.end as usize, self.blocks as usize)
    }
}

/// A formula or built-in kernel with its arguments.
pub(super) struct KernelCall<'a, R: Runtime> {
    pub(super) client: &'a ComputeClient<R>,
    pub(super) limits: KernelLimits,
    pub(super) tensors: &'a [crate::Tensor],
    pub(super) handles: &'a [Handle],
    pub(super) working_memory: &'a dyn Fn(WorkingMemory) -> Result<Handle, DeviceError>,
    pub(super) block: CubeDim,
    pub(super) address: AddressType,
    /// The most blocks in a grid that is not given.
    pub(super) most_blocks: u64,
    grid: Option<[u32; 3]>,
}

impl<'a, R: Runtime> KernelCall<'a, R> {
    pub(super) fn new(
        client: &'a ComputeClient<R>,
        request: &Request<'a>,
        geometry: Geometry,
    ) -> Result<Self, DeviceError> {
        let Request { work, device, handles, working_memory } = *request;
        let (tensors, limits) = (work.tensors(), KernelLimits::of(device));
        let [x, y, z] = geometry.block.unwrap_or([limits.block, 1, 1]);
        let (block, address) = (CubeDim::new_3d(x, y, z), AddressType::U32);
        if [geometry.grid, geometry.block].iter().flatten().any(|axes| axes.contains(&0)) {
            return Err(DeviceError::new(ErrorKind::Launch, "a grid or block has an axis of zero"));
        }
        let mut call = KernelCall {
            client,
            limits,
            tensors,
            handles,
            block,
            address,
            most_blocks: MOST_BLOCKS,
            grid: geometry.grid,
            working_memory,
        };
        for (tensor, handle) in tensors.iter().zip(handles) {
            if tensor.elem.is_minifloat() {
                return Err(DeviceError::new(ErrorKind::Missing, format!("kernels do not compute in {}", tensor.elem)));
            }
            call.reach(handle.size_in_used() / tensor.elem.size() as u64)?;
        }
        call.reach(geometry.grid.map_or(0, volume))?;
        Ok(call)
    }

    /// Makes addresses wide enough to count this far.
    pub(super) fn reach(&mut self, count: u64) -> Result<(), DeviceError> {
        if count > NARROW_REACH {
            if self.limits.wgsl {
                return Err(DeviceError::new(ErrorKind::Launch, format!("wgpu's 32-bit indices cannot reach {count}")));
            }
            self.address = AddressType::U64;
        }
        Ok(())
    }

    pub(super) fn threads(&self) -> u64 {
        volume([self.block.x, self.block.y, self.block.z])
    }

    /// Launches in which each thread takes items, and goes round loops `rounds` times for each.
    pub(super) fn dispatches(&self, items: Range<u64>, rounds: u64) -> Result<Vec<Dispatch>, DeviceError> {
        self.shared_dispatches(items, self.threads(), rounds)
    }

    /// Launches in which a block takes `per_block` items at a time.
    pub(super) fn shared_dispatches(
        &self,
        items: Range<u64>,
        per_block: u64,
        rounds: u64,
    ) -> Result<Vec<Dispatch>, DeviceError> {
        let turns = self.limits.rounds.map_or(u64::MAX, |limit| limit / rounds.saturating_add(1));
        if turns == 0 {
            return Err(too_many_rounds());
        }
        let most_blocks = self.grid.map_or(self.most_blocks, volume);
        let length = most_blocks.saturating_mul(per_block).saturating_mul(turns);
        let dispatch = |start: u64| {
            let items = start..items.end.min(start.saturating_add(length));
            let blocks = (items.end - start).div_ceil(per_block).min(most_blocks);
            let [x, y, z] = self.grid.unwrap_or([blocks as u32, 1, 1]);
            Dispatch { grid: CubeCount::Static(x, y, z), items, blocks }
        };
        Ok(items.clone().step_by(length as usize).map(dispatch).collect())
    }

    /// The whole allocation of a tensor.
    pub(super) fn array(&self, tensor: usize) -> ArrayArg<R> {
        array(&self.handles[tensor], self.tensors[tensor].elem)
    }

    /// Where a tensor starts in its [`array`](Self::array).
    pub(super) fn start(&self, tensor: usize) -> usize {
        self.tensors[tensor].offset as usize / self.tensors[tensor].elem.size()
    }

    /// Memory with any contents. A second call may give the same memory again.
    pub(super) fn scratch(&self, elem: Elem, elements: usize) -> Result<Handle, DeviceError> {
        (self.working_memory)(WorkingMemory::Scratch((elements * elem.size()) as u64))
    }
}

pub(super) fn array<R: Runtime>(handle: &Handle, elem: Elem) -> ArrayArg<R> {
    // SAFETY: the length is that of the handle's own memory.
    unsafe { ArrayArg::from_raw_parts(handle.clone(), handle.size_in_used() as usize / elem.size()) }
}

fn volume(axes: [u32; 3]) -> u64 {
    axes.into_iter().fold(1, |volume, axis| volume.saturating_mul(axis.into()))
}
