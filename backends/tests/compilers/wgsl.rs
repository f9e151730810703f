//! naga.

use gpuspec_backends::Elem::*;
use gpuspec_backends::compile::compile;
use gpuspec_backends::source::Param::{Buffer, Scalar};
use gpuspec_backends::source::{CompileError, Define, Language, Source};

use crate::{invalidity, misfit, rejection, source};

crate::cases! {
    arguments_must_fit,
    an_error_has_its_place_in_the_users_text,
    defines_become_constants_and_aliases,
    the_subgroups_directive_is_accepted,
    an_override_gives_the_block_its_default,
    an_option_is_no_rejection_of_the_kernel,
    a_long_chain_does_not_overflow_the_stack,
}

const EMPTY: &str = "@compute @workgroup_size(1) fn k() {}";

fn arguments_must_fit(language: Language) {
    let text = "@group(0) @binding(0) var<uniform> a: f32;
        @group(0) @binding(1) var<storage, read> x: array<f32>;
        @group(0) @binding(2) var<storage, read_write> y: array<f32>;
        @compute @workgroup_size(8, 2) fn k() { y[0] = a * x[0]; }";
    let right = [Scalar(F32), Buffer, Buffer];
    let compiled = compile(&source(language, text, &right)).unwrap();
    assert_eq!((compiled.block, Vec::from_iter(compiled.writes())), (Some([8, 2, 1]), vec![false, false, true]));
    for (index, wrong, message) in [
        (0, Scalar(U32), "argument 1 of `k` is a float of 32 bits, but the launch gives a scalar (u32)"),
        (0, Scalar(F64), "argument 1 of `k` is a float of 32 bits, but the launch gives a scalar (f64)"),
        (1, Scalar(F32), "argument 2 of `k` is a storage buffer, but the launch gives a scalar (f32)"),
    ] {
        let mut params = right.clone();
        params[index] = wrong;
        assert_eq!(misfit(&source(language, text, &params)), (message.to_owned(), Some(index)));
    }
    let left_out = "`k` uses `y` (@group(0) @binding(2)), which the launch does not give";
    assert_eq!(misfit(&source(language, text, &right[..2])).0, left_out);
    assert_eq!(misfit(&source(language, text, &[&right[..], &[Buffer]].concat())).1, Some(3));
    assert!(
        misfit(&source(language, &text.replace("group(0) @binding(2)", "group(1) @binding(2)"), &right))
            .0
            .contains("no @group(0) @binding(2)")
    );
    assert!(misfit(&source(language, &text.replace("fn k", "fn run"), &right)).0.ends_with("set `entry=` to `run`"));
    assert_eq!(compile(&source(language, &text.replace("fn k", "fn main"), &right)).unwrap().symbol, "main");
}

fn an_error_has_its_place_in_the_users_text(language: Language) {
    let defines = vec![("T".to_owned(), Define::Type(F16))];
    let (message, at) = rejection(&Source { defines, ..source(language, "/* é */ const a = nothing;", &[]) });
    assert!(message.contains("nothing") && at == Some((1, 19)), "{message} {at:?}");
    let invalid =
        "@group(0) @binding(0) var<storage, read> x: array<i32>;\n@compute @workgroup_size(1) fn k() {\n  x[0] = 1;\n}";
    assert_eq!(rejection(&source(language, invalid, &[Buffer])).1.map(|(line, _)| line), Some(3));
}

fn defines_become_constants_and_aliases(language: Language) {
    let text = "const_assert ON && M == -5 && X / 2 == 0.5; @compute @workgroup_size(N) fn k() { var t: T; } // end";
    let with = |elem| {
        let defines = [
            ("ON", Define::Bool(true)),
            ("M", Define::Integer(-5)),
            ("N", Define::Integer(64)),
            ("X", Define::Float(1f64.to_bits())),
            ("T", Define::Type(elem)),
        ];
        compile(&Source {
            defines: defines.map(|(name, define)| (name.to_owned(), define)).to_vec(),
            ..source(language, text, &[])
        })
    };
    assert_eq!(with(F16).unwrap().block, Some([64, 1, 1]));
    assert_eq!(with(U8), Err(CompileError::Unsupported("`T` is the type u8, which WGSL lacks".into())));
}

fn the_subgroups_directive_is_accepted(language: Language) {
    for directive in ["enable subgroups;", "enable f16, subgroups;", "enable subgroups, f16;"] {
        let text = format!("{directive} @compute @workgroup_size(1) fn k() {{ let sum = subgroupAdd(1u); }}");
        assert_eq!(compile(&source(language, &text, &[])).unwrap().code.len(), text.len());
    }
}

fn an_override_gives_the_block_its_default(language: Language) {
    let with = |declaration| source(language, &format!("{declaration} @compute @workgroup_size(n) fn k() {{}}"), &[]);
    assert_eq!(compile(&with("override n = 32u;")).unwrap().block, Some([32, 1, 1]));
    assert!(misfit(&with("override n: u32;")).0.contains("Missing value"));
    let defines = vec![("n".to_owned(), Define::Integer(4))];
    assert_eq!(compile(&Source { defines, ..with("override n = 32u;") }).unwrap().block, Some([4, 1, 1]));
}

fn an_option_is_no_rejection_of_the_kernel(language: Language) {
    assert!(invalidity(&Source { options: vec!["-O3".into()], ..source(language, EMPTY, &[]) }).contains("-O3"));
}

fn a_long_chain_does_not_overflow_the_stack(language: Language) {
    for expression in
        [format!("1{}", " + 1".repeat(20_000)), format!("{}1", "(".repeat(20_000)), format!("{}1", "~".repeat(20_000))]
    {
        let outcome = compile(&source(language, &format!("const a = {expression}; {EMPTY}"), &[]));
        assert!(matches!(outcome, Ok(_) | Err(CompileError::Rejected { .. })));
    }
}
