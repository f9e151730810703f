//! From a compiler's log to what is wrong, where in the user's source, and what to do.

use std::sync::LazyLock;

use regex::Regex;

use super::build::{Build, Compiler};
use super::log::{self, LoggedError};
use super::program::{DEFINES, SIGNATURE, USER};
use super::signature::FIELDS;
use crate::compile::signature::refusal;
use crate::source::{CompileError, Source};

pub(super) fn no_entry(source: &Source) -> CompileError {
    let help =
        "set `entry=`, with a template's arguments if it has any, or rename a kernel whose name the toolkit has too";
    refusal(format!("`{}` does not name one `__global__` function of the source", source.entry), &[], Some(help))
}

fn says(text: &str, phrases: &[&str]) -> bool {
    phrases.iter().any(|phrase| text.contains(phrase))
}

pub(super) fn explain(build: &Build<'_>, log: &str) -> CompileError {
    let Build { source, compiler, options, toolkit, .. } = build;
    let unknown_target = ["unsupported HIP gpu architecture", "invalid target ID", "Unsupported gpu architecture"];
    if says(log, &unknown_target) && !options.names_target {
        return CompileError::Unsupported(format!("{} cannot compile for {}", compiler.title(), source.target));
    }
    let rejected = |message, at, help| CompileError::Rejected { message, at, log: log.to_owned(), help };
    let is_ours = |file: &str| file == SIGNATURE || file == FIELDS || file.contains("__nv_name_map");
    let Some(first) = log::errors(log).find(|error| !is_ours(error.file)) else {
        return match log::errors(log).next() {
            Some(error) if error.file == FIELDS => {
                let help = "name only fields that each value of the struct has, as the source spells them";
                refusal(format!("a struct has a field that cannot be set: {}", error.message), &[], Some(help))
            }
            // HIP's own header is the first line of the wrapper.
            Some(error) if error.message.contains("'hip/") => {
                CompileError::Missing(format!("{}: install HIP's headers, or set ROCM_PATH", error.message))
            }
            Some(_) => no_entry(source),
            None => rejected(log::headline(log).to_owned(), None, None),
        };
    };
    // An unknown type in a kernel's parameters first makes NVRTC take the kernel for a variable.
    let is_cause = |error: &LoggedError<'_>| error.file == first.file && error.message.ends_with("is undefined");
    let cause = log::errors(log).find(is_cause).filter(|_| first.message.contains("does not apply here"));
    let error = cause.unwrap_or(first);
    let absent = says(error.message, &["open source file", "file not found", "No such file"]);
    if let Compiler::RunTime(rtc) = compiler
        && absent
        && toolkit.is_empty()
        && says(error.message, &["\"cuda", "\"mma.h", "\"cooperative_groups", "'hip/"])
    {
        let advice = rtc.pick("the CUDA toolkit's headers, or set CUDA_PATH", "HIP's headers, or set ROCM_PATH");
        return CompileError::Missing(format!("{}: install {advice}", error.message));
    }
    let help = help(build, &error, absent, log).map(str::to_owned);
    match error.file {
        USER => rejected(error.message.to_owned(), Some(error.place_in(&source.text())), help),
        DEFINES if absent || says(error.message, &["unknown type name '__hip_", "identifier \"__nv_"]) => {
            CompileError::Unsupported(format!("this toolkit lacks a defined type: {}", error.message))
        }
        DEFINES => rejected(format!("in a `define`: {}", error.message), None, help),
        file => rejected(format!("{file}:{}: {}", error.line, error.message), None, help),
    }
}

fn help(build: &Build<'_>, error: &LoggedError<'_>, is_header_absent: bool, log: &str) -> Option<&'static str> {
    static SIZED: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#"["']u?int(8|16|32|64|ptr)_t["']"#).expect("it is valid"));
    static HOST_CODE: LazyLock<Regex> = LazyLock::new(|| {
        let calls = r#"(identifier|type name) ["'](cuda|hip)[A-Z]|__hipPushCallConfiguration"#;
        Regex::new(&format!("considered a? ?host|host (function|variable)s? (is|are) not allowed|/c\\+\\+/|{calls}"))
            .expect("it is valid")
    });
    let is_run_time = matches!(build.compiler, Compiler::RunTime(_));
    Some(match (is_header_absent, is_run_time) {
        _ if SIZED.is_match(error.message) && says(error.message, &["undefined", "unknown", "undeclared"]) => {
            "add `#include <stdint.h>`"
        }
        (true, true) => {
            "for a file with host code or host headers, add `compiler=offline`; for a header of your own, `options=\"-I FOLDER\"`"
        }
        (true, false) => "name the header's folder, as `options=\"-I FOLDER\"`",
        (false, true) if HOST_CODE.is_match(log) => {
            "a run-time compiler takes only device code: for a file with host code, add `compiler=offline`"
        }
        _ => return None,
    })
}
