//! The metadata of an AMD code object, which is MessagePack in a note.

use object::read::elf::SectionHeader;
use serde::Deserialize;

use super::elf::Elf;
use super::image::{Image, Kernel};
use crate::compile::signature::{Kind, Type};

#[derive(Deserialize)]
struct Metadata {
    /// As `amdgcn-amd-amdhsa--gfx942:xnack-`.
    #[serde(rename = "amdhsa.target")]
    target: String,
    #[serde(rename = "amdhsa.kernels")]
    kernels: Vec<KernelMetadata>,
}

#[derive(Deserialize)]
struct KernelMetadata {
    #[serde(rename = ".name")]
    name: String,
    #[serde(rename = ".args", default)]
    arguments: Vec<ArgumentMetadata>,
    #[serde(rename = ".reqd_workgroup_size")]
    block: Option<[u32; 3]>,
}

#[derive(Deserialize)]
struct ArgumentMetadata {
    #[serde(rename = ".size")]
    bytes: u64,
    #[serde(rename = ".value_kind")]
    kind: String,
}

pub(super) fn read(file: &Elf<'_>) -> Option<Image> {
    let sections = file.elf_section_table().iter();
    let mut notes = sections.filter_map(|section| section.notes(file.endian(), file.data()).ok()?).flatten().flatten();
    let metadata: Metadata = rmp_serde::from_slice(notes.find(|note| note.name() == b"AMDGPU")?.desc()).ok()?;
    let parameter = |argument: ArgumentMetadata| Type {
        bytes: argument.bytes,
        kind: if argument.kind == "by_value" { Kind::Value } else { Kind::Pointer { is_const: false } },
    };
    let kernel = |kernel: KernelMetadata| Kernel {
        symbol: kernel.name,
        // The runtime supplies the hidden ones.
        parameters: kernel.arguments.into_iter().filter(|it| !it.kind.starts_with("hidden")).map(parameter).collect(),
        block: kernel.block,
    };
    let target = metadata.target.split_once("--")?.1.to_owned();
    Some(Image { target, kernels: metadata.kernels.into_iter().map(kernel).collect() })
}
