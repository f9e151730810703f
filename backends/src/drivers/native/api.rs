//! The functions that CUDA and HIP both have, and their errors.

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::sync::OnceLock;

use crate::libraries::{Library, Loaded, load};
use crate::{DeviceError, ErrorKind};

pub(crate) type Status = c_int;
/// A stream, module or function of the driver's.
pub(super) type Object = *mut c_void;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Flavour {
    Cuda,
    Hip,
}

/// Declares each function once, with its CUDA name and its HIP name.
/// A method of the same name calls it, and turns its status into an error.
macro_rules! functions {
    ($($field:ident = $cuda:literal | $hip:literal ($($name:ident: $type:ty),*);)*) => {
        pub(crate) struct Api {
            pub flavour: Flavour,
            pub library: &'static Loaded,
            $($field: unsafe extern "C" fn($($type),*) -> Status,)*
        }

        impl Api {
            fn resolve(flavour: Flavour, library: &'static Loaded) -> Result<Api, String> {
                // SAFETY: these are the functions' types in cuda.h and in hip_runtime_api.h.
                unsafe { Ok(Api { flavour, library, $($field: library.function(flavour.pick($cuda, $hip))?,)* }) }
            }

            $(
                #[allow(clippy::too_many_arguments)]
                pub(super) unsafe fn $field(&self, $($name: $type),*) -> Result<(), DeviceError> {
                    // SAFETY: the caller vouches for the arguments.
                    self.check(self.flavour.pick($cuda, $hip), unsafe { (self.$field)($($name),*) })
                }
            )*
        }
    };
}

functions! {
    allocate = "cuMemAlloc_v2" | "hipMalloc" (address: &mut u64, bytes: usize);
    free = "cuMemFree_v2" | "hipFree" (address: u64);
    allocate_pinned = "cuMemHostAlloc" | "hipHostMalloc" (start: &mut *mut u8, bytes: usize, flags: c_uint);
    free_pinned = "cuMemFreeHost" | "hipHostFree" (start: *mut u8);
    upload = "cuMemcpyHtoDAsync_v2" | "hipMemcpyHtoDAsync" (to: u64, from: *const u8, bytes: usize, stream: Object);
    download = "cuMemcpyDtoHAsync_v2" | "hipMemcpyDtoHAsync" (to: *mut u8, from: u64, bytes: usize, stream: Object);
    copy = "cuMemcpyDtoDAsync_v2" | "hipMemcpyDtoDAsync" (to: u64, from: u64, bytes: usize, stream: Object);
    memset = "cuMemsetD8Async" | "hipMemsetD8Async" (to: u64, byte: u8, bytes: usize, stream: Object);
    create_stream = "cuStreamCreate" | "hipStreamCreateWithFlags" (stream: &mut Object, flags: c_uint);
    destroy_stream = "cuStreamDestroy_v2" | "hipStreamDestroy" (stream: Object);
    wait_for_stream = "cuStreamSynchronize" | "hipStreamSynchronize" (stream: Object);
    wait_for_device = "cuCtxSynchronize" | "hipDeviceSynchronize" ();
    load_module = "cuModuleLoadData" | "hipModuleLoadData" (module: &mut Object, image: *const u8);
    unload_module = "cuModuleUnload" | "hipModuleUnload" (module: Object);
    find_function = "cuModuleGetFunction" | "hipModuleGetFunction" (
        function: &mut Object, module: Object, name: *const c_char
    );
    find_variable = "cuModuleGetGlobal_v2" | "hipModuleGetGlobal" (
        address: &mut u64, bytes: &mut usize, module: Object, name: *const c_char
    );
    launch = "cuLaunchKernel" | "hipModuleLaunchKernel" (
        function: Object, grid_x: c_uint, grid_y: c_uint, grid_z: c_uint, block_x: c_uint, block_y: c_uint,
        block_z: c_uint, shared: c_uint, stream: Object, arguments: *mut *mut c_void, extra: *mut *mut c_void
    );
}

impl Flavour {
    pub fn pick<T>(self, cuda: T, hip: T) -> T {
        match self {
            Flavour::Cuda => cuda,
            Flavour::Hip => hip,
        }
    }
}

/// A driver is there, and does not do what it should.
pub(crate) fn failure(message: impl Into<String>) -> DeviceError {
    DeviceError::new(ErrorKind::Launch, message)
}

impl Api {
    pub fn load(flavour: Flavour) -> Result<&'static Api, DeviceError> {
        static APIS: [OnceLock<Result<Api, String>>; 2] = [const { OnceLock::new() }; 2];
        let api = APIS[flavour as usize].get_or_init(|| {
            let library = load(flavour.pick(Library::Cuda, Library::Hip)).map_err(|error| error.to_string())?;
            Api::resolve(flavour, library)
        });
        api.as_ref().map_err(failure)
    }

    /// The library is the tests' stand-in, so no hardware does the work.
    pub fn is_stand_in(&self) -> bool {
        self.library.exports("gpuspec_stand_in")
    }

    /// Calls a function that only one vendor has.
    ///
    /// # Safety
    /// `F` must be the function's type, and `call` must pass it sound arguments.
    pub unsafe fn call<F: Copy>(&self, name: &str, call: impl FnOnce(F) -> Status) -> Result<(), DeviceError> {
        // SAFETY: the caller vouches for the type.
        let function = unsafe { self.library.function(name) }.map_err(failure)?;
        self.check(name, call(function))
    }

    pub fn check(&self, call: &str, status: Status) -> Result<(), DeviceError> {
        // The vendors number these alike.
        let kind = match status {
            0 => return Ok(()),
            2 => ErrorKind::Allocation,
            // A size that is absurd comes back as an invalid value.
            1 if matches!(call, "cuMemAlloc_v2" | "hipMalloc") => ErrorKind::Allocation,
            // An ECC error, a bad address, a watchdog, a dead context, an assert, and the kinds of trap.
            214 | 700 | 702 | 709 | 710 | 714..=719 => ErrorKind::Fault,
            _ => ErrorKind::Launch,
        };
        Err(DeviceError::new(kind, format!("{call}: {}", self.describe(status))))
    }

    /// The driver's name and words for a status.
    pub fn describe(&self, status: Status) -> String {
        let name = self.text(self.flavour.pick("cuGetErrorName", "hipGetErrorName"), status);
        let words = self.text(self.flavour.pick("cuGetErrorString", "hipGetErrorString"), status);
        match (name, words) {
            (Some(name), Some(words)) => format!("{name} ({status}): {words}"),
            // The toolkit's stub answers every call with this status, these two calls too.
            _ if self.flavour == Flavour::Cuda && status == 34 => {
                "CUDA_ERROR_STUB_LIBRARY (34): CUDA driver is a stub library".to_owned()
            }
            _ => format!("error {status}"),
        }
    }

    fn text(&self, function: &str, status: Status) -> Option<String> {
        type Cuda = unsafe extern "C" fn(Status, &mut *const c_char) -> Status;
        type Hip = unsafe extern "C" fn(Status) -> *const c_char;
        let mut text = std::ptr::null();
        // SAFETY: these are the functions' types, and each gives a static C string or null.
        unsafe {
            match self.flavour {
                Flavour::Cuda => _ = self.library.function::<Cuda>(function).ok()?(status, &mut text),
                Flavour::Hip => text = self.library.function::<Hip>(function).ok()?(status),
            }
            (!text.is_null()).then(|| CStr::from_ptr(text).to_string_lossy().into_owned())
        }
    }
}
