//! `--sanitize`: runs a check again, in ways that show the faults which left its results right, or made them wrong.

use std::time::Duration;

use gpuspec_backends::{Fence, Runtime};

use super::compute_sanitizer::{Finding, Tool, Watcher, with_line_numbers};
use super::device_runner::DeviceRunner;
use super::device_worker::NotRun;
use super::kernels::Kernels;
use super::verdict::Attempt;
use crate::execute::protocol::Job;
use crate::outcome::{Failure, Kind, Outcome};
use crate::plan::model::{Action, Library, Plan, Step};
use crate::plan::{ALIGNMENT, Prepared};

/// A buffer that ends right at a page starts wherever its size says. Kernels may count on more alignment than that, so
/// a check that fails there in any way but a stray access is tried with each of these in turn.
const ALIGNMENTS: [u64; 3] = [1, 16, ALIGNMENT];
/// How the drivers say that nothing is mapped at an address.
const STRAY_WORDS: [&str; 3] = ["CUDA_ERROR_ILLEGAL_ADDRESS", "hipErrorIllegalAddress", "Memory access fault"];
/// The tools slow kernels down, so a short `timeout` does not hold under them.
const LEAST_TIME: Duration = Duration::from_secs(60);

enum Way {
    Fence(Fence),
    Tool(Tool),
}

const WAYS: [Way; 4] =
    [Way::Fence(Fence::End), Way::Fence(Fence::Start), Way::Tool(Tool::Racecheck), Way::Tool(Tool::Synccheck)];

/// What came of looking in one way.
enum Look {
    Clean,
    /// With what was not looked for, and why.
    Unchecked(String),
    Found(Box<Attempt>),
}

impl DeviceRunner {
    /// Gives back the check's `ordinary` run, or else the first run that has found something.
    pub(super) fn sanitize(&mut self, prepared: &Prepared, ordinary: Attempt) -> Result<Attempt, NotRun> {
        let cached_kernels = ordinary.cached_kernels.clone();
        let attempt = match &ordinary.outcome {
            Outcome::Passed(_) => self.look_behind_pass(prepared, ordinary)?,
            Outcome::Failed(failure)
                if failure.kind.is_wrong_result() && !prepared.has_xfail_for(failure, &ordinary.output) =>
            {
                self.look_for_cause(prepared, failure)?.unwrap_or(ordinary)
            }
            Outcome::Failed(_) | Outcome::Skipped(_) => ordinary,
        };
        Ok(Attempt { cached_kernels, ..attempt })
    }

    fn look_behind_pass(&mut self, prepared: &Prepared, mut passed: Attempt) -> Result<Attempt, NotRun> {
        if prepared.plan.steps.last().is_some_and(|step| step.ends_the_check()) {
            passed.unchecked.push("a step that must fault or hang".to_owned());
        }
        for way in WAYS {
            match self.look(way, prepared)? {
                Look::Unchecked(why) if !passed.unchecked.contains(&why) => passed.unchecked.push(why),
                Look::Clean | Look::Unchecked(_) => {}
                Look::Found(found) => return Ok(*found),
            }
        }
        Ok(passed)
    }

    /// A race spoils the results in some runs and not in others. It must be reported as a race in both.
    fn look_for_cause(&mut self, prepared: &Prepared, effect: &Failure) -> Result<Option<Attempt>, NotRun> {
        for way in WAYS {
            if let Look::Found(mut found) = self.look(way, prepared)?
                && let Outcome::Failed(cause) = &mut found.outcome
                && matches!(cause.kind, Kind::Race | Kind::Fault)
                // An `xfail` for the cause does not excuse wrong results, just as it does not without `--sanitize`.
                && !prepared.has_xfail_for(cause, &found.output)
            {
                cause.message += &format!("; and in the ordinary run, {}", effect.message);
                return Ok(Some(*found));
            }
        }
        Ok(None)
    }

    fn look(&mut self, way: Way, prepared: &Prepared) -> Result<Look, NotRun> {
        let plan = Plan { runtime: Some(Runtime::Driver), ..prepared.plan.for_another_run() };
        match way {
            Way::Fence(fence) => self.look_at_fence(prepared, &plan, fence),
            Way::Tool(tool) => self.look_with(tool, prepared, &plan),
        }
    }

