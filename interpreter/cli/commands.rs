//! The commands, and the way into each.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::{CommandFactory, Parser};

use super::{audit, check, hunt, lists, new, report, run};
use crate::doctor;
use crate::front::arguments;
use crate::front::console::{Ended, print};
use crate::report::Exit;

const AFTER_HELP: &str = "Exit codes: 0 passed, 1 a check failed, 2 a spec or the command line is wrong, 3 nothing was tested, \
                          4 gpuspec itself failed, 130 interrupted";

/// GPU checks written as KDL files. A pass means that the device did the work and got it right.
#[derive(Parser)]
#[command(name = "gpuspec", version, after_help = AFTER_HELP)]
enum Command {
    /// Run specs; with no path, the smoke checks that gpuspec carries
    Run(Box<run::Args>),
    /// Print one trial name a line
    List(lists::ListArgs),
    /// Validate specs with no device, and show what a chip would run
    Check(check::Args),
    /// Prove that checks can fail, by planting faults in those that pass
    Audit(audit::Args),
    /// Search for a compiler's faults with random programs, and write each kind as a spec
    Hunt(hunt::Args),
    /// Find out why a GPU does not work
    Doctor(doctor::Args),
    /// List this machine's devices
    Devices,
    /// List the built-in kernels
    Kernels,
    /// List the chips that gpuspec knows, or show all that it knows of one
    Targets {
        /// A name, or a pattern such as 'gfx11*'
        pattern: Option<String>,
    },
    /// Merge JSON reports, and write any format
    Report(report::Args),
    /// Write a starter spec
    New {
        /// The file to write; .kdl is added where it is missing
        name: PathBuf,
    },
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
}

pub(crate) fn main() -> Exit {
    let words: Vec<OsString> = std::env::args_os().collect();
    let command = arguments::parse(&words).unwrap_or_else(|error| match words.get(1) {
        Some(name) if name == "run" || name == "report" => arguments::refuse(&error, &words),
        _ => error.exit(),
    });
    let ended = match command {
        Command::Run(args) => run::run(*args),
        Command::List(args) => lists::trials(args),
        Command::Check(args) => check::run(args),
        Command::Audit(args) => audit::run(args),
        Command::Hunt(args) => hunt::run(args),
        Command::Doctor(args) => Ok(doctor::run(args)),
        Command::Devices => lists::devices(),
        Command::Kernels => lists::kernels(),
        Command::Targets { pattern } => lists::targets(pattern.as_deref()),
        Command::Report(args) => Ok(report::run(args)),
        Command::New { name } => new::run(name),
        Command::Completions { shell } => completions(shell),
    };
    ended.unwrap_or_else(|error| error.show())
}

fn completions(shell: clap_complete::Shell) -> Ended {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Command::command(), "gpuspec", &mut script);
    print(String::from_utf8_lossy(&script).trim_end())?;
    Ok(Exit::Success)
}
