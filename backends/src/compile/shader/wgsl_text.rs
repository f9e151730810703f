//! Adds directives and `define`s to a user's WGSL, without changing its line numbers.

use std::fmt::Write;
use std::sync::LazyLock;

use regex::{Captures, Regex};

use crate::Elem;
use crate::source::{CompileError, Define, Source};
use crate::text::without_comments;

pub(super) struct Finished {
    pub text: String,
    /// Where the user's own text lies in it.
    pub own: std::ops::Range<usize>,
}

pub(super) fn finish(source: &Source) -> Result<Finished, CompileError> {
    if let Some(option) = source.options.first() {
        return Err(CompileError::Invalid(format!("WGSL takes no compiler options, but `{option}` is given")));
    }
    let needs_f16 = source.defines.iter().any(|(_, define)| *define == Define::Type(Elem::F16));
    let mut text = String::from(if needs_f16 { "enable f16; " } else { "" });
    let start = text.len();
    text += &without_subgroups_directive(&source.text());
    let own = start..text.len();
    // The defines go at the end. WGSL needs its directives first, but allows a name to be used before it is declared.
    static OVERRIDE: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\boverride\s+(\w+)").expect("it is valid"));
    let code = without_comments(&source.text());
    let is_override = |name: &str| OVERRIDE.captures_iter(&code).any(|declared| declared[1] == *name);
    for (name, define) in source.defines.iter().filter(|(name, _)| !is_override(name)) {
        let lacking = |what: String| Err(CompileError::Unsupported(format!("`{name}` is {what}, which WGSL lacks")));
        _ = match define {
            Define::Bool(value) => write!(text, "\nconst {name} = {value};"),
            Define::Integer(value) if *value == i64::MIN.into() => write!(text, "\nconst {name} = {} - 1;", value + 1),
            Define::Integer(value) if *value > i64::MAX.into() => write!(text, "\nconst {name} = {value}lu;"),
            Define::Integer(value) => write!(text, "\nconst {name} = {value};"),
            Define::Float(bits) if f64::from_bits(*bits).is_finite() => {
                write!(text, "\nconst {name} = {:?};", f64::from_bits(*bits))
            }
            Define::Float(bits) => return lacking(format!("the constant {}", f64::from_bits(*bits))),
            Define::Type(
                elem @ (Elem::Bool | Elem::I32 | Elem::U32 | Elem::I64 | Elem::U64 | Elem::F16 | Elem::F32 | Elem::F64),
            ) => {
                write!(text, "\nalias {name} = {elem};")
            }
            Define::Type(elem) => return lacking(format!("the type {elem}")),
            Define::Text(value) => write!(text, "\nconst {name} = {value};"),
        };
    }
    Ok(Finished { text, own })
}

/// Blanks out `enable subgroups;`. The WGSL standard requires that directive, but naga rejects it and provides the
/// subgroup built-ins anyway.
fn without_subgroups_directive(text: &str) -> std::borrow::Cow<'_, str> {
    static ENABLE: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"(?-u)\benable\s[\w\s,]*;").expect("it is valid"));
    static SUBGROUPS: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"(?-u)\bsubgroups\b\s*,?").expect("it is valid"));
    let blank = |text: &str| text.replace(|c: char| !c.is_whitespace(), " ");
    ENABLE.replace_all(text, |directive: &Captures| {
        let rest = SUBGROUPS.replace_all(&directive[0], |word: &Captures| blank(&word[0]));
        let names_another = rest["enable".len()..].contains(char::is_alphanumeric);
        if names_another || rest == directive[0] { rest.into_owned() } else { blank(&rest) }
    })
}
