//! A hash of everything that decides what a compilation makes.

use std::ffi::OsStr;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;

use super::headers::Headers;
use crate::compile::cpp::{Build, Compiler, Offline, Rtc};
use crate::source::{Form, Language, Source};

/// Variables through which hiprtc reads options or headers that cannot be seen from here.
const HIPRTC_INPUTS: [&str; 7] = [
    "HIPRTC_USE_RUNTIME_UNBUNDLER",
    "HIPRTC_COMPILE_OPTIONS_APPEND",
    "HIPRTC_LINK_OPTIONS_APPEND",
    "AMD_COMGR_DRIVER_OPTIONS_APPEND",
    "CCC_OVERRIDE_OPTIONS",
    "CPATH",
    "CPLUS_INCLUDE_PATH",
];
/// The same for the offline compilers, whose headers can be seen.
const OFFLINE_INPUTS: [&str; 8] = [
    "NVCC_PREPEND_FLAGS",
    "NVCC_APPEND_FLAGS",
    "PTXAS_FLAGS",
    "HIPCC_COMPILE_FLAGS_APPEND",
    "HIP_CLANG_PATH",
    "HIP_DEVICE_LIB_PATH",
    "CCC_OVERRIDE_OPTIONS",
    "DEVICE_LIB_PATH",
];

/// The cache key, or `None` if the result could depend on an input that the key cannot cover.
pub(super) fn key(build: &Build) -> Option<blake3::Hash> {
    // The linker reads files too.
    if build.source.form == Form::Library || !build.options.others.iter().all(|option| reads_no_file(option)) {
        return None;
    }
    let Source { language, entry, params, named, target, .. } = build.source;
    let files = match &build.compiler {
        Compiler::RunTime(rtc) => run_time_files(build, rtc),
        Compiler::Offline(offline) => offline_files(build, offline),
    };
    // `build.program` includes gpuspec's wrapper around the source, so changing the wrapper changes the key.
    let text = (&build.program, &build.headers, build.options.words(*language, target));
    let inputs = (env!("CARGO_PKG_VERSION"), entry, params, named, text, build.compiler.title(), files?);
    Some(blake3::hash(&postcard::to_stdvec(&inputs).ok()?))
}

fn is_any_set(variables: &[&str]) -> bool {
    variables.iter().any(|name| std::env::var_os(name).is_some_and(|value| !value.is_empty()))
}

/// What stands for the compiler's own files and for the headers.
fn run_time_files(build: &Build, rtc: &Rtc) -> Option<Vec<u8>> {
    let (mut folders, mut toolkit) = (build.options.folders.clone(), build.toolkit.clone());
    if build.source.language == Language::Hip {
        if is_any_set(&HIPRTC_INPUTS) {
            return None;
        }
        // clang searches the system's folders too.
        folders.extend(["/usr/local/include".into(), "/usr/include".into()]);
        toolkit.push("/usr/include".into());
    }
    let mut headers = Headers::new(&folders, &toolkit);
    headers.follow_text(build.options.others.join("\n").as_bytes())?;
    headers.follow_text(&build.program)?;
    for header in &build.options.forced {
        headers.follow_forced(header)?;
    }
    let loader_path = std::env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
    postcard::to_stdvec(&(compiler_files(rtc.path(), &loader_path)?, headers.found())).ok()
}

fn offline_files(build: &Build, offline: &Offline) -> Option<Vec<u8>> {
    static ASSEMBLERS_INCLUDE: LazyLock<regex::bytes::Regex> =
        LazyLock::new(|| regex::bytes::Regex::new(r#"\.(incbin|include)\s*\\""#).expect("it is valid"));
    if is_any_set(&OFFLINE_INPUTS) {
        return None;
    }
    let text = offline.preprocess(&build.program, &build.options, &build.source.target)?;
    let parts: Vec<_> = offline.parts().into_iter().filter_map(identify).collect();
    postcard::to_stdvec(&(parts, blake3::hash(&text).as_bytes())).ok().filter(|_| !ASSEMBLERS_INCLUDE.is_match(&text))
}

/// The compilers have many options that read files, so only those that are known not to are accepted.
fn reads_no_file(option: &str) -> bool {
    static KNOWN: LazyLock<Regex> = LazyLock::new(|| {
        let names = "gpu-architecture|offload-arch|arch|std|fmad|ftz|prec-div|prec-sqrt|use_fast_math|maxrregcount\
            |expt-relaxed-constexpr|extended-lambda|restrict|extra-device-vectorization|default-device|device-int128|generate-line-info|lineinfo\
            |device-debug|dopt|diag-(?:suppress|warn|error)|w|G|g|O[0-3sz]|Ofast|m(?:no-)?(?:wavefrontsize64|cumode\
            |unsafe-fp-atomics)|f(?:no-)?(?:fast-math|fp-contract|finite-math-only|gpu-flush-denormals-to-zero\
            |strict-aliasing|unroll-loops|wrapv)";
        Regex::new(&format!(r"^(?:-[DU].*|-W[\w=+-]+|--?(?:{names})(?:=[\w:+,-]+)?)$")).expect("it is valid")
    });
    KNOWN.is_match(option)
}

/// A file with its size, mtime and ctime.
fn identify(path: PathBuf) -> Option<(PathBuf, [i64; 5])> {
    let file = path.metadata().ok()?;
    Some((path, [file.size() as i64, file.mtime(), file.mtime_nsec(), file.ctime(), file.ctime_nsec()]))
}

/// The compiler's library and the helper libraries that it may load.
fn compiler_files(library: &Path, loader_path: &OsStr) -> Option<Vec<(PathBuf, [i64; 5])>> {
    const PARTS: [&str; 5] =
        ["libnvrtc-builtins.so", "libhiprtc-builtins.so", "libamd_comgr.so", "libLLVM", "libclang-cpp"];
    let mut files = vec![identify(library.to_owned())?];
    for folder in std::env::split_paths(loader_path).chain([library.parent()?.to_owned()]) {
        let mut parts: Vec<_> = (std::fs::read_dir(Path::new(".").join(folder)).into_iter().flatten().flatten())
            .filter(|entry| PARTS.iter().any(|part| entry.file_name().to_string_lossy().starts_with(part)))
            .filter_map(|entry| identify(entry.path()))
            .collect();
        parts.sort();
        files.extend(parts);
    }
    Some(files)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_known_options_are_cached() {
        for option in ["-DX=a/b.h", "--fmad=false", "-std=c++17", "-O3", "-Wno-unused", "--offload-arch=gfx90a:xnack-"]
        {
            assert!(reads_no_file(option), "{option}");
        }
        for option in ["--include-directory=inc", "--include", "-imacros", "@file", "-Wp,-Iinc", "-fmodules", "inc"] {
            assert!(!reads_no_file(option), "{option}");
        }
    }

    #[test]
    fn a_change_to_any_part_of_the_compiler_is_seen() {
        let (own, other) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        let library = own.path().join("libhiprtc.so");
        let mut seen = Vec::new();
        for (file, text) in [
            (library.clone(), "1"),
            (library.clone(), "22"),
            (own.path().join("libLLVM.so.19.1"), "1"),
            (other.path().join("libamd_comgr.so.2"), "1"),
            (other.path().join("libamd_comgr.so.2"), "22"),
        ] {
            std::fs::write(&file, text).unwrap();
            let files = compiler_files(&library, other.path().as_os_str()).unwrap();
            assert!(!seen.contains(&files), "{file:?}");
            seen.push(files);
        }
    }
}
