//! `main.cu`: a failed check's steps as a program for the vendor's compiler alone.

mod comparison;
mod launches;
mod sources;

use std::collections::BTreeSet;
use std::fmt::Write;
use std::path::Path;

use gpuspec_backends::source::{Compiled, Grouping, Language};
use gpuspec_backends::{Elem, MemoryKind};

use super::array_files::ArrayFiles;
use super::kernels::{PlanKernels, describe};
use super::names::plain;
use crate::execute::Arrays;
use crate::expr::{self, BufferId, Layout};
use crate::outcome::Kind;
use crate::plan::effects::Queue;
use crate::plan::model::{Action, Awaited, Part, Step, StreamId};
use crate::report::text::{command, escape_controls};
use crate::run::Failed;

/// Data of more elements is read from its `.npy` file.
const MOST_LISTED: usize = 256;
const MOST_STEPS: usize = 10_000;

pub(super) struct Program<'a> {
    pub failed: &'a Failed<'a>,
    pub kernels: &'a PlanKernels,
    /// One for each of those.
    pub compiled: &'a [Option<&'a Compiled>],
    pub arrays: &'a Arrays,
    pub files: &'a ArrayFiles,
}

/// The text of `main`, as it grows.
#[derive(Default)]
struct Body {
    text: String,
    /// The kernels that it launches.
    kernels: BTreeSet<usize>,
    streams: usize,
    events: BTreeSet<usize>,
    pinned: BTreeSet<BufferId>,
}

impl Body {
    fn line(&mut self, line: String) {
        _ = writeln!(self.text, "    {line}");
    }

    fn call(&mut self, call: String) {
        self.line(format!("MUST_WORK({call});"));
    }
}

/// What prevents a program, as the end of a sentence about a step.
type Prevented<T = ()> = Result<T, String>;