    fn look_at_fence(&mut self, prepared: &Prepared, plan: &Plan, fence: Fence) -> Result<Look, NotRun> {
        let device = &self.planner.device;
        if !device.supports.fences {
            return Ok(Look::Unchecked(format!("stray accesses: {} has no unmapped pages", device.id.backend)));
        }
        if plan.all_steps().any(|step| matches!(&step.action, Action::Call(call) if call.library == Library::Driver)) {
            return Ok(Look::Unchecked(
                "stray accesses: a `call` of the driver could tell that its buffers were moved".to_owned(),
            ));
        }
        let stays = |step: &Step| matches!(&step.action, Action::Allocate { placement, .. } if !placement.can_be_fenced() && !step.is_hidden);
        let is_in_line = |alignment| fence == Fence::Start || plan.buffers.iter().all(|it| it.bytes() % alignment == 0);
        // An alignment that moves no buffer would only repeat the run before it.
        let mut alignments = ALIGNMENTS.into_iter().filter(|&it| it == 1 || !is_in_line(it)).peekable();
        loop {
            let alignment = alignments.next().expect("the last one returns");
            let fenced = plan.clone().fenced(fence, alignment);
            let mut attempt = self.attempt(prepared, fenced.clone())?;
            let failure = match &mut attempt.outcome {
                Outcome::Passed(_) if plan.all_steps().any(stays) => {
                    return Ok(Look::Unchecked("stray accesses beside memory of the host's or a pool's".to_owned()));
                }
                Outcome::Passed(_) if alignment == 1 => return Ok(Look::Clean),
                Outcome::Passed(_) => {
                    let why = format!("the check needs its buffers aligned to {alignment} bytes");
                    return Ok(Look::Unchecked(format!("reads within {alignment} bytes past a buffer's end: {why}")));
                }
                Outcome::Skipped(why) => return Ok(Look::Unchecked(format!("stray accesses: {why}"))),
                Outcome::Failed(failure) => failure,
            };
            let step = failure.step.and_then(|id| plan.all_steps().nth(id));
            let is_allocating = step.is_some_and(|step| matches!(step.action, Action::Allocate { .. }));
            if is_allocating && matches!(failure.kind, Kind::Allocation | Kind::Launch) {
                return Ok(Look::Unchecked(format!("stray accesses: {}", failure.message)));
            }
            let is_stray = STRAY_WORDS.iter().any(|words| failure.message.contains(words));
            if !is_stray && alignments.peek().is_some() {
                continue;
            }
            let side = if fence == Fence::End { "past the end" } else { "before the start" };
            failure.message = format!("with unmapped pages {side} of each buffer: {}", failure.message);
            if is_stray {
                failure.help = Some(format!("a kernel reads or writes {side} of a buffer; look at its bounds test"));
                // The driver does not say where in the kernel, and this tool does.
                if let Look::Found(located) = self.look_with(Tool::Memcheck, prepared, &fenced)?
                    && let Outcome::Failed(found) = located.outcome
                {
                    failure.message = format!("a stray access {side} of a buffer: {}", found.message);
                    attempt = Attempt { place: located.place, output: located.output, ..attempt };
                }
            }
            return Ok(Look::Found(Box::new(attempt)));
        }
    }

