//! CubeCL kernels for the driver: CubeCL's compiler writes each as C++, which is then built and launched like a user's.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;
use std::sync::{Arc, LazyLock};

use cubecl::Compiler;
use cubecl::ir::{DeviceProperties, HardwareProperties, MemoryDeviceProperties, VectorSize};
use cubecl::prelude::{ComputeClient, CubeCount, KernelId};
use cubecl::profile::TimingMethod;
use cubecl::server::{Binding, Handle, LaunchError, ServerError};
use cubecl::stream_id::StreamId;
use cubecl_cpp::Dialect;
use cubecl_cpp::cuda::CudaDialect;
use cubecl_cpp::cuda::mma::CudaWmmaCompiler;
use cubecl_cpp::hip::HipDialect;
use cubecl_cpp::hip::mma::WmmaIntrinsicCompiler;
use cubecl_cpp::shared::{CompilationOptions, CppCompiler, CppSupportedFeatures};
use cubecl_runtime::validation::{validate_cube_dim, validate_units};
use regex::Regex;

use super::recorder::{Recorded, Recorder};
use super::{Request, translate};
use crate::compile::compile;
use crate::source::{Argument, CompileError, Compiled, Language, Param, Source};
use crate::{Allocation, DeviceError, DeviceInfo, Elem, ErrorKind, Geometry, Tensor};

/// How CubeCL declares a kernel's block of scalars and lengths, for CUDA and for HIP, and its tensors' shapes.
static INFO_PARAMETERS: LazyLock<Regex> = LazyLock::new(|| {
    let info = r"const __grid_constant__ info_st info|const info_st\* __restrict__ info_ptr";
    Regex::new(&format!(r"(const \w+\* __restrict__ dynamic_meta, )?({info})")).expect("it is valid")
});
/// The shapes, as a parameter that is indexed like the pointer which it replaces.
const SHAPES: &str = "template <class T, int bytes> struct gpuspec_shapes {
    T at[bytes / sizeof(T)];
    __device__ T operator[](T k) const { return at[k]; }
};
";

type Cuda = CudaDialect<CudaWmmaCompiler>;
type Hip = HipDialect<WmmaIntrinsicCompiler>;
pub(super) type CudaRecorder = Recorder<CppCompiler<Cuda>>;
pub(super) type HipRecorder = Recorder<CppCompiler<Hip>>;

pub(crate) trait Generator {
    /// The launches that do the request's work, in order. Its handles must come from [`handle_for`].
    fn generate(&self, request: &Request<'_>) -> Result<Vec<Generated>, DeviceError>;

    /// The same, with nothing compiled.
    fn write(&self, request: &Request<'_>) -> Result<Vec<Generated<Source>>, DeviceError>;
}

/// One launch of a source kernel.
pub struct Generated<Kernel = Arc<Compiled>> {
    pub kernel: Kernel,
    pub arguments: Vec<Argument>,
    pub geometry: Geometry,
    pub shared: u64,
}

/// `None` where the device takes no C++.
pub(crate) fn generator(device: &DeviceInfo) -> Option<Rc<dyn Generator>> {
    match device.supports.language? {
        Language::Cuda => Some(CppGenerator::<Cuda>::start(device, Language::Cuda, &[])),
        // The options are those that `cubecl-hip` compiles with.
        Language::Hip => Some(CppGenerator::<Hip>::start(device, Language::Hip, &["--std=c++17", "-O3"])),
        Language::Wgsl => None,
    }
}

/// A handle that stands for one of our allocations. CubeCL keeps a handle's identity private, but passes on the number
/// of its stream untouched, so that field carries the allocation's number.
pub(crate) fn handle_for(allocation: Allocation, bytes: u64) -> Handle {
    Handle::new(StreamId { value: allocation.0 as u64 }, bytes)
}

fn argument_for(binding: &Binding) -> Argument {
    let allocation = Allocation(binding.stream.value as usize);
    let (offset, shape) = (binding.offset_start.unwrap_or(0), vec![binding.size_in_used()]);
    Argument::Buffer { tensor: Tensor { allocation, offset, elem: Elem::U8, shape }, slack: 0 }
}

/// A kernel with its bytes of shared memory.
type Built = (Arc<Compiled>, u64);

struct CppGenerator<D: Dialect> {
    client: ComputeClient<Recorder<CppCompiler<D>>>,
    language: Language,
    compiler_options: &'static [&'static str],
    built: RefCell<HashMap<(KernelId, Vec<Param>), Built>>,
}

impl<D: Dialect> Generator for CppGenerator<D> {
    fn generate(&self, request: &Request<'_>) -> Result<Vec<Generated>, DeviceError> {
        let build = |launch: Recorded<_>| {
            launch_of(&launch, |params| {
                let key = (launch.kernel.id(), params);
                let known = self.built.borrow().get(&key).cloned();
                let built = known.map_or_else(|| self.build(&launch, key.1.clone(), request.device), Ok)?;
                self.built.borrow_mut().insert(key, built.clone());
                Ok(built)
            })
        };
        Recorder::record(&self.client, request)?.into_iter().map(build).collect()
    }

