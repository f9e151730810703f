//! NVRTC and hiprtc.

use gpuspec_backends::Elem::*;
use gpuspec_backends::compile::compile;
use gpuspec_backends::libraries::Library;
use gpuspec_backends::probe;
use gpuspec_backends::source::Param::{Buffer, Scalar};
use gpuspec_backends::source::{CompileError, Define, Language, Source};

use crate::{invalidity, misfit, rejection, source};

crate::cases! {
    entry_points_are_found_by_their_written_name,
    a_missing_entry_point_is_named,
    arguments_must_fit,
    only_a_pointer_to_const_is_not_written,
    static_shared_memory_is_seen,
    an_error_has_its_place_in_the_users_text,
    only_the_compiler_rejects_a_kernel,
    nothing_fits_a_reference,
    defines_become_macros,
    a_type_that_the_toolkit_lacks_is_not_the_sources_fault,
    options_reach_the_compiler,
    a_probe_names_the_library,
}

fn entry_points_are_found_by_their_written_name(language: Language) {
    let text = r#"extern "C" __global__ void plain(float* x) {}
        namespace n { template <class T, int N> __global__ void scale(T* __restrict__ x) { x[0] *= N; } }"#;
    for (entry, symbol) in [("plain", "plain"), ("n::scale<float, 3>", "_ZN1n5scaleIfLi3EEEvPT_")] {
        let compiled = compile(&Source { entry: entry.into(), ..source(language, text, &[Buffer]) }).unwrap();
        assert_eq!((compiled.symbol.as_str(), &compiled.code[..4]), (symbol, &b"\x7fELF"[..]));
    }
}

fn a_missing_entry_point_is_named(language: Language) {
    for text in ["__global__ void other() {}", "template <class T> __global__ void k() {}"] {
        let (message, argument) = misfit(&source(language, text, &[]));
        assert!(message.starts_with("`k` does not name one `__global__` function") && argument.is_none(), "{message}");
    }
}

fn arguments_must_fit(language: Language) {
    let text = "enum E : short { A }; __global__ void k(const void* x, bool b, const size_t n, float a, E e) {}";
    let right = [Buffer, Scalar(Bool), Scalar(U64), Scalar(F32), Scalar(I16)];
    compile(&source(language, text, &right)).unwrap();
    for (index, wrong, message) in [
        (0, Scalar(U64), "argument 1 of `k` is a pointer, but the launch gives a scalar (u64)"),
        (1, Scalar(U8), "argument 2 of `k` is a bool, but the launch gives a scalar (u8)"),
        (2, Scalar(U32), "argument 3 of `k` is an integer of 64 bits, but the launch gives a scalar (u32)"),
        (2, Buffer, "argument 3 of `k` is an integer of 64 bits, but the launch gives a buffer"),
        (3, Scalar(U32), "argument 4 of `k` is a float of 32 bits, but the launch gives a scalar (u32)"),
    ] {
        let mut params = right.clone();
        params[index] = wrong;
        assert_eq!(misfit(&source(language, text, &params)), (message.to_owned(), Some(index)));
    }
    assert_eq!(
        misfit(&source(language, text, &right[..2])),
        ("`k` takes 5 arguments, but the launch gives 2".into(), None)
    );
    assert_eq!(misfit(&source(language, text, &[&right[..], &[Buffer]].concat())).1, Some(5));
}

fn an_error_has_its_place_in_the_users_text(language: Language) {
    let text = "// first\n\n__global__ void k(int* x) {\n    x[0] = nothing;\n}";
    let defines = vec![("N".to_owned(), Define::Text("1 +\n2".into()))];
    // The arguments are wrong too, and the source's own error comes first.
    let (message, at) = rejection(&Source { defines, ..source(language, text, &[]) });
    assert!(message.contains("nothing") && at == Some((4, 12)), "{message} {at:?}");
    for unfinished in
        ["__global__ void k() {\n  int a;", "__global__ void k() {}\nstruct S {}", "__global__ void k() {}\n/* a"]
    {
        let (message, at) = rejection(&source(language, unfinished, &[]));
        assert_eq!(at.map(|(line, _)| line), Some(2), "{unfinished}: {message}");
    }
    assert!(
        rejection(&source(language, "__device__ void absent(); __global__ void k() { absent(); }", &[]))
            .0
            .contains("absent")
    );
}

fn only_the_compiler_rejects_a_kernel(language: Language) {
    let sound = source(language, "__global__ void k() {}", &[]);
    assert!(
        invalidity(&Source { bytes: format!("{}\0 junk", sound.text()).into(), ..sound.clone() }).contains("zero byte")
    );
    for (name, value, words) in [("a-b", 1, "the name of a macro"), ("N", 1 << 64, "no C++ integer")] {
        let defines = vec![(name.to_owned(), Define::Integer(value))];
        assert!(invalidity(&Source { defines, ..sound.clone() }).contains(words));
    }
}

