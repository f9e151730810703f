//! The source of formulas and built-in kernels, with no device.

use std::cell::RefCell;
use std::sync::Arc;

use cubecl::WgpuCompilationOptions;
use cubecl::prelude::ComputeClient;
use cubecl::server::ServerError;
use cubecl::wgpu::WgslCompiler;

use super::generator::{Passing, SourceLaunch};
use super::recorder::{Recorded, Recorder};
use super::{COUNT_SLOTS, FAULT_SLOTS, Generated, GeneratedKernel, Generator, Request, Work, WorkingMemory};
use super::{generator, hand_over, handle_for, translate};
use crate::source::{Language, Source};
use crate::{Allocation, DeviceError, DeviceInfo, Elem, Runtime};

/// Writes kernels as they are compiled, or on wgpu as CubeCL gives them to it.
pub struct KernelWriter {
    device: DeviceInfo,
    writer: Writer,
}

enum Writer {
    Cpp(Arc<dyn Generator>),
    Wgsl(ComputeClient<Recorder<WgslCompiler>>),
}

/// The launches that do one piece of work.
pub struct Written {
    pub launches: Vec<Generated>,
    /// The memory that they need beside their tensors. The first is the allocation `Written::FIRST_WORKING`, and so on.
    pub working_memory: Vec<WorkingBytes>,
}

/// A size, and the byte that the memory starts with.
type WorkingBytes = (u64, u8);

impl Written {
    pub const FIRST_WORKING: usize = u32::MAX as usize;
}

impl KernelWriter {
    /// `None` where the device has no language.
    pub fn new(device: &DeviceInfo) -> Option<KernelWriter> {
        let writer = match device.supports.language? {
            Language::Wgsl => Writer::Wgsl(Recorder::start(device)),
            Language::Cuda | Language::Hip => Writer::Cpp(generator(device)?),
        };
        Some(KernelWriter { device: device.clone(), writer })
    }

    /// The launches on the driver's runtime. `sizes` has the bytes of each tensor's whole allocation.
    pub fn launches(&self, work: Work<'_>, sizes: &[u64]) -> Result<Written, DeviceError> {
        let (launches, working_memory) = self.write(work, sizes, Runtime::Driver)?;
        let launches = launches.into_iter().map(SourceLaunch::for_driver).collect::<Result<_, _>>()?;
        Ok(Written { launches, working_memory })
    }

    /// The kernels that a device on this runtime can be given ready-made. An error is left for the device to find.
    pub fn kernels(&self, work: Work<'_>, sizes: &[u64], runtime: Runtime) -> Vec<Arc<GeneratedKernel>> {
        let is_taken = runtime == Runtime::Driver || hand_over::takes(work, &self.device);
        let written = is_taken.then(|| self.write(work, sizes, runtime).ok()).flatten();
        written.into_iter().flat_map(|(launches, _)| launches).map(|launch| launch.kernel).collect()
    }

    fn write(
        &self,
        work: Work<'_>,
        sizes: &[u64],
        runtime: Runtime,
    ) -> Result<(Vec<SourceLaunch>, Vec<WorkingBytes>), DeviceError> {
        let handles = work.tensors().iter().zip(sizes).map(|(tensor, bytes)| handle_for(tensor.allocation, *bytes));
        let (handles, needed) = (Vec::from_iter(handles), RefCell::new(Vec::new()));
        let working_memory = |need| {
            let (bytes, byte) = match need {
                WorkingMemory::Scratch(bytes) => (bytes, 0),
                WorkingMemory::Faults => (size_of::<[u32; FAULT_SLOTS]>() as u64, 0xff),
                WorkingMemory::Counts => (size_of::<[u64; COUNT_SLOTS]>() as u64, 0),
            };
            needed.borrow_mut().push((bytes, byte));
            Ok(handle_for(Allocation(Written::FIRST_WORKING + needed.borrow().len() - 1), bytes))
        };
        let request = Request { work, device: &self.device, handles: &handles, working_memory: &working_memory };
        let launches = match &self.writer {
            Writer::Cpp(generator) => generator.write(&request, runtime)?,
            Writer::Wgsl(client) => Recorder::record(client, &request)?
                .into_iter()
                .map(|launch| self.wgsl(launch))
                .collect::<Result<_, _>>()?,
        };
        Ok((launches, needed.take()))
    }

    fn wgsl(&self, launch: Recorded<WgslCompiler>) -> Result<SourceLaunch, DeviceError> {
        let Recorded { kernel, mode, grid, arguments } = launch;
        let supports_u64 = self.device.computes.contains(&Elem::U64);
        let options = WgpuCompilationOptions { supports_u64, ..Default::default() };
        let written = (kernel.compile(&mut WgslCompiler::default(), &options, mode, kernel.address_type()))
            .map_err(|error| translate(&ServerError::Launch(error.into())))?;
        let params = Passing::ByValue.params(&arguments);
        let source = Source::new(Language::Wgsl, &written.source, &written.entrypoint_name, params, "");
        Ok(SourceLaunch { kernel: GeneratedKernel::new(source, 0), grid, block: kernel.id().cube_dim, arguments })
    }
}
