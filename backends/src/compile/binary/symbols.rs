//! Finds kernels and variables by the names that they have in their source.

use super::elf::{self, Elf};
use super::ptx;
use crate::compile::signature::refusal;
use crate::source::{CompileError, Param, Parameter, Place, Slot, Source};

/// More symbols than this would bury a message.
const MOST_LISTED: usize = 12;

/// The one item whose symbol is `name`, or is `name` as C++ mangles it. The error lists those that could be meant.
pub(super) fn find<'a, T>(items: &'a [T], symbol: fn(&T) -> &str, name: &str) -> Result<&'a T, String> {
    let exact = items.iter().find(|item| symbol(item) == name);
    let mangled: Vec<&T> = items.iter().filter(|item| source_name(symbol(item)).is_some_and(|it| it == name)).collect();
    let listed = match (exact, &mangled[..]) {
        (Some(item), _) | (None, &[item]) => return Ok(item),
        (None, []) => items.iter().collect(),
        _ => mangled,
    };
    let mut names: Vec<String> = listed.iter().take(MOST_LISTED).map(|item| format!("`{}`", symbol(item))).collect();
    names.extend((listed.len() > MOST_LISTED).then(|| format!("and {} more", listed.len() - MOST_LISTED)));
    Err(if names.is_empty() { "none".to_owned() } else { names.join(", ") })
}

/// `a::b` for `_ZN1a1bE…`, without a template's arguments, or the namespaces that a compiler makes up.
fn source_name(symbol: &str) -> Option<String> {
    let rest = symbol.strip_prefix("_Z")?;
    let (mut rest, is_nested) = rest.strip_prefix('N').map_or((rest, false), |rest| (rest, true));
    let mut parts = Vec::new();
    loop {
        rest = rest.strip_prefix('L').unwrap_or(rest);
        let (digits, after) = rest.split_at(rest.find(|c: char| !c.is_ascii_digit())?);
        let Some(length) = digits.parse().ok().filter(|_| is_nested || parts.is_empty()) else { break };
        let (part, after) = after.split_at_checked(length)?;
        parts.push(part);
        rest = if after.is_empty() { "E" } else { after };
    }
    parts.retain(|part| !part.starts_with("_INTERNAL_") && !part.starts_with("_GLOBAL__N"));
    Some(parts.join("::"))
}

/// A parameter for each buffer that goes into a variable of `code`.
pub(in crate::compile) fn fit_variables(source: &Source, code: &[u8]) -> Result<Vec<Parameter>, CompileError> {
    if source.named.is_empty() {
        return Ok(Vec::new());
    }
    let variables = Elf::parse(code).map_or_else(|_| ptx::variables(code), |file| elf::variables(&file));
    let fit = |((name, param), index): (&(String, Param), usize)| {
        let variable = find(&variables, |variable| &variable.symbol, name).map_err(|others| {
            let message = format!("`{name}` does not name one `__constant__` or `__device__` variable");
            refusal(
                message,
                &[index],
                Some(&format!("the compiled code has {others}; a compiler may drop one that is `static`")),
            )
        })?;
        match *param {
            Param::Contents(bytes) if bytes <= variable.bytes => {
                let slots = vec![Slot { offset: 0, bytes, is_written: !variable.is_constant }];
                Ok(Parameter { place: Place::Variable(variable.symbol.clone()), bytes, slots })
            }
            _ => {
                let message = format!("the variable `{name}` has {} bytes, and this buffer has more", variable.bytes);
                Err(refusal(message, &[index], Some("give a smaller buffer, or a part such as \"x[..n]\"")))
            }
        }
    };
    source.named.iter().zip(source.params.len()..).map(fit).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_finds_its_own_symbol_and_no_other() {
        let symbols =
            ["plain", "_Z5saxpy6Params", "_ZL2st", "_ZN2ns1kEPf", "_ZN12_INTERNAL_c22ns3hidE", "_Z1fIiEv", "_Z1fIsEv"];
        let found = |name| find(&symbols, |symbol| symbol, name).copied();
        for (name, index) in [("plain", 0), ("saxpy", 1), ("st", 2), ("ns::k", 3), ("ns::hid", 4), ("_Z1fIsEv", 6)] {
            assert_eq!(found(name), Ok(symbols[index]));
        }
        assert_eq!(found("f"), Err("`_Z1fIiEv`, `_Z1fIsEv`".to_owned()));
        for name in ["Params", "ns", "k", "sax"] {
            assert!(found(name).is_err(), "{name}");
        }
    }
}
