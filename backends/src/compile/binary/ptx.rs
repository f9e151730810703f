//! The declarations in PTX.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::image::{Image, Kernel, Variable};
use crate::compile::signature::{Kind, Type};
use crate::text::without_comments;

/// The type, the name and the dimensions of a parameter or a variable.
const DECLARATION: &str = r"\.(?<class>[busf])(?<bits>\d+)\s(?<qualifiers>(?:\s*\.[\w:]+(?:\s+\d+)?)*)\s*(?<name>[\w$%]+)\s*(?<dimensions>(?:\[\s*\d+\s*\])*)";

fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("it is valid")
}

/// `None` unless it is PTX, with every kernel whole.
pub(super) fn read(code: &[u8]) -> Option<Image> {
    static TARGET: LazyLock<Regex> = LazyLock::new(|| regex(r"\.target\s+(sm_\w+)"));
    static ENTRY: LazyLock<Regex> =
        LazyLock::new(|| regex(r"\.entry\s+([\w$%]+)\s*(?:\(([^)]*)\))?((?:[^{;]|\x22;)*)\{"));
    static BLOCK: LazyLock<Regex> = LazyLock::new(|| regex(r"\.reqntid\s+(\d+)(?:\s*,\s*(\d+))?(?:\s*,\s*(\d+))?"));
    let text = without_comments(&String::from_utf8_lossy(code));
    let kernel = |found: Captures<'_>| {
        let declared = found.get(2).map_or("", |list| list.as_str()).split(',').filter(|it| !it.trim().is_empty());
        let axis = |axes: &Captures<'_>, index| axes.get(index).and_then(|it| it.as_str().parse().ok()).unwrap_or(1);
        Some(Kernel {
            symbol: found[1].to_owned(),
            parameters: declared.map(parameter).collect::<Option<_>>()?,
            block: BLOCK.captures(&found[3]).map(|axes| [1, 2, 3].map(|index| axis(&axes, index))),
        })
    };
    let kernels: Vec<Kernel> = ENTRY.captures_iter(&text).map(kernel).collect::<Option<_>>()?;
    let is_whole = !kernels.is_empty() && text.matches('{').count() == text.matches('}').count();
    Some(Image { target: TARGET.captures(&text).filter(|_| is_whole)?[1].to_owned(), kernels })
}

fn parameter(text: &str) -> Option<Type> {
    static PARAMETER: LazyLock<Regex> = LazyLock::new(|| regex(DECLARATION));
    let found = PARAMETER.captures(text)?;
    let kind = match &found["class"] {
        _ if found["qualifiers"].contains(".ptr") => Kind::Pointer { is_const: false },
        _ if !found["dimensions"].is_empty() => Kind::Value,
        "f" => Kind::Float,
        "b" => Kind::Unknown,
        _ => Kind::Word,
    };
    Some(Type { bytes: bytes(&found)?, kind })
}

fn bytes(declaration: &Captures<'_>) -> Option<u64> {
    let mut lengths = declaration["dimensions"].split(['[', ']']).map(str::trim).filter(|it| !it.is_empty());
    lengths
        .try_fold(declaration["bits"].parse::<u64>().ok()? / 8, |bytes, length| bytes.checked_mul(length.parse().ok()?))
}

pub(super) fn variables(code: &[u8]) -> Vec<Variable> {
    static VARIABLE: LazyLock<Regex> = LazyLock::new(|| {
        regex(&format!(
            r"(?m)^\s*(?:\.visible\s+|\.weak\s+)?\.(?<space>const|global)\s+(?:\.align\s+\d+\s+)?{DECLARATION}"
        ))
    });
    let variable = |found: Captures<'_>| {
        Some(Variable {
            symbol: found["name"].to_owned(),
            bytes: bytes(&found)?,
            is_constant: &found["space"] == "const",
        })
    };
    VARIABLE.captures_iter(&without_comments(&String::from_utf8_lossy(code))).filter_map(variable).collect()
}
