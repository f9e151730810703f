//! The metadata of NVIDIA's machine code. It gives the size of each parameter, and not its type.

use std::collections::BTreeMap;

use object::{Object, ObjectSection, ObjectSymbol};

use super::elf::Elf;
use super::image::{Image, Kernel, number, stretch};
use crate::compile::signature::{Kind, Type};

/// The bit of a symbol's `st_other` that marks a kernel.
const ENTRY: u8 = 0x10;

// The attributes in a kernel's `.nv.info` section.
const REQUIRED_BLOCK: u8 = 0x10;
const PARAMETER: u8 = 0x17;
/// Stands for `PARAMETER` where the parameters take more than 4 KiB.
const LARGE_PARAMETER: u8 = 0x45;

pub(super) fn read(file: &Elf<'_>) -> Option<Image> {
    let (abi, flags) = (*file.data().get(8)?, number::<4>(file.data(), 48)?);
    let chip = if abi < 8 { flags & 0xff } else { flags >> 8 & 0xff };
    let is_kernel = |symbol: &object::read::elf::ElfSymbol64<'_, '_, _>| {
        object::pod::bytes_of(symbol.elf_symbol())[5] & ENTRY != 0 && symbol.size() > 0
    };
    let kernels = file.symbols().filter(is_kernel).map(|symbol| {
        let name = symbol.name().ok()?;
        kernel(name, file.section_by_name(&format!(".nv.info.{name}"))?.data().ok()?)
    });
    Some(Image { target: format!("sm_{chip}"), kernels: kernels.collect::<Option<_>>()? })
}

/// Each attribute is a byte for its format, one for its meaning, and two that hold its value or the length of that.
fn kernel(symbol: &str, mut attributes: &[u8]) -> Option<Kernel> {
    const HAS_LENGTH: u8 = 4;
    let (mut sizes, mut block) = (BTreeMap::new(), None);
    while let [format, attribute, ..] = *attributes {
        let value = stretch(attributes, 4, if format == HAS_LENGTH { number::<2>(attributes, 2)? } else { 0 })?;
        match attribute {
            PARAMETER => drop(sizes.insert(number::<2>(value, 4)?, number::<4>(value, 8)? >> 18)),
            LARGE_PARAMETER => drop(sizes.insert(number::<2>(value, 4)?, number::<2>(value, 8)?)),
            REQUIRED_BLOCK => block = Some([0, 4, 8].map(|at| number::<4>(value, at).unwrap_or(1) as u32)),
            _ => {}
        }
        attributes = &attributes[4 + value.len()..];
    }
    let parameters = sizes.into_values().map(|bytes| Type { bytes, kind: Kind::Unknown }).collect();
    Some(Kernel { symbol: symbol.to_owned(), parameters, block })
}
