//! What C, CUDA, NumPy and PyTorch call the things that the language has under other names.

use gpuspec_backends::Elem;

use super::functions::built_in_names;
use crate::spec::{Problem, Span};

/// For `float`, `uint32_t`, `bfloat16` and the like.
fn type_meant(name: &str) -> Option<Elem> {
    let name = name.trim_start_matches("__").trim_start_matches("nv_").trim_end_matches("_t").to_lowercase();
    let sized = [("bfloat", "bf"), ("float", "f"), ("fp", "f"), ("uint", "u"), ("int", "i")];
    let own = match name.as_str() {
        "float" => "f32".to_owned(),
        "double" => "f64".to_owned(),
        "half" => "f16".to_owned(),
        "int" => "i32".to_owned(),
        "uint" | "unsigned" => "u32".to_owned(),
        "short" => "i16".to_owned(),
        "long" => "i64".to_owned(),
        _ => sized.into_iter().find_map(|(long, short)| Some(format!("{short}{}", name.strip_prefix(long)?)))?,
    };
    Elem::from_name(&own)
}

pub(crate) fn no_such_type(span: &Span, name: &str) -> Problem {
    let problem = Problem::at(span, format!("`{name}` is no type that gpuspec has"));
    match type_meant(name) {
        Some(elem) => problem.help(format!("write `{elem}`")),
        None => problem.help(format!("the types are {}", Elem::ALL.map(Elem::name).join(", "))),
    }
}

/// The help for a name that is unknown because it is another language's.
pub(crate) fn help_for(name: &str) -> Option<String> {
    let plain = name.trim_start_matches("__");
    let is_meant = |known: &&str| {
        known.len() > 2 && *known != name && [Some(plain), plain.strip_suffix('f')].contains(&Some(known))
    };
    let own = type_meant(name).map(Elem::name).or_else(|| built_in_names().find(is_meant))?;
    Some(format!("gpuspec calls it `{own}`; to give a kernel the word itself, write it as text: \"'{name}'\""))
}
