//! Gives CubeCL's runtime kernels that are compiled already.
//!
//! The runtime takes a binary only from its cache on disk, whose key knows neither a kernel's body nor the compiler. So
//! each worker has such a cache of its own, which starts empty and ends with it. The runtime reads the table of contents
//! once, and a kernel's file only at its first launch. The table therefore lists numbered slots, which are filled later.

use std::collections::HashMap;
use std::ffi::c_char;
use std::path::{Path, PathBuf};
use std::{fs, io};

use cubecl::backtrace::BackTrace;
use cubecl::ir::StorageType;
use cubecl::prelude::{AddressType, CompiledKernel, CubeDim, ExecutionMode, KernelId, KernelMetadata};
use cubecl::{CompilationError, Compiler, CubeTask};
use serde::Serialize;

use super::call::{KernelLimits, USUAL_BLOCK};
use super::{GeneratedKernel, SourceKey, Work};
use crate::source::{Compiled, Language};
use crate::{Backend, DeviceInfo, worker_folder};

/// After this many kernels, the runtime compiles for itself.
const SLOTS: usize = 4096;
/// Part of the cache's path.
const CUBECL_VERSION: &str = "0.10.0";

/// Whether the work's kernels fit a slot. The block is part of a slot's key, and a crate's own kernel may need more of
/// its client than launches.
pub(crate) fn takes(work: Work<'_>, device: &DeviceInfo) -> bool {
    let block = match work {
        Work::Store(compute) | Work::Count(compute) => compute.geometry.block,
        Work::Builtin(_, _, geometry) => geometry.block,
        Work::Cube(_) => return false,
    };
    block.unwrap_or([KernelLimits::of(device).block, 1, 1]) == [USUAL_BLOCK, 1, 1]
}

pub(crate) struct HandOver {
    /// What the runtime must be told.
    pub root: &'static Path,
    folder: PathBuf,
    filled: HashMap<SourceKey, Slot>,
}

/// A kernel that the runtime finds in its cache.
#[derive(Clone, Copy)]
pub(crate) struct Slot(usize);

#[derive(Serialize)]
struct Entry<'a> {
    key: u128,
    value: Binary<'a>,
}

#[derive(Serialize)]
struct Binary<'a> {
    entrypoint_name: &'a str,
    shared_mem_bytes: u64,
    /// CUDA's runtime reads this one. The driver takes a cubin through the same call as PTX.
    ptx: &'a [c_char],
    /// HIP's reads this one.
    binary: &'a [i8],
}

impl HandOver {
    /// `None` on a backend with no such cache, and where this process has nowhere to write.
    pub fn start(backend: Backend) -> Option<HandOver> {
        let kernels = match backend {
            Backend::Cuda => "ptx",
            Backend::Hip => "hip-kernel",
            Backend::Wgpu | Backend::Cpu => return None,
        };
        let root = worker_folder::own().ok()?;
        let folder = root.join(backend.name()).join(CUBECL_VERSION).join(kernels);
        let line = |number| format!("{{\"key\":{},\"value\":\"{number}\"}}\n", Slot(number).id().stable_hash());
        fs::create_dir_all(&folder).ok()?;
        fs::write(folder.join("toc.json.log"), String::from_iter((0..SLOTS).map(line))).ok()?;
        Some(HandOver { root, folder, filled: HashMap::new() })
    }

    /// The kernel's slot, which is filled if the kernel is new.
    pub fn slot(&mut self, kernel: &GeneratedKernel, compiled: &Compiled) -> io::Result<Slot> {
        if let Some(slot) = self.filled.get(&kernel.key) {
            return Ok(*slot);
        }
        let slot = Some(Slot(self.filled.len())).filter(|slot| slot.0 < SLOTS).ok_or(io::ErrorKind::StorageFull)?;
        let is_cuda = kernel.source.language == Language::Cuda;
        let (ptx, binary): (&[u8], &[u8]) = if is_cuda { (&compiled.code, &[]) } else { (&[], &compiled.code) };
        let value = Binary {
            entrypoint_name: &compiled.symbol,
            shared_mem_bytes: kernel.shared,
            ptx: bytemuck::cast_slice(ptx),
            binary: bytemuck::cast_slice(binary),
        };
        let mut bytes = Vec::new();
        ciborium::into_writer(&Entry { key: slot.id().stable_hash(), value }, &mut bytes).map_err(io::Error::other)?;
        fs::write(self.folder.join(slot.0.to_string()), bytes)?;
        self.filled.insert(kernel.key, slot);
        Ok(slot)
    }
}

impl KernelMetadata for Slot {
    fn id(&self) -> KernelId {
        KernelId::new::<Slot>().cube_dim(CubeDim::new_1d(USUAL_BLOCK)).info(self.0)
    }

    /// Only a compiler asks.
    fn address_type(&self) -> StorageType {
        AddressType::U32.unsigned_type()
    }
}

impl<C: Compiler> CubeTask<C> for Slot {
    fn compile(
        &self,
        _: &mut C,
        _: &C::CompilationOptions,
        _: ExecutionMode,
        _: StorageType,
    ) -> Result<CompiledKernel<C>, CompilationError> {
        let reason = "its runtime did not find a kernel that it was given".to_owned();
        Err(CompilationError::Generic { reason, backtrace: BackTrace::capture() })
    }
}
