//! Several kernels' sources in one file.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::path::Path;

use gpuspec_backends::DeviceInfo;
use gpuspec_backends::compile::Standalone;
use gpuspec_backends::source::Source;

use crate::export::kernels::{Kernel, PlanKernels, describe, options};

/// The text, in which `kernel0::address` and so on are the entry points, and the options that it needs.
///
/// Each source gets a namespace, since two of them may use one name. A lone one of the user's does not, and so compiles
/// exactly as it did.
pub(super) fn sources(
    kernels: &PlanKernels,
    used: &BTreeSet<usize>,
    device: &DeviceInfo,
    to_folder: &dyn Fn(&Path) -> String,
) -> Result<(String, Vec<String>), String> {
    let used: Vec<(usize, &Kernel, Standalone)> =
        used.iter().map(|index| (*index, &kernels.all[*index], Standalone::of(&kernels.all[*index].source))).collect();
    let own = || used.iter().filter(|(_, kernel, _)| !kernel.is_generated);
    let first = own().chain(&used).next().map(|(.., standalone)| standalone);
    let bare =
        device.supports.language.map(|language| Standalone::of(&Source::new(language, "", "", vec![], &device.arch)));
    let shared_options = first.or(bare.as_ref()).map(|it| options(it, to_folder)).unwrap_or_default();
    if let Some((_, kernel, _)) = own().find(|(.., other)| options(other, to_folder) != shared_options) {
        return Err(format!("`{}` needs other compiler options than an earlier kernel", describe(&kernel.place)));
    }
    let is_one_source = own().all(|(.., it)| first.is_some_and(|first| first.body == it.body));
    if let Some((_, kernel, _)) = own().find(|(.., it)| !is_one_source && !it.own_headers().is_empty()) {
        let step = describe(&kernel.place);
        return Err(format!("`{step}` has headers of its own, and cannot share a file with another kernel's source"));
    }
    let (mut heads, mut text) = (String::new(), String::new());
    for (place, (index, kernel, standalone)) in used.iter().enumerate() {
        let Standalone { head, body, .. } = standalone;
        let is_global = is_one_source && !kernel.is_generated;
        // A header that is first read inside a namespace would land in it.
        let later = standalone.later_vendors_includes().into_iter().filter(|_| !is_global);
        let later = later.map(|name| format!("#if __has_include(<{name}>)\n#include <{name}>\n#endif\n"));
        for lines in [head.clone()].into_iter().chain(later) {
            heads += if heads.contains(&lines) { "" } else { &lines };
        }
        let address = format!("const void* const address = (const void*)&{};", kernel.source.entry);
        let is_first = own().next().is_some_and(|first| first.0 == used[place].0);
        _ = match (is_global, is_first) {
            (true, true) => {
                writeln!(text, "#define main unused_main\n{body}\n#undef main\nnamespace kernel{index} {{ {address} }}")
            }
            (true, false) => writeln!(text, "namespace kernel{index} {{ {address} }}"),
            (false, _) => {
                let body = body.replace("extern \"C\" {", "extern \"C++\" {").replace("extern \"C\"", "");
                writeln!(text, "namespace kernel{index} {{\n{body}\n{address}\n}}")
            }
        };
        let is_last_use = !is_global || own().next_back().is_some_and(|last| last.0 == *index);
        kernel.source.defines.iter().filter(|_| is_last_use).for_each(|(name, _)| _ = writeln!(text, "#undef {name}"));
    }
    Ok((heads + "\n" + &text, shared_options))
}
