//! `gpuspec hunt`.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::{Duration, Instant};

use gpuspec_backends::DeviceInfo;
use gpuspec_backends::source::Language as SourceLanguage;

use crate::doctor::ADVISOR;
use crate::front::console::{Console, Ended, Error, diagnose, tell};
use crate::hunt::{Dialect, FaultKind, Group, Hunt, Limit, Standing, Stop};
use crate::process::interrupt;
use crate::report::Exit;
use crate::report::text::{counted, escape_controls};
use crate::run::compilers::Compilers;
use crate::run::{self, DeviceChoice, DeviceRunner, Options, PlanOptions, RuntimeChoice, Shared};
use crate::spec::{Problem, Span, Trial};
use crate::suite::{self, Selection, Suite};

const DEFAULT_TIME: Duration = Duration::from_secs(60);
/// With no terminal, a line of progress is printed this often.
const PROGRESS_LINES: Duration = Duration::from_secs(10);

#[derive(Debug, clap::Args)]
#[group(id = "hunt")]
pub(super) struct Args {
    /// The folder that gets a spec for each kind of fault
    #[arg(long, value_name = "DIR", value_hint = clap::ValueHint::DirPath)]
    out: PathBuf,
    /// Hunt this long, as 90s, 10m or 4h [default: 60s]
    #[arg(long = "for", value_name = "TIME", value_parser = run::duration)]
    time: Option<Duration>,
    /// Try this many programs instead
    #[arg(long, value_name = "N", conflicts_with = "time", value_parser = clap::value_parser!(u64).range(1..1 << 62))]
    count: Option<u64>,
    /// The same seed gives the same programs
    #[arg(long, value_name = "N", env = "GPUSPEC_SEED", default_value_t = 0)]
    seed: u64,
    /// What the programs are written in [default: the language of the device's source kernels, or else formula]
    #[arg(long, value_enum)]
    language: Option<Language>,
    /// Specs of earlier findings, or a folder of them; their kinds are left out if they still fail. Repeatable
    #[arg(long, value_name = "PATH", value_hint = clap::ValueHint::AnyPath)]
    known: Vec<PathBuf>,
    /// cuda, cuda:1, hip, wgpu, cpu or gpu [default: the machine's NVIDIA or AMD GPU, else wgpu, else cpu]
    #[arg(long, value_name = "D", env = "GPUSPEC_DEVICE", value_delimiter = ',')]
    device: Vec<DeviceChoice>,
    /// Who launches formulas on CUDA and HIP
    #[arg(long, value_name = "R", env = "GPUSPEC_RUNTIME", value_enum, default_value_t)]
    runtime: RuntimeChoice,
    /// A compiler or a kernel that takes longer has hung
    #[arg(long, value_name = "SECONDS", env = "GPUSPEC_TIMEOUT", value_parser = run::seconds, default_value_t = 30.0)]
    timeout: f64,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum Language {
    /// C++, on cuda and hip
    Cpp,
    /// On wgpu
    Wgsl,
    /// The formulas of `compute`, on any device
    Formula,
}

impl From<Stop> for Error {
    fn from(stop: Stop) -> Error {
        match stop {
            Stop::Untested(why) => Error::untested(format!("the hunt cannot go on: {why}")),
            Stop::Internal(why) => Error::internal(why),
        }
    }
}

pub(super) fn run(args: Args) -> Ended {
    interrupt::install();
    match hunt(args) {
        _ if interrupt::is_interrupted() => Ok(Exit::Interrupted),
        ended => ended,
    }
}

fn hunt(Args { out, time, count, seed, language, known, device, runtime, timeout }: Args) -> Ended {
    if device.len() > 1 || matches!(device[..], [DeviceChoice::All(_)]) {
        return Err(Error::usage("a hunt takes one device: name it with --device, as cuda:1".to_owned()));
    }
    let plan = PlanOptions { seed, ..PlanOptions::default() };
    let options = Options { device, runtime, timeout: Some(timeout), plan, ..Options::default() };
    let compilers = Compilers::impatient(Duration::from_secs_f64(timeout));
    let shared = Arc::new(Shared { compilers, wants_held: true, ..Shared::new(options, false, ADVISOR) });
    let known = read_known(&known, &shared)?;
    let opening = run::open_all(&shared)().map_err(Error::untested)?.remove(0);
    let runner = DeviceRunner::new(opening.finish().map_err(Error::untested)?, shared.clone(), tell);
    let (dialect, title) = (dialect(language, &runner.planner.device)?, escape_controls(&runner.record.title()));
    std::fs::create_dir_all(&out)
        .map_err(|error| Error::internal(format!("cannot make the folder {}: {error}", out.display())))?;
    let hunt = Hunt::new(runner, shared, dialect, out);
    known.into_iter().try_for_each(|(kinds, trials)| hunt.know(kinds, &trials))?;

    let (began, time) = (Instant::now(), time.unwrap_or(DEFAULT_TIME));
    let console = Console::new(false, count.unwrap_or(time.as_secs().max(1)) as usize);
    console.say(&format!("hunting with {} on {title}", dialect.name()))?;
    let ended = thread::scope(|scope| {
        let hunting = scope.spawn(|| hunt.run(count.map_or(Limit::Until(began + time), Limit::Programs)));
        let mut last_line = began;
        while !hunting.is_finished() {
            thread::sleep(Duration::from_millis(50));
            let position = if count.is_some() { hunt.tried.load(Relaxed) } else { began.elapsed().as_secs() };
            console.show_progress(position, totals(&hunt, began));
            if !console.has_bar() && last_line.elapsed() >= PROGRESS_LINES {
                last_line = Instant::now();
                tell(&totals(&hunt, began));
            }
        }
        hunting.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    });
    console.end_progress();
    let exit = summarise(&hunt, began, &console)?;
    Ok(ended.map(|()| exit)?)
}

fn dialect(language: Option<Language>, device: &DeviceInfo) -> Result<Dialect, Error> {
    match (language, device.supports.language) {
        (Some(Language::Formula), _) | (None, None) => Ok(Dialect::Formula),
        (Some(Language::Cpp) | None, Some(SourceLanguage::Cuda)) => Ok(Dialect::Cuda),
        (Some(Language::Cpp) | None, Some(SourceLanguage::Hip)) => Ok(Dialect::Hip),
        (Some(Language::Wgsl) | None, Some(SourceLanguage::Wgsl)) => Ok(Dialect::Wgsl),
        (Some(Language::Cpp), _) => Err(Error::usage(format!("{} runs no C++: use --device cuda or hip", device.id))),
        (Some(Language::Wgsl), _) => Err(Error::usage(format!("{} runs no WGSL: use --device wgpu", device.id))),
    }
}

/// The kinds that each spec names, with its trials.
type Known = Vec<(Vec<FaultKind>, Vec<Trial>)>;

fn read_known(paths: &[PathBuf], shared: &Shared) -> Result<Known, Error> {
    let mut known = Known::new();
    // One at a time, since two hunts give their findings the same names.
    for path in paths.chunks(1) {
        let suite = Suite::gather(suite::find(path)?, &Selection::default(), &shared.settings)?.readable()?;
        for trials in suite.all.chunk_by(|a, b| a.file.id == b.file.id) {
            let file = &trials[0].check.span.file;
            let help = "write `// kind:`, how it fails, and its causes, as in `// kind: mismatch shift:16`";
            let kinds = FaultKind::named_in(&file.text).map_err(|range| {
                Problem::at(&Span { file: file.clone(), range }, "this does not say how the check fails").help(help)
            })?;
            if kinds.is_empty() {
                let problem = Problem::new(format!("{} names no kind, so it leaves none out", file.location));
                diagnose(&[problem.warning().help(help)]);
            } else {
                known.push((kinds, trials.to_vec()));
            }
        }
    }
    Ok(known)
}

fn totals(hunt: &Hunt, began: Instant) -> String {
    let (tried, seconds, groups) = (hunt.tried.load(Relaxed), began.elapsed().as_secs_f64(), hunt.groups());
    let faults = groups.iter().filter(|group| !matches!(group.standing, Standing::Lacking(_)));
    format!(
        "{} in {seconds:.0} s, {:.0} a second: {} failed; {}",
        counted(tried as usize, "program"),
        hunt.judged.load(Relaxed) as f64 / seconds,
        faults.map(|group| group.programs).sum::<u64>(),
        counted(groups.iter().filter(|group| matches!(group.standing, Standing::New(_))).count(), "new kind"),
    )
}

fn summarise(hunt: &Hunt, began: Instant, console: &Console) -> Ended {
    let (mut groups, unrepeatable) = (hunt.groups(), hunt.unrepeatable.load(Relaxed));
    groups.sort_by_key(|group| (std::cmp::Reverse(group.programs), group.kind.to_string()));
    for Group { kind, programs, standing } in groups.iter().filter(|group| group.programs > 0) {
        let programs = counted(*programs as usize, "program");
        console.say(&match standing {
            Standing::New(kept) => {
                let file = escape_controls(&kept.file.display().to_string());
                format!("NEW   {file}  ({programs})\n      {}", kept.summary)
            }
            Standing::Known => format!("KNOWN {}  ({programs})", escape_controls(&kind.to_string())),
            Standing::Lacking(words) => {
                format!("SKIP  {programs} with a function that the compiler lacks\n      {words}")
            }
        })?;
    }
    if unrepeatable > 0 {
        let kernels = counted(unrepeatable as usize, "kernel");
        console.say(&format!("FLAKY {kernels} failed once and passed when run again, which points to the device"))?;
    }
    console.say(&totals(hunt, began))?;
    let has_new = groups.iter().any(|group| matches!(group.standing, Standing::New(_)));
    match (has_new || unrepeatable > 0, hunt.judged.load(Relaxed)) {
        (true, _) => Ok(Exit::Failed),
        (false, 0) => Err(Error::untested("nothing was tested: no program gave a result".to_owned())),
        (false, _) => Ok(Exit::Success),
    }
}
