//! What an expression sees of its spec and its device: names, guard words and `device.` fields.

use super::file::guarded_names;
use super::launch::given_kernels;
use super::memory::{GUARD_BYTES, largest_buffer, memory_kinds};
use super::scope::{PlanResult, Scope, halt_if_interrupted};
use crate::expr::{self, Environment, Input, Layout, Stop, Tree, Value, View};
use crate::spec::{Problem, Span};
use crate::target::{Guard, Table};
use gpuspec_backends::Elem;

const DEVICE_FIELDS: [&str; 18] = [
    "name",
    "backend",
    "vendor",
    "arch",
    "family",
    "integrated",
    "count",
    "memory",
    "free_memory",
    "max_allocation",
    "compute_units",
    "wave_size",
    "max_block",
    "max_shared",
    "driver",
    "driver_name",
    "compiler",
    "runtime",
];

/// The most terms in the sums of all of one trial's constants, which take some seconds.
const MOST_CONSTANT_TERMS: u64 = 500_000_000;

impl Environment for Scope<'_> {
    fn count_terms(&self, terms: u64, span: &Span) -> PlanResult {
        self.queries.terms.update(|so_far| so_far + terms);
        if self.queries.terms.get() > MOST_CONSTANT_TERMS {
            let problem =
                Problem::at(span, "the constants up to here are over the limit of 500,000,000 terms together");
            return Err(problem.help("move it out of the loop, or write the sum in closed form").into());
        }
        halt_if_interrupted()
    }

    fn declared(&self, name: &str, span: &Span) -> Option<PlanResult<Value>> {
        let own = self.frames.iter().rev().find_map(|frame| frame.get(name));
        if let Some(Value::Buffer(Input { buffer, .. }) | Value::Part(buffer, _) | Value::Rectangle(buffer, _)) = own
            && let Err(stop) = self.refuse_freed(*buffer, span)
        {
            return Some(Err(stop));
        }
        own.cloned().map(Ok).or_else(|| {
            let (value, depends_on_device) =
                self.definitions.value(name, self.check.map_or(usize::MAX, |(_, order)| order))?;
            self.queries.device_values.set(self.queries.device_values.get() || depends_on_device);
            Some(value)
        })
    }

    fn word(&self, name: &str, span: &Span) -> PlanResult<Value> {
        if self.definitions.kernels.contains_key(name) || given_kernels().any(|known| known == name) {
            return Ok(Value::Kernel(name.to_owned()));
        }
        match self.guard(name)? {
            Guard::NoSuchWord if memory_kinds().any(|kind| kind == name) => Ok(Value::Text(name.to_owned())),
            Guard::NoSuchWord => Err(self.unknown_name(name, span)),
            _ => Ok(Value::Word(name.to_owned())),
        }
    }

    fn holds(&self, word: &str, span: &Span) -> PlanResult<bool> {
        match self.guard(word)? {
            Guard::Known(holds) => Ok(holds),
            Guard::NewTarget(holds) => {
                let words = self.table().guard_words();
                let warning = Problem::at(span, format!("`{word}` is no target that gpuspec knows")).warning();
                let warning = warning.help("`gpuspec targets` lists them; a `target` node adds a new chip");
                self.queries.warnings.borrow_mut().push(
                    match crate::spec::nearest(word, words.iter().map(String::as_str)) {
                        Some(near) => {
                            warning.help(format!("did you mean `{near}`? If it is a new chip, a `target` node adds it"))
                        }
                        None => warning,
                    },
                );
                Ok(holds)
            }
            // A chip that the tables lack must still run the rest of a suite.
            Guard::Undecided(unknown) => {
                Err(Stop::Skip(format!("`{word}` cannot be decided: {}; {}", unknown.message, unknown.help)))
            }
            Guard::NoSuchWord => Err(self.unknown_name(word, span)),
        }
    }

    fn computes_in(&self, elem: Elem) -> PlanResult<bool> {
        self.queries.ask_backend();
        Ok(self.device()?.computes.contains(&elem))
    }

    fn device_field(&self, field: &str, span: &Span) -> PlanResult<Value> {
        if !DEVICE_FIELDS.contains(&field) {
            let problem = Problem::at(span, format!("the device has no `{field}`"))
                .help(format!("it has {}", DEVICE_FIELDS.join(", ")));
            return Err(Stop::NoSuchName(problem.suggest(field, DEVICE_FIELDS)));
        }
        let device = self.device()?;
        self.queries.ask_backend();
        self.queries.ask(["wave64"]);
        self.queries.device_values.set(true);
        let text = |text: &str| Some(Value::Text(text.to_owned()));
        let number = |value: Option<u64>| value.map(|value| Tree::integer(value).into());
        let version = |title: &str| title.find(char::is_numeric).map(|start| Value::Version(title[start..].to_owned()));
        let chip = device.arch.split(':').next().unwrap_or_default();
        let value = match field {
            "name" => text(&device.name),
            "backend" => text(device.id.backend.name()),
            "vendor" => text(device.vendor.name()),
            "arch" => text(chip),
            "family" if chip.is_empty() => text(""),
            "family" => self.table().get(chip).and_then(|target| target.field("family")).ok().map(Value::from),
            "integrated" => Some(Tree::truth(device.integrated).into()),
            "count" => number(Some(device.count.into())),
            "memory" => number(device.memory),
            "free_memory" => {
                self.queries.used_free_memory.set(true);
                let most = device.memory.map(|_| largest_buffer(device, GUARD_BYTES));
                number(self.settings.free_memory.map_or(most, |free| free.min(most)))
            }
            "max_allocation" => number(Some(largest_buffer(device, GUARD_BYTES))),
            "compute_units" => number(device.compute_units.map(u64::from)),
            "wave_size" => number(device.wave_size.map(u64::from)),
            "max_block" => number(Some(device.max_block.into())),
            "max_shared" => number(Some(device.max_shared)),
            "driver" => Some(Value::Version(device.driver.clone())),
            "compiler" => version(&device.compiler),
            "runtime" => version(&device.runtime),
            _ => text(&device.driver_name),
        };
        value.ok_or_else(|| Stop::Skip(format!("`device.{field}` is not known on {}", self.device_words())))
    }

    fn table(&self) -> &Table {
        self.definitions.table()
    }

    fn layouts(&self) -> &[Layout] {
        &self.layouts
    }

    fn inputs_from_device(&self, tree: &Tree) -> Vec<Input> {
        let is_from_device = |input: &Input| input.view == View::Got || self.filled_from_device.contains(&input.buffer);
        tree.inputs().into_iter().filter(is_from_device).collect()
    }

    fn random_key(&self, call: &str) -> u64 {
        let key = expr::derive(self.key ^ self.step_key, call);
        let mut draws = self.draws.borrow_mut();
        let round = draws.entry(key).or_default();
        *round += 1;
        expr::mix(key, *round)
    }
}

