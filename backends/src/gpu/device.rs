//! The [`Device`] of every GPU backend.

use std::sync::Arc;

use super::cubecl_runtime::LazyCubecl;
use super::engine::{Engine, is_fatal};
use super::panics::contain;
use super::{Driver, Gemm};
use crate::formula::Compute;
use crate::kernels::Work;
use crate::process::flush_c_streams;
use crate::source::{Compiled, Launch};
use crate::{
    Allocation, Builtin, Call, CubeCall, Device, DeviceError, DeviceInfo, ErrorKind, Event, Geometry, Graph, GraphWay,
    HostBuffer, MemoryKind, Region, Runtime, SourceKey, Stream, StreamSettings, Tensor, Transfer,
};

pub(crate) struct GpuDevice<D: Driver> {
    engine: Engine<D>,
    /// The fault or crash after which nothing that the device says can be trusted.
    dead: Option<DeviceError>,
}

impl<D: Driver + 'static> GpuDevice<D> {
    pub fn open(info: DeviceInfo, driver: D, cubecl: LazyCubecl<D::Buffer>) -> Result<Box<dyn Device>, DeviceError> {
        let mut device = GpuDevice { engine: Engine::new(info, driver, cubecl), dead: None };
        if !device.info().supports.runtime_choice {
            device.use_runtime(Runtime::Cubecl)?;
        }
        device.run(Engine::drain)?;
        Ok(Box::new(device))
    }
}

impl<D: Driver> GpuDevice<D> {
    fn run<T>(&mut self, work: impl FnOnce(&mut Engine<D>) -> Result<T, DeviceError>) -> Result<T, DeviceError> {
        if let Some(error) = &self.dead {
            return Err(error.clone());
        }
        let mut error = match contain(|| work(&mut self.engine)) {
            Err(error) if is_fatal(&error) => error,
            result => return result,
        };
        // The runtimes panic on a device that has faulted, and the fault is the better account.
        if error.kind == ErrorKind::Crash
            && let Err(cause) = contain(|| self.engine.driver.wait(None))
            && cause.kind == ErrorKind::Fault
        {
            error = cause;
        }
        flush_c_streams();
        Err(self.dead.insert(error).clone())
    }
}

fn same_length(region: Region, bytes: u64) -> Result<(), DeviceError> {
    if region.bytes == bytes {
        return Ok(());
    }
    Err(DeviceError::new(ErrorKind::Launch, format!("a transfer of {bytes} bytes does not fit {region:?}")))
}

impl<D: Driver> Device for GpuDevice<D> {
    fn info(&self) -> &DeviceInfo {
        &self.engine.info
    }

    fn use_runtime(&mut self, runtime: Runtime) -> Result<(), DeviceError> {
        self.run(|engine| engine.use_runtime(runtime))
    }

    fn take_compiled(&mut self, kernels: &[(SourceKey, Arc<Compiled>)]) {
        self.engine.compiled.extend(kernels.iter().cloned());
    }

    fn allocate(&mut self, bytes: u64, kind: MemoryKind, stream: Option<Stream>) -> Result<Allocation, DeviceError> {
        self.run(|engine| engine.allocate(bytes, kind, stream))
    }

    fn free(&mut self, allocation: Allocation, stream: Option<Stream>) -> Result<(), DeviceError> {
        self.run(|engine| engine.free(allocation, stream))
    }

    fn release_all(&mut self) -> Result<(), DeviceError> {
        self.run(Engine::release_all)
    }

    fn free_memory(&mut self) -> Option<u64> {
        self.run(|engine| engine.driver.free_memory()).ok()?
    }

    fn host_buffer(&mut self, bytes: usize) -> Result<HostBuffer, DeviceError> {
        self.run(|engine| engine.driver.host_buffer(bytes))
    }

    fn write(&mut self, to: Region, bytes: &[u8], stream: Option<Stream>) -> Result<(), DeviceError> {
        same_length(to, bytes.len() as u64)?;
        self.run(|engine| {
            let (driver, memory) = engine.driver_side()?;
            if to.bytes == 0 { Ok(()) } else { driver.write(memory.slice(to)?, bytes, stream) }
        })
    }

    fn write_from(&mut self, to: Region, from: &Arc<HostBuffer>, stream: Option<Stream>) -> Result<(), DeviceError> {
        same_length(to, from.len() as u64)?;
        self.run(|engine| {
            let (driver, memory) = engine.driver_side()?;
            if to.bytes == 0 { Ok(()) } else { driver.write_from(memory.slice(to)?, from, stream) }
        })
    }

    fn read(&mut self, from: Region, bytes: &mut [u8]) -> Result<(), DeviceError> {
        same_length(from, bytes.len() as u64)?;
        self.run(|engine| engine.read(from, bytes))
    }

