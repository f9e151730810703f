//! Several kernels' sources in one file.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::path::Path;
use std::sync::LazyLock;

use gpuspec_backends::DeviceInfo;
use gpuspec_backends::compile::Standalone;
use gpuspec_backends::source::Source;
use regex::Regex;

use crate::export::kernels::{Kernel, PlanKernels, describe, entry_pointer, options};

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("it is valid")
}

/// Names that a run-time compiler leaves free, and the host's headers declare.
static CLASH: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"typedef[^;{]*\b(u?int\d+|size)_t\s*;|using\s+(u?int\d+|size)_t\s*=|void\s+index\s*\("));
/// It would give the kernels of two namespaces one symbol.
static C_LINKAGE: LazyLock<Regex> = LazyLock::new(|| pattern(r#"extern\s*"C"\s*(?<rest>(\w+\s+)?__global__)"#));
static MACRO: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?m)^[ \t]*#[ \t]*define[ \t]+(\w+)"));

/// The text, in which `gpuspec_kernel0::gpuspec_entry` and so on are the entry points, and the options that it needs.
///
/// Each kernel gets a namespace, so that it has names and variables of its own, as it had in its own module. A namespace
/// also hides the vendor's overloads behind the user's, and would swallow what a header includes. So a lone kernel of the
/// user's stands outside, and so does one with headers.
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
    let is_global = |kernel: &Kernel, standalone: &Standalone| {
        let is_alone = own().count() == 1 && !CLASH.is_match(&standalone.body);
        !kernel.is_generated && (is_alone || !standalone.own_headers().is_empty())
    };
    let (mut heads, mut text) = (String::new(), String::new());
    for (index, kernel, standalone) in &used {
        let (Standalone { head, body, .. }, is_global) = (standalone, is_global(kernel, standalone));
        // A header that is first read inside a namespace would land in it.
        let later = standalone.later_vendors_includes().into_iter().filter(|_| !is_global);
        let later = later.map(|name| format!("#if __has_include(<{name}>)\n#include <{name}>\n#endif\n"));
        for lines in [head.clone()].into_iter().chain(later) {
            heads += if heads.contains(&lines) { "" } else { &lines };
        }
        let [is_first, is_last] = [own().next(), own().next_back()].map(|end| end.is_some_and(|end| end.0 == *index));
        if is_global && is_first {
            _ = writeln!(text, "#define main unused_main\n{body}\n#undef main");
        }
        let inside = if is_global { "".into() } else { C_LINKAGE.replace_all(body, "$rest") + "\n" };
        _ = writeln!(text, "namespace gpuspec_kernel{index} {{\n{inside}{}\n}}", entry_pointer(&kernel.source));
        if !is_global || is_last {
            MACRO.captures_iter(body).for_each(|found| _ = writeln!(text, "#undef {}", &found[1]));
        }
    }
    Ok((heads + "\n" + &text, shared_options))
}
