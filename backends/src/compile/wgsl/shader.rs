//! Parsing and validating a shader.

use std::error::Error;

use naga::valid::{Capabilities, ModuleInfo, ValidationError, ValidationFlags, Validator};
use naga::{Module, ShaderStage, Span, WithSpan};

use super::bindings::{self, Binding};
use super::text::{Finished, finish};
use crate::source::{CompileError, Compiled, Source};

pub(crate) fn compile(source: &Source) -> Result<Compiled, CompileError> {
    let finished = finish(source)?;
    let (block, writes) = on_a_large_stack(&finished.text, || {
        let (module, info) = parse(&finished)?;
        let entry = find_entry(&module, &source.entry)?;
        let writes = bindings::check(source, &bindings::bindings(&module, info.get_entry_point(entry)))?;
        Ok((block(&module, &info, entry)?, writes))
    })?;
    Ok(Compiled {
        code: finished.text.into_bytes(),
        symbol: source.entry.clone(),
        block: Some(block),
        writes,
        has_static_shared: false,
    })
}

/// The bindings of a shader that has compiled. It is `Unsupported` if it needs more than a device's capabilities.
pub(crate) fn reflect(text: &str, entry: &str, capabilities: Capabilities) -> Result<Vec<Binding>, CompileError> {
    on_a_large_stack(text, || {
        let module = naga::front::wgsl::parse_str(text).map_err(|error| CompileError::Broken(error.to_string()))?;
        let info = validate(&module, capabilities).map_err(|error| {
            CompileError::Unsupported(format!("the device lacks what the kernel needs: {}", causes(&error)))
        })?;
        Ok(bindings::bindings(&module, info.get_entry_point(find_entry(&module, entry)?)))
    })
}

/// Runs `work` on a thread whose stack grows with the number of operators in `text`, because naga recurses once for
/// each operator of a chain such as `a + b + …`.
fn on_a_large_stack<T: Send>(
    text: &str,
    work: impl FnOnce() -> Result<T, CompileError> + Send,
) -> Result<T, CompileError> {
    let operators = text.bytes().filter(|byte| b"+-*/%&|^~!<>.[(".contains(byte)).count();
    let stack = std::thread::Builder::new().stack_size((8 << 20) + operators * (8 << 10));
    std::thread::scope(|scope| {
        let thread = stack.spawn_scoped(scope, work);
        let thread =
            thread.map_err(|error| CompileError::Broken(format!("the kernel is too large to compile: {error}")))?;
        thread.join().unwrap_or_else(|_| Err(CompileError::Broken("naga, the WGSL compiler, panicked".to_owned())))
    })
}

fn parse(finished: &Finished) -> Result<(Module, ModuleInfo), CompileError> {
    let text = &finished.text;
    let refusal = |message: String, span: Option<Span>, log| {
        let start = span.and_then(|span| span.to_range()).map(|range| range.start);
        match start {
            Some(start) if start > finished.own.end => {
                CompileError::Rejected { message: format!("in a `define`: {message}"), at: None, log }
            }
            _ => CompileError::Rejected { message, at: start.and_then(|start| place(finished, start)), log },
        }
    };
    let module = naga::front::wgsl::parse_str(text).map_err(|error| {
        let span = error.labels().map(|(span, _)| span).next();
        refusal(error.message().to_owned(), span, error.emit_to_string_with_path(text, "kernel"))
    })?;
    let info = validate(&module, Capabilities::all()).map_err(|error| {
        // The spans run from outermost to innermost, so the last is closest to the fault.
        let span = error.spans().map(|(span, _)| *span).last();
        refusal(causes(&error), span, error.emit_to_string_with_path(text, "kernel"))
    })?;
    Ok((module, info))
}

fn validate(module: &Module, capabilities: Capabilities) -> Result<ModuleInfo, Box<WithSpan<ValidationError>>> {
    Validator::new(ValidationFlags::all(), capabilities).validate(module).map_err(Box::new)
}

fn causes(error: &WithSpan<ValidationError>) -> String {
    let chain = std::iter::successors(Some(error.as_inner() as &dyn Error), |&error| error.source());
    chain.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}

/// Converts a byte offset in the finished text to a line and column in the user's source.
fn place(finished: &Finished, offset: usize) -> Option<(usize, usize)> {
    let before = finished.text.get(finished.own.start..offset)?;
    Some((before.matches('\n').count() + 1, before.rsplit('\n').next()?.chars().count() + 1))
}

fn find_entry(module: &Module, name: &str) -> Result<usize, CompileError> {
    let kernels = || module.entry_points.iter().enumerate().filter(|(_, entry)| entry.stage == ShaderStage::Compute);
    kernels().find(|(_, entry)| entry.name == name).map(|(index, _)| index).ok_or_else(|| {
        let others: Vec<_> = kernels().map(|(_, entry)| format!("`{}`", entry.name)).collect();
        let advice =
            if others.is_empty() { String::new() } else { format!(": set `entry=` to {}", others.join(" or ")) };
        CompileError::Signature {
            message: format!("the source has no @compute function `{name}`{advice}"),
            argument: None,
        }
    })
}

fn block(module: &Module, info: &ModuleInfo, index: usize) -> Result<[u32; 3], CompileError> {
    let entry = &module.entry_points[index];
    if module.overrides.is_empty() {
        return Ok(entry.workgroup_size);
    }
    let chosen = Some((entry.stage, entry.name.as_str()));
    let (settled, _) = naga::back::pipeline_constants::process_overrides(module, info, chosen, &Default::default())
        .map_err(|error| {
            CompileError::Invalid(format!("{error}: a launch sets no `override`, so give it a default or use `define`"))
        })?;
    Ok(settled.entry_points[find_entry(&settled, &entry.name)?].workgroup_size)
}
