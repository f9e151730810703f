//! Parsing and validating WGSL.

use std::error::Error;

use naga::valid::{Capabilities, ModuleInfo, ValidationError, ValidationFlags, Validator};
use naga::{Module, ScalarKind, ShaderStage, Span, WithSpan};

use super::bindings;
use super::wgsl_text::{Finished, finish};
use super::wgsl_variables::variables;
use crate::compile::signature::refusal;
use crate::source::{CompileError, Compiled, Define, Source};

pub(in crate::compile) fn compile(source: &Source) -> Result<Compiled, CompileError> {
    let finished = finish(source)?;
    on_a_large_stack(&finished.text, || {
        let (module, info) = parse(&finished)?;
        let entry = find_entry(&module, &source.entry)?;
        let overrides = overrides(&module, source)?;
        Ok(Compiled {
            code: finished.text.clone().into_bytes(),
            symbol: module.entry_points[entry].name.clone(),
            parameters: bindings::bind(source, &variables(&module, info.get_entry_point(entry)))?,
            block: Some(block(&module, &info, entry, &overrides)?),
            overrides,
            has_static_shared: false,
        })
    })
}

/// For a shader that has compiled. It is `Unsupported` if it needs more than a device's capabilities.
pub(crate) fn check_capabilities(text: &str, capabilities: Capabilities) -> Result<(), CompileError> {
    on_a_large_stack(text, || {
        let module = naga::front::wgsl::parse_str(text).map_err(|error| CompileError::Broken(error.to_string()))?;
        validate(&module, capabilities).map(drop).map_err(|error| {
            CompileError::Unsupported(format!("the device lacks what the kernel needs: {}", causes(&error)))
        })
    })
}

/// What naga makes of a shader with its default options. wgpu adds bounds checks that depend on the adapter.
pub(in crate::compile) fn to_spirv(text: &str, entry: &str, overrides: &[(String, u64)]) -> Option<Vec<u8>> {
    let translate = || {
        let module = naga::front::wgsl::parse_str(text).ok()?;
        let info = validate(&module, Capabilities::all()).ok()?;
        let values = overrides.iter().map(|(key, bits)| (key.clone(), f64::from_bits(*bits))).collect();
        let chosen = &module.entry_points[find_entry(&module, entry).ok()?];
        let chosen = Some((chosen.stage, chosen.name.as_str()));
        let (module, info) = naga::back::pipeline_constants::process_overrides(&module, &info, chosen, &values).ok()?;
        let words = naga::back::spv::write_vec(&module, &info, &Default::default(), None).ok()?;
        Some(bytemuck::cast_slice(&words).to_vec())
    };
    on_a_large_stack(text, || Ok(translate())).ok()?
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
    let rejection = |message: String, span: Option<Span>, log| {
        let start = span.and_then(|span| span.to_range()).map(|range| range.start);
        match start {
            Some(start) if start > finished.own.end => {
                CompileError::Rejected { message: format!("in a `define`: {message}"), at: None, log, help: None }
            }
            _ => {
                CompileError::Rejected { message, at: start.and_then(|start| place(finished, start)), log, help: None }
            }
        }
    };
    let module = naga::front::wgsl::parse_str(text).map_err(|error| {
        let span = error.labels().map(|(span, _)| span).next();
        rejection(error.message().to_owned(), span, error.emit_to_string_with_path(text, "kernel"))
    })?;
    let info = validate(&module, Capabilities::all()).map_err(|error| {
        // The spans run from outermost to innermost, so the last is closest to the fault.
        let span = error.spans().map(|(span, _)| *span).last();
        rejection(causes(&error), span, error.emit_to_string_with_path(text, "kernel"))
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
    let kernels = module.entry_points.iter().enumerate().filter(|(_, entry)| entry.stage == ShaderStage::Compute);
    let (indices, names): (Vec<usize>, Vec<&str>) = kernels.map(|(index, entry)| (index, &entry.name[..])).unzip();
    Ok(indices[bindings::find_entry(&names, name)?])
}

/// The `define`s that set an `override`, as a pipeline takes them.
fn overrides(module: &Module, source: &Source) -> Result<Vec<(String, u64)>, CompileError> {
    let set = |(name, define): &(String, Define)| {
        let (_, declared) = module.overrides.iter().find(|(_, it)| it.name.as_ref() == Some(name))?;
        // naga would drop a fraction, or take any number for a truth, without a word.
        let value = match (module.types[declared.ty].inner.scalar_kind()?, define) {
            (ScalarKind::Bool, Define::Bool(truth)) => Some(f64::from(*truth)),
            (ScalarKind::Bool, Define::Integer(value)) => matches!(value, 0 | 1).then_some(*value as f64),
            (_, Define::Integer(value)) => Some(*value as f64),
            (ScalarKind::Float, Define::Float(bits)) => Some(f64::from_bits(*bits)),
            _ => None,
        };
        let key = declared.id.map_or(name.clone(), |id| id.to_string());
        Some(value.map(|value| (key, value.to_bits())).ok_or_else(|| {
            refusal(
                format!("the override `{name}` cannot hold this value"),
                &[],
                Some("give it a value of its own type"),
            )
        }))
    };
    source.defines.iter().filter_map(set).collect()
}

fn block(
    module: &Module,
    info: &ModuleInfo,
    index: usize,
    overrides: &[(String, u64)],
) -> Result<[u32; 3], CompileError> {
    let entry = &module.entry_points[index];
    if module.overrides.is_empty() {
        return Ok(entry.workgroup_size);
    }
    let chosen = Some((entry.stage, entry.name.as_str()));
    let values = overrides.iter().map(|(key, bits)| (key.clone(), f64::from_bits(*bits))).collect();
    let (settled, _) =
        naga::back::pipeline_constants::process_overrides(module, info, chosen, &values).map_err(|error| {
            refusal(error.to_string(), &[], Some("set each `override` to a value of its type, as `{ define NAME=1; }`"))
        })?;
    Ok(settled.entry_points[find_entry(&settled, &entry.name)?].workgroup_size)
}