impl Program<'_> {
    /// The text, and the command that builds and runs it. The error says what prevents one.
    pub fn write(&self, to_folder: &dyn Fn(&Path) -> String) -> Result<(String, String), String> {
        let Failed { prepared, result, step: last, runner, trial, .. } = self.failed;
        let (device, kind) = (&runner.planner.device, result.kind.unwrap_or(Kind::Spec));
        let at = |step: usize, why: String| format!("{} {why}", self.step_in_words(step));
        if !matches!(
            kind,
            Kind::Mismatch | Kind::Unwritten | Kind::Allocation | Kind::Launch | Kind::Fault | Kind::Timeout
        ) {
            let place = result.place.as_ref().map_or("the check".to_owned(), |place| format!("line {}", place.line));
            return Err(format!("{place} fails as `{}`, which such a program does not show", kind.name()));
        }
        let mut body = Body::default();
        if kind == Kind::Timeout {
            body.line(format!("gpuspec::fail_after({:?});", prepared.timeout.as_secs_f64()));
        }
        for (count, step) in
            prepared.plan.all_steps().take_while(|step| last.is_none_or(|it| step.id <= it)).enumerate()
        {
            let prevented = (count == MOST_STEPS).then(|| "is past the limit of 10,000 steps".to_owned());
            prevented.map_or_else(|| self.step(step, &mut body), Err).map_err(|why| at(step.id, why))?;
        }
        body.call("cudaDeviceSynchronize()".to_owned());
        match (kind.is_wrong_result(), *last) {
            (true, Some(step)) => body.line(self.comparison(step).map_err(|why| at(step, why))?),
            _ => body.line("std::puts(\"no call has failed\");".to_owned()),
        }
        let (sources, options) = sources::sources(self.kernels, &body.kernels, device, to_folder)?;
        let is_hip = device.supports.language == Some(Language::Hip);
        let words = if is_hip { &["hipcc", "-x", "hip"][..] } else { &["nvcc"] }.iter().map(|word| word.to_string());
        let build = command(&Vec::from_iter(words.chain(options))) + " main.cu -o main && ./main";
        let for_vendor = |text: &str| if is_hip { to_hip(text) } else { text.to_owned() };
        let text = format!(
            "// {}: {}.\n// This exits with 1 while the fault is there, and with 0 once it is mended:\n//   {}\n\n{}\n{sources}\n\
             int main() {{\n    gpuspec::start({});\n{}}}\n",
            escape_controls(&trial.name),
            escape_controls(&result.message),
            escape_controls(&build),
            for_vendor(include_str!("prelude.cu")),
            device.id.index,
            for_vendor(&body.text),
        );
        Ok((text, build))
    }

    fn step_in_words(&self, step: usize) -> String {
        let places = &self.failed.prepared.places;
        places.get(step).or(places.last()).map(|place| format!("`{}`", describe(place))).unwrap_or_default()
    }

    fn layouts(&self) -> &[Layout] {
        &self.failed.prepared.plan.buffers
    }

    /// A name can be declared twice in a spec, or be a word of C++, so each has its number.
    fn buffer(&self, buffer: usize) -> String {
        format!("buffer{buffer}_{}", plain(&self.layouts()[buffer].name).replace('-', "_"))
    }

    fn address(&self, part: &Part) -> Prevented<String> {
        match (part.is_rectangle(), part.bytes(self.layouts()).start) {
            (true, _) => Err("takes a rectangle".to_owned()),
            (_, 0) => Ok(self.buffer(part.buffer)),
            (_, offset) => Ok(format!("{} + {offset}", self.buffer(part.buffer))),
        }
    }

    #[deny(clippy::wildcard_enum_match_arm)]
    fn step(&self, step: &Step, body: &mut Body) -> Prevented {
        let (effects, size) = (step.effects(), |part: &Part| part.size(self.layouts()));
        let stream = stream_name(if let Queue::Stream(stream) = effects.queue { Some(stream) } else { None });
        let wait = |body: &mut Body| body.call("cudaDeviceSynchronize()".to_owned());
        if step.fails.is_some() {
            return Err("must fail, which only gpuspec can judge".to_owned());
        }
        body.line(format!("// {}", describe(&self.failed.prepared.places[step.id])));
        // The null stream keeps its own steps in order, and the others do not wait for it.
        let has_streams = body.streams > 0;
        if has_streams && (effects.queue == Queue::Main || effects.needs_idle_device) {
            wait(body);
        }
        match &step.action {
            Action::Allocate { whole, placement, contents, .. } => {
                let allocator = match placement.kind {
                    MemoryKind::Any | MemoryKind::Device => "cudaMalloc",
                    MemoryKind::Pinned => "cudaMallocHost",
                    MemoryKind::Managed => "cudaMallocManaged",
                    MemoryKind::Registered
                    | MemoryKind::Pool
                    | MemoryKind::Virtual
                    | MemoryKind::Pageable
                    | MemoryKind::Fenced(_) => {
                        return Err("takes a kind of memory that such a program lacks".to_owned());
                    }
                };
                body.pinned.extend((placement.kind == MemoryKind::Pinned).then_some(whole.buffer));
                allocate(body, &self.buffer(whole.buffer), allocator, size(whole));
                if contents.is_some() {
                    self.upload(step, whole, "0", body)?
                } else {
                    self.poison(whole, body)?
                }
                if has_streams {
                    body.call("cudaStreamSynchronize(0)".to_owned());
                }
            }
            Action::Write { to, .. } => self.upload(step, to, &stream, body)?,
            Action::Poison(part) => self.poison(part, body)?,
            Action::Memset { to, byte, .. } => {
                body.call(format!("cudaMemsetAsync({}, {byte}, {}, {stream})", self.address(to)?, size(to)))
            }
            Action::Copy { from, to, .. } => {
                let (target, source) = (self.address(to)?, self.address(from)?);
                body.call(format!("cudaMemcpyAsync({target}, {source}, {}, cudaMemcpyDefault, {stream})", size(to)))
            }
            Action::Launch { kernel, arguments, geometry, grouping, shared, .. } => {
                if *grouping != Grouping::default() {
                    return Err("is a cooperative launch, or has clusters".to_owned());
                }
                let values = arguments.iter().map(|argument| self.value(argument)).collect::<Prevented<_>>()?;
                self.launch(*kernel, values, (*geometry, *shared), &stream, body)?
            }
            Action::Compute { .. } | Action::Builtin { .. } => self.generated(step, &stream, body)?,
            Action::Stream(settings) => {
                let flags = if settings.is_blocking { "cudaStreamDefault" } else { "cudaStreamNonBlocking" };
                let (name, priority) = (stream_name(Some(body.streams)), settings.priority.unwrap_or(0));
                wait(body);
                body.line(format!("cudaStream_t {name};"));
                body.call(format!("cudaStreamCreateWithPriority(&{name}, {flags}, {priority})"));
                body.streams += 1;
            }
            Action::Record { event, .. } => {
                if body.events.insert(event.0) {
                    body.line(format!("cudaEvent_t event{};", event.0));
                    body.call(format!("cudaEventCreate(&event{})", event.0));
                }
                body.call(format!("cudaEventRecord(event{}, {stream})", event.0))
            }
            Action::Wait { event, .. } => body.call(format!("cudaStreamWaitEvent({stream}, event{}, 0)", event.0)),
            Action::Sync(Awaited::Everything) => wait(body),
            Action::Sync(Awaited::Stream(stream)) => body.call(format!("cudaStreamSynchronize(stream{stream})")),
            Action::Sync(Awaited::Event(event)) => body.call(format!("cudaEventSynchronize(event{})", event.0)),
            Action::Free { buffer, .. } => {
                let free = if body.pinned.contains(buffer) { "cudaFreeHost" } else { "cudaFree" };
                body.call(format!("{free}({})", self.buffer(*buffer)))
            }
            Action::Bench { .. } if step.sustain().is_some() => return Err("is repeated for a time".to_owned()),
            // A block's steps come after it.
            Action::Host { .. } | Action::Expect(_) | Action::Assert(_) | Action::Bench { .. } => {}
            Action::Cube { .. } => return Err("launches a `#[cube]` kernel".to_owned()),
            Action::Call(_) => return Err("calls a function whose signature gpuspec does not know".to_owned()),
            Action::Graph { .. } | Action::Replay { .. } => return Err("uses a graph".to_owned()),
        }
        if has_streams && effects.queue == Queue::Main {
            wait(body);
        }
        Ok(())
    }

    fn poison(&self, part: &Part, body: &mut Body) -> Prevented {
        // As a float that is NaN, which no tolerance accepts.
        let byte = if self.layouts()[part.buffer].elem.is_float() { "0xff" } else { "0xa5" };
        body.call(format!("cudaMemsetAsync({}, {byte}, {}, 0)", self.address(part)?, part.size(self.layouts())));
        Ok(())
    }

    fn upload(&self, step: &Step, to: &Part, stream: &str, body: &mut Body) -> Prevented {
        let given = self.arrays.given.iter().find(|given| given.step == step.id).ok_or("is a step of a graph")?;
        let bytes = given.bytes.as_ref().map_err(|why| format!("has data that was not saved, since {why}"))?;
        let data = data(self.layouts()[to.buffer].elem, bytes, Some(&self.files.inputs[&step.id]));
        body.line(format!("gpuspec::upload({}, {data}, {stream});", self.address(to)?));
        Ok(())
    }
}

