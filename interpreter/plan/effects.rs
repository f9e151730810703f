//! The one description of each kind of step. The waits, `bench`, `audit`, the limits and the choice of runtime all read it.

use gpuspec_backends::{Builtin, MemoryKind};

use super::model::{Action, Argument, Data, Part, Step, StreamId};
use crate::expr::{BufferId, DeviceFormula, Tree, View};
use crate::outcome::Kind;

pub(crate) struct Effects<'a> {
    pub queue: Queue,
    /// All earlier work must be done first, as when the host reads or frees the device's memory.
    pub needs_idle_device: bool,
    /// What it may change on the device.
    pub writes: Vec<&'a Part>,
    /// `bench` repeats it.
    pub is_timed: bool,
    /// `None` where `audit` does not leave it out.
    pub omission: Option<Omission>,
    /// How it can fail a check, other than by an error.
    pub observes: Option<Observation>,
    /// It observes only what its expression reads, which may turn out to be nothing.
    pub is_condition: bool,
    /// The contents that it gives a part from the host.
    pub uploads: Option<(&'a Part, &'a Data)>,
    /// The values that it expects.
    pub expects: Option<&'a Data>,
    /// What the host evaluates for it.
    pub trees: Vec<&'a Tree>,
    /// What the device evaluates for it.
    pub formula: Option<&'a DeviceFormula>,
    /// It launches a formula or a kernel that CubeCL compiles.
    pub uses_cubecl: bool,
    /// What it asks for that CubeCL's runtime cannot do on CUDA and HIP, in the spec's words.
    pub needs_driver: Option<&'static str>,
    /// A buffer, with the size of its allocation.
    pub allocates: Option<(BufferId, u64)>,
    pub frees: Option<BufferId>,
    /// The steps that it holds.
    pub steps: &'a [Step],
}

/// Where a step's work goes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Queue {
    /// Nowhere: it leaves no work running when it returns. Declarations and expectations are like this.
    Host,
    Main,
    Stream(StreamId),
    /// It is itself a wait: for one stream, or with none for everything.
    Wait(Option<StreamId>),
}

impl Queue {
    fn of(stream: Option<StreamId>) -> Queue {
        stream.map_or(Queue::Main, Queue::Stream)
    }
}

/// How `audit` leaves a step out.
pub(crate) struct Omission {
    /// What was left out, as in "the check still passes with this upload left out".
    pub name: &'static str,
    /// What the device must still do for the later steps to run.
    pub remainder: Option<Action>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Observation {
    /// Of something that the device did.
    Device,
    /// Of a property or a compiler, with no work on the device.
    Host,
    /// Of a rate, which is measured only under `--bench`.
    Rate,
}

/// A step that leaves no work and changes nothing.
const NONE: Effects<'static> = Effects {
    queue: Queue::Host,
    needs_idle_device: false,
    writes: Vec::new(),
    is_timed: false,
    omission: None,
    observes: None,
    is_condition: false,
    uploads: None,
    expects: None,
    trees: Vec::new(),
    formula: None,
    uses_cubecl: false,
    needs_driver: None,
    allocates: None,
    frees: None,
    steps: &[],
};

/// Work that changes the device's memory. `bench` times it, and `audit` leaves it out under this name.
fn work<'a>(name: &'static str, stream: Option<StreamId>, writes: Vec<&'a Part>) -> Effects<'a> {
    let omission = Some(Omission { name, remainder: None });
    Effects { queue: Queue::of(stream), writes, is_timed: true, omission, ..NONE }
}

impl<'a> Effects<'a> {
    fn uploading(self, to: &'a Part, data: Option<&'a Data>) -> Effects<'a> {
        let formula = data.and_then(Data::formula);
        Effects {
            needs_idle_device: formula.is_some_and(|tree| tree.reads_view(View::Got)),
            uploads: data.map(|data| (to, data)),
            trees: Vec::from_iter(formula),
            ..self
        }
    }

    fn with_cubecl_kernel(self, stream: Option<StreamId>) -> Effects<'a> {
        Effects { uses_cubecl: true, needs_driver: stream.map(|_| "a formula or built-in kernel on a stream"), ..self }
    }

    /// The size of its expressions.
    pub fn terms(&self) -> usize {
        self.trees.iter().flat_map(|tree| tree.nodes()).count() + self.formula.map_or(0, DeviceFormula::terms)
    }

    /// The values that it uploads or expects.
    pub fn data(&self) -> Option<&'a Data> {
        self.uploads.map(|(_, data)| data).or(self.expects)
    }
}

