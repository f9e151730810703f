//! Memory that lies between unmapped pages, made with the drivers' calls for virtual memory.
//!
//! These calls are looked up as they are needed, since an older runtime may lack them. HIP lays out their structures
//! and numbers their constants as CUDA does.

use cudarc::driver::sys::{
    CUmemAccess_flags, CUmemAccessDesc, CUmemAllocationProp, CUmemAllocationType, CUmemLocationType,
};

use super::api::{Api, Status};
use crate::{DeviceError, ErrorKind, Fence};

/// Whole pages of memory, in a range of addresses that is one page longer on each side.
pub(super) struct Mapping {
    reserved: u64,
    page: u64,
    mapped: u64,
}

type Ranged = unsafe extern "C" fn(u64, u64) -> Status;

impl Mapping {
    pub fn new(api: &Api, device: u32, bytes: u64) -> Result<Mapping, DeviceError> {
        type Granularity = unsafe extern "C" fn(&mut u64, &CUmemAllocationProp, u32) -> Status;
        type Reserve = unsafe extern "C" fn(&mut u64, u64, u64, u64, u64) -> Status;
        type Create = unsafe extern "C" fn(&mut u64, u64, &CUmemAllocationProp, u64) -> Status;
        type Map = unsafe extern "C" fn(u64, u64, u64, u64, u64) -> Status;
        type Release = unsafe extern "C" fn(u64) -> Status;
        type SetAccess = unsafe extern "C" fn(u64, u64, &CUmemAccessDesc, usize) -> Status;
        // SAFETY: zeros are valid for the structure's numbers and constants, and these are the functions' types in
        // cuda.h and hip_runtime_api.h. A call that fails leaves what was made so far, until the process ends.
        unsafe {
            let mut memory: CUmemAllocationProp = std::mem::zeroed();
            memory.type_ = CUmemAllocationType::CU_MEM_ALLOCATION_TYPE_PINNED;
            memory.location.type_ = CUmemLocationType::CU_MEM_LOCATION_TYPE_DEVICE;
            memory.location.id = device as i32;
            let (mut page, mut reserved, mut handle) = (0, 0, 0);
            api.call(&name(api, "GetAllocationGranularity"), |get: Granularity| get(&mut page, &memory, 0))
                .map_err(|error| DeviceError::new(ErrorKind::Missing, error.message))?;
            let mapped = bytes.next_multiple_of(page.max(1));
            api.call(&name(api, "Create"), |create: Create| create(&mut handle, mapped, &memory, 0))?;
            api.call(&name(api, "AddressReserve"), |take: Reserve| take(&mut reserved, mapped + 2 * page, 0, 0, 0))?;
            api.call(&name(api, "Map"), |map: Map| map(reserved + page, mapped, 0, handle, 0))?;
            // The mapping keeps the memory alive.
            api.call(&name(api, "Release"), |release: Release| release(handle))?;
            let flags = CUmemAccess_flags::CU_MEM_ACCESS_FLAGS_PROT_READWRITE;
            let access = CUmemAccessDesc { location: memory.location, flags };
            api.call(&name(api, "SetAccess"), |set: SetAccess| set(reserved + page, mapped, &access, 1))?;
            Ok(Mapping { reserved, page, mapped })
        }
    }

    /// Where this many bytes start if they lie against the fence.
    pub fn address(&self, bytes: u64, fence: Fence) -> u64 {
        self.reserved + self.page + if fence == Fence::End { self.mapped - bytes } else { 0 }
    }

    /// No work may still use the memory.
    pub fn free(self, api: &Api) -> Result<(), DeviceError> {
        let Mapping { reserved, page, mapped } = self;
        // SAFETY: these are the functions' types, and the ranges are those that were mapped and reserved.
        unsafe {
            api.call(&name(api, "Unmap"), |unmap: Ranged| unmap(reserved + page, mapped))?;
            api.call(&name(api, "AddressFree"), |free: Ranged| free(reserved, mapped + 2 * page))
        }
    }
}

fn name(api: &Api, call: &str) -> String {
    format!("{}Mem{call}", api.flavour.pick("cu", "hip"))
}
