//! CubeCL's compiler writes each kernel as C++, which is then built like a user's.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};

use cubecl::prelude::{ComputeClient, CubeCount, CubeDim, KernelId};
use cubecl::server::{Binding, Handle, KernelArguments, LaunchError, ServerError};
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
use crate::{Allocation, DeviceError, DeviceInfo, Elem, ErrorKind, Geometry, Runtime, Tensor};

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

/// A hunt writes kernels without end.
const REMEMBERED_KERNELS: usize = 4096;

type Cuda = CudaDialect<CudaWmmaCompiler>;
type Hip = HipDialect<WmmaIntrinsicCompiler>;
pub(super) type CudaRecorder = Recorder<CppCompiler<Cuda>>;
pub(super) type HipRecorder = Recorder<CppCompiler<Hip>>;

pub(crate) trait Generator: Send + Sync {
    /// The launches that do the request's work, in order. Each kernel takes its arguments as this runtime passes them.
    fn write(&self, request: &Request<'_>, runtime: Runtime) -> Result<Vec<SourceLaunch>, DeviceError>;
}

/// Stands for a generated kernel's source, in any process.
pub type SourceKey = [u8; blake3::OUT_LEN];

pub struct GeneratedKernel {
    pub source: Arc<Source>,
    pub key: SourceKey,
    /// Its bytes of shared memory.
    pub shared: u64,
}

/// One launch, with its arguments as CubeCL has gathered them.
pub(crate) struct SourceLaunch {
    pub kernel: Arc<GeneratedKernel>,
    pub grid: CubeCount,
    pub block: CubeDim,
    pub arguments: KernelArguments,
}

/// One launch, as a driver takes it.
pub struct Generated {
    pub kernel: Arc<GeneratedKernel>,
    pub arguments: Vec<Argument>,
    pub geometry: Geometry,
}

impl GeneratedKernel {
    pub(super) fn new(source: Source, shared: u64) -> Arc<GeneratedKernel> {
        let key = blake3::hash(&postcard::to_stdvec(&source).expect("it is plain data")).into();
        Arc::new(GeneratedKernel { source: Arc::new(source), key, shared })
    }

    /// Compiling also checks that the kernel takes its arguments, which holds CubeCL to the layout assumed here.
    pub(crate) fn compile(&self) -> Result<Compiled, DeviceError> {
        compile(&self.source).map_err(|error| match error {
            CompileError::Missing(why) | CompileError::Unsupported(why) => DeviceError::new(ErrorKind::Missing, why),
            CompileError::Broken(why) => DeviceError::new(ErrorKind::Crash, why),
            refused => DeviceError::new(ErrorKind::Compile, format!("CubeCL's C++ does not compile: {refused}")),
        })
    }
}

impl SourceLaunch {
    /// Its handles must have come from [`handle_for`].
    pub fn for_driver(self) -> Result<Generated, DeviceError> {
        let SourceLaunch { kernel, grid: CubeCount::Static(x, y, z), block, arguments } = self else {
            return Err(DeviceError::new(ErrorKind::Missing, "the driver takes no grid that lies in a buffer"));
        };
        let blocks = info_blocks(&arguments).into_iter().filter(|block| !block.is_empty());
        let arguments = arguments.buffers.iter().map(argument_for).chain(blocks.map(|it| Argument::Bytes(it.to_vec())));
        let geometry = Geometry { grid: Some([x, y, z]), block: Some([block.x, block.y, block.z]) };
        Ok(Generated { kernel, arguments: arguments.collect(), geometry })
    }
}

/// A launch's scalars and lengths, and its tensors' shapes.
fn info_blocks(arguments: &KernelArguments) -> [&[u8]; 2] {
    let (fixed, shapes) = arguments.info.data.split_at(arguments.info.dynamic_metadata_offset);
    [fixed, shapes].map(bytemuck::cast_slice)
}

/// How a kernel gets those two blocks.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Passing {
    /// Both by value, which needs no memory and no upload, on any chip. The driver's runtime does this.
    ByValue,
    /// CubeCL's runtime on CUDA, from sm_70 on: the first by value, and the shapes in a buffer.
    GridConstant,
    /// CubeCL's runtime elsewhere: both in one buffer.
    InBuffer,
}

