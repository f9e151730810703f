//! A crate's own `#[cube]` kernels, which it names to gpuspec when its test starts.

use std::any::Any;
use std::cell::RefCell;
use std::collections::BTreeSet;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::str::FromStr;
use std::sync::OnceLock;

use cubecl::prelude::{ArrayArg, ComputeClient, CubeCount, CubeDim, TensorArg};
use cubecl::server::Handle;
pub use cubecl::{CubeElement, Runtime};

use super::generator::{CudaRecorder, HipRecorder};
use crate::{CubeCall, DeviceError, ErrorKind, Tensor};

/// Launches one kernel on any runtime. `harness!` makes a type with this trait for each.
pub trait Launcher {
    fn launch<R: Runtime>(launch: &Launch<R>);
}

pub struct Kernel {
    pub name: &'static str,
    /// The name of its type parameter, and the types that it was built for.
    pub generic: Option<(&'static str, Vec<&'static str>)>,
    /// Takes a `Launch<R>`.
    launch: fn(&dyn Any),
}

impl Kernel {
    pub fn new<L: Launcher>(name: &'static str, generic: Option<(&'static str, Vec<&'static str>)>) -> Kernel {
        fn on<L: Launcher, R: Runtime>(launch: &dyn Any) -> Option<()> {
            launch.downcast_ref().map(L::launch::<R>)
        }
        let launch = |launch: &dyn Any| {
            let runtimes = [
                on::<L, cubecl_cuda::CudaRuntime>,
                on::<L, cubecl_hip::HipRuntime>,
                on::<L, cubecl::wgpu::WgpuRuntime>,
                on::<L, CudaRecorder>,
                on::<L, HipRecorder>,
            ];
            runtimes.iter().find_map(|on| on(launch)).expect("these are all the runtimes")
        };
        Kernel { name, generic, launch }
    }
}

static KERNELS: OnceLock<Vec<Kernel>> = OnceLock::new();

/// Only the first call counts.
pub fn register(kernels: Vec<Kernel>) {
    KERNELS.get_or_init(|| kernels);
}

pub fn kernels() -> &'static [Kernel] {
    KERNELS.get().map_or(&[], Vec::as_slice)
}

/// What one `launch` step of a spec gives a `#[cube]` kernel, on the runtime `R`.
///
/// Arguments count from 0. Asking for something that the step does not give is an error in the spec, and so is leaving
/// out something that it does give.
pub struct Launch<R: Runtime> {
    client: ComputeClient<R>,
    call: CubeCall,
    handles: Vec<Handle>,
    /// What has not been asked for, as a message calls it.
    unused: RefCell<BTreeSet<String>>,
}

/// Unwinds out of the crate's code, whose launch expression could not pass an error on.
struct Misfit(String);

impl<R: Runtime> Launch<R> {
    /// The client to launch on.
    pub fn client(&self) -> &ComputeClient<R> {
        &self.client
    }

    /// The step's `grid=`.
    pub fn grid(&self) -> CubeCount {
        let [x, y, z] = self.take("`grid=`", "", self.call.geometry.grid);
        CubeCount::Static(x, y, z)
    }

    /// The step's `block=`.
    pub fn block(&self) -> CubeDim {
        let [x, y, z] = self.take("`block=`", "", self.call.geometry.block);
        CubeDim::new_3d(x, y, z)
    }

    /// A buffer, for an `Array`.
    pub fn array(&self, index: usize) -> ArrayArg<R> {
        let (tensor, handle) = self.buffer(index);
        // SAFETY: the handle covers exactly the tensor's elements.
        unsafe { ArrayArg::from_raw_parts(handle, tensor.elements() as usize) }
    }

    /// A buffer with its shape, row by row, for a `Tensor`.
    pub fn tensor(&self, index: usize) -> TensorArg<R> {
        let (tensor, handle) = self.buffer(index);
        let shape: Vec<usize> = tensor.shape.iter().map(|&length| length as usize).collect();
        let strides: Vec<usize> = (1..=shape.len()).map(|axis| shape[axis..].iter().product()).collect();
        // SAFETY: the handle covers exactly the tensor's elements, which lie row by row.
        unsafe { TensorArg::from_raw_parts(handle, strides.into(), shape.into()) }
    }

    /// A scalar, which the spec must write with this type.
    pub fn scalar<T: CubeElement>(&self, index: usize) -> T {
        let given = self.call.scalars.get(index).copied().flatten().filter(|it| it.elem.name() == T::type_name());
        let scalar = self.take(&argument(index), &format!(" as a scalar ({})", T::type_name()), given);
        bytemuck::pod_read_unaligned(&scalar.bits.to_le_bytes()[..size_of::<T>()])
    }

    /// The value of a `define`, for a `#[comptime]` argument.
    pub fn define<T: FromStr>(&self, name: &str) -> T {
        let given = self.call.defines.iter().find(|(own, _)| own == name).and_then(|(_, value)| value.parse().ok());
        self.take(&define(name), &format!(" as a {}", std::any::type_name::<T>()), given)
    }

    fn buffer(&self, index: usize) -> (&Tensor, Handle) {
        let before = self.call.scalars.get(index).filter(|it| it.is_none()).map(|_| &self.call.scalars[..index]);
        let place = self.take(&argument(index), " as a buffer", before).iter().filter(|it| it.is_none()).count();
        let (tensor, whole) = (&self.call.tensors[place], self.handles[place].clone());
        let after = whole.size_in_used() - tensor.offset - tensor.region().bytes;
        (tensor, whole.offset_start(tensor.offset).offset_end(after))
    }

    fn take<T>(&self, what: &str, how: &str, given: Option<T>) -> T {
        self.unused.borrow_mut().remove(what);
        given.unwrap_or_else(|| {
            resume_unwind(Box::new(Misfit(format!("takes {what}{how}, which the launch does not give"))))
        })
    }
}

fn argument(index: usize) -> String {
    format!("argument {}", index + 1)
}

fn define(name: &str) -> String {
    format!("`define {name}=`")
}

/// `handles` has the whole allocation of each of the call's tensors.
pub(super) fn run<R: Runtime>(
    client: &ComputeClient<R>,
    call: &CubeCall,
    handles: &[Handle],
) -> Result<(), DeviceError> {
    let misfit = |what: String| DeviceError::new(ErrorKind::Spec, format!("in `harness!`, `{}` {what}", call.name));
    let kernel = kernels().iter().find(|kernel| kernel.name == call.name).ok_or_else(|| misfit("is missing".into()))?;
    let geometry = [("`grid=`", call.geometry.grid), ("`block=`", call.geometry.block)];
    let given = ((0..call.scalars.len()).map(argument).chain(call.defines.iter().map(|(name, _)| define(name))))
        .chain(geometry.into_iter().filter_map(|(what, axes)| axes.and(Some(what.to_owned()))));
    let unused = RefCell::new(given.collect());
    let launch = Launch { client: client.clone(), call: call.clone(), handles: handles.to_vec(), unused };
    if let Err(panic) = catch_unwind(AssertUnwindSafe(|| (kernel.launch)(&launch))) {
        return Err(panic.downcast::<Misfit>().map_or_else(|panic| resume_unwind(panic), |found| misfit(found.0)));
    }
    launch.unused.take().pop_first().map_or(Ok(()), |what| Err(misfit(format!("never takes {what}"))))
}