    fn write(&self, request: &Request<'_>) -> Result<Vec<Generated<Source>>, DeviceError> {
        let write = |launch| launch_of(&launch, |params| self.source(&launch, params, request.device));
        Recorder::record(&self.client, request)?.into_iter().map(write).collect()
    }
}

/// `kernel` gets the launch's parameters, and gives the kernel with its bytes of shared memory.
pub(super) fn launch_of<C: Compiler, K>(
    launch: &Recorded<C>,
    kernel: impl FnOnce(Vec<Param>) -> Result<(K, u64), DeviceError>,
) -> Result<Generated<K>, DeviceError> {
    let CubeCount::Static(x, y, z) = launch.grid else {
        return Err(DeviceError::new(ErrorKind::Missing, "the driver takes no grid that lies in a buffer"));
    };
    let (buffers, info) = (&launch.arguments.buffers, &launch.arguments.info);
    let (fixed, shapes) = info.data.split_at(info.dynamic_metadata_offset);
    let blocks = [fixed, shapes].map(bytemuck::cast_slice::<_, u8>).into_iter().filter(|block| !block.is_empty());
    let (params, arguments) = (buffers.iter().map(|buffer| (Param::Buffer, argument_for(buffer))))
        .chain(blocks.map(|block| (Param::Bytes(block.len() as u64), Argument::Bytes(block.to_vec()))))
        .unzip();
    let ((kernel, shared), block) = (kernel(params)?, launch.kernel.id().cube_dim);
    let geometry = Geometry { grid: Some([x, y, z]), block: Some([block.x, block.y, block.z]) };
    Ok(Generated { kernel, arguments, geometry, shared })
}

impl<D: Dialect> CppGenerator<D> {
    fn start(device: &DeviceInfo, language: Language, compiler_options: &'static [&str]) -> Rc<dyn Generator> {
        let client = Recorder::start(properties(device));
        Rc::new(CppGenerator::<D> { client, language, compiler_options, built: RefCell::default() })
    }

    /// Compiling also checks that the kernel takes these arguments, which holds CubeCL to the layout assumed here.
    fn build(
        &self,
        launch: &Recorded<CppCompiler<D>>,
        params: Vec<Param>,
        device: &DeviceInfo,
    ) -> Result<Built, DeviceError> {
        let (source, shared) = self.source(launch, params, device)?;
        let compiled = compile(&source).map_err(|error| match error {
            CompileError::Missing(why) | CompileError::Unsupported(why) => DeviceError::new(ErrorKind::Missing, why),
            CompileError::Broken(why) => DeviceError::new(ErrorKind::Crash, why),
            refused => DeviceError::new(ErrorKind::Compile, format!("CubeCL's C++ does not compile: {refused}")),
        })?;
        Ok((Arc::new(compiled), shared))
    }

    fn source(
        &self,
        launch: &Recorded<CppCompiler<D>>,
        params: Vec<Param>,
        device: &DeviceInfo,
    ) -> Result<(Source, u64), DeviceError> {
        let Recorded { kernel, mode, arguments, .. } = launch;
        let refusal = |error: LaunchError| translate(&ServerError::Launch(error));
        // The block's size is written into the source, so the compiler would refuse it before the driver could.
        let (limits, id) = (self.client.properties(), kernel.id());
        validate_cube_dim(limits, &id).and_then(|()| validate_units(limits, &id)).map_err(refusal)?;

        let options = CompilationOptions {
            warp_size: limits.hardware.plane_size_max,
            supports_features: CppSupportedFeatures { grid_constants: true, ..Default::default() },
        };
        let written = (kernel.compile(&mut CppCompiler::default(), &options, *mode, kernel.address_type()))
            .map_err(|error| refusal(error.into()))?;
        // Passed by value, these need no memory and no upload of their own, on any chip.
        let address = if kernel.address_type().size() == 8 { "unsigned long long" } else { "unsigned" };
        let by_value = match size_of_val(&arguments.info.data[arguments.info.dynamic_metadata_offset..]) {
            0 => "const info_st info".to_owned(),
            bytes => format!("const info_st info, const gpuspec_shapes<{address}, {bytes}> dynamic_meta"),
        };
        let text = SHAPES.to_owned() + &INFO_PARAMETERS.replace(&written.source, by_value);
        let source = Source {
            options: self.compiler_options.iter().map(|option| option.to_string()).collect(),
            ..Source::new(self.language, &text, &written.entrypoint_name, params, &device.arch)
        };
        Ok((source, written.repr.map_or(0, |kernel| kernel.shared_memory_size() as u64)))
    }
}

/// The device in CubeCL's terms.
pub(super) fn properties(device: &DeviceInfo) -> DeviceProperties {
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
