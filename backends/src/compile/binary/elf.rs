//! The sections and symbols of a cubin or an AMD code object.

use object::{Object, ObjectSection, ObjectSymbol, RelocationTarget, SymbolKind};

use super::image::Variable;

pub(super) type Elf<'a> = object::read::elf::ElfFile64<'a, object::Endianness>;

/// Whether any of its kernels may declare shared memory of a fixed size.
pub(in crate::compile) fn has_static_shared(code: &[u8]) -> bool {
    let Ok(file) = Elf::parse(code) else {
        // PTX.
        return String::from_utf8_lossy(code).contains(".shared");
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

/// The markers and string literals of the compilers, and gpuspec's own variables, are left out.
pub(super) fn variables(file: &Elf<'_>) -> Vec<Variable> {
    let variable = |symbol: object::read::elf::ElfSymbol64<'_, '_, _>| {
        let is_constant = match file.section_by_index(symbol.section_index()?).ok()?.name().ok()? {
            ".nv.global" | ".nv.global.init" | ".data" | ".bss" => false,
            ".nv.constant3" | ".rodata" => true,
            _ => return None,
        };
        let name = symbol.name().ok()?;
        let is_others =
            ["__hip_cuid", "__amdgcn_name_expr", "$str", ".str", "gpuspec_"].iter().any(|own| name.contains(own))
                || name.ends_with(".kd");
        (!is_others && symbol.size() > 0).then(|| Variable {
            symbol: name.to_owned(),
            bytes: symbol.size(),
            is_constant,
        })
    };
    file.symbols()
        .chain(file.dynamic_symbols().filter(|_| file.symbols().next().is_none()))
        .filter_map(variable)
        .collect()
}

/// Whether the code may have variables that a kernel can change.
pub(crate) fn has_variables(code: &[u8]) -> bool {
    // What is no ELF file is PTX, or bitcode.
    Elf::parse(code).map_or(true, |file| variables(&file).iter().any(|variable| !variable.is_constant))
}

pub(in crate::compile) fn symbol_containing(code: &[u8], part: &str) -> Option<String> {
    let file = Elf::parse(code).ok()?;
    let functions = file.symbols().filter(|symbol| symbol.kind() == SymbolKind::Text);
    functions.filter_map(|symbol| symbol.name().ok()).find(|name| name.contains(part)).map(str::to_owned)
}

/// The symbol of the function whose address a variable starts with. A compiler records that as a relocation.
pub(in crate::compile) fn kernel_pointed_to_by(code: &[u8], variable: &str) -> Option<String> {
    let file = Elf::parse(code).ok()?;
    let variable = file.symbol_by_name(variable)?;
    let is_its = |(offset, _): &(u64, _)| *offset == variable.address();
    // AMD's code is linked already, so the loader has only a base to add to the function's address.
    let function = match file
        .dynamic_relocations()
        .into_iter()
        .flatten()
        .find(is_its)
        .filter(|_| file.dynamic_symbols().next().is_some())
    {
        Some((_, relocation)) => {
            let address = match relocation.target() {
                RelocationTarget::Symbol(index) => file.dynamic_symbols().find(|it| it.index() == index)?.address(),
                _ => relocation.addend() as u64,
            };
            file.dynamic_symbols().find(|symbol| symbol.kind() == SymbolKind::Text && symbol.address() == address)?
        }
        None => match file.section_by_index(variable.section_index()?).ok()?.relocations().find(is_its)?.1.target() {
            RelocationTarget::Symbol(index) => file.symbol_by_index(index).ok()?,
            _ => return None,
        },
    };
    function.name().ok().map(str::to_owned)
}
