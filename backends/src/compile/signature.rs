//! The words for arguments that do not fit a kernel, in any language.

use crate::source::{CompileError, Param, Source};

pub(super) fn wrong_count(source: &Source, taken: usize) -> CompileError {
    let (entry, given) = (&source.entry, source.params.len());
    let plural = if taken == 1 { "" } else { "s" };
    CompileError::Signature {
        message: format!("`{entry}` takes {taken} argument{plural}, but the launch gives {given}"),
        argument: (given > taken).then_some(taken),
    }
}

/// `taken` is what the kernel has in that place, as `a pointer`.
pub(super) fn wrong_argument(source: &Source, index: usize, taken: &str) -> CompileError {
    let given = match source.params[index] {
        Param::Buffer => "a buffer".to_owned(),
        Param::Scalar(elem) => format!("a scalar ({elem})"),
        Param::Struct(bytes) => format!("a struct of {bytes} bytes"),
    };
    CompileError::Signature {
        message: format!("argument {} of `{}` is {taken}, but the launch gives {given}", index + 1, source.entry),
        argument: Some(index),
    }
}
