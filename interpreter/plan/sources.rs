//! Chooses a kernel's source for the device, and says what its compiler is to be told.

use std::path::PathBuf;
use std::sync::Arc;

use gpuspec_backends::source::{CompileError, Define, Form, Language, Param, Source};

use super::check::CheckPlanner;
use super::choice::Choice;
use super::kernel::Kernel;
use super::scope::PlanResult;
use crate::expr::{Number, NumberClass, Passed, Passing, Value, misfit};
use crate::spec::library::KernelText;
use crate::spec::{Entry, Location, Node, Problem, Property, Span, continues_name, library};

/// For each node of a launch's block, the kinds of source that take it.
const TAKERS: [(&str, &[&str]); 4] = [
    ("define", &["cpp", "cuda", "hip", "wgsl", "spirv"]),
    ("options", &["cpp", "cuda", "hip"]),
    ("bind", &["wgsl", "spirv"]),
    ("symbol", &["cpp", "cuda", "hip", "ptx", "cubin", "hsaco"]),
];

fn takers(node: &Node) -> &'static [&'static str] {
    TAKERS.iter().find(|(name, _)| *name == node.name).map_or(&[], |(_, kinds)| kinds)
}

/// Whether the kernel has a source of one of these kinds, under any guard.
fn has_source(definition: &Node, kinds: &[&str]) -> bool {
    definition.children().iter().any(|node| kinds.contains(&node.name.as_str()) || has_source(node, kinds))
}

impl CheckPlanner<'_> {
    /// The inner error is why no source suits the device.
    pub fn kernel(
        &self,
        launch: &Node,
        definition: &Node,
        positional: &[Passed],
    ) -> PlanResult<Result<Kernel, String>> {
        let name = definition.args[0].text();
        let block = Choice::flatten(launch.children(), &self.scope)?;
        // One `launch` serves every backend, so each source ignores what only the others take.
        let is_idle = |node: &&&Node| !has_source(definition, takers(node));
        if let Some(idle) =
            block.iter().filter(is_idle).find(|node| node.name != "options" || !has_source(definition, &["wgsl"]))
        {
            let problem = Problem::at(&idle.span, format!("no source of the kernel `{name}` takes `{}`", idle.name));
            return Err(problem.help(format!("it is for {}", takers(idle).join(", "))).into());
        }
        let mut lack = format!("the kernel `{name}` has no source for {}", self.device.id.backend);
        let Some(language) = self.device.supports.language else { return Ok(Err(lack)) };
        let preference: &[&str] = match language {
            Language::Cuda => &["cubin", "ptx", "cuda", "cpp"],
            Language::Hip => &["hsaco", "hip", "cpp"],
            Language::Wgsl => &["spirv", "wgsl"],
        };
        let sources = Choice::flatten(definition.children(), &self.scope)?;
        for node in preference.iter().flat_map(|kind| sources.iter().rev().filter(move |node| node.name == *kind)) {
            let taken: Vec<&Node> =
                block.iter().copied().filter(|it| takers(it).contains(&node.name.as_str())).collect();
            let kernel = self.kernel_from(name, (node, language), &taken, positional)?;
            match matches!(kernel.source.form, Form::Prebuilt(_)).then(|| library::compiled(&kernel.source)) {
                Some(Err(CompileError::Unsupported(why))) => {
                    lack = format!("the kernel `{name}` cannot run here: {why}")
                }
                _ => {
                    let defines = taken.iter().filter(|it| it.name == "define").flat_map(|it| &it.props);
                    let is_alone = definition.children().len() == 1;
                    self.scope
                        .queries
                        .warnings
                        .borrow_mut()
                        .extend(defines.filter_map(|it| idle_define(it, &kernel, is_alone)));
                    return Ok(Ok(kernel));
                }
            }
        }
        Ok(Err(lack))
    }

    fn kernel_from(
        &self,
        name: &str,
        (node, language): (&Node, Language),
        block: &[&Node],
        positional: &[Passed],
    ) -> PlanResult<Kernel> {
        let is_offline = node.prop("compiler").is_some_and(|entry| entry.text() == "offline");
        let form = if is_offline { Form::Offline } else { Form::RunTime };
        let (KernelText { entry: origin, bytes }, form) = match (node.prop("file"), node.name.as_str()) {
            (None, _) => (KernelText::of(&node.args[0]), form),
            (Some(path), "cpp" | "cuda" | "hip" | "wgsl") => {
                (library::source(&self.scope.path(path)?, &path.span)?, form)
            }
            (Some(path), _) => {
                (KernelText::of(path), Form::Prebuilt(library::binary(&self.scope.path(path)?, &path.span)?))
            }
        };
        let entry = node.prop("entry").map_or(name, Entry::text);
        let mut source = Source {
            form,
            bytes,
            directory: directory_of(&origin),
            options: node.prop("options").map_or(Ok(Vec::new()), words)?,
            defines: self.defines(block)?,
            ..Source::new(language, "", entry, Vec::new(), &self.device.arch)
        };
        let mut named = Vec::new();
        for child in block.iter().filter(|child| child.name != "define") {
            for entry in &child.args {
                source.options.extend(words(entry)?);
            }
            for property in &child.props {
                let (name, entry) = (property.name.clone(), &property.value);
                if source.named.iter().any(|(earlier, _)| *earlier == name) {
                    let problem = Problem::at(&property.name_span, format!("`{name}` is given twice"));
                    return Err(problem.help("keep one of them").into());
                }
                let (what, param) = match child.name.as_str() {
                    "bind" => self.passed(entry).map(|passed| (passed.what.clone(), passed.param()))?,
                    _ => self.scope.part(entry).map(|part| {
                        let param = Param::Contents(part.size(&self.scope.layouts));
                        (Passing::Buffer(part.buffer, part.range), param)
                    })?,
                };
                source.named.push((name, param));
                named.push(Passed {
                    what,
                    span: Span { range: property.name_span.range.start..entry.span.range.end, ..entry.span.clone() },
                });
            }
        }
        // A launch that also serves C++ gives its arguments both ways.
        let is_bound = |passed: &Passed| language == Language::Wgsl && named.iter().any(|other| other.is_same(passed));
        let positional = if positional.iter().all(is_bound) { &[] } else { positional };
        source.params = positional.iter().map(Passed::param).collect();
        Ok(Kernel { name: name.to_owned(), source: Arc::new(source), origin, arguments: [positional, &named].concat() })
    }

    /// What the `define`s among these nodes set. A later value replaces an earlier one.
    pub fn defines(&self, block: &[&Node]) -> PlanResult<Vec<(String, Define)>> {
        let mut defines: Vec<(String, Define)> = Vec::new();
        for property in block.iter().filter(|node| node.name == "define").flat_map(|node| &node.props) {
            defines.retain(|(earlier, _)| *earlier != property.name);
            defines.push((property.name.clone(), self.define(&property.value)?));
        }
        Ok(defines)
    }

    fn define(&self, entry: &Entry) -> PlanResult<Define> {
        Ok(match self.scope.constant(entry)? {
            Value::Type(elem) => Define::Type(elem),
            Value::Word(_) => Define::Bool(self.scope.truth(entry)?),
            Value::Number(numeric) => match self.scope.number_of(&numeric.tree, entry)? {
                Number::Integer(value) if numeric.tree.class == NumberClass::Bool => Define::Bool(value != 0),
                Number::Integer(value) => Define::Integer(value),
                Number::Float(value) => Define::Float(value.to_bits()),
            },
            value => Define::Text(
                value.as_text().ok_or_else(|| misfit(&entry.span, "a number, a type or text", &value))?.to_owned(),
            ),
        })
    }
}

