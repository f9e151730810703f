//! A file's top level on one device: its lets, kernels, steps and targets, and the settings that reach each check.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::sync::{Arc, OnceLock};

use gpuspec_backends::DeviceInfo;

use super::choice::{Choice, ruled_out};
use super::planner::Settings;
use super::prepared::{InheritedSettings, Xfail};
use super::scope::{DeviceQueries, PlanResult, Scope};
use super::unused::Vocabulary;
use crate::expr::{Defined, Stop, Value};
use crate::spec::{Entry, Location, Node, Problem, Span, SpecFile, library};
use crate::target::Table;

const DEEPEST_INCLUDE: usize = 32;

struct Let {
    order: usize,
    /// An error is kept for the checks that use the name.
    value: PlanResult<Value>,
    depends_on_device: bool,
}

#[derive(Default)]
pub(super) struct Definitions {
    pub(super) lets: HashMap<String, LetHistory>,
    pub kernels: HashMap<String, Node>,
    pub libraries: HashMap<String, Node>,
    pub steps: HashMap<String, Node>,
    /// The nodes of the functions, whose values are among the lets.
    pub functions: Vec<Node>,
    /// The names that are declared under a guard, whether or not it holds.
    pub guarded: HashSet<String>,
    /// The names that are declared under a guard that cannot be decided, with the reason.
    pub undecided: HashMap<String, String>,
    /// An `include` was skipped because of a guard, so an unknown name may be declared in that file.
    lacks_include: bool,
    /// The settings that each check inherits, keyed by the check's offset in its file.
    pub checks: HashMap<usize, InheritedSettings>,
    pub included: Vec<Arc<Vec<Node>>>,
    /// The built-in table is loaded only once something asks for it.
    table: OnceLock<Arc<Table>>,
    let_count: usize,
    /// The words that each `steps` block uses, keyed by its name. An entry is made at the first `do` with arguments.
    pub(super) vocabularies: RefCell<HashMap<String, Vocabulary>>,
}

/// Each `let` of one name, in order.
#[derive(Default)]
pub(super) struct LetHistory(Vec<Let>);

impl Definitions {
    pub fn of(
        file: &SpecFile,
        device: Option<&DeviceInfo>,
        settings: &Settings,
        queries: &DeviceQueries,
    ) -> PlanResult<Definitions> {
        let location = library::identity(&file.location);
        let mut reader = Reader {
            definitions: Definitions::default(),
            device,
            settings,
            queries,
            including: vec![location.clone()],
            included: HashSet::from([location]),
        };
        let checks = reader.block(&file.nodes)?;
        reader.definitions.checks = checks.into_iter().collect();
        Ok(reader.definitions)
    }

    pub fn table(&self) -> &Arc<Table> {
        self.table.get_or_init(Table::builtin)
    }

    /// The error for an unknown name. It is not certain if a skipped `include` might have declared the name.
    pub fn undeclared(&self, problem: Problem) -> Stop {
        if self.lacks_include { Stop::NotDeclaredHere(problem) } else { Stop::NoSuchName(problem) }
    }

    /// The one of `known` that a step names, or why there is none.
    pub fn named<'d>(
        &self,
        known: &'d HashMap<String, Node>,
        (name, span): (&str, &Span),
        missing: String,
    ) -> PlanResult<&'d Node> {
        known.get(name).ok_or_else(|| {
            let problem =
                Problem::at(span, missing).help("define it at the top level, or `include` the file that does");
            let problem = problem.suggest(name, known.keys().map(String::as_str));
            match self.undecided.get(name) {
                Some(reason) => Stop::Skip(reason.clone()),
                None if self.guarded.contains(name) => Stop::NotDeclaredHere(problem),
                None => self.undeclared(problem),
            }
        })
    }

    /// The value of the last `let` of this name before the check at `order`, or else of the first one after it. The
    /// flag says whether the value depends on the device.
    pub fn value(&self, name: &str, order: usize) -> Option<(PlanResult<Value>, bool)> {
        let history = &self.lets.get(name)?.0;
        let found = &history[history.partition_point(|known| known.order < order).saturating_sub(1)];
        Some((found.value.clone(), found.depends_on_device))
    }
}