impl Passing {
    pub(super) fn params(self, arguments: &KernelArguments) -> Vec<Param> {
        let [fixed, shapes] =
            info_blocks(arguments).map(|it| (!it.is_empty()).then_some(Param::Bytes(it.len() as u64)));
        let last = match self {
            Passing::ByValue => [fixed, shapes],
            Passing::GridConstant => [shapes.and(Some(Param::Buffer)), fixed],
            Passing::InBuffer => [fixed.or(shapes).and(Some(Param::Buffer)), None],
        };
        arguments.buffers.iter().map(|_| Param::Buffer).chain(last.into_iter().flatten()).collect()
    }
}

/// `None` where the device takes no C++.
pub(crate) fn generator(device: &DeviceInfo) -> Option<Arc<dyn Generator>> {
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

type KernelsWritten = HashMap<(KernelId, Passing, Vec<Param>), Arc<GeneratedKernel>>;

struct CppGenerator<D: Dialect> {
    client: ComputeClient<Recorder<CppCompiler<D>>>,
    language: Language,
    compiler_options: &'static [&'static str],
    /// How CubeCL's own runtime passes arguments on this device.
    cubecls_passing: Passing,
    written: Mutex<KernelsWritten>,
}

impl<D: Dialect> Generator for CppGenerator<D> {
    fn write(&self, request: &Request<'_>, runtime: Runtime) -> Result<Vec<SourceLaunch>, DeviceError> {
        let passing = if runtime == Runtime::Driver { Passing::ByValue } else { self.cubecls_passing };
        let write = |launch: Recorded<_>| {
            let key = (launch.kernel.id(), passing, passing.params(&launch.arguments));
            let (known, block) = (self.written().get(&key).cloned(), key.0.cube_dim);
            let kernel = known.map_or_else(|| self.kernel(&launch, passing, request.device), Ok)?;
            let mut written = self.written();
            if written.len() == REMEMBERED_KERNELS {
                written.clear();
            }
            written.insert(key, kernel.clone());
            Ok(SourceLaunch { kernel, grid: launch.grid, block, arguments: launch.arguments })
        };
        Recorder::record(&self.client, request)?.into_iter().map(write).collect()
    }
}

impl<D: Dialect> CppGenerator<D> {
    fn start(device: &DeviceInfo, language: Language, compiler_options: &'static [&str]) -> Arc<dyn Generator> {
        let version = device.arch.strip_prefix("sm_").and_then(|number| number.parse::<u32>().ok());
        Arc::new(CppGenerator::<D> {
            client: Recorder::start(device),
            language,
            compiler_options,
            cubecls_passing: if version >= Some(70) { Passing::GridConstant } else { Passing::InBuffer },
            written: Mutex::default(),
        })
    }

    fn written(&self) -> MutexGuard<'_, KernelsWritten> {
        self.written.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn kernel(
        &self,
        launch: &Recorded<CppCompiler<D>>,
        passing: Passing,
        device: &DeviceInfo,
    ) -> Result<Arc<GeneratedKernel>, DeviceError> {
        let Recorded { kernel, mode, arguments, .. } = launch;
        let refusal = |error: LaunchError| translate(&ServerError::Launch(error));
        // The block's size is written into the source, so the compiler would refuse it before the driver could.
        let (limits, id) = (self.client.properties(), kernel.id());
        validate_cube_dim(limits, &id).and_then(|()| validate_units(limits, &id)).map_err(refusal)?;

        let options = CompilationOptions {
            warp_size: limits.hardware.plane_size_max,
            supports_features: CppSupportedFeatures {
                grid_constants: passing != Passing::InBuffer,
                ..Default::default()
            },
        };
        let written = (kernel.compile(&mut CppCompiler::default(), &options, *mode, kernel.address_type()))
            .map_err(|error| refusal(error.into()))?;
        let address = if kernel.address_type().size() == 8 { "unsigned long long" } else { "unsigned" };
        let by_value = match info_blocks(arguments)[1].len() {
            0 => "const info_st info".to_owned(),
            bytes => format!("const info_st info, const gpuspec_shapes<{address}, {bytes}> dynamic_meta"),
        };
        let text = match passing {
            Passing::ByValue => SHAPES.to_owned() + &INFO_PARAMETERS.replace(&written.source, by_value),
            Passing::GridConstant | Passing::InBuffer => written.source,
        };
        let source = Source {
            options: self.compiler_options.iter().map(|option| option.to_string()).collect(),
            ..Source::new(self.language, &text, &written.entrypoint_name, passing.params(arguments), &device.arch)
        };
        Ok(GeneratedKernel::new(source, written.repr.map_or(0, |kernel| kernel.shared_memory_size() as u64)))
    }
}
