//! Checks a kernel's signature within its one compilation, with templates that fail where an argument does not fit.

use std::fmt::Write;
use std::sync::LazyLock;

use regex::Regex;

use crate::Elem;
use crate::compile::signature::{wrong_argument, wrong_count};
use crate::source::{CompileError, Param, Source};

pub(super) const TEMPLATES: &str = include_str!("signature.hpp");
/// The kernel whose symbol [`writes`] reads.
pub(super) const WRITES: &str = "gpuspec_report<gpuspec_taken::gpuspec_writes>";

const POINTER: usize = 1;
const BOOL: usize = 2;
const INTEGER: usize = 3;
const FLOAT: usize = 4;
/// A class, as the floats below 32 bits are.
const OTHER: usize = 5;
/// No argument fits one.
const REFERENCE: usize = 6;
/// A parameter is described as its kind times this, plus its size.
const KIND: usize = 100_000;

/// A verdict's number is 77, four digits for the place (0 for the count, else the argument from 1), and six for what is there.
fn verdict(text: &mut String, place: usize, found: &str, wanted: usize) {
    _ = writeln!(text, "template struct gpuspec_verdict<77{place:04}000000LL + {found}, {found} == {wanted}>;");
}

/// What follows the user's source.
pub(super) fn assertions(source: &Source) -> String {
    let mut text = format!("typedef decltype(gpuspec_parameters(&{})) gpuspec_taken;\n", source.entry);
    verdict(&mut text, 0, "gpuspec_taken::gpuspec_count", source.params.len());
    for (index, param) in source.params.iter().enumerate() {
        let wanted = match *param {
            Param::Buffer => POINTER * KIND + 8,
            Param::Scalar(Elem::Bool) => BOOL * KIND + 1,
            Param::Scalar(elem) if elem.is_integer() => INTEGER * KIND + elem.size(),
            Param::Scalar(elem @ (Elem::F32 | Elem::F64)) => FLOAT * KIND + elem.size(),
            Param::Scalar(elem) => OTHER * KIND + elem.size(),
            Param::Struct(bytes) => OTHER * KIND + bytes,
        };
        verdict(&mut text, index + 1, &format!("gpuspec_parameter<{index}, gpuspec_taken>::gpuspec_is"), wanted);
    }
    text
}

/// For each parameter, whether it is anything but a pointer to `const`. A mangled `true` is `Lb1E`.
pub(super) fn writes(symbol: &str) -> Vec<bool> {
    symbol.split("Lb").skip(1).map(|rest| rest.starts_with('1')).collect()
}

/// The first misfit that a log tells of.
pub(super) fn misfit(source: &Source, log: &str) -> Option<CompileError> {
    // The compiler's own account of the template, not the line of ours that it quotes.
    static VERDICT: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?:gpuspec_found=|'gpuspec_verdict<)77(\d{4})(\d{6})(?:LL)?,").expect("it is valid")
    });
    let numbers = VERDICT.captures_iter(log).filter_map(|found| Some((found[1].parse().ok()?, found[2].parse().ok()?)));
    let (place, found): (usize, usize) = numbers.min()?;
    let Some(index) = place.checked_sub(1) else { return Some(wrong_count(source, found)) };
    let size = found % KIND;
    let taken = match found / KIND {
        POINTER => "a pointer".to_owned(),
        REFERENCE => "a reference".to_owned(),
        BOOL => "a bool".to_owned(),
        INTEGER => format!("an integer of {} bits", 8 * size),
        FLOAT => format!("a float of {} bits", 8 * size),
        _ => format!("a {size}-byte class"),
    };
    (index < source.params.len()).then(|| wrong_argument(source, index, &taken))
}
