//! A plan: what a worker does for one trial. Guards are decided, loops unrolled and names resolved.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use gpuspec_backends::source::Compiled;
use gpuspec_backends::{Builtin, Elem, Geometry, MemoryKind, Runtime, Scalar};
use serde::{Deserialize, Serialize};

use crate::expr::{BufferId, DeviceFormula, Layout, Number, Tree};
use crate::outcome::{Damage, Kind};

/// A step's place in [`Plan::all_steps`].
pub(crate) type StepId = usize;
/// Streams are numbered from 0, in the order in which the plan makes them.
pub(crate) type StreamId = usize;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Plan {
    /// Decides the poison, the guard bytes and the samples.
    pub key: u64,
    pub buffers: Vec<Layout>,
    pub steps: Vec<Step>,
    /// `None` on a device that offers no choice.
    pub runtime: Option<Runtime>,
    /// Time the `bench` blocks.
    pub timed: bool,
    pub sabotage: Option<Sabotage>,
}

impl Plan {
    /// Every step in the order of the spec, with each block followed by the steps that it holds.
    pub fn all_steps(&self) -> impl Iterator<Item = &Step> {
        let mut waiting: Vec<&Step> = self.steps.iter().rev().collect();
        std::iter::from_fn(move || waiting.pop().inspect(|step| waiting.extend(step.effects().steps.iter().rev())))
    }

    /// A copy that times nothing, and that its worker outlives: a step that must fault or hang becomes a wait.
    pub fn for_another_run(&self) -> Plan {
        let mut plan = Plan { timed: false, ..self.clone() };
        if let Some(last) = plan.steps.last_mut().filter(|step| step.ends_the_check()) {
            *last = Step { action: Action::Sync(None), fails: None, ..*last };
        }
        plan
    }

    /// Changes each action, those in blocks too. An allocation that must fail is left as it is.
    pub fn edit(&mut self, mut edit: impl FnMut(&mut Action)) {
        let mut waiting: Vec<&mut Step> = self.steps.iter_mut().collect();
        while let Some(step) = waiting.pop() {
            if step.fails.as_ref().is_none_or(|fails| fails.kind != Kind::Allocation) {
                edit(&mut step.action);
            }
            if let Action::Bench { steps, .. } = &mut step.action {
                waiting.extend(steps);
            }
        }
    }

    /// Only a compiler knows which arguments a kernel may write. One that did not compile writes none.
    pub fn narrow_writes(&mut self, kernels: &[Option<Arc<Compiled>>]) {
        self.edit(|action| {
            if let Action::Launch { kernel, arguments, writes, .. } = action {
                let may_write = kernels[*kernel].iter().flat_map(|kernel| kernel.writes());
                let written = arguments.iter().zip(may_write).filter(|(_, may_write)| *may_write);
                *writes = written.filter_map(|(argument, _)| argument.part().cloned()).collect();
            }
        });
    }

    /// The most device memory that it holds at one time.
    pub fn bytes(&self) -> u64 {
        let mut sizes = vec![0; self.buffers.len()];
        let (mut held, mut most) = (0u64, 0);
        for effects in self.all_steps().filter(|step| step.fails.is_none()).map(Step::effects) {
            if let Some((buffer, bytes)) = effects.allocates {
                sizes[buffer] = bytes;
                held = held.saturating_add(bytes);
                most = most.max(held);
            }
            held = held.saturating_sub(effects.frees.map_or(0, |buffer| sizes[buffer]));
        }
        most
    }

