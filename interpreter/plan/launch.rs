//! `launch`, and the source kernels of a spec.

use std::sync::Arc;

use gpuspec_backends::Geometry;
use gpuspec_backends::source::{CompileError, Compiled, Define, Language, Param, Source};

use super::builtin::{COMMON_PROPERTIES, SIGNATURES};
use super::check::CheckPlanner;
use super::choice::Choice;
use super::model::{Action, Argument};
use super::prepared::Kernel;
use super::scope::PlanResult;
use crate::expr::{Context, Number, NumberClass, Stop, Value, misfit};
use crate::spec::library;
use crate::spec::{Entry, Literal, Location, Node, Problem, Span};

impl Kernel {
    /// A compiler's refusal, pointing into the source or at the argument.
    pub fn problem(&self, error: &CompileError, launch: &Span) -> Problem {
        let name = &self.name;
        match error {
            CompileError::Rejected { message, at, .. } => {
                let span = at.and_then(|at| self.span_at(at)).unwrap_or_else(|| launch.clone());
                Problem::at(&span, format!("the kernel `{name}` does not compile: {message}"))
            }
            CompileError::Signature { message, argument } => {
                let span = argument.and_then(|index| self.arguments.get(index)).unwrap_or(launch);
                Problem::at(span, format!("this launch does not fit the kernel `{name}`: {message}"))
                    .help("arguments are in the kernel's order: buffers by name, and scalars with the kernel's own type, as `(u32)n`")
            }
            CompileError::Broken(message) => {
                Problem::at(launch, format!("the compiler failed on the kernel `{name}`: {message}"))
            }
            CompileError::Missing(message) | CompileError::Unsupported(message) | CompileError::Invalid(message) => {
                Problem::at(launch, message)
            }
        }
    }

    /// From a line and column of the source to the end of that line in its file. A block of text has lost its indentation on the way.
    pub fn span_at(&self, (line, column): (usize, usize)) -> Option<Span> {
        let Entry { span, .. } = &self.origin;
        let wanted = self.origin.text().lines().nth(line.checked_sub(1)?)?;
        let is_block = span.text().trim_start_matches('#').starts_with("\"\"\"");
        let mut lines = span.text().split_inclusive('\n');
        let before: usize = lines.by_ref().take(line - 1 + usize::from(is_block)).map(str::len).sum();
        let start = span.range.start + before + lines.next()?.rfind(wanted)?;
        let offset = wanted.char_indices().nth(column.saturating_sub(1)).map_or(0, |(offset, _)| offset);
        Some(Span { file: span.file.clone(), range: start + offset..start + wanted.len() })
    }
}