    fn memset(&mut self, to: Region, byte: u8, stream: Option<Stream>) -> Result<(), DeviceError> {
        self.run(|engine| engine.memset(to, byte, stream))
    }

    fn copy(&mut self, from: Region, to: Region, stream: Option<Stream>) -> Result<(), DeviceError> {
        same_length(to, from.bytes)?;
        self.run(|engine| {
            let (driver, memory) = engine.driver_side()?;
            if to.bytes == 0 { Ok(()) } else { driver.copy(memory.slice(from)?, memory.slice(to)?, stream) }
        })
    }

    fn transfer_rectangle(&mut self, transfer: Transfer<'_>, stream: Option<Stream>) -> Result<(), DeviceError> {
        if !self.info().supports.vendor_api {
            return transfer.by_rows(self, stream);
        }
        self.run(|engine| {
            let (driver, memory) = engine.driver_side()?;
            driver.transfer_rectangle(transfer.located(|region| memory.slice(region))?, stream)
        })
    }

    fn create_stream(&mut self, settings: StreamSettings) -> Result<Stream, DeviceError> {
        self.run(|engine| engine.driver.create_stream(settings))
    }

    fn record(&mut self, event: Event, stream: Option<Stream>) -> Result<(), DeviceError> {
        self.run(|engine| engine.driver_side()?.0.record(event, stream))
    }

    fn wait_for_event(&mut self, event: Event, stream: Option<Stream>) -> Result<(), DeviceError> {
        self.run(|engine| engine.driver_side()?.0.wait_for_event(event, stream))
    }

    fn sync_event(&mut self, event: Event) -> Result<(), DeviceError> {
        self.run(|engine| engine.driver_side()?.0.sync_event(event))
    }

    fn seconds_between(&mut self, start: Event, end: Event) -> Result<Option<f64>, DeviceError> {
        self.run(|engine| engine.driver.seconds_between(start, end))
    }

    fn begin_graph(&mut self, graph: Graph, way: GraphWay) -> Result<(), DeviceError> {
        self.run(|engine| engine.driver_side()?.0.begin_graph(way).map(|()| engine.open_graph = Some(graph)))
    }

    fn end_graph(&mut self) -> Result<(), DeviceError> {
        self.run(|engine| engine.open_graph.take().map_or(Ok(()), |graph| engine.driver.end_graph(graph)))
    }

    fn replay(&mut self, graph: Graph, stream: Option<Stream>) -> Result<(), DeviceError> {
        self.run(|engine| engine.replay(graph, stream))
    }

    fn call(&mut self, call: &Call<'_>) -> Result<(), DeviceError> {
        self.run(|engine| {
            let (driver, memory) = engine.driver_side()?;
            driver.call(call, &memory.slices(call.arguments)?)
        })
    }

    fn sync(&mut self, stream: Option<Stream>) -> Result<(), DeviceError> {
        self.run(|engine| engine.sync(stream))
    }

    fn compute(&mut self, compute: &Compute<'_>, stream: Option<Stream>) -> Result<(), DeviceError> {
        self.run(|engine| engine.run_cubecl_kernel(Work::Store(compute), stream))
    }

    fn count_false(&mut self, compute: &Compute<'_>) -> Result<u64, DeviceError> {
        self.run(|engine| engine.count_false(compute))
    }

    fn builtin(
        &mut self,
        kernel: Builtin,
        tensors: &[Tensor],
        geometry: Geometry,
        stream: Option<Stream>,
    ) -> Result<(), DeviceError> {
        self.run(|engine| match (kernel, tensors) {
            (Builtin::BlasMatmul, [a, b, out]) => {
                let (driver, memory) = engine.driver_side()?;
                let (elem, m, k, n) = (out.elem, a.shape[0], a.shape[1], b.shape[1]);
                let (a, b, out) = (memory.slice(a.region())?, memory.slice(b.region())?, memory.slice(out.region())?);
                driver.gemm(Gemm { elem, m, k, n, a, b, out }, stream)
            }
            _ => engine.run_cubecl_kernel(Work::Builtin(kernel, tensors, geometry), stream),
        })
    }

    fn launch_cube(&mut self, call: &CubeCall, stream: Option<Stream>) -> Result<(), DeviceError> {
        self.run(|engine| engine.run_cubecl_kernel(Work::Cube(call), stream))
    }

    fn launch(&mut self, launch: &Launch<'_>) -> Result<(), DeviceError> {
        self.run(|engine| engine.launch(launch))
    }
}

impl<D: Driver> Drop for GpuDevice<D> {
    fn drop(&mut self) {
        // CubeCL's pools outlive the device. There is nobody left to tell of a failure.
        _ = self.run(Engine::close);
    }
}
