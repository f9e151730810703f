//! A cache must never hide a change.

use std::fs;

use gpuspec_backends::compile::{Cache, compile};
use gpuspec_backends::source::{CompileError, Form, Language, Param, Source};

use crate::source;

crate::cases! {
    any_edit_recompiles,
    any_edit_recompiles_offline,
    what_cannot_be_followed_is_not_kept,
    no_way_to_name_a_header_goes_stale,
    every_path_to_a_source_finds_its_kernel,
    an_unwritable_folder_is_harmless,
}

const PARAMS: &[Param] = &[Param::Buffer];

fn any_edit_recompiles(language: Language) {
    each_edit_is_seen(language, Form::RunTime);
}

fn any_edit_recompiles_offline(language: Language) {
    let sound = Source { form: Form::Offline, ..source(language, "__global__ void k(int*) {}", PARAMS) };
    if crate::required::is_all_required() || !matches!(compile(&sound), Err(CompileError::Missing(_))) {
        each_edit_is_seen(language, Form::Offline);
    }
}

fn each_edit_is_seen(language: Language, form: Form) {
    let folder = tempfile::tempdir().unwrap();
    let write = |name: &str, text: &str| {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    };
    write("outer.h", "#include \"deep/inner.h\"\n#include <found.h>\n");
    write("deep/inner.h", "#include \"beside.h\"\n");
    write("deep/beside.h", "#define A 1\n");
    write("second/found.h", "#define B 10\n");
    write("forced.h", "#define C 100\n");
    let text = "#include \"outer.h\"\n__global__ void k(int* x) { x[0] = A + B + C + D; }";
    let options = ["-Ifirst", "-I", "second", "-include", "forced.h", "-DD=1000"].map(str::to_owned).to_vec();
    let mut source =
        Source { form, directory: Some(folder.path().to_owned()), options, ..source(language, text, PARAMS) };
    let mut seen = Vec::new();
    let mut is_new = |source: &Source, change: &str| {
        let cache = Cache::new(folder.path().join("cache"), 1 << 20);
        let (fresh, cached) = cache.compile(source).unwrap();
        assert!(!cached && !seen.contains(&fresh.code), "{change} went unnoticed");
        assert!(cache.compile(source).unwrap() == (fresh.clone(), true), "not kept after {change}");
        seen.push(fresh.code);
    };
    is_new(&source, "the start");
    write("deep/beside.h", "#define A 2\n");
    is_new(&source, "a header's header");
    write("first/found.h", "#define B 20\n");
    is_new(&source, "a header that shadows another");
    write("forced.h", "#define C 200\n");
    is_new(&source, "a forced header");
    source.options[5] = "-DD=2000".into();
    is_new(&source, "an option");
    source.bytes = text.replace("+ D", "- D").into();
    is_new(&source, "the kernel");
    source.target = if language == Language::Cuda { "sm_80" } else { "gfx1100" }.into();
    is_new(&source, "the target");
    source.params.clear();
    assert!(Cache::new(folder.path().join("cache"), 1 << 20).compile(&source).is_err());
}

fn what_cannot_be_followed_is_not_kept(language: Language) {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("a.h"), "").unwrap();
    let cache = Cache::new(folder.path().join("cache"), 1 << 20);
    let toolkit = if language == Language::Cuda { "#include <cuda_fp16.h>" } else { "#include <hip/hip_fp16.h>" };
    for (head, kept) in
        [("#define NAME \"a.h\"\n#include NAME", false), ("#define WHEN __DATE__", false), (toolkit, true)]
    {
        let text = format!("{head}\n__global__ void k(int* x) {{}}");
        let source = Source { directory: Some(folder.path().to_owned()), ..source(language, &text, PARAMS) };
        assert_eq!([(); 2].map(|()| cache.compile(&source).unwrap().1), [false, kept], "{head}");
    }
}

/// A compiler may refuse some of these. What it accepts must follow the header.
fn no_way_to_name_a_header_goes_stale(language: Language) {
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| folder.path().join(name);
    fs::create_dir_all(path("real/deep")).unwrap();
    fs::write(path("real/deep/up.h"), "#include \"../h.h\"\n").unwrap();
    std::os::unix::fs::symlink("real/deep", path("link")).unwrap();
    let cache = Cache::new(path("cache"), 1 << 20);
    let elsewhere = format!("--include-directory={}", path("real").display());
    let mut accepted = 0;
    for (head, option) in [
        ("#\x0cinclude \"h.h\"", "-w"),
        ("#\x0binclude \"h.h\"", "-w"),
        ("#inc\\\rlude \"h.h\"", "-w"),
        ("// # /*\n#include \"h.h\"\n// */ include <x>", "-w"),
        ("/* #include <a */ #include <h.h>", "-w"),
        ("??=include \"h.h\"", "-std=c++14"),
        ("#include \"nowhere/../h.h\"", "-w"),
        ("#include \"link/../h.h\"", "-w"),
        ("#include \"link/up.h\"", "-w"),
        ("#include <deep/up.h>", &elsewhere),
    ] {
        // The value shows in the kernel's symbol.
        let text = format!("{head}\n__global__ void k(int (*x)[VALUE]) {{}}");
        let (directory, options) = (Some(folder.path().to_owned()), vec![option.to_owned()]);
        let source = Source { directory, options, ..source(language, &text, PARAMS) };
        for (value, header) in [(1, "h.h"), (1, "real/h.h"), (2, "h.h"), (3, "real/h.h")] {
            fs::write(path(header), format!("#define VALUE {value}\n")).unwrap();
            let Ok(fresh) = compile(&source) else { continue };
            assert_eq!(cache.compile(&source).unwrap().0.symbol, fresh.symbol, "{head:?}, after an edit of {header}");
            accepted += 1;
        }
    }
    assert!(accepted >= 12, "{accepted}");
}

fn every_path_to_a_source_finds_its_kernel(language: Language) {
    let folder = tempfile::tempdir().unwrap();
    fs::create_dir(folder.path().join("sub")).unwrap();
    let cache = Cache::new(folder.path().join("cache"), 1 << 20);
    let is_cached = ["", "sub/.."].map(|way| {
        let source = source(language, "__global__ void k(int* x) {}", PARAMS);
        cache.compile(&Source { directory: Some(folder.path().join(way)), ..source }).unwrap().1
    });
    assert_eq!(is_cached, [false, true]);
}

fn an_unwritable_folder_is_harmless(language: Language) {
    let source = source(language, "__global__ void k(int* x) {}", PARAMS);
    let (compiled, cached) = Cache::new("/dev/null/cache".into(), 1 << 20).compile(&source).unwrap();
    assert_eq!((compiled.symbol, cached), (compile(&source).unwrap().symbol, false));
}