fn allocate(body: &mut Body, name: &str, allocator: &str, bytes: u64) {
    body.line(format!("char* {name};"));
    body.call(format!("{allocator}((void**)&{name}, {bytes})"));
}

fn stream_name(stream: Option<StreamId>) -> String {
    stream.map_or("0".to_owned(), |stream| format!("stream{stream}"))
}

/// An integer type of C++ that holds the element: the same, or for a float one that holds its bits.
fn integer_type(elem: Elem) -> String {
    format!("{}int{}_t", if elem.is_signed_integer() { "" } else { "u" }, 8 * elem.size())
}

/// An expression for these bytes, which lists them unless they are many and in a file.
fn data(elem: Elem, bytes: &[u8], file: Option<&str>) -> String {
    if let Some(file) = file.filter(|_| bytes.len() > MOST_LISTED * elem.size()) {
        return format!("gpuspec::load(\"{file}\", {})", bytes.len());
    }
    let literal = |bits: u64| match elem.integer_from_bits(bits) {
        _ if elem.is_float() || elem == Elem::U64 => format!("{bits:#x}"),
        least if least == i64::MIN.into() => "INT64_MIN".to_owned(),
        value => value.to_string(),
    };
    let literals = Vec::from_iter(expr::unpack(elem.size(), bytes).into_iter().map(literal));
    let lines = Vec::from_iter(literals.chunks(16).map(|line| line.join(", ")));
    format!("gpuspec::bytes<{}>({{{}}})", integer_type(elem), lines.join(",\n        "))
}

/// HIP's calls are CUDA's with another prefix. The lines that quote the spec stay as they are.
fn to_hip(text: &str) -> String {
    let calls = regex::Regex::new(r"\bcuda([A-Z])").expect("it is valid");
    let translate = |line: &str| match line.trim_start().starts_with("//") {
        true => line.to_owned(),
        false => calls
            .replace_all(
                &line.replace("cudaMallocHost", "hipHostMalloc").replace("cudaFreeHost", "hipHostFree"),
                "hip$1",
            )
            .replace("<cuda_runtime.h>", "<hip/hip_runtime.h>"),
    };
    text.split_inclusive('\n').map(translate).collect()
}
