//! The functions that gpuspec's own steps call, each with its CUDA name and its HIP name.

use std::ffi::{c_char, c_int, c_uint, c_void};
use std::fmt::Debug;

use cubecl_hip_sys::{hipExtent, hipMemcpy3DParms, hipMemsetParams, hipPitchedPtr};
use cudarc::driver::sys::{
    CUDA_MEMCPY2D, CUDA_MEMCPY3D, CUDA_MEMSET_NODE_PARAMS, CUlaunchConfig, CUmemAccessDesc, CUmemAllocationProp,
};

use super::api::{Api, Flavour, Object, Status, failure};
use crate::DeviceError;
use crate::libraries::Loaded;
use crate::trace::Underway;

/// The addresses of a kernel's arguments.
pub(super) type Arguments = *mut *mut c_void;

/// In this table a `u64` is an address or a handle, and a `usize` is a size.
fn show(name: &str, ty: &str, value: &dyn Debug) -> String {
    if ty.ends_with("u64") { format!("{name}={value:#x?}") } else { format!("{name}={value:?}") }
}

/// Declares each function once. A method of `Api` calls it, traces that, and turns its status into an error.
/// An empty name stands for a function that this vendor lacks. So may an older driver, which shows when it is called.
macro_rules! functions {
    ($($field:ident = $cuda:literal | $hip:literal ($($name:ident: $type:ty),*);)*) => {
        pub(super) struct Functions {
            $($field: Result<unsafe extern "C" fn($($type),*) -> Status, String>,)*
        }

        impl Functions {
            pub fn find(flavour: Flavour, library: &Loaded) -> Functions {
                // SAFETY: these are the functions' types in cuda.h and in hip_runtime_api.h.
                unsafe { Functions { $($field: library.function(flavour.pick($cuda, $hip)),)* } }
            }
        }

        impl Api {
            $(
                #[allow(clippy::too_many_arguments)]
                pub(super) unsafe fn $field(&self, $($name: $type),*) -> Result<(), DeviceError> {
                    let function = self.functions.$field.as_ref().map_err(failure)?;
                    let call = self.flavour.pick($cuda, $hip);
                    let underway = Underway::begin(call, || vec![$(show(stringify!($name), stringify!($type), &$name)),*]);
                    // SAFETY: the caller vouches for the arguments.
                    let status = unsafe { function($($name),*) };
                    underway.end(
                        || vec![$(show(stringify!($name), stringify!($type), &$name)),*],
                        || self.name_and_number(status),
                    );
                    self.check(call, status)
                }
            )*
        }
    };
}

