//! A CubeCL runtime that runs nothing, and keeps a list of what is launched on it.
//!
//! A `#[cube(launch)]` function needs a client, and CubeCL's own runtimes cannot use memory that they did not allocate.
//! With this client the same functions work unchanged, and the caller does the launches itself.

use std::collections::BTreeSet;
use std::marker::PhantomData;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use cubecl::bytes::Bytes;
use cubecl::device::{Device, DeviceId, DeviceService, ServerUtilitiesHandle};
use cubecl::future::DynFut;
use cubecl::ir::{DeviceProperties, HardwareProperties, MemoryDeviceProperties, TargetProperties, VectorSize};
use cubecl::prelude::{ComputeClient, CubeCount, ExecutionMode, Runtime};
use cubecl::profile::{ProfileDuration, TimingMethod};
use cubecl::server::{
    Binding, ComputeServer, CopyDescriptor, KernelArguments, ProfileError, ProfilingToken, ServerCommunication,
    ServerError, ServerUtilities,
};
use cubecl::stream_id::StreamId;
use cubecl::zspace::{Shape, Strides};
use cubecl::{Compiler, CubeTask, MemoryAllocationMode, MemoryUsage};
use cubecl_runtime::allocator::ContiguousMemoryLayoutPolicy;
use cubecl_runtime::logging::ServerLogger;
use cubecl_runtime::memory_management::ManagedMemoryHandle;
use cubecl_runtime::storage::{BytesResource, BytesStorage, ManagedResource};

use super::{Request, configure, translate};
use crate::{DeviceError, DeviceInfo, ErrorKind};

/// One call of a `launch` function.
pub(super) struct Recorded<C: Compiler> {
    pub kernel: Box<dyn CubeTask<C>>,
    pub grid: CubeCount,
    pub arguments: KernelArguments,
    pub mode: ExecutionMode,
}

/// The runtime, for kernels that will go through the compiler `C`.
#[derive(Clone, Debug)]
pub(super) struct Recorder<C>(PhantomData<C>);

impl<C: Compiler> Recorder<C> {
    pub fn start(device: &DeviceInfo) -> ComputeClient<Self> {
        // CubeCL allows one recorder for each number, and gives each number a thread that sleeps when idle. With the
        // device's own number, a launch that is recorded and then passed to CubeCL's runtime waits for one waking, not two.
        static TAKEN: Mutex<BTreeSet<u16>> = Mutex::new(BTreeSet::new());
        let is_free = |number: &u16| TAKEN.lock().unwrap_or_else(PoisonError::into_inner).insert(*number);
        let number = (device.id.index as u16..).find(is_free).expect("a run has few devices");
        let properties = properties(device);
        configure(None);
        let layouts = ContiguousMemoryLayoutPolicy::new(properties.memory.alignment as usize);
        let utilities = ServerUtilities::new(
            properties,
            Arc::default(),
            Launches(Mutex::default(), AtomicBool::new(false)),
            layouts,
        );
        ComputeClient::init(&Number(number), Server(Arc::new(utilities)))
    }

    /// The launches that do the request's work, in order.
    pub fn record(client: &ComputeClient<Self>, request: &Request<'_>) -> Result<Vec<Recorded<C>>, DeviceError> {
        // A client has one list, whichever thread launches.
        static RECORDING: Mutex<()> = Mutex::new(());
        let _alone = RECORDING.lock().unwrap_or_else(PoisonError::into_inner);
        let launched = request.launch_on(client);
        // Taken after a failure too, or the next request would get these launches.
        let recorded = Recorder::take(client)?;
        launched.map(|()| recorded)
    }

    fn take(client: &ComputeClient<Self>) -> Result<Vec<Recorded<C>>, DeviceError> {
        client.flush().map_err(|error| translate(&error))?;
        let Launches(launches, wanted_memory) = client.info();
        let launches = std::mem::take(&mut *launches.lock().unwrap_or_else(PoisonError::into_inner));
        if wanted_memory.swap(false, Ordering::Relaxed) {
            let why = "this kernel allocates from its client, which only CubeCL's runtime allows";
            return Err(DeviceError::new(ErrorKind::Missing, why));
        }
        Ok(launches)
    }
}

/// The device in CubeCL's terms.
fn properties(device: &DeviceInfo) -> DeviceProperties {
    let wave_size = device.wave_size.unwrap_or(32);
    let hardware = HardwareProperties {
        load_width: 128,
        plane_size_min: wave_size,
        plane_size_max: wave_size,
        max_bindings: u32::MAX,
        max_shared_memory_size: device.max_shared as usize,
        max_cube_count: device.max_grid.into(),
        max_units_per_cube: device.max_block,
        max_cube_dim: device.max_block_axes.into(),
        num_streaming_multiprocessors: device.compute_units,
        num_cpu_cores: None,
        num_tensor_cores: None,
        min_tensor_cores_dim: None,
        max_vector_size: VectorSize::MAX,
    };
    let memory = MemoryDeviceProperties { max_page_size: device.max_allocation, alignment: 256 };
    let mut properties = DeviceProperties::new(Default::default(), memory, hardware, TimingMethod::System);
    cubecl_cpp::register_supported_types(&mut properties);
    properties
}

