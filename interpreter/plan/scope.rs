//! The names in force at one point of a spec, and entries read as what their step needs.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeSet, HashMap, HashSet};

use gpuspec_backends::{Backend, DeviceInfo, Elem};

use super::file::Definitions;
use super::model::{Part, StreamId};
use super::planner::Settings;
use crate::expr::{
    BufferId, Context, Conversion, Environment, Input, Layout, Number, NumberClass, Numeric, Resolver, Stop, Term,
    Tree, Value, View, misfit, no_such_type,
};
use crate::process::{Interrupted, is_interrupted};
use crate::spec::{Entry, Location, Node, Problem, Span};

pub(super) type PlanResult<T = ()> = Result<T, Stop>;

/// The host follows a rectangle row by row.
const MOST_ROWS: u64 = 1 << 20;

/// Planning one trial can take seconds.
pub(super) fn halt_if_interrupted() -> PlanResult {
    if is_interrupted() { Err(Stop::Skip(Interrupted.to_string())) } else { Ok(()) }
}

/// What planning has noticed on its way.
#[derive(Default)]
pub(super) struct DeviceQueries {
    pub words: RefCell<BTreeSet<String>>,
    pub warnings: RefCell<Vec<Problem>>,
    pub device_values: Cell<bool>,
    pub used_free_memory: Cell<bool>,
    /// In the sums of all constants so far.
    pub terms: Cell<u64>,
    /// The paths that have a `{name}`, each as it was filled in, with the file that holds it.
    pub paths: RefCell<HashSet<(Location, String)>>,
}

impl DeviceQueries {
    /// Notes that the plan may differ on a device for which one of these words does.
    pub fn ask<const N: usize>(&self, words: [&str; N]) {
        self.words.borrow_mut().extend(words.map(str::to_owned));
    }

    /// Notes that the plan may differ from one backend to another.
    pub fn ask_backend(&self) {
        self.ask(Backend::ALL.map(Backend::name));
    }
}

pub(super) struct Scope<'a> {
    pub definitions: &'a Definitions,
    /// Absent while trials are only being listed.
    device: Option<&'a DeviceInfo>,
    pub settings: &'a Settings,
    pub queries: &'a DeviceQueries,
    /// The check, and how many of the file's lets stand before it.
    pub check: Option<(&'a Node, usize)>,
    /// The check's names, then those of each `do` that is under way.
    pub frames: Vec<HashMap<String, Value>>,
    pub layouts: Vec<Layout>,
    /// The buffers that have been freed, each with its `free`.
    pub freed: HashMap<BufferId, Span>,
    /// The buffers that were given values which the host had read from the device.
    pub filled_from_device: BTreeSet<BufferId>,
    pub key: u64,
    /// Keeps one step's random numbers apart from another's, whatever guards stand between them.
    pub step_key: u64,
    pub draws: RefCell<HashMap<u64, u64>>,
}