functions! {
    allocate = "cuMemAlloc_v2" | "hipMalloc" (address: &mut u64, bytes: usize);
    free = "cuMemFree_v2" | "hipFree" (address: u64);
    allocate_pinned = "cuMemHostAlloc" | "hipHostMalloc" (address: &mut u64, bytes: usize, flags: c_uint);
    free_pinned = "cuMemFreeHost" | "hipHostFree" (address: u64);
    register = "cuMemHostRegister_v2" | "hipHostRegister" (address: u64, bytes: usize, flags: c_uint);
    unregister = "cuMemHostUnregister" | "hipHostUnregister" (address: u64);
    device_address = "cuMemHostGetDevicePointer_v2" | "hipHostGetDevicePointer" (
        address: &mut u64, host: u64, flags: c_uint
    );
    allocate_managed = "cuMemAllocManaged" | "hipMallocManaged" (address: &mut u64, bytes: usize, flags: c_uint);
    allocate_from_pool = "cuMemAllocAsync" | "hipMallocAsync" (address: &mut u64, bytes: usize, stream: Object);
    free_to_pool = "cuMemFreeAsync" | "hipFreeAsync" (address: u64, stream: Object);
    free_and_total = "cuMemGetInfo_v2" | "hipMemGetInfo" (free: &mut usize, total: &mut usize);

    // HIP lays out these structures and numbers their constants as CUDA does.
    page_size = "cuMemGetAllocationGranularity" | "hipMemGetAllocationGranularity" (
        bytes: &mut usize, memory: &CUmemAllocationProp, option: c_uint
    );
    create_pages = "cuMemCreate" | "hipMemCreate" (
        handle: &mut u64, bytes: usize, memory: &CUmemAllocationProp, flags: u64
    );
    release_pages = "cuMemRelease" | "hipMemRelease" (handle: u64);
    reserve_addresses = "cuMemAddressReserve" | "hipMemAddressReserve" (
        address: &mut u64, bytes: usize, alignment: usize, hint: u64, flags: u64
    );
    free_addresses = "cuMemAddressFree" | "hipMemAddressFree" (address: u64, bytes: usize);
    map = "cuMemMap" | "hipMemMap" (address: u64, bytes: usize, offset: usize, handle: u64, flags: u64);
    unmap = "cuMemUnmap" | "hipMemUnmap" (address: u64, bytes: usize);
    set_access = "cuMemSetAccess" | "hipMemSetAccess" (
        address: u64, bytes: usize, access: &CUmemAccessDesc, count: usize
    );

    upload = "cuMemcpyHtoDAsync_v2" | "hipMemcpyHtoDAsync" (to: u64, from: u64, bytes: usize, stream: Object);
    download = "cuMemcpyDtoHAsync_v2" | "hipMemcpyDtoHAsync" (to: u64, from: u64, bytes: usize, stream: Object);
    copy = "cuMemcpyDtoDAsync_v2" | "hipMemcpyDtoDAsync" (to: u64, from: u64, bytes: usize, stream: Object);
    cuda_copy = "cuMemcpyAsync" | "" (to: u64, from: u64, bytes: usize, stream: Object);
    cuda_copy_2d = "cuMemcpy2DAsync_v2" | "" (copy: &CUDA_MEMCPY2D, stream: Object);
    cuda_copy_3d = "cuMemcpy3DAsync_v2" | "" (copy: &CUDA_MEMCPY3D, stream: Object);
    hip_copy = "" | "hipMemcpyAsync" (to: u64, from: u64, bytes: usize, kind: c_uint, stream: Object);
    hip_copy_2d = "" | "hipMemcpy2DAsync" (
        to: u64, to_pitch: usize, from: u64, from_pitch: usize, width: usize, rows: usize, kind: c_uint, stream: Object
    );
    hip_copy_3d = "" | "hipMemcpy3DAsync" (copy: &hipMemcpy3DParms, stream: Object);
    memset = "cuMemsetD8Async" | "hipMemsetD8Async" (to: u64, byte: u8, bytes: usize, stream: Object);
    memset_2d = "cuMemsetD2D8Async" | "hipMemset2DAsync" (
        to: u64, pitch: usize, byte: c_int, width: usize, rows: usize, stream: Object
    );
    hip_memset_3d = "" | "hipMemset3DAsync" (to: hipPitchedPtr, byte: c_int, extent: hipExtent, stream: Object);

    create_stream = "cuStreamCreate" | "hipStreamCreateWithFlags" (stream: &mut Object, flags: c_uint);
    create_stream_with_priority = "cuStreamCreateWithPriority" | "hipStreamCreateWithPriority" (
        stream: &mut Object, flags: c_uint, priority: c_int
    );
    destroy_stream = "cuStreamDestroy_v2" | "hipStreamDestroy" (stream: Object);
    wait_for_stream = "cuStreamSynchronize" | "hipStreamSynchronize" (stream: Object);
    wait_for_device = "cuCtxSynchronize" | "hipDeviceSynchronize" ();
    create_event = "cuEventCreate" | "hipEventCreateWithFlags" (event: &mut Object, flags: c_uint);
    destroy_event = "cuEventDestroy_v2" | "hipEventDestroy" (event: Object);
    record_event = "cuEventRecord" | "hipEventRecord" (event: Object, stream: Object);
    time_between = "cuEventElapsedTime" | "hipEventElapsedTime" (milliseconds: &mut f32, start: Object, end: Object);
    stream_waits = "cuStreamWaitEvent" | "hipStreamWaitEvent" (stream: Object, event: Object, flags: c_uint);
    wait_for_event = "cuEventSynchronize" | "hipEventSynchronize" (event: Object);

    begin_capture = "cuStreamBeginCapture_v2" | "hipStreamBeginCapture" (stream: Object, mode: c_uint);
    end_capture = "cuStreamEndCapture" | "hipStreamEndCapture" (stream: Object, graph: &mut Object);
    create_graph = "cuGraphCreate" | "hipGraphCreate" (graph: &mut Object, flags: c_uint);
    count_nodes = "cuGraphGetNodes" | "hipGraphGetNodes" (graph: Object, nodes: *mut Object, count: &mut usize);
    destroy_graph = "cuGraphDestroy" | "hipGraphDestroy" (graph: Object);
    instantiate = "cuGraphInstantiateWithFlags" | "hipGraphInstantiateWithFlags" (
        executable: &mut Object, graph: Object, flags: u64
    );
    destroy_executable = "cuGraphExecDestroy" | "hipGraphExecDestroy" (executable: Object);
    launch_graph = "cuGraphLaunch" | "hipGraphLaunch" (executable: Object, stream: Object);
    add_kernel_node = "cuGraphAddKernelNode" | "hipGraphAddKernelNode" (
        node: &mut Object, graph: Object, after: *const Object, count: usize, kernel: *const c_void
    );
    set_node_attribute = "cuGraphKernelNodeSetAttribute" | "hipGraphKernelNodeSetAttribute" (
        node: Object, attribute: c_uint, value: *const c_void
    );
    cuda_add_copy_node = "cuGraphAddMemcpyNode" | "" (
        node: &mut Object, graph: Object, after: *const Object, count: usize, copy: &CUDA_MEMCPY3D, context: Object
    );
    cuda_add_memset_node = "cuGraphAddMemsetNode" | "" (
        node: &mut Object, graph: Object, after: *const Object, count: usize, memset: &CUDA_MEMSET_NODE_PARAMS,
        context: Object
    );
    cuda_context = "cuCtxGetCurrent" | "" (context: &mut Object);
    hip_add_flat_copy_node = "" | "hipGraphAddMemcpyNode1D" (
        node: &mut Object, graph: Object, after: *const Object, count: usize, to: u64, from: u64, bytes: usize,
        kind: c_uint
    );
    hip_add_copy_node = "" | "hipGraphAddMemcpyNode" (
        node: &mut Object, graph: Object, after: *const Object, count: usize, copy: &hipMemcpy3DParms
    );
    hip_add_memset_node = "" | "hipGraphAddMemsetNode" (
        node: &mut Object, graph: Object, after: *const Object, count: usize, memset: &hipMemsetParams
    );

    load_module = "cuModuleLoadData" | "hipModuleLoadData" (module: &mut Object, image: *const u8);
    unload_module = "cuModuleUnload" | "hipModuleUnload" (module: Object);
    find_function = "cuModuleGetFunction" | "hipModuleGetFunction" (
        function: &mut Object, module: Object, name: *const c_char
    );
    find_variable = "cuModuleGetGlobal_v2" | "hipModuleGetGlobal" (
        address: &mut u64, bytes: &mut usize, module: Object, name: *const c_char
    );
    cuda_set_function_attribute = "cuFuncSetAttribute" | "" (function: Object, attribute: c_int, value: c_int);
    launch = "cuLaunchKernel" | "hipModuleLaunchKernel" (
        function: Object, grid_x: c_uint, grid_y: c_uint, grid_z: c_uint, block_x: c_uint, block_y: c_uint,
        block_z: c_uint, shared: c_uint, stream: Object, arguments: Arguments, extra: Arguments
    );
    launch_cooperative = "cuLaunchCooperativeKernel" | "hipModuleLaunchCooperativeKernel" (
        function: Object, grid_x: c_uint, grid_y: c_uint, grid_z: c_uint, block_x: c_uint, block_y: c_uint,
        block_z: c_uint, shared: c_uint, stream: Object, arguments: Arguments
    );
    cuda_launch_with_attributes = "cuLaunchKernelEx" | "" (
        launch: &CUlaunchConfig, function: Object, arguments: Arguments, extra: Arguments
    );
}
