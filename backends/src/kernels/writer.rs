//! The source of formulas and built-in kernels, with no device.

use std::cell::RefCell;
use std::rc::Rc;

use cubecl::WgpuCompilationOptions;
use cubecl::prelude::ComputeClient;
use cubecl::server::ServerError;
use cubecl::wgpu::WgslCompiler;

use super::generator::{launch_of, properties};
use super::recorder::{Recorded, Recorder};
use super::{COUNT_SLOTS, FAULT_SLOTS, Generated, Generator, Request, Work, WorkingMemory};
use super::{generator, handle_for, translate};
use crate::formula::Compute;
use crate::source::{Language, Source};
use crate::{Allocation, Builtin, DeviceError, DeviceInfo, Elem, Geometry, Tensor};

/// Writes kernels as the driver's runtime would compile them, or on wgpu as CubeCL gives them to it.
pub struct KernelWriter {
    device: DeviceInfo,
    writer: Writer,
}

enum Writer {
    Cpp(Rc<dyn Generator>),
    Wgsl(ComputeClient<Recorder<WgslCompiler>>),
}

/// The launches that do one piece of work.
pub struct Written {
    pub launches: Vec<Generated<Source>>,
    /// The memory that they need beside their tensors: its size, and the byte that it starts with. The first is the
    /// allocation `Written::FIRST_WORKING`, and so on.
    pub working_memory: Vec<(u64, u8)>,
}

impl Written {
    pub const FIRST_WORKING: usize = u32::MAX as usize;
}

impl KernelWriter {
    /// `None` where the device has no language.
    pub fn new(device: &DeviceInfo) -> Option<KernelWriter> {
        let writer = match device.supports.language? {
            Language::Wgsl => Writer::Wgsl(Recorder::start(properties(device))),
            Language::Cuda | Language::Hip => Writer::Cpp(generator(device)?),
        };
        Some(KernelWriter { device: device.clone(), writer })
    }

    /// `sizes` has the bytes of each tensor's whole allocation.
    pub fn formula(&self, compute: &Compute<'_>, sizes: &[u64]) -> Result<Written, DeviceError> {
        self.write(Work::Store(compute), sizes)
    }

    pub fn builtin(
        &self,
        kernel: Builtin,
        tensors: &[Tensor],
        geometry: Geometry,
        sizes: &[u64],
    ) -> Result<Written, DeviceError> {
        self.write(Work::Builtin(kernel, tensors, geometry), sizes)
    }

    fn write(&self, work: Work<'_>, sizes: &[u64]) -> Result<Written, DeviceError> {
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
            Writer::Cpp(generator) => generator.write(&request)?,
            Writer::Wgsl(client) => {
                Recorder::record(client, &request)?.iter().map(|launch| self.wgsl(launch)).collect::<Result<_, _>>()?
            }
        };
        Ok(Written { launches, working_memory: needed.take() })
    }

    fn wgsl(&self, launch: &Recorded<WgslCompiler>) -> Result<Generated<Source>, DeviceError> {
        let Recorded { kernel, mode, .. } = launch;
        let supports_u64 = self.device.computes.contains(&Elem::U64);
        let options = WgpuCompilationOptions { supports_u64, ..Default::default() };
        let written = (kernel.compile(&mut WgslCompiler::default(), &options, *mode, kernel.address_type()))
            .map_err(|error| translate(&ServerError::Launch(error.into())))?;
        launch_of(launch, |params| {
            Ok((Source::new(Language::Wgsl, &written.source, &written.entrypoint_name, params, ""), 0))
        })
    }
}
