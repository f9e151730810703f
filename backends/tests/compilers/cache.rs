//! A cache must never hide a change.

use std::fs;

use gpuspec_backends::compile::{Cache, compile};
use gpuspec_backends::source::{Language, Param, Source};

use crate::source;

crate::cases! {
    any_edit_recompiles,
    what_cannot_be_followed_is_not_kept,
    an_unwritable_folder_is_harmless,
}

const PARAMS: &[Param] = &[Param::Buffer];

fn any_edit_recompiles(language: Language) {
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
    let mut source = Source { directory: Some(folder.path().to_owned()), options, ..source(language, text, PARAMS) };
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
    source.text = text.replace("+ D", "- D");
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

fn an_unwritable_folder_is_harmless(language: Language) {
    let source = source(language, "__global__ void k(int* x) {}", PARAMS);
    let (compiled, cached) = Cache::new("/dev/null/cache".into(), 1 << 20).compile(&source).unwrap();
    assert_eq!((compiled.symbol, cached), (compile(&source).unwrap().symbol, false));
}
