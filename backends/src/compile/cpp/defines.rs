//! A launch's `define`s as C++.

use std::fmt::Write;

use crate::Elem::{self, *};
use crate::source::{CompileError, Define, Language, Source};

#[derive(Default)]
pub(super) struct Defines {
    /// The headers and names that the types need.
    pub declarations: String,
    pub macros: String,
}

pub(super) fn defines(source: &Source) -> Result<Defines, CompileError> {
    let mut defines = Defines::default();
    for (name, define) in &source.defines {
        let value = match define {
            Define::Bool(value) => value.to_string(),
            Define::Integer(value) => integer(*value)
                .ok_or_else(|| CompileError::Invalid(format!("`{name}` is {value}, which no C++ integer holds")))?,
            Define::Float(bits) => float(f64::from_bits(*bits)),
            Define::Type(elem) => type_name(*elem, source.language, &mut defines.declarations)?,
            Define::Text(text) => text.lines().collect::<Vec<_>>().join(" \\\n"),
        };
        _ = writeln!(defines.macros, "#define {name} {value}\n");
    }
    Ok(defines)
}

fn integer(value: i128) -> Option<String> {
    match (i64::try_from(value), u64::try_from(value)) {
        (Ok(i64::MIN), _) => Some(format!("({}LL - 1)", i64::MIN + 1)),
        (Ok(..0), _) => Some(format!("({value})")),
        (Ok(_), _) => Some(value.to_string()),
        (_, Ok(_)) => Some(format!("{value}ULL")),
        _ => None,
    }
}

fn float(value: f64) -> String {
    match value {
        _ if value.is_nan() => "(0.0 / 0.0)".to_owned(),
        _ if value.is_infinite() => format!("({:?} / 0.0)", value.signum()),
        _ if value.is_sign_negative() => format!("({value:?})"),
        _ => format!("{value:?}"),
    }
}

fn type_name(elem: Elem, language: Language, declarations: &mut String) -> Result<String, CompileError> {
    let cuda = language == Language::Cuda;
    let mut from_header = |header: &str, name: &str| {
        _ = writeln!(declarations, "#include <{}_{header}.h>", if cuda { "cuda" } else { "hip/hip" });
        let name =
            if elem == F16 { name.to_owned() } else { format!("{}_{name}", if cuda { "__nv" } else { "__hip" }) };
        // If the header lacks the type, this typedef fails first, so the error is not blamed on the user's source.
        _ = writeln!(declarations, "typedef {name} gpuspec_{elem};");
        Ok(name)
    };
    let name = match elem {
        Bool => "bool",
        I8 => "signed char",
        I16 => "short",
        I32 => "int",
        I64 => "long long",
        U8 => "unsigned char",
        U16 => "unsigned short",
        U32 => "unsigned",
        U64 => "unsigned long long",
        F32 => "float",
        F64 => "double",
        F16 => return from_header("fp16", "__half"),
        Bf16 => return from_header("bf16", "bfloat16"),
        E4m3Fnuz | E5m2Fnuz if cuda => return Err(CompileError::Unsupported(format!("CUDA has no {elem} type"))),
        E4m3Fnuz => return from_header("fp8", "fp8_e4m3_fnuz"),
        E5m2Fnuz => return from_header("fp8", "fp8_e5m2_fnuz"),
        E4m3 | E5m2 | E8m0 => return from_header("fp8", &format!("fp8_{elem}")),
        E2m3 | E3m2 => return from_header("fp6", &format!("fp6_{elem}")),
        E2m1 => return from_header("fp4", "fp4_e2m1"),
    };
    if !name.contains(' ') {
        return Ok(name.to_owned());
    }
    // `T(x)` is a cast only where the type's name is one word.
    _ = writeln!(declarations, "typedef {name} gpuspec_{elem};");
    Ok(format!("gpuspec_{elem}"))
}
