//! Tells the findings that are one fault from those that are different ones.

use std::collections::BTreeSet;
use std::fmt;
use std::ops::Range;
use std::path::PathBuf;

use super::program::{Node, Program, Term};
use super::tester::{Breakdown, Results, failure_of};
use crate::outcome::Kind;

/// How a spec says which kind it shows.
pub(super) const MARK: &str = "// kind:";

/// How a shrunk program fails, and where its trouble starts.
///
/// Shrinking tries a load in place of every operation. So one that is left, and has only inputs and constants below it,
/// is needed for the fault. Those above it often only bring the fault to light, and many would serve.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct FaultKind {
    pub failure: Kind,
    /// The families of those first operations, each with the bits of its inputs, as `shift:16`. A program with none
    /// has all its families here, with no bits.
    pub causes: BTreeSet<String>,
}

impl FaultKind {
    /// `None` if these results, of the program alone, are right.
    pub(super) fn of(program: &Program, results: &Results) -> Option<FaultKind> {
        match results {
            Err(Breakdown { kind: Kind::Compile, message }) => Some(FaultKind::of_refusal(message)),
            _ => Some(FaultKind::by_causes(program, failure_of(results, 0)?)),
        }
    }

    /// A compiler that refuses a program names the cause itself. What it quotes or counts is left out.
    fn of_refusal(message: &str) -> FaultKind {
        let said = message.split_once("does not compile: ").map_or(message, |(_, said)| said).to_lowercase();
        let unquoted = said.split(['`', '"', '\'']).step_by(2).flat_map(|text| text.split([' ', ':', ',', '.']));
        let words = unquoted.filter(|word| !word.is_empty() && word.chars().all(|it| it.is_ascii_lowercase()));
        FaultKind { failure: Kind::Compile, causes: [Vec::from_iter(words.take(5)).join("-")].into() }
    }

    fn by_causes(program: &Program, failure: Kind) -> FaultKind {
        let nodes = || program.body.nodes();
        let mut causes: BTreeSet<String> = nodes().filter_map(|node| cause(node, &["convert", "compare"])).collect();
        if causes.is_empty() {
            causes.extend(nodes().filter_map(|node| cause(node, &[])));
        }
        if causes.is_empty() {
            causes.extend(nodes().filter_map(family).map(str::to_owned));
        }
        FaultKind { failure, causes }
    }

    /// The kind of programs that fail only when they share a kernel.
    pub(super) fn together(failure: Kind) -> FaultKind {
        FaultKind { failure, causes: ["together".to_owned()].into() }
    }

    /// Those that a spec's comments name. An error has the place of its line.
    pub fn named_in(spec: &str) -> Result<Vec<FaultKind>, Range<usize>> {
        let read = |line: &str| {
            let start = line.as_ptr().addr() - spec.as_ptr().addr();
            let mut words = line.trim().strip_prefix(MARK)?.split_whitespace();
            let failure = words.next().and_then(|word| Kind::ALL.into_iter().find(|kind| kind.name() == word));
            let causes = words.map(str::to_owned).collect();
            Some(failure.map(|failure| FaultKind { failure, causes }).ok_or(start..start + line.len()))
        };
        spec.lines().filter_map(read).collect()
    }

    /// A program that needs all that this kind needs, and perhaps more, most likely meets the same fault.
    fn covers(&self, other: &FaultKind) -> bool {
        self.failure == other.failure && self.causes.is_subset(&other.causes)
    }
}

impl fmt::Display for FaultKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.failure.name())?;
        self.causes.iter().try_for_each(|cause| write!(f, " {cause}"))
    }
}

/// The node as a cause, if it is one. It looks through the `passive` families, which mostly only carry a value on.
fn cause(node: &Node, passive: &[&str]) -> Option<String> {
    let is_passive = |node: &Node| match node.term {
        Term::Apply(operation) => passive.contains(&operation.family()),
        _ => !matches!(node.term, Term::Variable(_)),
    };
    match (&node.term, node.operands.len()) {
        (Term::Declare(..) | Term::Compose, 0) => family(node).map(str::to_owned),
        (Term::Apply(operation), _) if !is_passive(node) && node.nodes().skip(1).all(is_passive) => {
            let first_leaf = node.nodes().find(|below| below.operands.is_empty())?;
            Some(format!("{}:{}", operation.kin(), 8 * first_leaf.ty.elem.size()))
        }
        _ => None,
    }
}