impl Step {
    pub fn effects(&self) -> Effects<'_> {
        let effects = self.action.effects();
        let Some(fails) = &self.fails else { return effects };
        Effects {
            // The device is waited for on both sides of it, so that the error which it must give is its own.
            queue: if matches!(effects.queue, Queue::Wait(_)) { effects.queue } else { Queue::Main },
            omission: None,
            observes: Some(if fails.kind == Kind::Compile { Observation::Host } else { Observation::Device }),
            ..effects
        }
    }
}

impl Action {
    #[deny(clippy::wildcard_enum_match_arm)]
    fn effects(&self) -> Effects<'_> {
        match self {
            Action::Allocate { whole, placement, contents } => Effects {
                writes: vec![whole],
                omission: contents.as_ref().map(|_| Omission {
                    name: "upload",
                    remainder: Some(Action::Allocate { whole: whole.clone(), placement: *placement, contents: None }),
                }),
                needs_driver: match placement.kind {
                    MemoryKind::Device => Some("`memory=device`"),
                    MemoryKind::Fenced(_) => Some("`--sanitize`"),
                    MemoryKind::Any => (placement.offset == 0).then_some("`guard=0`"),
                },
                allocates: Some((whole.buffer, placement.bytes)),
                ..NONE.uploading(whole, contents.as_ref())
            },
            Action::Host { whole, data } => NONE.uploading(whole, Some(data)),
            Action::Free(buffer) => {
                Effects { needs_idle_device: true, needs_driver: Some("`free`"), frees: Some(*buffer), ..NONE }
            }
            Action::Write { to, data, stream } => work("upload", *stream, vec![to]).uploading(to, Some(data)),
            Action::Memset { to, stream, .. } => work("memset", *stream, vec![to]),
            Action::Copy { to, stream, .. } => work("copy", *stream, vec![to]),
            Action::Poison(part) => Effects { queue: Queue::Main, writes: vec![part], ..NONE },
            Action::Compute { to, kernel, stream, .. } => {
                Effects { formula: Some(kernel), ..work("formula", *stream, vec![to]).with_cubecl_kernel(*stream) }
            }
            Action::Builtin { kernel: Builtin::BlasMatmul, output, stream, .. } => {
                work("launch", *stream, vec![output])
            }
            Action::Builtin { output, stream, .. } => work("launch", *stream, vec![output]).with_cubecl_kernel(*stream),
            Action::Launch { writes, stream, .. } => work("launch", *stream, writes.iter().collect()),
            Action::Cube { arguments, stream, .. } => {
                work("launch", *stream, arguments.iter().filter_map(Argument::part).collect())
                    .with_cubecl_kernel(*stream)
            }
            Action::Stream => NONE,
            Action::Sync(stream) => Effects { queue: Queue::Wait(*stream), is_timed: true, ..NONE },
            Action::Expect(expectation) => Effects {
                needs_idle_device: true,
                observes: Some(Observation::Device),
                is_condition: expectation.data().is_none(),
                expects: expectation.data(),
                trees: expectation.trees(),
                uses_cubecl: expectation.on_device.is_some(),
                ..NONE
            },
            Action::Assert(assertion) => {
                let reads_device = assertion.condition.reads_view(View::Got);
                Effects {
                    needs_idle_device: reads_device,
                    observes: Some(if assertion.is_from_device { Observation::Device } else { Observation::Host }),
                    is_condition: reads_device || !assertion.is_from_device,
                    trees: vec![&assertion.condition],
                    ..NONE
                }
            }
            Action::Bench { timing, steps } => {
                Effects { needs_idle_device: true, observes: timing.at_least.map(|_| Observation::Rate), steps, ..NONE }
            }
        }
    }
}
