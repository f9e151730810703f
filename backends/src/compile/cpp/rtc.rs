//! NVRTC and hiprtc, which match call for call.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::mem::ManuallyDrop;
use std::path::{Path, PathBuf};
use std::ptr::{null, null_mut};
use std::sync::OnceLock;

use super::build::Output;
use crate::libraries::{Library, LoadError, Loaded, cuda_roots, load, rocm_roots, try_load};
use crate::source::{CompileError, Language};

type Status = c_int;
type Handle = *mut c_void;
type Names = *const *const c_char;

pub(crate) struct Rtc {
    language: Language,
    library: &'static Loaded,
    pub version: (i32, i32),
}

struct Program<'a>(&'a Rtc, Handle);

impl Rtc {
    pub fn load(language: Language) -> Result<&'static Rtc, CompileError> {
        static COMPILERS: [OnceLock<Result<Rtc, CompileError>>; 2] = [const { OnceLock::new() }; 2];
        let cuda = language == Language::Cuda;
        let start = || {
            let library = load(if cuda { Library::Nvrtc } else { Library::Hiprtc }).map_err(LoadError::for_compiler)?;
            let mut compiler = Rtc { language, library, version: (0, 0) };
            let (mut major, mut minor) = (0, 0);
            type Version = unsafe extern "C" fn(&mut c_int, &mut c_int) -> Status;
            // SAFETY: this is the function's type in nvrtc.h and hiprtc.h, and it writes two integers.
            unsafe { compiler.call("Version", |get: Version| get(&mut major, &mut minor)) }?;
            compiler.version = (major, minor);
            if cuda {
                // NVRTC asks for this by name, which fails where its folder is not on the loader's path.
                _ = try_load(&library.path.with_file_name(format!("libnvrtc-builtins.so.{major}.{minor}")));
            }
            Ok(compiler)
        };
        COMPILERS[usize::from(cuda)].get_or_init(start).as_ref().map_err(CompileError::clone)
    }

    pub fn path(&self) -> &Path {
        &self.library.path
    }

    /// hiprtc's own number is 9.0 in every release, so its file's name tells more, where that has a minor version.
    pub fn hip_release(&self) -> Option<String> {
        self.library.version_in_name().filter(|name| self.language == Language::Hip && name.contains('.'))
    }

    pub fn version_text(&self) -> String {
        self.hip_release().unwrap_or_else(|| format!("{}.{}", self.version.0, self.version.1))
    }

    pub fn title(&self) -> String {
        format!("{} {}", self.pick("NVRTC", "hiprtc"), self.version_text())
    }

    pub fn pick<T>(&self, cuda: T, hip: T) -> T {
        if self.language == Language::Cuda { cuda } else { hip }
    }

    /// Empty where the compiler does not tell, as hiprtc never does.
    pub fn supported_targets(&self) -> Vec<String> {
        let mut count = 0;
        // SAFETY: these are the functions' types in nvrtc.h; the first gives the room that the second needs.
        let numbers = unsafe {
            let counted =
                self.call("GetNumSupportedArchs", |get: unsafe extern "C" fn(&mut c_int) -> Status| get(&mut count));
            let mut numbers = vec![0; count as usize];
            let list = |get: unsafe extern "C" fn(*mut c_int) -> Status| get(numbers.as_mut_ptr());
            counted.and_then(|()| self.call("GetSupportedArchs", list)).map(|()| numbers)
        };
        numbers.unwrap_or_default().iter().map(|number| format!("sm_{number}")).collect()
    }

    pub fn check_target(&self, target: &str) -> Result<(), CompileError> {
        let supported = self.supported_targets();
        match (supported.first(), supported.last()) {
            (Some(first), Some(last))
                if !supported.iter().any(|known| known == target.trim_end_matches(['a', 'f'])) =>
            {
                Err(CompileError::Unsupported(format!(
                    "{} cannot compile for {target}: it knows {first} to {last}",
                    self.title()
                )))
            }
            _ => Ok(()),
        }
    }

    /// Where the toolkit's headers are. A folder that a variable names comes first, then the compiler's own.
    pub fn include_folders(&self) -> Vec<PathBuf> {
        let (mut roots, marker) = self.pick((cuda_roots(), "cuda_runtime.h"), (rocm_roots(), "hip/hip_runtime.h"));
        let usual = roots.split_off(roots.len() - self.pick(2, 1));
        if let Some(own) = self.library.path.ancestors().nth(2) {
            // PyPI's CUDA 12 has a folder for each package.
            roots.extend([own.to_owned(), own.with_file_name("cuda_runtime")]);
        }
        let mut folders = roots.into_iter().chain(usual).chain(["/usr".into()]).map(|root| root.join("include"));
        let Some(found) = folders.find(|folder| folder.join(marker).is_file()) else { return Vec::new() };
        let cccl = Some(found.join("cccl")).filter(|folder| folder.is_dir());
        [found].into_iter().chain(cccl).collect()
    }

    /// `name` is the program's file name, and each of `kernels` a C++ expression that names one.
    pub(super) fn compile(
        &self,
        name: &str,
        text: &[u8],
        headers: &[(String, &str)],
        kernels: &[&str],
        options: &[String],
    ) -> Result<Output, CompileError> {
        type Create = unsafe extern "C" fn(&mut Handle, *const c_char, *const c_char, c_int, Names, Names) -> Status;
        type AddName = unsafe extern "C" fn(Handle, *const c_char) -> Status;
        type Compile = unsafe extern "C" fn(Handle, c_int, Names) -> Status;
        type Lower = unsafe extern "C" fn(Handle, *const c_char, &mut *const c_char) -> Status;
        let (name, text) = (c_string(name)?, c_string(text)?);
        let kernels = kernels.iter().map(c_string).collect::<Result<Vec<_>, _>>()?;
        let options = options.iter().map(c_string).collect::<Result<Vec<_>, _>>()?;
        let header_names = headers.iter().map(|(name, _)| c_string(name)).collect::<Result<Vec<_>, _>>()?;
        let headers = headers.iter().map(|(_, text)| c_string(text)).collect::<Result<Vec<_>, _>>()?;
        let pointers = |strings: &[CString]| strings.iter().map(|string| string.as_ptr()).collect::<Vec<_>>();
        let (mut options, header_names, headers) = (pointers(&options), pointers(&header_names), pointers(&headers));
        // A kernel from NVRTC's own cache would be reported as freshly compiled. To reach that cache it also starts
        // the driver, even under `CUDA_CACHE_DISABLE`.
        if self.language == Language::Cuda && self.version >= (12, 9) {
            options.push(c"--no-cache".as_ptr());
        }
        // SAFETY: these are the functions' types in nvrtc.h and hiprtc.h. Every string outlives the program,
        // and the lowered name, which the program owns, is copied before that ends.
        unsafe {
            let mut handle = null_mut();
            self.call("CreateProgram", |create: Create| {
                create(
                    &mut handle,
                    text.as_ptr(),
                    name.as_ptr(),
                    headers.len() as c_int,
                    headers.as_ptr(),
                    header_names.as_ptr(),
                )
            })?;
            let program = Program(self, handle);
            for kernel in &kernels {
                self.call("AddNameExpression", |add: AddName| add(handle, kernel.as_ptr()))?;
            }
            let status = self.function::<Compile>("CompileProgram")?(handle, options.len() as c_int, options.as_ptr());
            const INVALID_OPTION: Status = 5;
            const COMPILATION: Status = 6;
            const NAME_EXPRESSION_NOT_VALID: Status = 10;
            const LINKING: Status = 100;
            if status != 0 {
                let log = program.output("GetProgramLog").unwrap_or_default();
                let log = String::from_utf8_lossy(&log).trim_end_matches(['\0', '\n']).to_owned();
                // Any other status says nothing of the source, and must not count as a verdict on it.
                return match status {
                    INVALID_OPTION | COMPILATION | NAME_EXPRESSION_NOT_VALID | LINKING => Ok(Output::Refused { log }),
                    _ => Err(self.trouble("CompileProgram", status, &log)),
                };
            }
            let symbol = |kernel: &CString| {
                let mut lowered = null();
                let found = self.call("GetLoweredName", |get: Lower| get(handle, kernel.as_ptr(), &mut lowered));
                (found.is_ok() && !lowered.is_null()).then(|| CStr::from_ptr(lowered).to_string_lossy().into_owned())
            };
            let symbols = kernels.iter().map(symbol).collect();
            let mut code = program.output(self.pick("GetCUBIN", "GetCode"))?;
            if code.is_empty() && self.language == Language::Cuda {
                // The options asked for a virtual architecture.
                code = program.output("GetPTX")?;
            }
            if code.is_empty() {
                return Err(CompileError::Broken(format!(
                    "with these options {} makes no code that a device can load",
                    self.title()
                )));
            }
            ManuallyDrop::new(program).destroy()?;
            Ok(Output::Built { code, symbols })
        }
    }

    /// # Safety
    /// `F` must be the type of the function that has this name after the vendor's prefix.
    unsafe fn function<F: Copy>(&self, name: &str) -> Result<F, CompileError> {
        // SAFETY: the caller vouches for the type.
        unsafe { self.library.function(&format!("{}{name}", self.pick("nvrtc", "hiprtc"))) }
            .map_err(CompileError::Broken)
    }

    /// # Safety
    /// As for `function`, and `call` must pass it sound arguments.
    unsafe fn call<F: Copy>(&self, name: &str, call: impl FnOnce(F) -> Status) -> Result<(), CompileError> {
        // SAFETY: the caller vouches for the type.
        match call(unsafe { self.function(name) }?) {
            0 => Ok(()),
            status => Err(self.trouble(name, status, "")),
        }
    }

    fn trouble(&self, call: &str, status: Status, log: &str) -> CompileError {
        // SAFETY: this is the function's type, and it gives a static C string or null.
        let name = unsafe {
            let text = self
                .function::<unsafe extern "C" fn(Status) -> *const c_char>("GetErrorString")
                .map_or(null(), |get| get(status));
            if text.is_null() { "error".into() } else { CStr::from_ptr(text).to_string_lossy() }
        };
        let prefix = self.pick("nvrtc", "hiprtc");
        CompileError::Broken(crate::text::one_line(&format!("{prefix}{call}: {name} ({status}) {log}")))
    }
}