impl Scope<'_> {
    fn guard(&self, word: &str) -> PlanResult<Guard> {
        let guard = self.table().guard(word, self.device()?);
        if guard != Guard::NoSuchWord {
            self.queries.ask([word]);
        }
        Ok(guard)
    }

    /// Whether the spec declares the name under some guard.
    pub fn may_declare(&self, name: &str) -> bool {
        let mut guarded = Vec::new();
        guarded_names(self.check.map_or(&[], |(check, _)| check.children()), false, &mut guarded);
        self.definitions.guarded.contains(name) || guarded.contains(&name)
    }

    /// Whether this is one word, and like none that the spec has declared.
    pub(super) fn is_strange(&self, word: &str) -> bool {
        let is_like_own =
            |own: &str| own == word || (own.chars().count() > 2 && crate::spec::nearest(word, [own]).is_some());
        crate::spec::is_name(word) && !self.own_names().any(is_like_own)
    }

    fn unknown_name(&self, name: &str, span: &Span) -> Stop {
        if let Some(reason) = self.definitions.undecided.get(name) {
            return Stop::Skip(reason.clone());
        }
        if self.may_declare(name) {
            let problem = Problem::at(
                span,
                format!("`{name}` is declared only under a guard that does not hold on {}", self.device_words()),
            );
            return Stop::NotDeclaredHere(problem.help("declare it in an `else` too, or `skip` there"));
        }
        let words = self.table().guard_words();
        let kernels = self.definitions.kernels.keys().chain(&words).map(String::as_str);
        let built_in = expr::built_in_names().map(|name| -> &str { name }).chain(given_kernels());
        let help =
            "declare it first, with `let`, `each` or `buffer`; text inside an expression stands in single quotes";
        let problem = Problem::at(span, format!("`{name}` is not known here")).help(help);
        self.definitions.undeclared(match crate::spec::nearest(name, self.own_names()) {
            Some(_) if name.chars().count() == 1 => problem,
            Some(_) => problem.suggest(name, self.own_names()),
            None => match expr::help_for_foreign_name(name) {
                Some(help) => problem.help(help),
                None => problem.suggest(name, built_in.chain(kernels)),
            },
        })
    }
}
