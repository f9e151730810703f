//! The [`Device`] of every GPU backend.

use cubecl::Runtime;
use cubecl::client::ComputeClient;

use super::cube::{Cube, Resource};
use super::engine::{Engine, is_fatal};
use super::panics::contain;
use super::{Driver, Gemm};
use crate::formula::Compute;
use crate::process::flush_c_streams;
use crate::source::{Argument, Launch};
use crate::{
    Allocation, Builtin, Device, DeviceError, DeviceInfo, ErrorKind, Geometry, HostBuffer, Region, Stream, Tensor,
};

pub(crate) struct GpuDevice<D: Driver, R: Runtime> {
    engine: Engine<D, R>,
    /// The fault or crash after which nothing that the device says can be trusted.
    dead: Option<DeviceError>,
}

impl<D: Driver + 'static, R: Runtime> GpuDevice<D, R> {
    /// Starts CubeCL through `client`, unless `info.no_kernels` says why not.
    pub fn open(
        info: DeviceInfo,
        driver: D,
        client: impl FnOnce() -> ComputeClient<R>,
        locate: fn(&Resource<R>) -> D::Buffer,
    ) -> Result<Box<dyn Device>, DeviceError> {
        let cube = info.no_kernels.is_none().then(|| Cube::start(&info, client, locate));
        let mut device = GpuDevice { engine: Engine::new(info, driver, cube), dead: None };
        device.run(Engine::drain)?;
        Ok(Box::new(device))
    }
}

impl<D: Driver, R: Runtime> GpuDevice<D, R> {
    fn run<T>(&mut self, work: impl FnOnce(&mut Engine<D, R>) -> Result<T, DeviceError>) -> Result<T, DeviceError> {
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

impl<D: Driver, R: Runtime> Device for GpuDevice<D, R> {
    fn info(&self) -> &DeviceInfo {
        &self.engine.info
    }

    fn allocate(&mut self, bytes: u64) -> Result<Allocation, DeviceError> {
        self.run(|engine| engine.allocate(bytes))
    }

    fn release_all(&mut self) -> Result<(), DeviceError> {
        self.run(Engine::release_all)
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

    fn read(&mut self, from: Region, bytes: &mut [u8]) -> Result<(), DeviceError> {
        same_length(from, bytes.len() as u64)?;
        self.run(|engine| {
            let (driver, memory) = engine.driver_side()?;
            if from.bytes == 0 { driver.wait(None) } else { driver.read(memory.slice(from)?, bytes) }
        })
    }

    fn memset(&mut self, to: Region, byte: u8, stream: Option<Stream>) -> Result<(), DeviceError> {
        self.run(|engine| {
            let (driver, memory) = engine.driver_side()?;
            if to.bytes == 0 { Ok(()) } else { driver.memset(memory.slice(to)?, byte, stream) }
        })
    }

    fn copy(&mut self, from: Region, to: Region, stream: Option<Stream>) -> Result<(), DeviceError> {
        same_length(to, from.bytes)?;
        self.run(|engine| {
            let (driver, memory) = engine.driver_side()?;
            if to.bytes == 0 { Ok(()) } else { driver.copy(memory.slice(from)?, memory.slice(to)?, stream) }
        })
    }

    fn create_stream(&mut self) -> Result<Stream, DeviceError> {
        self.run(|engine| engine.driver.create_stream())
    }

    fn sync(&mut self, stream: Option<Stream>) -> Result<(), DeviceError> {
        self.run(|engine| engine.sync(stream))
    }

    fn compute(&mut self, compute: &Compute<'_>) -> Result<(), DeviceError> {
        self.run(|engine| {
            let (kernels, handles) = engine.cube_side(compute.tensors)?;
            kernels.compute(compute, &handles)
        })
    }

    fn count_false(&mut self, compute: &Compute<'_>) -> Result<u64, DeviceError> {
        self.run(|engine| {
            let (kernels, handles) = engine.cube_side(compute.tensors)?;
            let count = kernels.count_false(compute, &handles);
            // On wgpu a read succeeds after a launch that failed.
            engine.drain().and(count)
        })
    }

    fn builtin(&mut self, kernel: Builtin, tensors: &[Tensor], geometry: Geometry) -> Result<(), DeviceError> {
        self.run(|engine| match (kernel, tensors) {
            (Builtin::BlasMatmul, [a, b, out]) => {
                let (driver, memory) = engine.driver_side()?;
                let (elem, m, k, n) = (out.elem, a.shape[0], a.shape[1], b.shape[1]);
                let (a, b, out) = (memory.slice(a.region())?, memory.slice(b.region())?, memory.slice(out.region())?);
                driver.gemm(Gemm { elem, m, k, n, a, b, out })
            }
            _ => {
                let (kernels, handles) = engine.cube_side(tensors)?;
                kernels.builtin(kernel, tensors, &handles, geometry)
            }
        })
    }

    fn launch(&mut self, launch: &Launch<'_>) -> Result<(), DeviceError> {
        self.run(|engine| {
            let (driver, memory) = engine.driver_side()?;
            let mut buffers = Vec::new();
            for argument in launch.arguments {
                if let Argument::Buffer { tensor, slack } = argument {
                    let region = tensor.region();
                    memory.slice(Region { bytes: region.bytes.saturating_add(*slack), ..region })?;
                    buffers.push(memory.slice(region)?);
                }
            }
            driver.launch(launch, &buffers)
        })
    }
}

impl<D: Driver, R: Runtime> Drop for GpuDevice<D, R> {
    fn drop(&mut self) {
        // CubeCL's pools outlive the device. There is nobody left to tell of a failure.
        _ = self.run(Engine::close);
    }
}
