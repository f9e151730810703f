//! The text that a compiler gets: the user's source, with gpuspec's own code round it.

use std::sync::LazyLock;

use regex::bytes::Regex;

use super::defines::defines;
use super::signature;
use crate::source::{CompileError, Form, Language, Source};

// What the parts of a program are called in a log, and by `__FILE__`.
pub(super) const USER: &str = "kernel";
pub(super) const DEFINES: &str = "gpuspec-defines";
pub(super) const SIGNATURE: &str = "gpuspec-signature";
/// An offline compiler cannot be asked for the entry's symbol, so this variable points to the entry.
pub(super) const ENTRY_POINTER: &str = "gpuspec_entry";

/// NVRTC has `assert` built in and hiprtc does not, and one source must serve both.
const HIP_ASSERT: &str = "#if !defined(assert) && defined(NDEBUG)
#define assert(condition) ((void)0)
#elif !defined(assert)
#define assert(condition) ((condition) ? (void)0 : __assert_fail(#condition, __FILE__, __LINE__, __PRETTY_FUNCTION__))
#endif
";

/// `is_vendors` says whether a header that is included as `<name>` is the toolkit's or the system's.
pub(super) fn program(source: &Source, is_vendors: impl Fn(&str) -> bool) -> Result<Vec<u8>, CompileError> {
    let is_name = |name: &str| !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || c == '_');
    if let Some((name, _)) = source.defines.iter().find(|(name, _)| !is_name(name)) {
        return Err(CompileError::Invalid(format!("`{name}` cannot be the name of a macro")));
    }
    let defines = defines(source)?;
    let text = source.bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&source.bytes);
    let (head, body) = text.split_at(leading_includes(text, is_vendors));
    let (templates, questions) = (signature::TEMPLATES, signature::questions(source));
    let (declarations, macros, body_line) =
        (defines.declarations, defines.macros, head.split(|byte| *byte == b'\n').count());
    let (before, after) = match (source.language, &source.form) {
        (Language::Hip, Form::Offline | Form::Library) => ("#include <hip/hip_runtime.h>\n", ""),
        (Language::Hip, _) => ("", HIP_ASSERT),
        _ => ("", ""),
    };
    if source.form == Form::Library {
        return Ok([format!("{before}#line 1 \"{USER}\"\n").as_bytes(), text, b"\n"].concat());
    }
    let instances = match source.form {
        Form::Offline => format!(
            "template __global__ void {}();\n\
             extern \"C\" {{ __device__ const void* {ENTRY_POINTER} = (const void*)&{}; }}\n",
            signature::REPORT,
            source.entry
        ),
        _ => String::new(),
    };
    // If the user's source ends in mid-declaration, the empty `extern "C++" {}` triggers the error while the `#line`
    // still names the user's file. Otherwise the error would point into the wrapper.
    let opening = format!("#line 1 \"{SIGNATURE}\"\n{before}{templates}{after}#line 1 \"{USER}\"\n");
    let middle = format!("\n#line 1 \"{DEFINES}\"\n{declarations}{macros}#line {body_line} \"{USER}\"\n");
    let closing =
        format!("\n\nextern \"C++\" {{}}\n#line 1 \"{SIGNATURE}\"\n{questions}#line 1 \"{SIGNATURE}\"\n{instances}");
    Ok([opening.as_bytes(), head, middle.as_bytes(), body, closing.as_bytes()].concat())
}

/// The length in bytes of the opening lines that only include the vendor's headers. The macros of `define` go after
/// these lines, because those headers also use names such as `T` and `N`.
pub(super) fn leading_includes(text: &[u8], is_vendors: impl Fn(&str) -> bool) -> usize {
    static LINE: LazyLock<Regex> = LazyLock::new(|| {
        let (block, line) = (r"/\*(?:[^*]|\*+[^*/])*\*+/", r"//(?:.*[^\\\s])?");
        Regex::new(&format!(r"(?-u)\A[ \t]*(?:#include *<(?<header>[^>\n]+)>|{block})?[ \t]*(?:{line})?[ \t\r]*\n"))
            .expect("it is valid")
    });
    let mut end = 0;
    while let Some(line) = LINE.captures(&text[end..])
        && line.name("header").is_none_or(|header| is_vendors(&String::from_utf8_lossy(header.as_bytes())))
    {
        end += line[0].len();
    }
    end
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn defines_go_after_the_opening_comments_and_the_vendors_headers() {
        let head = "/* A licence\n * of two lines. */\n\n#include <vendor.h> // why\r\n//\n";
        for rest in ["#include <own.h>\n", "int x;\n", "// goes on \\\nhere\n", "/* a */ int x; /* b */\n", "/* open\n"]
        {
            assert_eq!(
                leading_includes(format!("{head}{rest}").as_bytes(), |name| name == "vendor.h"),
                head.len(),
                "{rest}"
            );
        }
    }
}
