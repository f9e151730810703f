//! Kernels in a vendor's own language, before and after compilation.

use std::borrow::Cow;
use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{Elem, Event, Geometry, Scalar, Stream, Tensor};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Language {
    Cuda,
    Hip,
    Wgsl,
}

/// How a kernel becomes code that a device can load.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Form {
    /// Its text goes through NVRTC, hiprtc or naga.
    RunTime,
    /// Its text goes through nvcc or clang, which also accept host code.
    Offline,
    /// Its text, host code and all, goes through nvcc or clang and becomes a shared library. It has no entry point.
    Library,
    /// It is a file of PTX, a cubin, an AMD code object or SPIR-V, for the devices that take its language.
    Prebuilt(Arc<[u8]>),
}

/// Everything that decides what a compiler makes.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Source {
    pub language: Language,
    pub form: Form,
    /// As the file has it, so that C++ in an older encoding reaches its compiler unchanged.
    pub bytes: Vec<u8>,
    /// Where `#include "…"` and a relative `-I` start from.
    pub directory: Option<PathBuf>,
    /// As written in the source: `saxpy`, `scale<float>`.
    pub entry: String,
    pub options: Vec<String>,
    pub defines: Vec<(String, Define)>,
    /// What the launch will pass. A kernel whose signature does not fit is refused.
    pub params: Vec<Param>,
    /// What it will pass after those, by name: to a shader's variables, or to `__constant__` and `__device__` ones.
    pub named: Vec<(String, Param)>,
    /// The full target name, as `sm_90` or `gfx90a:xnack-`; empty for WGSL.
    pub target: String,
}

impl Source {
    /// Text for a run-time compiler, with no options.
    pub fn new(language: Language, text: &str, entry: &str, params: Vec<Param>, target: &str) -> Source {
        Source {
            language,
            form: Form::RunTime,
            bytes: text.into(),
            directory: None,
            entry: entry.to_owned(),
            options: Vec::new(),
            defines: Vec::new(),
            params,
            named: Vec::new(),
            target: target.to_owned(),
        }
    }

    pub fn text(&self) -> Cow<'_, str> {
        String::from_utf8_lossy(&self.bytes)
    }

    /// Without one, compiling is quick and cannot crash the process.
    pub fn needs_vendors_compiler(&self) -> bool {
        self.language != Language::Wgsl && !matches!(self.form, Form::Prebuilt(_))
    }
}

/// A macro in C++; a `const`, an `alias` or the value of an `override` in WGSL; a specialization constant in SPIR-V.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Define {
    Bool(bool),
    Integer(i128),
    /// The bits of an f64.
    Float(u64),
    Type(Elem),
    /// Goes into the source as it is.
    Text(String),
}

/// What a launch passes in one place. Each but a struct stands for one [`Argument`].
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Param {
    /// Of any type, so that one compilation serves them all.
    Buffer,
    /// An address that is given as a number, or the handle of a stream or an event.
    Pointer,
    Null,
    Scalar(Elem),
    /// Its fields, each with one value or the elements of an array. It stands for the arguments of all those, in order.
    Struct(Vec<(String, Vec<Param>)>),
    /// A struct of this many bytes, which the caller has laid out.
    Bytes(u64),
    /// A buffer of this many bytes, whose contents go into a variable.
    Contents(u64),
}

/// A kernel that a device can load.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Compiled {
    /// A cubin, PTX with a closing zero, an AMD code object, SPIR-V, finished WGSL, or a shared library.
    pub code: Vec<u8>,
    /// The entry point's name in `code`.
    pub symbol: String,
    /// The block that the code fixes, as a shader always does.
    pub block: Option<[u32; 3]>,
    /// One for each of [`Source::params`], and then of [`Source::named`].
    pub parameters: Vec<Parameter>,
    /// WGSL alone: the id or name of each `override` that is set, with the bits of an f64.
    pub overrides: Vec<(String, u64)>,
    /// C++ alone: it may have `__shared__` variables, which start with what an earlier kernel left.
    pub has_static_shared: bool,
}

impl Compiled {
    /// For each [`Argument`] that is a buffer, whether the kernel may write to it. The other entries mean nothing.
    pub fn writes(&self) -> impl Iterator<Item = bool> {
        self.parameters.iter().flat_map(|parameter| &parameter.slots).map(|slot| slot.is_written)
    }
}