    /// What the device is given for this step: its action, unless `audit` leaves that out.
    pub fn action_on_device<'a>(&self, step: &'a Step) -> Option<Cow<'a, Action>> {
        match &self.sabotage {
            Some(Sabotage::Omit(steps)) if steps.binary_search(&step.id).is_ok() => {
                step.effects().omission?.remainder.map(Cow::Owned)
            }
            _ => Some(Cow::Borrowed(&step.action)),
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Step {
    pub id: StepId,
    pub action: Action,
    pub fails: Option<Fails>,
    /// The spec says that no expectation is meant to notice this step.
    pub unobserved: bool,
}

impl Step {
    /// It must fault or hang, so nothing can be asked of the device after it.
    pub fn ends_the_check(&self) -> bool {
        self.fails.as_ref().is_some_and(Fails::ends_the_check)
    }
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

/// What a step does. Every match on it lists all its variants, so that a new one does not compile until each place
/// has decided what to do with it. Code that needs only a fact about a step asks [`Step::effects`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Action {
    /// `whole` is all of the new buffer. With no contents, it holds poison.
    Allocate {
        whole: Part,
        placement: Placement,
        contents: Option<Data>,
    },
    /// Works out a `host` array.
    Host {
        whole: Part,
        data: Data,
    },
    Free(BufferId),
    Write {
        to: Part,
        data: Data,
        stream: Option<StreamId>,
    },
    Memset {
        to: Part,
        byte: u8,
        stream: Option<StreamId>,
    },
    Copy {
        from: Part,
        to: Part,
        stream: Option<StreamId>,
    },
    Poison(Part),
    Compute {
        to: Part,
        kernel: DeviceFormula,
        geometry: Geometry,
        stream: Option<StreamId>,
    },
    Builtin {
        kernel: Builtin,
        inputs: Vec<Part>,
        output: Part,
        geometry: Geometry,
        stream: Option<StreamId>,
    },
    /// `kernel` is an index into the kernels that come with the plan.
    Launch {
        kernel: usize,
        /// A struct stands here as its values, in order.
        arguments: Vec<Argument>,
        /// All its buffers, until [`Plan::narrow_writes`] takes out those that it only reads.
        writes: Vec<Part>,
        geometry: Geometry,
        shared: u64,
        stream: Option<StreamId>,
    },
    /// One of the crate's own `#[cube]` kernels. It may write all its buffers.
    Cube {
        name: String,
        arguments: Vec<Argument>,
        defines: Vec<(String, String)>,
        geometry: Geometry,
        stream: Option<StreamId>,
    },
    /// Makes the next stream.
    Stream,
    Sync(Option<StreamId>),
    Expect(Box<Expectation>),
    Assert(Assertion),
    Bench {
        timing: Timing,
        steps: Vec<Step>,
    },
}

/// The memory that holds a buffer. All of it that is not the buffer is guard bytes.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Placement {
    pub kind: MemoryKind,
    /// Where the buffer starts in it. This is 0 only for a buffer with no guard bytes.
    pub offset: u64,
    pub bytes: u64,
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

    /// Its bytes, counted from the start of its buffer.
    pub fn bytes(&self, layouts: &[Layout]) -> Range<u64> {
        let size = layouts[self.buffer].elem.size() as u64;
        self.range.start * size..self.range.end * size
    }

    pub fn size(&self, layouts: &[Layout]) -> u64 {
        self.elements() * layouts[self.buffer].elem.size() as u64
    }

    pub fn is_whole(&self, layouts: &[Layout]) -> bool {
        self.elements() == layouts[self.buffer].elements()
    }

    /// A whole buffer keeps its axes.
    pub fn shape(&self, layouts: &[Layout]) -> Vec<u64> {
        if self.is_whole(layouts) { layouts[self.buffer].shape.clone() } else { vec![self.elements()] }
    }

    pub fn overlaps(&self, other: &Part) -> bool {
        self.buffer == other.buffer && self.range.start < other.range.end && other.range.start < self.range.end
    }

    /// As a spec writes it.
    pub fn describe(&self, layouts: &[Layout]) -> String {
        let layout = &layouts[self.buffer];
        if self.is_whole(layouts) { layout.name.clone() } else { format!("{}[{:?}]", layout.name, self.range) }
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

impl Data {
    pub fn formula(&self) -> Option<&Tree> {
        match self {
            Data::Formula(tree) => Some(tree),
            Data::Listed { .. } => None,
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Argument {
    Buffer(Part),
    Null,
    Scalar(Scalar),
}

impl Argument {
    /// The memory that a kernel can reach through it.
    pub fn part(&self) -> Option<&Part> {
        match self {
            Argument::Buffer(part) => Some(part),
            Argument::Null | Argument::Scalar(_) => None,
        }
    }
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
    /// The values that it is measured from, where a block lists them. No one type holds every integer and every fraction.
    pub listed: Vec<Number>,
}

impl Tolerance {
    pub fn bounds(&self) -> impl Iterator<Item = &Tree> {
        [&self.abs, &self.rel, &self.ulp].into_iter().flatten()
    }
}

impl Expectation {
    pub fn data(&self) -> Option<&Data> {
        match &self.rule {
            Rule::Equals(data, _) => Some(data),
            Rule::Holds(_) => None,
        }
    }

    pub fn trees(&self) -> Vec<&Tree> {
        match &self.rule {
            Rule::Equals(data, tolerance) => data.formula().into_iter().chain(tolerance.bounds()).collect(),
            Rule::Holds(condition) => vec![condition],
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Assertion {
    pub condition: Tree,
    /// The text of each side of a comparison, with its value, to show if it fails.
    pub sides: Vec<(String, Side)>,
    /// It reads `got`, or values that the host took from there.
    pub is_from_device: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Side {
    Number(Tree),
    Text(String),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Timing {
    pub line: usize,
    pub bytes: Option<f64>,
    pub flops: Option<f64>,
    pub at_least: Option<f64>,
}

/// A fault that `audit` plants. The host goes on expecting what it did before.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Sabotage {
    /// The device never sees these steps.
    Omit(Vec<StepId>),
    /// It is done just before the step.
    Damage { before: StepId, damage: Damage },
    /// Each `expect` and `assert` is tried with each damage that it ought to notice, one at a time.
    Survey,
}