impl<C: Compiler> Runtime for Recorder<C> {
    type Compiler = C;
    type Server = Server<C>;
    type Device = Number;

    fn client(device: &Number) -> ComputeClient<Self> {
        ComputeClient::load(device)
    }

    fn name(_: &ComputeClient<Self>) -> &'static str {
        "gpuspec"
    }

    fn max_cube_count() -> (u32, u32, u32) {
        (i32::MAX as u32, u16::MAX.into(), u16::MAX.into())
    }

    fn can_read_tensor(_: &Shape, _: &Strides) -> bool {
        false
    }

    fn target_properties() -> TargetProperties {
        TargetProperties::default()
    }

    fn enumerate_devices(_: u16, _: &Launches<C>) -> Vec<DeviceId> {
        Vec::new()
    }
}

/// Tells one recorder from another.
#[derive(Clone, Debug, Default)]
pub(super) struct Number(u16);

impl Device for Number {
    fn from_id(id: DeviceId) -> Number {
        Number(id.index_id)
    }

    fn to_id(&self) -> DeviceId {
        // The type of CubeCL's CUDA and HIP devices.
        DeviceId { type_id: 0, index_id: self.0 }
    }
}

/// The list that the server fills on CubeCL's thread, and the client's owner empties; and whether anything has asked
/// the client for memory.
pub(super) struct Launches<C: Compiler>(Mutex<Vec<Recorded<C>>>, AtomicBool);

impl<C: Compiler> std::fmt::Debug for Launches<C> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Launches")
    }
}

#[derive(Debug)]
pub(super) struct Server<C: Compiler>(Arc<ServerUtilities<Self>>);

/// Stands for each call of the server's that would read memory or time. Kernels get memory through their request.
fn only_launches<T>() -> T {
    panic!("a recorder takes only launches")
}

impl<C: Compiler> DeviceService for Server<C> {
    fn init(_: DeviceId) -> Self {
        only_launches()
    }

    fn utilities(&self) -> ServerUtilitiesHandle {
        self.0.clone()
    }
}

impl<C: Compiler> ServerCommunication for Server<C> {
    const SERVER_COMM_ENABLED: bool = false;
}

impl<C: Compiler> ComputeServer for Server<C> {
    type Kernel = Box<dyn CubeTask<C>>;
    type Info = Launches<C>;
    type MemoryLayoutPolicy = ContiguousMemoryLayoutPolicy;
    type Storage = BytesStorage;

    unsafe fn launch(
        &mut self,
        kernel: Self::Kernel,
        grid: CubeCount,
        arguments: KernelArguments,
        mode: ExecutionMode,
        _: StreamId,
    ) {
        self.0.info.0.lock().unwrap_or_else(PoisonError::into_inner).push(Recorded { kernel, grid, arguments, mode });
    }

    fn flush(&mut self, _: StreamId) -> Result<(), ServerError> {
        Ok(())
    }

    fn logger(&self) -> Arc<ServerLogger> {
        self.0.logger.clone()
    }

    fn utilities(&self) -> Arc<ServerUtilities<Self>> {
        self.0.clone()
    }

    fn initialize_memory(&mut self, _: ManagedMemoryHandle, _: u64, _: StreamId) {
        self.0.info.1.store(true, Ordering::Relaxed);
    }

    fn read(&mut self, _: Vec<CopyDescriptor>, _: StreamId) -> DynFut<Result<Vec<Bytes>, ServerError>> {
        only_launches()
    }

    fn write(&mut self, _: Vec<(CopyDescriptor, Bytes)>, _: StreamId) {
        self.0.info.1.store(true, Ordering::Relaxed);
    }

    fn sync(&mut self, _: StreamId) -> DynFut<Result<(), ServerError>> {
        // The launches will run in order, which is all that a caller can notice.
        Box::pin(std::future::ready(Ok(())))
    }

    fn get_resource(&mut self, _: Binding, _: StreamId) -> Result<ManagedResource<BytesResource>, ServerError> {
        only_launches()
    }

    fn memory_usage(&mut self, _: StreamId) -> Result<MemoryUsage, ServerError> {
        only_launches()
    }

    fn memory_cleanup(&mut self, _: StreamId) {
        only_launches()
    }

    fn allocation_mode(&mut self, _: MemoryAllocationMode, _: StreamId) {
        only_launches()
    }

    fn start_profile(&mut self, _: StreamId) -> Result<ProfilingToken, ServerError> {
        only_launches()
    }

    fn end_profile(&mut self, _: StreamId, _: ProfilingToken) -> Result<ProfileDuration, ProfileError> {
        only_launches()
    }
}
