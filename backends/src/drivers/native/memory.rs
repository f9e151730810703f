//! Each kind of memory: getting it, where it lies, and giving it back.

use std::alloc::{self, Layout};

use super::api::{Api, Object, failure};
use super::mapping::Mapping;
use crate::gpu::Slice;
use crate::{DeviceError, ErrorKind, Fence, MemoryKind};

/// Memory is pinned by the page, and no page may belong to two registered buffers. This is the largest in common use.
const HOST_PAGE: usize = 64 << 10;

/// The start of a buffer.
pub(crate) struct Address {
    /// Where kernels find it.
    device: u64,
    /// Where the host does, if it can. AMD maps registered memory at another address on the device.
    host: Option<u64>,
    owner: Owner,
}

/// Who takes a buffer back.
enum Owner {
    Driver,
    Pinned,
    Pool,
    Mapping(Mapping),
    Host { layout: Layout, is_registered: bool },
}

/// Which side of the link memory is on, for a copy.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Side {
    Host,
    Device,
    Managed,
}

impl Slice<'_, Address> {
    pub(super) fn address(&self) -> u64 {
        self.buffer.device + self.offset
    }

    pub(super) fn host_address(&self) -> Option<u64> {
        self.buffer.host.map(|start| start + self.offset)
    }

    pub(super) fn side(&self) -> Side {
        match (self.buffer.host, &self.buffer.owner) {
            (None, _) => Side::Device,
            (Some(_), Owner::Driver) => Side::Managed,
            (Some(_), _) => Side::Host,
        }
    }
}

impl Address {
    pub fn on_device(device: u64) -> Address {
        Address { device, host: None, owner: Owner::Driver }
    }

    /// `stream` is for a pool's memory.
    pub(super) fn allocate(
        api: &Api,
        device: u32,
        bytes: u64,
        kind: MemoryKind,
        stream: Object,
    ) -> Result<Address, DeviceError> {
        const MAPPED: u32 = 2;
        const ATTACH_GLOBAL: u32 = 1;
        let (mut start, size) = (0, bytes as usize);
        // SAFETY: each call writes one address, and is given only memory that the one before it gave.
        let owner = unsafe {
            match kind {
                MemoryKind::Any | MemoryKind::Device => api.allocate(&mut start, size).map(|()| Owner::Driver)?,
                MemoryKind::Pinned => api.allocate_pinned(&mut start, size, MAPPED).map(|()| Owner::Pinned)?,
                MemoryKind::Pool => api.allocate_from_pool(&mut start, size, stream).map(|()| Owner::Pool)?,
                MemoryKind::Managed => {
                    refuse_more_than_is_free(api, size)?;
                    api.allocate_managed(&mut start, size, ATTACH_GLOBAL).map(|()| Owner::Driver)?
                }
                MemoryKind::Virtual | MemoryKind::Fenced(_) => {
                    let mapping = Mapping::new(api, device, bytes)?;
                    start = mapping.address(bytes, if let MemoryKind::Fenced(end) = kind { end } else { Fence::Start });
                    Owner::Mapping(mapping)
                }
                MemoryKind::Registered | MemoryKind::Pageable => {
                    let (layout, is_registered) = (host_pages(size, &mut start)?, kind == MemoryKind::Registered);
                    if is_registered {
                        api.register(start, size, MAPPED).inspect_err(|_| alloc::dealloc(start as *mut u8, layout))?;
                    }
                    Owner::Host { layout, is_registered }
                }
            }
        };
        let mut device = start;
        if matches!(kind, MemoryKind::Pinned | MemoryKind::Registered) {
            device = 0;
            // SAFETY: it writes one address.
            unsafe { api.device_address(&mut device, start, 0) }?;
        }
        if (start == 0 || device == 0) && bytes > 0 {
            return Err(failure("the driver gave no address, and no error"));
        }
        let is_hosts = kind == MemoryKind::Managed || matches!(owner, Owner::Pinned | Owner::Host { .. });
        Ok(Address { device, host: is_hosts.then_some(start), owner })
    }

    pub(super) fn is_pooled(&self) -> bool {
        matches!(self.owner, Owner::Pool)
    }

    /// No work may still use it, except on `stream` if it is a pool's.
    pub(super) fn free(self, api: &Api, stream: Object) -> Result<(), DeviceError> {
        let start = self.host.unwrap_or(self.device);
        // SAFETY: it goes back to where it came from, and is given up here.
        unsafe {
            match self.owner {
                Owner::Driver => api.free(start),
                Owner::Pinned => api.free_pinned(start),
                Owner::Pool => api.free_to_pool(start, stream),
                Owner::Mapping(mapping) => mapping.free(api),
                Owner::Host { layout, is_registered } => {
                    if is_registered {
                        api.unregister(start)?;
                    }
                    alloc::dealloc(start as *mut u8, layout);
                    Ok(())
                }
            }
        }
    }
}

fn host_pages(bytes: usize, start: &mut u64) -> Result<Layout, DeviceError> {
    let refusal = || DeviceError::new(ErrorKind::Allocation, "the host is out of memory");
    let layout = Layout::from_size_align(bytes.max(1), HOST_PAGE).map_err(|_| refusal())?.pad_to_align();
    // SAFETY: the layout is not empty.
    *start = unsafe { alloc::alloc(layout) } as u64;
    if *start == 0 { Err(refusal()) } else { Ok(layout) }
}

pub(super) fn free_bytes(api: &Api) -> Result<usize, DeviceError> {
    let (mut free, mut total) = (0, 0);
    // SAFETY: it writes two sizes.
    unsafe { api.free_and_total(&mut free, &mut total) }.map(|()| free)
}

/// The driver would grant it, and then move pages back and forth, which can hang the GPU.
fn refuse_more_than_is_free(api: &Api, bytes: usize) -> Result<(), DeviceError> {
    let free = free_bytes(api)?;
    if bytes > free {
        let message = format!("more managed memory than the {free} bytes that are free could hang the GPU");
        return Err(DeviceError::new(ErrorKind::Missing, message));
    }
    Ok(())
}