impl CheckPlanner<'_> {
    pub fn launch(&mut self, node: &Node) -> PlanResult {
        let (entry, kernels) = (&node.args[0], &self.scope.definitions.kernels);
        let is_kernel = |name: &str| kernels.contains_key(name) || super::builtin::names().any(|known| known == name);
        let name = match self.scope.resolver(entry, Context::Single).value() {
            Ok(Value::Kernel(name) | Value::Text(name)) if is_kernel(&name) => name,
            Ok(Value::Function(function)) if is_kernel(function.name()) => function.name().to_owned(),
            _ if is_kernel(entry.text()) => entry.text().to_owned(),
            Err(stop @ (Stop::NotDeclaredHere(_) | Stop::Skip(_))) => return Err(stop),
            _ => {
                let known =
                    kernels.keys().map(String::as_str).chain(super::builtin::names().map(|name| -> &str { name }));
                let problem = Problem::at(&entry.span, format!("there is no kernel `{}`", entry.text()))
                    .help("define it with `kernel`; `gpuspec kernels` lists the built-in ones");
                return Err(problem.suggest(entry.text(), known).into());
            }
        };
        match kernels.get(&name) {
            Some(definition) => self.source_launch(node, definition),
            None => self.builtin(
                node,
                SIGNATURES.iter().find(|signature| signature.name == name).expect("it is one or the other"),
            ),
        }
    }

    fn source_launch(&mut self, node: &Node, definition: &Node) -> PlanResult {
        let name = definition.args[0].text();
        let is_known = |property: &str| COMMON_PROPERTIES.contains(&property) || property == "shared";
        if let Some(property) = node.props.iter().find(|property| !is_known(&property.name)) {
            let problem =
                Problem::at(&property.name_span, format!("`{}` is a setting of a built-in kernel", property.name));
            return Err(problem.help("pass a value as a scalar, as `(u32)2`, or with `define`").into());
        }
        let arguments = node.args[1..].iter().map(|entry| self.argument(entry)).collect::<PlanResult<Vec<_>>>()?;
        for part in arguments.iter().filter_map(Argument::part) {
            self.buffers[part.buffer].is_launched = true;
        }
        let mut geometry = self.geometry(node)?;
        let shared =
            node.prop("shared").map_or(Ok(0), |entry| self.scope.count(entry, "`shared`", 0..=u32::MAX.into()))?;
        let stream = self.scope.stream(node.prop("stream"))?;
        if geometry.grid.is_none() {
            return Err(Problem::at(&node.span, format!("this launch of `{name}` has no grid"))
                .help("add `grid=`, which counts blocks")
                .into());
        }
        self.scope.queries.ask_backend();
        let Some(kernel) = self.kernel(node, definition, &arguments)? else {
            self.skip_because(format!("the kernel `{name}` has no source for {}", self.device.id.backend));
            return Ok(());
        };
        if self.kernels[kernel].source.language == Language::Wgsl {
            self.fit_wgsl(node, definition, kernel, &arguments, &mut geometry)?;
        } else if geometry.block.is_none() {
            return Err(Problem::at(&node.span, format!("this launch of `{name}` has no block"))
                .help("add `block=`, which counts threads")
                .into());
        } else if shared > self.device.max_shared && node.prop("fails").is_none() {
            self.skip_because(format!(
                "it needs {shared} bytes of shared memory, and the device has {}",
                self.device.max_shared
            ));
        }
        let shared = if self.device.supports.dynamic_shared { shared } else { 0 };
        let writes = arguments.iter().filter_map(Argument::part).cloned().collect();
        self.push(node, Action::Launch { kernel, arguments, writes, geometry, shared, stream })
    }

    fn argument(&self, entry: &Entry) -> PlanResult<Argument> {
        let Some((annotation, span)) = &entry.annotation else {
            return match self.scope.resolver(entry, Context::Single).value()? {
                Value::Number(_) => Err(Problem::at(&entry.span, "a scalar needs its type")
                    .help(format!("write the kernel's own type before it, as `(u32){}`", entry.span.text()))
                    .into()),
                _ => self.scope.part(entry).map(Argument::Buffer),
            };
        };
        let elem = self.scope.elem(&Entry {
            value: Literal::Text(annotation.clone()),
            span: span.clone(),
            annotation: None,
        })?;
        self.scalar(entry, elem).map(Argument::Scalar)
    }

    /// The kernel's place among the check's, where it has source for this backend.
    fn kernel(&mut self, launch: &Node, definition: &Node, arguments: &[Argument]) -> PlanResult<Option<usize>> {
        let Some(language) = self.device.supports.language else { return Ok(None) };
        let preference: &[&str] = match language {
            Language::Cuda => &["cuda", "cpp"],
            Language::Hip => &["hip", "cpp"],
            Language::Wgsl => &["wgsl"],
        };
        let sources = Choice::flatten(definition.children(), &self.scope)?;
        let Some(node) = preference.iter().find_map(|name| sources.iter().rfind(|source| source.name == *name)) else {
            return Ok(None);
        };
        let origin = match node.prop("file") {
            Some(path) => library::source(&self.scope.path(path)?, &path.span)?,
            None => node.args[0].clone(),
        };
        let name = definition.args[0].text().to_owned();
        let mut source = Source {
            language,
            text: origin.text().to_owned(),
            directory: match &origin.span.file.location {
                Location::Disk(path) => std::path::absolute(path).ok().map(|path| path.with_file_name("")),
                Location::Embedded(_) => None,
            },
            entry: node.prop("entry").map_or(&name[..], Entry::text).to_owned(),
            options: node.prop("options").map_or(Ok(Vec::new()), words)?,
            defines: Vec::new(),
            params: (arguments.iter())
                .map(|argument| match argument {
                    Argument::Buffer(_) => Param::Buffer,
                    Argument::Scalar(scalar) => Param::Scalar(scalar.elem),
                })
                .collect(),
            target: self.device.arch.clone(),
        };
        for child in Choice::flatten(launch.children(), &self.scope)? {
            // WGSL has no options, and one `launch` serves every backend.
            for entry in child.args.iter().filter(|_| language != Language::Wgsl) {
                source.options.extend(words(entry)?);
            }
            for property in &child.props {
                source.defines.retain(|(name, _)| *name != property.name);
                source.defines.push((property.name.clone(), self.define(&property.value)?));
            }
        }
        let source = Arc::new(source);
        let index = *self.kernel_indices.entry(source.clone()).or_insert(self.kernels.len());
        if index == self.kernels.len() {
            self.kernels.push(Kernel {
                name,
                source,
                origin,
                arguments: launch.args[1..].iter().map(|entry| entry.span.clone()).collect(),
            });
        }
        Ok(Some(index))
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

    /// WGSL needs no vendor's compiler, so its signature is checked before anything runs.
    fn fit_wgsl(
        &mut self,
        node: &Node,
        definition: &Node,
        kernel: usize,
        arguments: &[Argument],
        geometry: &mut Geometry,
    ) -> PlanResult {
        if let Some(entry) =
            node.prop("shared").filter(|_| definition.children().iter().all(|source| source.name == "wgsl"))
        {
            return Err(Problem::at(&entry.span, "WGSL has no dynamic shared memory")
                .help("size a `var<workgroup>` array with `define`")
                .into());
        }
        let compiled: Arc<Compiled> = match library::wgsl(&self.kernels[kernel].source) {
            Ok(compiled) => compiled,
            Err(error @ CompileError::Signature { .. }) => {
                return Err(self.kernels[kernel].problem(&error, &node.span).into());
            }
            // The check fails, or is skipped, when it runs, as it does for the other languages.
            Err(_) => return Ok(()),
        };
        match (node.prop("block"), compiled.block) {
            (Some(entry), Some(fixed)) if geometry.block != Some(fixed) => {
                let problem = Problem::at(
                    &entry.span,
                    format!("this block differs from the kernel's `@workgroup_size`, which is {fixed:?}"),
                );
                return Err(problem.help("make them agree: `define` can pass the size in").into());
            }
            (_, Some(fixed)) => self.need_block(node, fixed),
            _ => {}
        }
        geometry.block = compiled.block;
        let parts: Vec<_> = (arguments.iter().zip(&compiled.writes))
            .filter_map(|(argument, writes)| Some((argument.part()?, writes)))
            .collect();
        for (part, writes) in &parts {
            if **writes && node.prop("fails").is_none() {
                self.inherit_unknown(part, true);
            }
            let (layout, alignment) = (self.scope.layouts[part.buffer].clone(), self.device.argument_alignment);
            if !(part.range.start * layout.elem.size() as u64).is_multiple_of(alignment.max(1)) {
                self.skip_because(format!(
                    "on wgpu a kernel's buffer must start at a multiple of {alignment} bytes, and `{}` does not",
                    part.describe(&self.scope.layouts)
                ));
            }
            if parts.iter().any(|(other, other_writes)| other.buffer == part.buffer && other_writes != writes) {
                self.skip_because(format!("wgpu cannot bind `{}` as both `read` and `read_write`", layout.name));
            }
        }
        Ok(())
    }
}

/// Options are split as a shell would split them.
fn words(entry: &Entry) -> PlanResult<Vec<String>> {
    Ok(shlex::split(entry.text()).ok_or_else(|| {
        Problem::at(&entry.span, "a quote in these options is not closed")
            .help("options are split as a shell splits them")
    })?)
}
