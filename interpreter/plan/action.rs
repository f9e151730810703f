//! What each kind of step holds.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use gpuspec_backends::source::{Grouping, Param};
use gpuspec_backends::{Builtin, Elem, Event, Geometry, Graph, GraphWay, MemoryKind, Returns, Scalar, StreamSettings};
use serde::{Deserialize, Serialize};

use super::model::{Part, Step, StreamId};
use crate::expr::{BufferId, DeviceFormula, Input, Layout, Number, Tree};

/// What a step does. Every match on it lists all its variants, so that a new one does not compile until each place
/// has decided what to do with it. Code that needs only a fact about a step asks [`Step::effects`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Action {
    /// `whole` is all of the new buffer. With no contents, it holds poison.
    Allocate {
        whole: Part,
        placement: Placement,
        contents: Option<Data>,
        stream: Option<StreamId>,
    },
    /// Works out a `host` array.
    Host {
        whole: Part,
        data: Data,
    },
    Free {
        buffer: BufferId,
        stream: Option<StreamId>,
    },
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
        grouping: Grouping,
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
    Call(Box<FunctionCall>),
    /// Makes the next stream.
    Stream(StreamSettings),
    Record {
        event: Event,
        stream: Option<StreamId>,
    },
    /// The stream waits, and the host does not.
    Wait {
        event: Event,
        stream: Option<StreamId>,
    },
    Sync(Awaited),
    Graph {
        graph: Graph,
        way: GraphWay,
        steps: Vec<Step>,
    },
    Replay {
        graph: Graph,
        steps: Vec<Step>,
        stream: Option<StreamId>,
    },
    Expect(Box<Expectation>),
    Assert(Assertion),
    Bench {
        timing: Timing,
        steps: Vec<Step>,
    },
}

impl Action {
    /// The one of the plan's kernels that it needs. A library that is built from source counts among those.
    pub fn kernel(&self) -> Option<usize> {
        match self {
            Action::Launch { kernel, .. } => Some(*kernel),
            Action::Call(call) => {
                if let Library::Built(kernel) = call.library {
                    Some(kernel)
                } else {
                    None
                }
            }
            _ => None,
        }
    }

    /// A memset or a copy of a rectangle as a flat one for each row, which is how the host follows it.
    pub fn by_rows<'a>(&'a self, layouts: &[Layout]) -> Option<Box<dyn Iterator<Item = Action> + 'a>> {
        Some(match *self {
            Action::Memset { ref to, byte, stream } if to.is_rectangle() => {
                Box::new(to.rows().map(move |to| Action::Memset { to, byte, stream }))
            }
            Action::Copy { ref from, ref to, stream } => {
                let bytes = from.extent(layouts).or(to.extent(layouts))?.width;
                let [from, to] = [from, to].map(|part| part.pieces(bytes / layouts[part.buffer].elem.size() as u64));
                Box::new(from.zip(to).map(move |(from, to)| Action::Copy { from, to, stream }))
            }
            _ => return None,
        })
    }
}

/// What the host waits for.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Awaited {
    Everything,
    Stream(StreamId),
    Event(Event),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct FunctionCall {
    pub library: Library,
    pub function: String,
    pub params: Vec<Param>,
    /// A struct stands here as its values, in order.
    pub arguments: Vec<Argument>,
    /// `None` where the spec does not say, and so it must be 0.
    pub returns: Option<Returns>,
    /// The stream that it is work on. It does not say where the function puts that work.
    pub stream: Option<StreamId>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Library {
    Driver,
    File(PathBuf),
    /// An index into the kernels that come with the plan.
    Built(usize),
}

/// The memory that holds a buffer. All of it that is not the buffer is guard bytes.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Placement {
    pub kind: MemoryKind,
    /// Where the buffer starts in it. This is 0 only for a buffer with no guard bytes.
    pub offset: u64,
    pub bytes: u64,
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
    /// A scalar that the host reads from buffers just before the step.
    Read {
        elem: Elem,
        tree: Tree,
        /// False where it reads only pageable buffers. A handle is passed on that way, and a wait would hide what the
        /// call does about work in flight.
        needs_idle_device: bool,
    },
    Stream(StreamId),
    Event(Event),
}

impl Argument {
    /// The memory that a kernel can reach through it.
    pub fn part(&self) -> Option<&Part> {
        match self {
            Argument::Buffer(part) => Some(part),
            Argument::Null | Argument::Scalar(_) | Argument::Read { .. } | Argument::Stream(_) | Argument::Event(_) => {
                None
            }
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
    /// The vendor's word for a compute unit, and the number of the one that made each element.
    pub unit: Option<(String, Tree)>,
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
        let unit = self.unit.iter().map(|(_, tree)| tree);
        match &self.rule {
            Rule::Equals(data, tolerance) => data.formula().into_iter().chain(tolerance.bounds()).chain(unit).collect(),
            Rule::Holds(condition) => [condition].into_iter().chain(unit).collect(),
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Assertion {
    pub condition: Tree,
    /// The text of each side of a comparison, with its value, to show if it fails.
    pub sides: Vec<(String, Side)>,
    /// Its inputs that are `got`, or hold values that the host took from there.
    pub from_device: Vec<Input>,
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
    /// `None` for a `bench`.
    pub sustain: Option<Sustain>,
}

/// A block that is repeated for a time, in the pass that is judged.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Sustain {
    pub time: Duration,
    /// How long it works before it rests as long.
    pub pulse: Option<Duration>,
    /// The `host` array that gets the number of executions. The plan gives it 1.
    pub count: Option<BufferId>,
}
