//! The `doctor` command.

use std::io::{self, Write};
use std::path::PathBuf;
use std::time::Duration;

use gpuspec_backends::Backend;

use super::diagnose::{Verdict, diagnose};
use super::evidence::{Evidence, FORMAT};
use super::ladder::{Choice, Ladder};
use super::scrub::Scrubber;
use super::{file, render};
use crate::process::interrupt;
use crate::report::{Destination, Exit};

#[derive(Debug, clap::Args)]
#[group(id = "doctor")]
pub(crate) struct Args {
    /// Save the evidence, with no user or host name, to attach to a bug report; `-` is standard output
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    /// Diagnose evidence that was saved with --json, and leave this machine alone
    #[arg(long, value_name = "FILE", conflicts_with_all = ["json", "device", "timeout"])]
    from: Option<PathBuf>,
    /// Examine only this backend or device: cuda, hip or wgpu, or one of theirs, as cuda:1
    #[arg(long, value_name = "DEVICE", value_parser = choice)]
    device: Option<Choice>,
    /// The deadline for each rung
    #[arg(long, value_name = "SECONDS", default_value = "60", value_parser = seconds)]
    timeout: Duration,
}

fn choice(text: &str) -> Result<Choice, String> {
    if matches!(text, "all" | "gpu") {
        return Ok(Choice::default());
    }
    let (name, index) = text.split_once(':').map_or((text, None), |(name, index)| (name, Some(index)));
    let backend = Backend::ALL.into_iter().find(|&backend| backend != Backend::Cpu && backend.name() == name);
    match (backend, index.map(str::parse).transpose()) {
        (Some(_), Ok(index)) => Ok(Choice { backend, index }),
        _ => Err("doctor examines cuda, hip or wgpu, or one of their devices, as cuda:1".to_owned()),
    }
}

fn seconds(text: &str) -> Result<Duration, String> {
    let duration = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    duration.filter(|duration| !duration.is_zero()).ok_or_else(|| "give a number of seconds above 0".to_owned())
}

pub(crate) fn run(args: Args) -> Exit {
    let ended = match &args.from {
        Some(path) => file::load(path).map_err(|message| (Exit::Usage, message)).and_then(|evidence| {
            let mut out = io::stdout();
            write!(out, "{}", render::ladder(&evidence)).and_then(|()| conclude(&evidence, &mut out)).map_err(internal)
        }),
        None => examine(&args),
    };
    ended.unwrap_or_else(|(exit, message)| {
        // There is nowhere left to report that standard error is closed.
        let _ = write!(io::stderr(), "{}", render::line(format!("error: {message}")));
        exit
    })
}

fn internal(error: io::Error) -> (Exit, String) {
    (Exit::Internal, format!("doctor cannot go on: {error}"))
}

fn examine(args: &Args) -> Result<Exit, (Exit, String)> {
    let choice = args.device.unwrap_or_default();
    let index = choice.index.map(|index| format!(":{index}")).unwrap_or_default();
    let mut evidence = Evidence {
        doctor_format: FORMAT,
        gpuspec: env!("CARGO_PKG_VERSION").to_owned(),
        asked: choice.backend.map(|backend| format!("{backend}{index}")),
        interrupted: true,
        ..Evidence::default()
    };
    let destination = args.json.as_ref().map(|path| (path, Destination::of(path)));
    let save = |evidence: &Evidence| {
        let Some((path, destination)) = &destination else { return Ok(()) };
        let written = destination.write(file::to_json(evidence, &Scrubber::for_this_machine()).as_bytes());
        written.map_err(|error| (Exit::Internal, format!("cannot write {}: {error}", path.display())))
    };
    let mut out: Box<dyn Write> = Box::new(io::stdout());
    match &destination {
        Some((_, Destination::Stdout)) => out = Box::new(io::stderr()),
        // Write the file now. A wrong path then fails at once, and if doctor is killed, an older file cannot be
        // mistaken for this run's evidence.
        Some((_, Destination::File(_))) => save(&evidence)?,
        _ => {}
    }

    interrupt::install();
    let climbed = Ladder { evidence: &mut evidence, timeout: args.timeout, out: &mut out }.climb(choice);
    evidence.interrupted = climbed.is_err();
    save(&evidence)?;
    match climbed {
        Err(error) if !interrupt::is_interrupted() => Err(internal(error)),
        _ => conclude(&evidence, &mut out).map_err(internal),
    }
}

fn conclude(evidence: &Evidence, out: &mut dyn Write) -> io::Result<Exit> {
    let findings = diagnose(evidence);
    let verdict = Verdict::of(evidence, &findings);
    write!(out, "{}", render::conclusion(evidence, &findings, verdict))?;
    Ok(match verdict {
        Verdict::Healthy => Exit::Success,
        Verdict::Broken => Exit::Failed,
        Verdict::NoGpu => Exit::NothingTested,
        Verdict::Interrupted => Exit::Interrupted,
    })
}
