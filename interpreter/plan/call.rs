//! `call`, and the `library` that it names.

use std::path::PathBuf;
use std::sync::Arc;

use gpuspec_backends::source::{Form, Language, Source};
use gpuspec_backends::{Elem, Returns};

use super::check::CheckPlanner;
use super::choice::Choice;
use super::kernel::Kernel;
use super::model::{Action, Argument, FunctionCall, Library};
use super::scope::PlanResult;
use super::sources::{directory_of, words};
use crate::expr::{Environment, Passed, Value, misfit};
use crate::spec::library::KernelText;
use crate::spec::{Entry, Location, Node, Problem, is_name, library};

const SUCCESS: [&str; 3] = ["0", "CUDA_SUCCESS", "hipSuccess"];
const VOID: &str = "void";

/// Whether a `call` may be a test even with no `expect`, whatever the names in it stand for.
pub(super) fn may_expect_a_result(node: &Node) -> bool {
    node.prop("returns").is_some_and(|entry| entry.text() != VOID && !SUCCESS.contains(&entry.text()))
}

impl CheckPlanner<'_> {
    pub fn call(&mut self, node: &Node) -> PlanResult {
        self.need("C functions to call", |it| it.vendor_api);
        let function = self.c_name(&node.args[0], "a function's name")?;
        let passed = node.args[1..].iter().map(|entry| self.passed(entry)).collect::<PlanResult<Vec<_>>>()?;
        let arguments = self.lend(&passed)?;
        let given = |argument: &Argument| if let Argument::Stream(stream) = argument { Some(*stream) } else { None };
        let recorded_on = |argument: &Argument| match argument {
            Argument::Event(event) => self.events[event.0].stream,
            _ => None,
        };
        let stream = self.scope.stream(node.prop("stream"))?;
        let stream = stream.or(arguments.iter().find_map(given)).or(arguments.iter().find_map(recorded_on));
        let returns = node.prop("returns").map(|entry| self.returns(entry)).transpose()?;
        let library = match node.prop("from") {
            Some(entry) => self.library(entry)?,
            None => self.driver_having(&function, &node.args[0])?,
        };
        let params = passed.iter().map(Passed::param).collect();
        self.push(node, Action::Call(Box::new(FunctionCall { library, function, params, arguments, returns, stream })))
    }

    /// A word that the spec has not declared stands for itself.
    fn word_or_value(&self, entry: &Entry) -> PlanResult<Value> {
        let word = entry.text();
        if is_name(word) && self.scope.declared(word, &entry.span).is_none() {
            return match self.scope.word(word, &entry.span) {
                Err(stop) if self.scope.may_declare(word) => Err(stop),
                _ => Ok(Value::Text(word.to_owned())),
            };
        }
        self.scope.constant(entry)
    }

    fn c_name(&self, entry: &Entry, what: &str) -> PlanResult<String> {
        let value = self.word_or_value(entry)?;
        let help = "write it as C does, or name a `let` that holds it as text";
        Ok(value
            .as_text()
            .filter(|name| is_name(name))
            .ok_or_else(|| misfit(&entry.span, what, &value).help(help))?
            .to_owned())
    }

    fn returns(&self, entry: &Entry) -> PlanResult<Returns> {
        if let Value::Number(_) = self.word_or_value(entry)? {
            return Ok(Returns::Number(self.scalar(entry, Elem::I32)?.bits as i32));
        }
        Ok(match self.c_name(entry, "a number, an error's name or `void`")? {
            name if name == VOID => Returns::Void,
            name if SUCCESS.contains(&name.as_str()) => Returns::Number(0),
            name => Returns::Error(name),
        })
    }

    fn driver_having(&mut self, function: &str, entry: &Entry) -> PlanResult<Library> {
        let is_of = |prefix| function.strip_prefix(prefix).is_some_and(|rest| rest.starts_with(char::is_uppercase));
        let Some((language, owner)) = [("cu", Language::Cuda, "CUDA"), ("hip", Language::Hip, "HIP")]
            .into_iter()
            .find_map(|(prefix, language, owner)| is_of(prefix).then_some((language, owner)))
        else {
            let problem =
                Problem::at(&entry.span, format!("`{function}` is no function of CUDA's driver or HIP's runtime"));
            return Err(problem
                .help("theirs start with `cu` and `hip`; for another, add `from=` with a `library`")
                .into());
        };
        self.need(&format!("`{function}`, which is {owner}'s"), |it| it.language == Some(language));
        Ok(Library::Driver)
    }

    fn library(&mut self, entry: &Entry) -> PlanResult<Library> {
        let (declared, definitions) =
            (self.scope.declared(entry.text(), &entry.span).and_then(Result::ok), self.scope.definitions);
        let name = declared.as_ref().and_then(Value::as_text).unwrap_or(entry.text());
        let missing = format!("there is no `library {name}` here");
        let definition = definitions.named(&definitions.libraries, (name, &entry.span), missing)?;
        let (language, own) = match self.device.supports.language {
            Some(Language::Cuda) => (Language::Cuda, "cuda"),
            Some(Language::Hip) => (Language::Hip, "hip"),
            // The check is skipped already.
            Some(Language::Wgsl) | None => return Ok(Library::Driver),
        };
        let choices = Choice::flatten(definition.children(), &self.scope)?;
        let Some(node) = [own, "cpp"].iter().find_map(|kind| choices.iter().rfind(|node| node.name == *kind)) else {
            self.skip_because(format!("the library `{name}` has nothing for {}", self.device.id.backend));
            return Ok(Library::Driver);
        };
        let KernelText { entry: origin, bytes } = match (node.prop("file"), node.prop("source")) {
            (Some(file), _) => return self.shared_library(file).map(Library::File),
            (_, Some(path)) => library::source(&self.scope.path(path)?, &path.span)?,
            _ => KernelText::of(&node.args[0]),
        };
        let source = Source {
            form: Form::Library,
            bytes,
            directory: directory_of(&origin),
            options: node.prop("options").map_or(Ok(Vec::new()), words)?,
            ..Source::new(language, "", "", Vec::new(), &self.device.arch)
        };
        let kernel = Kernel { name: name.to_owned(), source: Arc::new(source), origin, arguments: Vec::new() };
        Ok(Library::Built(self.add_kernel(kernel)))
    }

    /// The file beside the spec, or else a bare name for the worker to search for.
    fn shared_library(&self, entry: &Entry) -> PlanResult<PathBuf> {
        let name = self.scope.filled_in(entry)?;
        Ok(match self.scope.path(entry)? {
            Location::Disk(path) if path.is_file() || name.contains('/') => std::path::absolute(&path).unwrap_or(path),
            _ => name.into(),
        })
    }
}