impl Program<'_> {
    fn destroy(&mut self) -> Result<(), CompileError> {
        // SAFETY: this is the function's type, and the program is not used again.
        unsafe { self.0.call("DestroyProgram", |end: unsafe extern "C" fn(&mut Handle) -> Status| end(&mut self.1)) }
    }

    /// Calls `{getter}Size` and then `{getter}`.
    fn output(&self, getter: &str) -> Result<Vec<u8>, CompileError> {
        let Program(compiler, handle) = *self;
        let mut size = 0;
        // SAFETY: every getter has these types, and the first call gives the room that the second needs.
        unsafe {
            compiler.call(&format!("{getter}Size"), |get: unsafe extern "C" fn(Handle, &mut usize) -> Status| {
                get(handle, &mut size)
            })?;
            // One more, for a text's closing zero, which not every version counts.
            let mut bytes = vec![0; size + 1];
            if size > 0 {
                compiler.call(getter, |get: unsafe extern "C" fn(Handle, *mut u8) -> Status| {
                    get(handle, bytes.as_mut_ptr())
                })?;
            }
            bytes.truncate(size);
            Ok(bytes)
        }
    }
}

impl Drop for Program<'_> {
    fn drop(&mut self) {
        // The compilation has failed already, and that failure is the one to report.
        _ = self.destroy();
    }
}

fn c_string(text: &(impl AsRef<[u8]> + ?Sized)) -> Result<CString, CompileError> {
    CString::new(text.as_ref())
        .map_err(|_| CompileError::Invalid("the kernel's source, name or options hold a zero byte".to_owned()))
}
