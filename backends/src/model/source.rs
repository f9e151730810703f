//! Kernels in a vendor's own language, before and after compilation.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::{Elem, Geometry, Scalar, Stream, Tensor};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Language {
    Cuda,
    Hip,
    Wgsl,
}

/// Everything that decides what a compiler makes.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Source {
    pub language: Language,
    pub text: String,
    /// Where `#include "…"` and a relative `-I` start from.
    pub directory: Option<PathBuf>,
    /// As written in the source: `saxpy`, `scale<float>`.
    pub entry: String,
    pub options: Vec<String>,
    pub defines: Vec<(String, Define)>,
    /// What the launch will pass. A kernel whose signature does not fit is refused.
    pub params: Vec<Param>,
    /// The full target name, as `sm_90` or `gfx90a:xnack-`; empty for WGSL.
    pub target: String,
}

/// A macro in C++; a `const` or an `alias` in WGSL.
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

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Param {
    /// Of any type, so that one compilation serves them all.
    Buffer,
    Scalar(Elem),
    /// A struct of this many bytes, by value.
    Struct(usize),
}

/// A kernel that a device can load.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Compiled {
    /// A CUBIN, an AMD code object, or finished WGSL.
    pub code: Vec<u8>,
    /// The entry point's name in `code`.
    pub symbol: String,
    /// WGSL alone: the block that the source fixes.
    pub block: Option<[u32; 3]>,
    /// For each buffer among the arguments, whether the kernel may write to it. A scalar's entry means nothing.
    pub writes: Vec<bool>,
    /// C++ alone: it may have `__shared__` variables, which start with what an earlier kernel left.
    pub has_static_shared: bool,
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
    Rejected { message: String, at: Option<(usize, usize)>, log: String },
    /// The source is sound, but lacks the entry point, or the launch's arguments do not fit it.
    #[error("{message}")]
    Signature { message: String, argument: Option<usize> },
}

#[derive(Clone, Debug)]
pub enum Argument {
    /// `slack` bytes after the tensor belong to its allocation. A backend that fences buffers in binds them too,
    /// so that an overrun lands where it can be seen.
    Buffer {
        tensor: Tensor,
        slack: u64,
    },
    Scalar(Scalar),
    /// The bytes of a struct that is passed by value.
    Struct(Vec<u8>),
}

impl Argument {
    /// What a kernel must take in its place.
    pub fn param(&self) -> Param {
        match self {
            Argument::Buffer { .. } => Param::Buffer,
            Argument::Scalar(scalar) => Param::Scalar(scalar.elem),
            Argument::Struct(bytes) => Param::Struct(bytes.len()),
        }
    }
}

/// One launch of a source kernel. The geometry reaches the driver as it is.
#[derive(Clone, Debug)]
pub struct Launch<'a> {
    pub kernel: &'a std::sync::Arc<Compiled>,
    pub arguments: &'a [Argument],
    /// An axis count that is left out is 1.
    pub geometry: Geometry,
    /// Dynamic shared memory, in bytes.
    pub shared: u64,
    pub stream: Option<Stream>,
}