impl<'a> Scope<'a> {
    pub fn new(
        definitions: &'a Definitions,
        device: Option<&'a DeviceInfo>,
        settings: &'a Settings,
        queries: &'a DeviceQueries,
    ) -> Scope<'a> {
        Scope {
            definitions,
            device,
            settings,
            queries,
            check: None,
            frames: vec![HashMap::new()],
            layouts: Vec::new(),
            freed: HashMap::new(),
            filled_from_device: BTreeSet::new(),
            key: settings.seed,
            step_key: 0,
            draws: RefCell::default(),
        }
    }

    pub fn device(&self) -> PlanResult<&'a DeviceInfo> {
        self.device.ok_or_else(|| Stop::Skip("there is no device".to_owned()))
    }

    /// The device in words that are the same on every machine of its kind.
    pub fn device_words(&self) -> String {
        let words = self.device.into_iter().flat_map(|device| [device.id.backend.name(), &device.api, &device.arch]);
        words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ")
    }

    pub fn resolver<'b>(&'b self, entry: &'b Entry, context: Context<'b>) -> Resolver<'b> {
        Resolver::new(self, entry, context)
    }

    /// The entry of a `let`, unless `--set` replaces it.
    pub fn overridden<'b>(&'b self, name: &str, entry: &'b Entry) -> &'b Entry {
        self.settings.overrides.get(name).unwrap_or(entry)
    }

    /// A value that a name can stand for: a number is worked out now, and keeps the type that it was converted to.
    pub fn constant(&self, entry: &Entry) -> PlanResult<Value> {
        let mut resolver = self.resolver(entry, Context::Single);
        let Numeric { tree, drops_fraction } = match resolver.value()? {
            Value::Number(numeric) => numeric,
            other => return Ok(other),
        };
        let worked_out = |tree: &Tree| -> PlanResult<Tree> {
            Ok(Tree { class: tree.class, ..Tree::number(resolver.to_constant(tree, &entry.span)?) })
        };
        let value = worked_out(&tree)?;
        let tree = match tree.term {
            // By way of its bits, a NaN keeps its payload.
            Term::Convert(Conversion::FromBits, elem) => {
                worked_out(&tree.operands[0])?.convert(Conversion::FromBits, elem)
            }
            Term::Convert(Conversion::Bits, elem) => value.convert(Conversion::Cast, elem.unsigned()),
            Term::Convert(_, elem) => value.convert(Conversion::Cast, elem),
            _ => value,
        };
        Ok(Value::Number(Numeric { tree, drops_fraction }))
    }

    pub fn numeric(&self, entry: &Entry, context: Context<'_>) -> PlanResult<Numeric> {
        let mut resolver = self.resolver(entry, context);
        let value = resolver.value()?;
        resolver.to_numeric(value, &entry.span)
    }

    pub fn condition(&self, entry: &Entry, context: Context<'_>) -> PlanResult<Tree> {
        let mut resolver = self.resolver(entry, context);
        let value = resolver.value()?;
        resolver.to_condition(value, &entry.span)
    }

    pub fn number_of(&self, tree: &Tree, entry: &Entry) -> PlanResult<Number> {
        self.resolver(entry, Context::Single).to_constant(tree, &entry.span)
    }

    pub fn truth(&self, entry: &Entry) -> PlanResult<bool> {
        Ok(self.number_of(&self.condition(entry, Context::Single)?, entry)? != Number::Integer(0))
    }

    /// False where the property is left out.
    pub fn flag(&self, node: &Node, name: &str) -> PlanResult<bool> {
        node.prop(name).map_or(Ok(false), |entry| self.truth(entry))
    }

    /// A finite number above zero.
    pub fn positive(&self, entry: &Entry, what: &str) -> PlanResult<f64> {
        let value = self.number_of(&self.numeric(entry, Context::Single)?.tree, entry)?.to_f64();
        if value > 0.0 && value.is_finite() {
            return Ok(value);
        }
        Err(Problem::at(&entry.span, format!("{what} is {value}")).help("it must be a finite number above zero").into())
    }

    pub fn count(&self, entry: &Entry, what: &str, range: std::ops::RangeInclusive<u64>) -> PlanResult<u64> {
        self.count_of(self.resolver(entry, Context::Single).value()?, entry, what, range)
    }

    pub fn count_of(
        &self,
        value: Value,
        entry: &Entry,
        what: &str,
        range: std::ops::RangeInclusive<u64>,
    ) -> PlanResult<u64> {
        let tree = self.resolver(entry, Context::Single).to_numeric(value, &entry.span)?.tree;
        if tree.class == NumberClass::Bool {
            return Err(misfit(&entry.span, "a number", &tree.into()).into());
        }
        let number = self.number_of(&tree, entry)?;
        number.whole().and_then(|whole| u64::try_from(whole).ok()).filter(|count| range.contains(count)).ok_or_else(
            || {
                let upper = if *range.end() < u64::MAX { format!(" to {}", range.end()) } else { " on".to_owned() };
                Problem::at(&entry.span, format!("{what} cannot be {number}"))
                    .help(format!("it must be a whole number from {}{upper}", range.start()))
                    .into()
            },
        )
    }

    pub fn elem(&self, entry: &Entry) -> PlanResult<Elem> {
        // What is suggested for an unknown word must be a type, or one of the spec's own names.
        let value = self.resolver(entry, Context::Single).value().map_err(|stop| match stop {
            Stop::NoSuchName(_) | Stop::Wrong(_) if self.is_strange(entry.text()) => {
                Stop::NoSuchName(no_such_type(&entry.span, entry.text()))
            }
            stop => stop,
        });
        match value? {
            Value::Type(elem) => Ok(elem),
            other => {
                Err(misfit(&entry.span, "a type", &other).help("a type is one such as `f32`, `i32` or `u8`").into())
            }
        }
    }

    pub fn part(&self, entry: &Entry) -> PlanResult<Part> {
        let part = self.part_or_rectangle(entry)?;
        if part.is_rectangle() {
            let problem = Problem::at(&entry.span, "only `write`, `memset`, `copy` and `expect` take a rectangle");
            return Err(problem.help("give the whole buffer, or a flat part such as \"x[4..68]\"").into());
        }
        Ok(part)
    }

    pub fn part_or_rectangle(&self, entry: &Entry) -> PlanResult<Part> {
        match self.resolver(entry, Context::Single).value()? {
            Value::Buffer(Input { buffer, .. }) | Value::Part(buffer, _) | Value::Rectangle(buffer, _)
                if self.layouts[buffer].is_host =>
            {
                let name = &self.layouts[buffer].name;
                Err(Problem::at(&entry.span, format!("`{name}` is a `host` array, which the device does not have"))
                    .help(format!("give its values to a buffer, with `fill={name}`"))
                    .into())
            }
            Value::Buffer(Input { buffer, view: View::Given }) => Ok(Part::whole(buffer, &self.layouts)),
            Value::Part(buffer, range) => Ok(Part::flat(buffer, range)),
            Value::Rectangle(buffer, axes) => {
                let part = Part::rectangle(buffer, &axes, &self.layouts);
                let refuse = |message: &str, help: &str| Err(Problem::at(&entry.span, message).help(help).into());
                if axes[..axes.len() - 1].iter().filter(|axis| axis.end - axis.start > 1).count() > 2 {
                    return refuse(
                        "this rectangle has more than three axes",
                        "take one index of an outer axis at a time",
                    );
                }
                if part.elements() / part.width() > MOST_ROWS {
                    return refuse("this rectangle is over the limit of 2^20 rows", "use fewer rows");
                }
                Ok(part)
            }
            other @ Value::Number(_) if entry.text().ends_with(']') => {
                Err(misfit(&entry.span, "a part of a buffer", &other)
                    .help("a part has at least one range, as \"x[4..5]\" or \"m[1, 2..3]\"")
                    .into())
            }
            other => Err(misfit(&entry.span, "the name of a buffer", &other)
                .help("name a buffer, as `x`, or a part of one, as \"x[4..68]\"")
                .into()),
        }
    }

    pub fn refuse_freed(&self, buffer: BufferId, span: &Span) -> PlanResult {
        let Some(free) = self.freed.get(&buffer) else { return Ok(()) };
        let message = format!("`{}` has been freed, on line {}", self.layouts[buffer].name, free.line());
        Err(Problem::at(span, message).help("move the `free` below this step").into())
    }

    pub fn stream(&self, entry: Option<&Entry>) -> PlanResult<Option<StreamId>> {
        let stream = |entry| match self.resolver(entry, Context::Single).value()? {
            Value::Stream(stream) => Ok(stream),
            other => Err(misfit(&entry.span, "a stream", &other).help("declare one with `stream NAME`").into()),
        };
        entry.map(stream).transpose()
    }

    pub fn path(&self, entry: &Entry) -> PlanResult<Location> {
        let (holder, path) = (&entry.span.file.location, self.filled_in(entry)?);
        self.queries.paths.borrow_mut().extend((path != entry.text()).then(|| (holder.clone(), path.clone())));
        Ok(holder.sibling(&path))
    }

    /// Which array of its file a node names.
    pub fn key_of(&self, node: &Node) -> PlanResult<Option<String>> {
        node.prop("key").map(|key| self.filled_in(key)).transpose()
    }

    /// The text of a path or a key, with each `{name}` filled in.
    pub fn filled_in(&self, entry: &Entry) -> PlanResult<String> {
        let mut path = String::new();
        let mut rest = entry.text();
        while let Some((before, (name, after))) =
            rest.split_once('{').and_then(|(before, after)| Some((before, after.split_once('}')?)))
        {
            let unknown = || {
                Problem::at(&entry.span, format!("`{{{name}}}` in this path is no `let` or parameter"))
                    .help("declare it first")
                    .suggest(name, self.own_names())
            };
            let text = match self.declared(name, &entry.span).ok_or_else(unknown)?? {
                Value::Number(numeric) => self.number_of(&numeric.tree, entry)?.to_string(),
                value => value.as_text().ok_or_else(|| misfit(&entry.span, "text", &value))?.to_owned(),
            };
            path.extend([before, &text]);
            rest = after;
        }
        Ok(path + rest)
    }

    pub fn own_names(&self) -> impl Iterator<Item = &str> {
        self.frames.iter().flat_map(HashMap::keys).chain(self.definitions.lets.keys()).map(String::as_str)
    }
}