/// What has been read of a file, or of a branch that holds checks.
#[derive(Default)]
struct Block<'n> {
    checks: Vec<(usize, InheritedSettings)>,
    settings: Vec<&'n Node>,
    wrong_let: Option<Stop>,
}

struct Reader<'a> {
    definitions: Definitions,
    device: Option<&'a DeviceInfo>,
    settings: &'a Settings,
    queries: &'a DeviceQueries,
    including: Vec<Location>,
    included: HashSet<Location>,
}

impl Reader<'_> {
    fn scope(&self) -> Scope<'_> {
        let mut scope = Scope::new(&self.definitions, self.device, self.settings, self.queries);
        scope.step_key = self.definitions.let_count as u64;
        scope
    }

    fn block(&mut self, nodes: &[Node]) -> PlanResult<Vec<(usize, InheritedSettings)>> {
        let mut guarded = Vec::new();
        guarded_names(nodes, false, &mut guarded);
        self.definitions.guarded.extend(guarded.into_iter().map(str::to_owned));

        let mut block = Block::default();
        self.read(nodes, &mut block)?;
        // An included file's settings are for its own checks.
        let is_ruled_out = self.including.len() == 1 && !self.apply_settings(&block.settings, &mut block.checks)?;
        match block.wrong_let {
            Some(stop) if !is_ruled_out && self.device.is_some() => Err(stop),
            _ => Ok(block.checks),
        }
    }

    fn read<'n>(&mut self, nodes: &'n [Node], block: &mut Block<'n>) -> PlanResult {
        let mut choice = Choice::default();
        for node in nodes {
            match node.name.as_str() {
                "check" => {
                    block.checks.push((node.span.range.start, InheritedSettings::at(self.definitions.let_count)))
                }
                "let" => block.wrong_let = block.wrong_let.take().or(self.declare(node)),
                "function" => {
                    self.definitions.functions.push(node.clone());
                    self.name(node, Ok(Defined::of(node)?), false);
                }
                "include" => self.include(node)?,
                "kernel" => define(&mut self.definitions.kernels, node)?,
                "library" => define(&mut self.definitions.libraries, node)?,
                "steps" => define(&mut self.definitions.steps, node)?,
                "target" => self.definitions.table = Arc::new(self.definitions.table().with(node)?).into(),
                _ if Choice::is_branch(node) => match choice.takes(node, &self.scope()) {
                    Ok(true) if node.holds_checks() => block.checks.extend(self.block(node.children())?),
                    // This branch holds no check, so its settings apply to the checks of the enclosing block.
                    Ok(true) => self.read(node.children(), block)?,
                    Ok(false) => self.pass_over(node.children(), &ruled_out(node, &self.scope()), false, block),
                    Err(Stop::Skip(reason)) => self.pass_over(node.children(), &reason, self.device.is_some(), block),
                    Err(stop) => return Err(stop),
                },
                _ => block.settings.push(node),
            }
        }
        Ok(())
    }

    /// Marks the checks of a branch that is not taken as skipped. If its guard could not be decided, any check that
    /// uses a name declared in the branch is skipped too.
    fn pass_over(&mut self, nodes: &[Node], reason: &str, is_undecided: bool, block: &mut Block<'_>) {
        for node in nodes {
            match node.name.as_str() {
                "check" => {
                    let inherited = InheritedSettings { skip: Some(reason.to_owned()), ..InheritedSettings::at(0) };
                    block.checks.push((node.span.range.start, inherited));
                }
                "include" => self.definitions.lacks_include = true,
                "let" | "function" if is_undecided => self.name(node, Err(Stop::Skip(reason.to_owned())), false),
                "kernel" | "library" | "steps" if is_undecided => {
                    self.definitions.undecided.insert(node.args[0].text().to_owned(), reason.to_owned());
                }
                _ if Choice::is_branch(node) => self.pass_over(node.children(), reason, is_undecided, block),
                _ => {}
            }
        }
    }

    /// Gives back what is wrong with the `let`, if anything.
    fn declare(&mut self, node: &Node) -> Option<Stop> {
        let before = self.queries.device_values.replace(false);
        let scope = self.scope();
        let value = scope.constant(scope.overridden(node.args[0].text(), &node.args[1]));
        let wrong = value.as_ref().err().filter(|stop| !matches!(stop, Stop::Skip(_))).cloned();
        let depends_on_device = self.queries.device_values.get();
        self.queries.device_values.set(before || depends_on_device);
        self.name(node, value, depends_on_device);
        wrong
    }

    fn name(&mut self, node: &Node, value: PlanResult<Value>, depends_on_device: bool) {
        let known = Let { order: self.definitions.let_count, value, depends_on_device };
        self.definitions.lets.entry(node.args[0].text().to_owned()).or_default().0.push(known);
        self.definitions.let_count += 1;
    }

    fn include(&mut self, node: &Node) -> PlanResult {
        let path = &node.args[0];
        let location = self.scope().path(path)?;
        let identity = library::identity(&location);
        if self.including.contains(&identity) {
            return Err(Problem::at(&path.span, format!("`{location}` includes itself by way of this line"))
                .help("move what both files need into a third")
                .into());
        }
        if self.including.len() > DEEPEST_INCLUDE {
            return Err(Problem::at(&path.span, format!("includes are nested past the limit of {DEEPEST_INCLUDE}"))
                .help("include the file from further up")
                .into());
        }
        if self.included.insert(identity.clone()) {
            let nodes = library::nodes(&location, &path.span)?;
            self.including.push(identity);
            self.block(&nodes)?;
            self.including.pop();
            self.definitions.included.push(nodes);
        }
        Ok(())
    }

    /// Applies a block's `if`, `timeout` and `xfail` settings to its checks. Returns false if they are all skipped.
    fn apply_settings(&self, nodes: &[&Node], checks: &mut [(usize, InheritedSettings)]) -> PlanResult<bool> {
        let scope = self.scope();
        let mut outer = InheritedSettings::at(0);
        let settings = |name: &'static str| nodes.iter().filter(move |node| node.name == name);
        let mut settle = || -> PlanResult {
            for guard in settings("if") {
                if !scope.truth(&guard.args[0])? {
                    return Err(Stop::Skip(ruled_out(guard, &scope)));
                }
            }
            for node in settings("timeout") {
                outer.timeout = Some(scope.positive(&node.args[0], "this timeout")?);
            }
            for node in settings("xfail") {
                outer.xfails.extend(Xfail::of(node, &scope)?);
            }
            Ok(())
        };
        match settle() {
            Err(Stop::Skip(reason)) => outer.skip = Some(reason),
            other => other?,
        }
        for (_, inherited) in checks {
            inherited.skip = outer.skip.clone().or(inherited.skip.take());
            inherited.timeout = inherited.timeout.or(outer.timeout);
            inherited.xfails.extend(outer.xfails.iter().cloned());
        }
        Ok(outer.skip.is_none())
    }
}

/// A file may replace what it includes, but not what it has itself defined.
fn define(known: &mut HashMap<String, Node>, node: &Node) -> PlanResult {
    let name = &node.args[0];
    match known.insert(name.text().to_owned(), node.clone()) {
        Some(earlier) if Arc::ptr_eq(&earlier.span.file, &node.span.file) => {
            Err(Problem::at(&name.span, format!("`{} {}` is defined twice in this file", node.name, name.text()))
                .help("rename one of them")
                .into())
        }
        _ => Ok(()),
    }
}

/// Collects the names that are declared under a guard. The checks among the nodes are passed over.
pub(super) fn guarded_names<'a>(nodes: &'a [Node], is_guarded: bool, names: &mut Vec<&'a str>) {
    for node in nodes.iter().filter(|node| node.name != "check") {
        if is_guarded
            && matches!(
                node.name.as_str(),
                "let"
                    | "function"
                    | "buffer"
                    | "host"
                    | "struct"
                    | "stream"
                    | "record"
                    | "graph"
                    | "kernel"
                    | "library"
                    | "steps"
            )
        {
            names.extend(node.args.first().map(Entry::text));
        }
        guarded_names(node.children(), is_guarded || Choice::is_branch(node), names);
    }
}