    /// Only the user's kernels are worth a tool: the others are gpuspec's own or the vendor's.
    fn look_with(&mut self, tool: Tool, prepared: &Prepared, plan: &Plan) -> Result<Look, NotRun> {
        let unchecked = |why: &str| Ok(Look::Unchecked(format!("races and barriers: {why}")));
        let device = &self.planner.device;
        if !plan.all_steps().any(|step| {
            step.fails.is_none() && (step.action.kernel().is_some() || matches!(step.action, Action::Cube { .. }))
        }) {
            return Ok(Look::Clean);
        }
        if !device.supports.compute_sanitizer {
            return unchecked(&format!("{} has no tool for them", device.id.backend));
        }
        let Ok(kernels) = Kernels::of(prepared, &self.shared.compilers, with_line_numbers)? else {
            return unchecked("a kernel does not compile with `-lineinfo`");
        };
        // That tool looks at shared memory alone.
        if tool == Tool::Racecheck && !kernels.use_shared_memory(plan) {
            return Ok(Look::Clean);
        }
        let mut watcher = match self.watchers.remove(&tool).unwrap_or_else(|| Watcher::start(tool, device.id)) {
            Ok(watcher) => watcher,
            Err(why) => {
                self.watchers.insert(tool, Err(why.clone()));
                return unchecked(&why);
            }
        };
        let timeout = prepared.timeout.max(LEAST_TIME);
        let job = Job {
            plan: plan.clone(),
            kernels: kernels.compiled.clone(),
            generated: kernels.generated.clone(),
            shared_poison: None,
            timeout,
            is_traced: self.shared.trace.is_some(),
            wants_held: self.shared.wants_held,
        };
        let mut attempt = self.run_job(prepared, job, Some(&mut watcher.worker))?;
        let report = match watcher.report() {
            Ok(report) => report,
            Err(why) => return unchecked(&why),
        };
        if let Some(finding) = Finding::first_in(&report) {
            return Ok(Look::Found(Box::new(found(tool, &finding, prepared, &kernels, &report))));
        }
        // The watcher is kept only while its log is empty, so that all in the log belongs to one check.
        match (&mut attempt.outcome, report.lines().next()) {
            (_, Some(said)) => unchecked(&format!("compute-sanitizer says `{said}`")),
            (Outcome::Passed(_), None) => {
                self.watchers.insert(tool, Ok(watcher));
                Ok(Look::Clean)
            }
            (Outcome::Skipped(why), None) => unchecked(why),
            (Outcome::Failed(failure), None) => {
                failure.message = format!("under compute-sanitizer: {}", failure.message);
                // The tool changes the timing, which sound kernels do not mind. It also takes time, memory and registers.
                if failure.kind.is_wrong_result() || matches!(failure.kind, Kind::Overrun | Kind::Fault) {
                    return Ok(Look::Found(Box::new(attempt)));
                }
                unchecked(&failure.message)
            }
        }
    }
}

/// A finding as a failure, at its line in the kernel, or else at the kernel's launch.
fn found(tool: Tool, finding: &Finding<'_>, prepared: &Prepared, kernels: &Kernels, report: &str) -> Attempt {
    let is_named = |index: &usize| kernels.compiled[*index].as_ref().is_some_and(|it| finding.names(&it.symbol));
    // A function that was not inlined is named without its kernel.
    let index = (0..prepared.kernels.len()).find(is_named).or((prepared.kernels.len() == 1).then_some(0));
    let kernel = index.map(|index| &prepared.kernels[index]);
    let mut message = format!("compute-sanitizer found {}", finding.title);
    message.extend(kernel.map(|kernel| format!(" in the kernel `{}`", kernel.name)));
    match finding.lines[..] {
        [] => {}
        [line] => message += &format!(", on its line {line}"),
        [first, second, ..] => message += &format!(", on its lines {first} and {second}"),
    }
    let launch = prepared
        .plan
        .all_steps()
        .find(|step| step.action.kernel().is_some_and(|kernel| index.is_none_or(|index| index == kernel)));
    let line = kernel.zip(finding.lines.first()).and_then(|(kernel, &line)| kernel.span_at((line, 1)));
    let (kind, help) = match tool {
        Tool::Racecheck => (Kind::Race, "put `__syncthreads()` between the two, or `__syncwarp()` within one warp"),
        Tool::Synccheck => (Kind::Race, "every thread that a barrier or a mask names must reach it, and no other"),
        Tool::Memcheck => (Kind::Fault, "look at the kernel's bounds test"),
    };
    let failure = Failure { help: Some(help.to_owned()), ..Failure::new(kind, message) };
    Attempt {
        place: line.or(launch.map(|step| prepared.places[step.id].clone())),
        output: report.to_owned(),
        ..Attempt::of(Outcome::Failed(Box::new(failure)))
    }
}
