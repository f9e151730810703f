//! Asks the compiler for a kernel's parameters, and for the fields that a launch sets, within its one compilation.

use std::fmt::Write;

use crate::compile::signature::{Kind, Member, Members, Type, fit_function, wrong_count};
use crate::source::{CompileError, Param, Parameter, Source};

pub(super) const TEMPLATES: &str = include_str!("signature.hpp");
/// The kernel whose symbol [`fit`] reads.
pub(super) const REPORT: &str = "gpuspec_report<gpuspec_answers>";
/// What a log calls the lines that look for fields.
pub(super) const FIELDS: &str = "gpuspec-fields";

/// What follows the user's source. Neither this nor what hiprtc adds after it may trip the user's `-Werror`.
pub(super) fn questions(source: &Source) -> String {
    let (mut probes, mut values) = (String::new(), Vec::new());
    for (index, param) in source.params.iter().enumerate() {
        ask(&format!("gpuspec_parameter<{index}, gpuspec_taken>"), &[param], &mut probes, &mut values);
    }
    let numbers: String = values.iter().map(|value| format!(", GPUSPEC_NUMBERS({value})")).collect();
    format!(
        "typedef decltype(gpuspec_parameters(&{})) gpuspec_taken;\n\
         #line 1 \"{FIELDS}\"\n\
         #ifdef __clang__\n#pragma clang diagnostic ignored \"-Weverything\"\n#endif\n\
         {probes}typedef gpuspec_numbers<gpuspec_taken::gpuspec_count{numbers}> gpuspec_answers;\n",
        source.entry
    )
}

/// Asks about one value, which is given each of `params`, and then about its fields.
fn ask(value: &str, params: &[&Param], probes: &mut String, values: &mut Vec<String>) {
    let own = format!("gpuspec_value_{}", values.len());
    _ = writeln!(probes, "typedef {value} {own};");
    values.push(own.clone());
    for (field, params) in fields(params) {
        let probe = format!("gpuspec_field_{}", values.len());
        _ = writeln!(probes, "GPUSPEC_FIELD({probe}, {field})");
        ask(&format!("{probe}<{own}::gpuspec_element>"), &params, probes, values);
    }
}

/// Each field that any of these structs sets, with all that they set it to.
fn fields<'a>(params: &[&'a Param]) -> std::collections::BTreeMap<&'a str, Vec<&'a Param>> {
    let mut all = std::collections::BTreeMap::<_, Vec<_>>::new();
    for param in params {
        if let Param::Struct(fields) = param {
            fields.iter().for_each(|(name, values)| all.entry(&name[..]).or_default().extend(values));
        }
    }
    all
}

/// Fits the launch to the answers. A mangled 16 is `Lx16E`.
pub(super) fn fit(source: &Source, report: &str) -> Result<Vec<Parameter>, CompileError> {
    let unread = || CompileError::Broken(format!("the compiler's account of the kernel cannot be read: {report}"));
    let mut numbers = report.split("Lx").skip(1).map_while(|rest| rest.split_once('E')?.0.parse().ok());
    let count = numbers.next().ok_or_else(unread)? as usize;
    if count != source.params.len() {
        return Err(wrong_count(source, count));
    }
    let types = source.params.iter().map(|param| Some(answer(&[param], &mut numbers)??.1));
    fit_function(source, &types.collect::<Option<Vec<_>>>().ok_or_else(unread)?)
}

/// Reads what [`ask`] asked: a value's offset and type, unless it is absent. `None` if the numbers run out.
fn answer(params: &[&Param], numbers: &mut impl Iterator<Item = u64>) -> Option<Option<(u64, Type)>> {
    let (offset, count, kind, bytes) = (numbers.next()?, numbers.next()?, numbers.next()?, numbers.next()?);
    let mut members = Vec::new();
    for (name, params) in fields(params) {
        members.extend(answer(&params, numbers)?.map(|(offset, ty)| Member { name: name.to_owned(), offset, ty }));
    }
    let kind = match kind {
        0 => return Some(None),
        1 | 7 => Kind::Pointer { is_const: kind == 7 },
        2 => Kind::Bool,
        3 => Kind::Integer,
        4 => Kind::Float,
        5 => Kind::Class(members, Members::Asked),
        _ => Kind::Reference,
    };
    let element = Type { bytes, kind };
    Some(Some((offset, if count == 1 { element } else { Type::array(element, Some(count), bytes) })))
}