fn nothing_fits_a_reference(language: Language) {
    let (message, _) = misfit(&source(language, "__global__ void k(short& x) {}", &[Scalar(F16)]));
    assert_eq!(message, "argument 1 of `k` is a reference, but the launch gives a scalar (f16)");
}

fn defines_become_macros(language: Language) {
    let header = if language == Language::Cuda { "cuda_fp16.h" } else { "hip/hip_fp16.h" };
    let text = format!(
        "#include <{header}>
        static_assert(ON && 1 - N == 6 && BIG >> 63 == 1 && LEAST < 0 && X / 2 == 0.5 && WORDS == 3, \"\");
        static_assert(U(257) == 1 && sizeof(B) == 2 && sizeof(E) == 1, \"\");
        template <class V> __global__ void k(V* x, V value) {{ x[0] = value; }}"
    );
    let defines = [
        ("ON", Define::Bool(true)),
        ("N", Define::Integer(-5)),
        ("BIG", Define::Integer(u64::MAX.into())),
        ("LEAST", Define::Integer(i64::MIN.into())),
        ("X", Define::Float(1f64.to_bits())),
        ("WORDS", Define::Text("(1 + 2)".into())),
        ("T", Define::Type(F16)),
        ("U", Define::Type(U8)),
        ("B", Define::Type(Bf16)),
        ("E", Define::Type(if language == Language::Cuda { E4m3 } else { E4m3Fnuz })),
    ];
    let defines = defines.map(|(name, define)| (name.to_owned(), define)).to_vec();
    compile(&Source { defines, entry: "k<T>".into(), ..source(language, &text, &[Buffer, Scalar(F16)]) }).unwrap();
}

fn a_type_that_the_toolkit_lacks_is_not_the_sources_fault(language: Language) {
    // The source's folder is searched first, so these stand for an older toolkit's headers.
    let folder = tempfile::tempdir().unwrap();
    std::fs::create_dir(folder.path().join("hip")).unwrap();
    for header in ["cuda_fp8.h", "hip/hip_fp8.h"] {
        std::fs::write(folder.path().join(header), "").unwrap();
    }
    let outcome = compile(&Source {
        directory: Some(folder.path().to_owned()),
        defines: vec![("T".to_owned(), Define::Type(E8m0))],
        ..source(language, "__global__ void k(T* x) {}", &[Buffer])
    });
    assert!(matches!(&outcome, Err(CompileError::Unsupported(why)) if why.contains("fp8_e8m0")), "{outcome:?}");
}

fn options_reach_the_compiler(language: Language) {
    let with = |text: &str, options: &[&str]| Source {
        options: options.iter().map(|&option| option.into()).collect(),
        ..source(language, &format!("{text}\n__global__ void k() {{}}"), &[])
    };
    let (target, its_macro) = match language {
        Language::Cuda => ("-arch=sm_90a", "__CUDA_ARCH_FEAT_SM90_ALL"),
        _ => ("--offload-arch=gfx1100", "__gfx1100__"),
    };
    let needs_target = format!("#ifndef {its_macro}\n#error wrong target\n#endif");
    compile(&with(&needs_target, &[target])).unwrap();
    assert_eq!(rejection(&with(&needs_target, &[])).1.map(|(line, _)| line), Some(2));
    let (message, at) = rejection(&with("", &["--no-such-option"]));
    assert!(message.contains("no-such-option") && at.is_none(), "{message}");
    if language == Language::Cuda {
        let unknown = compile(&Source { target: "sm_11".into(), ..with("", &[]) });
        assert!(matches!(unknown, Err(CompileError::Unsupported(_))), "{unknown:?}");
    }
}

fn a_probe_names_the_library(language: Language) {
    let library = if language == Language::Cuda { Library::Nvrtc } else { Library::Hiprtc };
    let found = probe(library);
    assert!(found.path.as_ref().is_some_and(|path| path.is_file()) && found.version.is_some(), "{found:?}");
    assert_eq!(found.supported_targets.contains(&"sm_90".to_owned()), language == Language::Cuda);
}

fn only_a_pointer_to_const_is_not_written(language: Language) {
    let text = r#"typedef const float* In;
        extern "C" __global__ void k(In a, float* b, const volatile int* __restrict__ c, int* const d, const int** e) {}"#;
    assert_eq!(
        Vec::from_iter(compile(&source(language, text, &vec![Buffer; 5])).unwrap().writes()),
        [false, true, false, true, true]
    );
}

fn static_shared_memory_is_seen(language: Language) {
    for (storage, is_shared) in [("__shared__", true), ("", false)] {
        let text = format!("__global__ void k(int* x) {{ {storage} volatile int s[9]; s[*x] = 1; *x = s[x[1]]; }}");
        assert_eq!(compile(&source(language, &text, &[Buffer])).unwrap().has_static_shared, is_shared);
    }
}