/// How one [`Param`] reaches the kernel.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Parameter {
    pub place: Place,
    pub bytes: u64,
    /// One for each of its arguments. The bytes that none covers are zero.
    pub slots: Vec<Slot>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Slot {
    pub offset: u64,
    pub bytes: u64,
    pub is_written: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Place {
    /// The function's next parameter.
    Function,
    /// The `__constant__` or `__device__` variable that has this symbol.
    Variable(String),
    Binding(Binding),
    /// A shader declares it, and this entry point does not use it.
    Unused,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Binding {
    pub group: u32,
    pub index: u32,
    pub space: Space,
    /// The entry point takes its `arrayLength`.
    pub is_measured: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Space {
    Storage {
        is_writable: bool,
    },
    Uniform,
    /// Vulkan's push constants, which belong to no group.
    Immediate,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum CompileError {
    /// There is no compiler here. This says nothing of the source.
    #[error("{0}")]
    Missing(String),
    /// The compiler is there, and failed for a reason of its own, such as a lack of memory.
    #[error("{0}")]
    Broken(String),
    /// The compiler cannot build for this target, or the device lacks what the source needs.
    #[error("{0}")]
    Unsupported(String),
    /// The defines, options or text are not fit to give to a compiler. No compiler has refused them.
    #[error("{0}")]
    Invalid(String),
    /// The compiler refused the source or its options. `at` is the first error's line and column in [`Source::text`], from 1.
    #[error("{message}")]
    Rejected { message: String, at: Option<(usize, usize)>, log: String, help: Option<String> },
    /// The source is sound, but lacks the entry point, or the launch's arguments do not fit it. `path` leads to what
    /// is wrong, by the indices of a parameter, of its field, of that field's value, and so on.
    #[error("{message}")]
    Signature { message: String, path: Vec<usize>, help: Option<String> },
}

#[derive(Clone, Debug)]
pub enum Argument {
    /// `slack` bytes after the tensor belong to its allocation. A backend that fences buffers in binds them too,
    /// so that an overrun lands where it can be seen.
    Buffer {
        tensor: Tensor,
        slack: u64,
    },
    Null,
    Scalar(Scalar),
    Bytes(Vec<u8>),
    /// Only a call takes these two.
    Stream(Stream),
    Event(Event),
}

/// Which blocks of a launch run at the same time, and can wait for each other.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Grouping {
    pub is_cooperative: bool,
    pub cluster: Option<[u32; 3]>,
}

/// One launch of a source kernel. The geometry reaches the driver as it is.
#[derive(Clone, Debug)]
pub struct Launch<'a> {
    pub kernel: &'a Arc<Compiled>,
    pub arguments: &'a [Argument],
    /// An axis count that is left out is 1.
    pub geometry: Geometry,
    pub grouping: Grouping,
    /// Dynamic shared memory, in bytes.
    pub shared: u64,
    pub stream: Option<Stream>,
}

impl Launch<'_> {
    /// Each of the kernel's parameters, with its arguments.
    pub(crate) fn parameters(&self) -> impl Iterator<Item = (&Parameter, &[Argument])> {
        with_arguments(&self.kernel.parameters, self.arguments)
    }
}

pub(crate) fn with_arguments<'a>(
    parameters: &'a [Parameter],
    mut arguments: &'a [Argument],
) -> impl Iterator<Item = (&'a Parameter, &'a [Argument])> {
    parameters.iter().map(move |parameter| {
        (parameter, arguments.split_off(..parameter.slots.len()).expect("the arguments are those that were laid out"))
    })
}

impl Parameter {
    /// Its bytes. `address` gives that of each buffer, stream and event in turn.
    pub(crate) fn value(&self, arguments: &[Argument], mut address: impl FnMut() -> u64) -> Vec<u8> {
        let mut value = vec![0; self.bytes as usize];
        for (slot, argument) in self.slots.iter().zip(arguments) {
            let bytes = match argument {
                Argument::Buffer { .. } | Argument::Stream(_) | Argument::Event(_) => &address().to_le_bytes()[..],
                Argument::Null => continue,
                // WGSL has no integer below 32 bits, so a narrow one must keep its sign in a wider slot.
                Argument::Scalar(scalar) => &(scalar.elem.integer_from_bits(scalar.bits) as u64).to_le_bytes(),
                Argument::Bytes(bytes) => bytes,
            };
            value[slot.offset as usize..][..slot.bytes as usize].copy_from_slice(&bytes[..slot.bytes as usize]);
        }
        value
    }
}