pub(super) fn family(node: &Node) -> Option<&'static str> {
    Some(match (&node.term, node.operands.len()) {
        (Term::Apply(operation), _) => operation.family(),
        (Term::Constant(_), _) => "constant",
        (Term::Declare(..), 0) => "zero-variable",
        (Term::Compose, 0) => "zero-vector",
        (Term::Compose | Term::Swizzle(_) | Term::Index, _) => "vector",
        (Term::If, _) => "branch",
        (Term::Loop(_), _) => "loop",
        (Term::Break | Term::Continue, _) => "loop-exit",
        (Term::Input(_) | Term::Variable(_) | Term::Block | Term::Declare(..) | Term::Assign(..), _) => return None,
    })
}

/// Each operation of a program with its types, and each that feeds another. A program that has all of a shrunk one's
/// needs no shrinking of its own.
#[derive(PartialEq)]
pub(super) struct Pattern(BTreeSet<(Label, Option<(usize, Label)>)>);

type Label = (&'static str, Option<usize>);

impl Pattern {
    pub fn of(program: &Program) -> Pattern {
        let label =
            |node: &Node| Some((family(node)?, if let Term::Apply(it) = node.term { Some(it.id) } else { None }));
        let mut links = BTreeSet::new();
        for (node, own) in program.body.nodes().filter_map(|node| Some((node, label(node)?))) {
            let operands = node.operands.iter().enumerate().filter_map(|(at, operand)| Some((at, label(operand)?)));
            links.extend(operands.map(Some).chain([None]).map(|operand| (own, operand)));
        }
        Pattern(links)
    }
}

/// All that has been found of one kind.
#[derive(Clone)]
pub(crate) struct Group {
    pub kind: FaultKind,
    /// How many programs have shown it.
    pub programs: u64,
    pub standing: Standing,
}

#[derive(Clone)]
pub(crate) enum Standing {
    /// A spec of `--known` has it.
    Known,
    /// The compiler is too old for a function, which is no fault. This is what it said.
    Lacking(String),
    New(Kept),
}

/// The simplest program of its kind so far.
#[derive(Clone)]
pub(crate) struct Kept {
    pub file: PathBuf,
    pub summary: String,
    pub weight: usize,
}

#[derive(Default)]
pub(super) struct Groups {
    pub all: Vec<Group>,
    patterns: Vec<(Pattern, FaultKind)>,
}

impl Groups {
    fn covering(&mut self, kind: &FaultKind) -> Option<&mut Group> {
        self.all.iter_mut().find(|group| group.kind.covers(kind))
    }

    /// Counts the program, if it holds one that was shrunk and fails in a way that `is_meant`.
    pub fn recognise(&mut self, program: &Program, is_meant: impl Fn(Kind) -> bool) -> bool {
        let mut meant = self.patterns.iter().filter(|(_, kind)| is_meant(kind.failure)).peekable();
        let own = meant.peek().map(|_| Pattern::of(program));
        let found = own.and_then(|own| meant.find(|(pattern, _)| pattern.0.is_subset(&own.0))).map(|it| it.1.clone());
        found.and_then(|kind| self.covering(&kind)).map(|group| group.programs += 1).is_some()
    }

    /// Whether a finding would be the first of its kind, or simpler than the one that is kept.
    pub fn would_keep(&mut self, kind: &FaultKind, weight: usize) -> bool {
        self.covering(kind).is_none_or(|group| match &group.standing {
            Standing::New(kept) => group.kind == *kind && weight < kept.weight,
            Standing::Known | Standing::Lacking(_) => false,
        })
    }

    /// Takes out the new findings that this kind covers.
    pub fn take_covered_by(&mut self, kind: &FaultKind) -> Vec<Group> {
        let is_covered = |group: &mut Group| kind.covers(&group.kind) && matches!(group.standing, Standing::New(_));
        self.all.extract_if(.., is_covered).collect()
    }

    /// Counts a finding in its group.
    pub fn count(&mut self, kind: FaultKind, shrunk: Option<&Program>) {
        if let Some(group) = self.covering(&kind) {
            group.programs += 1;
        }
        self.patterns
            .extend(shrunk.map(|program| (Pattern::of(program), kind)).filter(|it| !self.patterns.contains(it)));
    }
}
