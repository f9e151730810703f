//! Text for the terminal, and the errors that end a command.

use std::io::{self, IsTerminal, Write};

use indicatif::{ProgressBar, ProgressStyle};

use crate::report::model::{DeviceRecord, TrialResult};
use crate::report::{Exit, text};
use crate::spec::{self, Problem, Severity};

const MOST_LINES: usize = 20;

pub(crate) type Ended = Result<Exit, Error>;

pub(crate) enum Error {
    Spec(Vec<Problem>),
    Said(Exit, String),
}

impl From<Vec<Problem>> for Error {
    fn from(problems: Vec<Problem>) -> Error {
        Error::Spec(problems)
    }
}

impl From<Problem> for Error {
    fn from(problem: Problem) -> Error {
        Error::Spec(vec![problem])
    }
}

impl Error {
    pub fn usage(message: String) -> Error {
        Error::Said(Exit::Usage, message)
    }

    pub fn untested(message: String) -> Error {
        Error::Said(Exit::NothingTested, message)
    }

    pub fn internal(message: String) -> Error {
        Error::Said(Exit::Internal, message)
    }

    /// A line for each of the first few things that are wrong.
    pub fn lines(&self) -> Vec<String> {
        let line = |problem: &Problem| {
            let place = problem.span.as_ref().map(|span| span.whereabouts() + ": ").unwrap_or_default();
            let help = problem.help.as_ref().map(|help| format!(" ({help})")).unwrap_or_default();
            format!("{place}{}{help}", problem.message)
        };
        let mut lines: Vec<String> = match self {
            Error::Spec(problems) => problems.iter().filter(|it| it.severity == Severity::Error).map(line).collect(),
            Error::Said(_, message) => message.lines().map(str::to_owned).collect(),
        };
        lines.dedup();
        lines.truncate(MOST_LINES);
        lines
    }

    pub fn show(self) -> Exit {
        match self {
            Error::Spec(problems) => {
                diagnose(&problems);
                Exit::Usage
            }
            Error::Said(exit, message) => {
                complain(&message);
                exit
            }
        }
    }
}

pub(crate) fn has_color(stream: &impl IsTerminal) -> bool {
    stream.is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
}

/// Prints a line to standard error. A failure is ignored, since there is nowhere left to report it.
pub(crate) fn tell(text: &str) {
    writeln!(io::stderr(), "{text}").ok();
}

pub(crate) fn complain(errors: &str) {
    errors.lines().for_each(|error| tell(&format!("error: {}", text::escape_controls(error))));
}

pub(crate) fn diagnose(problems: &[Problem]) {
    if !problems.is_empty() {
        tell(spec::render(problems, has_color(&io::stderr())).trim_end());
    }
}

pub(crate) fn print(text: &str) -> Result<(), Error> {
    writeln!(io::stdout(), "{text}").map_err(|error| {
        let why = if error.kind() == io::ErrorKind::BrokenPipe {
            "the pipe was closed by its reader".to_owned()
        } else {
            error.to_string()
        };
        Error::internal(format!("cannot write to standard output: {why}"))
    })
}

/// Where a run's text goes, with a progress bar below it on a terminal.
pub(crate) struct Console {
    /// The text goes to standard error, because a report is being written to standard output.
    is_on_stderr: bool,
    pub color: bool,
    bar: ProgressBar,
}

impl Console {
    pub fn new(is_on_stderr: bool, results: usize) -> Console {
        let style = ProgressStyle::with_template("{elapsed:>4} [{bar:30}] {pos}/{len} {wide_msg}")
            .expect("the template is sound");
        let bar = ProgressBar::new(results as u64).with_style(style.progress_chars("=> "));
        if !bar.is_hidden() && results > 0 {
            bar.enable_steady_tick(std::time::Duration::from_millis(200));
        }
        Console {
            is_on_stderr,
            color: if is_on_stderr { has_color(&io::stderr()) } else { has_color(&io::stdout()) },
            bar,
        }
    }

    pub fn say(&self, text: &str) -> Result<(), Error> {
        if self.is_on_stderr {
            self.aside(|| tell(text));
            return Ok(());
        }
        self.bar.suspend(|| print(text))
    }

    /// Hides the progress bar while `write` prints to standard error.
    pub fn aside(&self, write: impl FnOnce()) {
        self.bar.suspend(write);
    }

    pub fn advance(&self) {
        self.bar.inc(1);
    }

    /// For work that is not counted in results.
    pub fn show_progress(&self, position: u64, message: String) {
        self.bar.set_position(position);
        self.bar.set_message(message);
    }

    pub fn has_bar(&self) -> bool {
        !self.bar.is_hidden()
    }

    pub fn result(&self, result: &TrialResult, device: &DeviceRecord) -> Result<(), Error> {
        if result.status.is_failure() {
            return self.say(&format!("{}\n", text::failure(result, device, self.color)));
        }
        let printed = text::escape_controls_in_lines(result.output.trim_end());
        let printed: String = printed.lines().map(|line| format!("\n    | {line}")).collect();
        self.say(&(text::line(result, device, self.color) + &printed))
    }

    pub fn end_progress(&self) {
        self.bar.finish_and_clear();
    }
}

impl Drop for Console {
    fn drop(&mut self) {
        self.end_progress();
    }
}
