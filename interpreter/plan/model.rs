//! A plan: what a worker does for one trial. Guards are decided, loops unrolled and names resolved.

use std::ops::Range;
use std::sync::Arc;

use gpuspec_backends::{Builtin, Elem, Geometry, Scalar};
use serde::{Deserialize, Serialize};

use crate::expr::{BufferId, DeviceFormula, Layout, Tree};
use crate::outcome::Kind;

/// Guard bytes on each side of a buffer: a multiple of every backend's alignment.
pub(crate) const GUARD_BYTES: u64 = 512;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Plan {
    /// Decides the poison, the guard bytes and the samples.
    pub key: u64,
    pub buffers: Vec<Layout>,
    pub steps: Vec<Step>,
    /// Time the `bench` blocks.
    pub timed: bool,
    pub sabotage: Option<Sabotage>,
}

impl Plan {
    /// The device memory that it needs.
    pub fn bytes(&self) -> u64 {
        let kept = self.steps.iter().filter(|step| step.fails.is_none()).filter_map(|step| match step.action {
            Action::Allocate { buffer, .. } => Some(allocation_bytes(&self.buffers[buffer])),
            _ => None,
        });
        kept.fold(0, u64::saturating_add)
    }
}

/// A buffer with its guards, in whole words.
pub(crate) fn allocation_bytes(layout: &Layout) -> u64 {
    layout.bytes().next_multiple_of(4) + 2 * GUARD_BYTES
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Step {
    pub action: Action,
    pub fails: Option<Fails>,
    /// The spec says that no expectation is meant to notice this step.
    pub unobserved: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Fails {
    pub kind: Kind,
    pub message: Option<String>,
}

impl Fails {
    pub fn ends_the_check(&self) -> bool {
        matches!(self.kind, Kind::Fault | Kind::Timeout)
    }

    pub fn matches(&self, kind: Kind, text: &str) -> bool {
        self.kind == kind && self.message.as_ref().is_none_or(|part| text.contains(part))
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Action {
    Allocate {
        buffer: BufferId,
        contents: Option<Data>,
    },
    Write {
        to: Part,
        data: Data,
        stream: Option<usize>,
    },
    Memset {
        to: Part,
        byte: u8,
        stream: Option<usize>,
    },
    Copy {
        from: Part,
        to: Part,
        stream: Option<usize>,
    },
    Poison(Part),
    Compute {
        to: Part,
        kernel: DeviceFormula,
        geometry: Geometry,
    },
    Builtin {
        kernel: Builtin,
        parts: Vec<Part>,
        geometry: Geometry,
    },
    /// `kernel` is an index into the kernels that come with the plan.
    Launch {
        kernel: usize,
        arguments: Vec<Argument>,
        geometry: Geometry,
        shared: u64,
        stream: Option<usize>,
    },
    /// Makes the next stream, counting from 0.
    Stream,
    Sync(Option<usize>),
    Expect(Box<Expectation>),
    Assert(Assertion),
    Bench(Timing),
}

impl Action {
    pub fn stream(&self) -> Option<usize> {
        match self {
            Action::Write { stream, .. }
            | Action::Memset { stream, .. }
            | Action::Copy { stream, .. }
            | Action::Launch { stream, .. } => *stream,
            _ => None,
        }
    }

    pub fn data(&self) -> Option<&Data> {
        match self {
            Action::Allocate { contents, .. } => contents.as_ref(),
            Action::Write { data, .. } => Some(data),
            Action::Expect(expectation) => match &expectation.rule {
                Rule::Equals(data, _) => Some(data),
                Rule::Holds(_) => None,
            },
            _ => None,
        }
    }

    /// The size of its expressions.
    pub fn terms(&self) -> usize {
        match self {
            Action::Compute { kernel, .. } => kernel.terms(),
            _ => self.trees().into_iter().flat_map(Tree::nodes).count(),
        }
    }

    /// What the host evaluates for it.
    pub fn trees(&self) -> Vec<&Tree> {
        match self {
            Action::Allocate { contents: Some(Data::Formula(tree)), .. }
            | Action::Write { data: Data::Formula(tree), .. } => vec![tree],
            Action::Expect(expectation) => expectation.trees(),
            Action::Assert(assertion) => vec![&assertion.condition],
            _ => Vec::new(),
        }
    }
}

/// Flat elements of a buffer.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Part {
    pub buffer: BufferId,
    pub range: Range<u64>,
}

impl Part {
    pub fn whole(buffer: BufferId, layouts: &[Layout]) -> Part {
        Part { buffer, range: 0..layouts[buffer].elements() }
    }

    pub fn elements(&self) -> u64 {
        self.range.end - self.range.start
    }

    /// A whole buffer keeps its axes.
    pub fn shape(&self, layouts: &[Layout]) -> Vec<u64> {
        let layout = &layouts[self.buffer];
        if self.elements() == layout.elements() { layout.shape.clone() } else { vec![self.elements()] }
    }

    pub fn overlaps(&self, other: &Part) -> bool {
        self.buffer == other.buffer && self.range.start < other.range.end && other.range.start < self.range.end
    }

    /// As a spec writes it.
    pub fn describe(&self, layouts: &[Layout]) -> String {
        let layout = &layouts[self.buffer];
        if self.elements() == layout.elements() {
            layout.name.clone()
        } else {
            format!("{}[{:?}]", layout.name, self.range)
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Data {
    Formula(Tree),
    /// Little-endian elements, from the part's first on.
    Listed {
        elem: Elem,
        bytes: Arc<Vec<u8>>,
    },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Argument {
    Buffer(Part),
    Scalar(Scalar),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Expectation {
    pub part: Part,
    pub rule: Rule,
    pub outliers: u64,
    pub sample: Option<u64>,
    /// True wherever an element is right, for the device to count.
    pub on_device: Option<DeviceFormula>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Rule {
    Equals(Data, Box<Tolerance>),
    Holds(Tree),
}

/// A bound may differ from element to element.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Tolerance {
    pub abs: Option<Tree>,
    pub rel: Option<Tree>,
    pub ulp: Option<Tree>,
    pub bitwise: bool,
    pub signed_zero: bool,
}

impl Tolerance {
    pub fn bounds(&self) -> impl Iterator<Item = &Tree> {
        [&self.abs, &self.rel, &self.ulp].into_iter().flatten()
    }
}

impl Expectation {
    pub fn trees(&self) -> Vec<&Tree> {
        match &self.rule {
            Rule::Equals(Data::Formula(tree), tolerance) => std::iter::once(tree).chain(tolerance.bounds()).collect(),
            Rule::Equals(_, tolerance) => tolerance.bounds().collect(),
            Rule::Holds(condition) => vec![condition],
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Assertion {
    pub condition: Tree,
    /// The text of each side of a comparison, with its value, to show if it fails.
    pub sides: Vec<(String, Side)>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Side {
    Number(Tree),
    Text(String),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Timing {
    /// How many of the following steps it holds.
    pub steps: usize,
    pub line: usize,
    pub bytes: Option<f64>,
    pub flops: Option<f64>,
    pub at_least: Option<f64>,
}

/// A fault that `audit` plants. The host goes on expecting what it did before.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Sabotage {
    /// The device never sees these steps.
    Omit(Vec<usize>),
    /// Before the step, the part is zeroed.
    Zero { before: usize, part: Part },
    /// Before the step, each element of the part gets a value far from its own.
    Damage { before: usize, part: Part },
}
