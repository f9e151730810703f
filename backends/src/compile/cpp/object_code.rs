//! Reads the machine code that a compiler has made.

use object::{Object, ObjectSection, ObjectSymbol};

/// Whether any of its kernels may declare shared memory of a fixed size.
pub(super) fn has_static_shared(code: &[u8]) -> bool {
    let Ok(file) = object::read::elf::ElfFile64::<object::Endianness>::parse(code) else {
        // PTX, or bitcode.
        return true;
    };
    // NVIDIA has a section for each kernel's shared memory, and one for what the driver keeps.
    let is_shared = |name: &str| name.starts_with(".nv.shared.") && !name.starts_with(".nv.shared.reserved.");
    // AMD has a descriptor for each kernel, which starts with the size.
    let mut descriptors = file.dynamic_symbols().filter(|symbol| symbol.name().is_ok_and(|name| name.ends_with(".kd")));
    file.sections().any(|section| section.name().is_ok_and(is_shared) && section.size() > 0)
        || descriptors.any(|symbol| {
            let section = symbol.section_index().and_then(|index| file.section_by_index(index).ok());
            section.and_then(|section| section.data_range(symbol.address(), 4).ok()?) != Some(&[0; 4])
        })
}