/// A `define` with no effect would leave a sweep over its values testing only one. `is_alone` says that the kernel has
/// no other source that it could be meant for.
fn idle_define(define: &Property, kernel: &Kernel, is_alone: bool) -> Option<Problem> {
    let (name, text) = (define.name.as_str(), &kernel.source.text());
    let words = || text.split(|c| !continues_name(c)).filter(|word| !word.is_empty());
    let after =
        |keyword: &'static str| words().zip(words().skip(1)).filter(move |pair| pair.0 == keyword).map(|pair| pair.1);
    let follows = |keyword| after(keyword).any(|word| word == name);
    let warning = |message: String| Problem::at(&define.name_span, message).warning();
    if kernel.source.language == Language::Wgsl {
        (is_alone && after("override").next().is_some() && !words().any(|word| word == name)).then(|| {
            warning(format!("the shader never uses `{name}`")).help("remove it").suggest(name, after("override"))
        })
    } else {
        let is_own = text.contains(&format!("#define {name} "));
        (is_own && !["ifndef", "ifdef", "defined", "undef"].into_iter().any(follows)).then(|| {
            warning(format!("the source's own `#define {name}` replaces this"))
                .help(format!("put `#ifndef {name}` round that line"))
        })
    }
}

/// Where a source's `#include "…"` starts from.
pub(super) fn directory_of(source: &Entry) -> Option<PathBuf> {
    match &source.span.file.location {
        Location::Disk(path) => std::path::absolute(path).ok().map(|path| path.with_file_name("")),
        Location::Embedded(_) => None,
    }
}

/// Options are split as a shell would split them.
pub(super) fn words(entry: &Entry) -> PlanResult<Vec<String>> {
    Ok(shlex::split(entry.text()).ok_or_else(|| {
        Problem::at(&entry.span, "a quote in these options is not closed")
            .help("options are split as a shell splits them")
    })?)
}
