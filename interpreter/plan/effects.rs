//! The one description of each kind of step. The waits, `bench`, `audit`, the limits and the choice of runtime all read it.

use gpuspec_backends::{Builtin, Elem, Event, MemoryKind, Returns};

use super::model::{Action, Argument, Awaited, Data, FunctionCall, InGraph, Library, Part, Step, StreamId};
use crate::expr::{BufferId, DeviceFormula, Tree, View};
use crate::outcome::Kind;

pub(crate) struct Effects<'a> {
    pub queue: Queue,
    /// All earlier work must be done first, as when the host reads or frees the device's memory.
    pub needs_idle_device: bool,
    /// What it may change on the device.
    pub writes: Vec<&'a Part>,
    /// What else the device may read for it, beside the buffers of `formula`.
    pub reads: Vec<&'a Part>,
    /// The event that happens once its queue gets to it.
    pub records: Option<Event>,
    /// The event that its queue waits for.
    pub follows: Option<Event>,
    /// The arguments that the host reads from buffers for it.
    pub scalars: Vec<(Elem, &'a Tree)>,
    /// `bench` and `sustain` repeat it.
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
    /// It is itself a wait of the host's.
    Wait(Awaited),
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
    reads: Vec::new(),
    records: None,
    follows: None,
    scalars: Vec::new(),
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

    fn passing(mut self, arguments: &'a [Argument]) -> Effects<'a> {
        for argument in arguments {
            self.reads.extend(argument.part());
            if let Argument::Read { elem, tree, needs_idle_device } = argument {
                self.scalars.push((*elem, tree));
                self.trees.push(tree);
                self.needs_idle_device |= needs_idle_device;
            }
        }
        self
    }

    /// It gives the device something to do, and does not only order other steps.
    pub fn is_work(&self) -> bool {
        self.is_timed && !matches!(self.queue, Queue::Wait(_)) && self.records.or(self.follows).is_none()
    }

    /// Every buffer that the device, or a function that is called, reaches for it.
    pub fn buffers(&self) -> impl Iterator<Item = BufferId> {
        let parts = self.writes.iter().chain(&self.reads).map(|part| part.buffer);
        parts.chain(self.formula.into_iter().flat_map(|formula| formula.buffers.iter().copied()))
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
        let mut effects = self.action.effects();
        if self.is_hidden {
            // Its data has arrived when it returns.
            effects = Effects { queue: Queue::Host, is_timed: false, omission: None, ..effects };
        }
        if let Some(stage) = self.in_graph {
            // It is the graph and its replay that are ordered and timed.
            effects = Effects { queue: Queue::Host, is_timed: false, records: None, follows: None, ..effects };
            if stage == InGraph::Replayed {
                (effects.omission, effects.observes) = (None, None);
            }
        }
        if self.prints.is_some() {
            // As with `fails=`, so that the text is its own.
            (effects.queue, effects.observes) = (Queue::Main, Some(Observation::Device));
        }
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
            Action::Allocate { whole, placement, contents, stream } => Effects {
                queue: stream.map_or(Queue::Host, Queue::Stream),
                writes: vec![whole],
                omission: contents.as_ref().map(|_| Omission {
                    name: "upload",
                    remainder: Some(Action::Allocate {
                        whole: whole.clone(),
                        placement: *placement,
                        contents: None,
                        stream: *stream,
                    }),
                }),
                needs_driver: match placement.kind {
                    MemoryKind::Device => Some("`memory=device`"),
                    MemoryKind::Pinned
                    | MemoryKind::Registered
                    | MemoryKind::Managed
                    | MemoryKind::Pool
                    | MemoryKind::Virtual
                    | MemoryKind::Pageable => Some("this kind of `memory=`"),
                    MemoryKind::Fenced(_) => Some("`--sanitize`"),
                    MemoryKind::Any => (placement.offset == 0).then_some("`guard=0`"),
                },
                allocates: Some((whole.buffer, placement.bytes)),
                ..NONE.uploading(whole, contents.as_ref())
            },
            Action::Host { whole, data } => NONE.uploading(whole, Some(data)),
            Action::Free { buffer, stream } => Effects {
                queue: stream.map_or(Queue::Host, Queue::Stream),
                needs_idle_device: stream.is_none(),
                needs_driver: Some("`free`"),
                frees: Some(*buffer),
                ..NONE
            },
            Action::Write { to, data, stream } => work("upload", *stream, vec![to]).uploading(to, Some(data)),
            Action::Memset { to, stream, .. } => work("memset", *stream, vec![to]),
            Action::Copy { from, to, stream } => Effects { reads: vec![from], ..work("copy", *stream, vec![to]) },
            Action::Poison(part) => Effects { queue: Queue::Main, writes: vec![part], ..NONE },
            Action::Compute { to, kernel, stream, .. } => {
                Effects { formula: Some(kernel), ..work("formula", *stream, vec![to]).with_cubecl_kernel(*stream) }
            }
            Action::Builtin { kernel, inputs, output, stream, .. } => {
                let launch = Effects { reads: inputs.iter().collect(), ..work("launch", *stream, vec![output]) };
                if *kernel == Builtin::BlasMatmul { launch } else { launch.with_cubecl_kernel(*stream) }
            }
            Action::Launch { arguments, writes, stream, .. } => {
                work("launch", *stream, writes.iter().collect()).passing(arguments)
            }
            Action::Cube { arguments, stream, .. } => {
                work("launch", *stream, arguments.iter().filter_map(Argument::part).collect())
                    .with_cubecl_kernel(*stream)
            }
            Action::Call(call) => call.effects(),
            Action::Stream(_) => NONE,
            Action::Record { event, stream } => {
                Effects { queue: Queue::of(*stream), records: Some(*event), is_timed: true, ..NONE }
            }
            Action::Wait { event, stream } => Effects { follows: Some(*event), ..work("wait", *stream, Vec::new()) },
            Action::Sync(awaited) => Effects { queue: Queue::Wait(*awaited), is_timed: true, ..NONE },
            Action::Graph { steps, .. } => Effects { needs_driver: Some("graphs"), steps, ..NONE },
            Action::Replay { steps, stream, .. } => Effects { steps, ..work("replay", *stream, Vec::new()) },
            Action::Expect(expectation) => Effects {
                needs_idle_device: true,
                observes: Some(Observation::Device),
                is_condition: expectation.data().is_none(),
                expects: expectation.data(),
                trees: expectation.trees(),
                uses_cubecl: expectation.on_device.is_some(),
                ..NONE
            },
            Action::Assert(assertion) => Effects {
                needs_idle_device: assertion.condition.reads_view(View::Got),
                observes: Some(if assertion.from_device.is_empty() { Observation::Host } else { Observation::Device }),
                is_condition: true,
                trees: vec![&assertion.condition],
                ..NONE
            },
            Action::Bench { timing, steps } => {
                let observation = if timing.sustain.is_some() { Observation::Device } else { Observation::Rate };
                Effects { needs_idle_device: true, observes: timing.at_least.and(Some(observation)), steps, ..NONE }
            }
        }
    }
}

impl FunctionCall {
    fn effects(&self) -> Effects<'_> {
        let buffers: Vec<&Part> = self.arguments.iter().filter_map(Argument::part).collect();
        let has_work = !buffers.is_empty() || self.stream.is_some();
        let mut effects = work("call", self.stream, buffers).passing(&self.arguments);
        // A call whose result the spec states is itself the test. One with only handles destroys or asks something.
        effects.omission.take_if(|_| !has_work || !matches!(self.returns, None | Some(Returns::Void)));
        let observes = match self.returns {
            None | Some(Returns::Void | Returns::Number(0)) => None,
            Some(_) if has_work || self.library == Library::Driver => Some(Observation::Device),
            Some(_) => Some(Observation::Host),
        };
        Effects { observes, needs_driver: Some("`call`"), ..effects }
    }
}
