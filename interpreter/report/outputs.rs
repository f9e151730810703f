//! The report files that the command line asks for.

use std::io;
use std::path::{Path, PathBuf};

use super::destination::Destination;
use super::model::{FORMAT, Report};
use super::text::escape_controls;
use super::{html, json, junit, ocp};

#[derive(Clone, Debug, Default, clap::Args)]
pub(crate) struct Outputs {
    /// Write the results as JSON (`-` is standard output)
    #[arg(long, value_name = "FILE", env = "GPUSPEC_JSON", help_heading = "Reports")]
    pub json: Option<PathBuf>,
    /// Write JUnit XML, for a CI server
    #[arg(long, value_name = "FILE", env = "GPUSPEC_JUNIT", help_heading = "Reports")]
    pub junit: Option<PathBuf>,
    /// Write one self-contained web page
    #[arg(long, value_name = "FILE", env = "GPUSPEC_HTML", help_heading = "Reports")]
    pub html: Option<PathBuf>,
    /// Write the Open Compute Project's Test and Validation output
    #[arg(long, value_name = "FILE", env = "GPUSPEC_OCP", help_heading = "Reports")]
    pub ocp: Option<PathBuf>,
}

type Render = fn(&Report) -> io::Result<Vec<u8>>;

struct Output<'a> {
    option: &'static str,
    path: &'a Path,
    destination: Destination,
    render: Render,
}

impl Outputs {
    pub fn validate(&self) -> Result<(), String> {
        let outputs = self.chosen();
        for (index, output) in outputs.iter().enumerate() {
            let (option, path) = (output.option, escape_controls(&output.path.display().to_string()));
            let clash = outputs[..index].iter().find(|earlier| earlier.destination == output.destination);
            if let Some(earlier) = clash.filter(|_| output.path != Path::new("/dev/null")) {
                return Err(format!("{} and {option} both write to `{path}`. Give each its own file", earlier.option));
            }
            if let Some(input) = output.looks_like_input() {
                return Err(format!(
                    "{option} names the file to write, and `{path}` looks like {input}. Use {option} FILE"
                ));
            }
        }
        Ok(())
    }

    pub fn uses_stdout(&self) -> bool {
        self.chosen().iter().any(|output| output.destination == Destination::Stdout)
    }

    pub fn writes_to(&self, path: &Path) -> bool {
        self.chosen().iter().any(|output| output.destination == Destination::of(path))
    }

    /// Replaces each plain file with an incomplete report, so that a killed run does not leave an old passing report.
    pub fn begin(&self, report: &Report) -> Result<(), String> {
        replace_files(self.chosen(), &Report { complete: false, ..report.clone() })
    }

    /// Writes the results so far to each plain file. One that cannot be written keeps its last draft.
    pub fn draft(&self, report: &Report) -> Result<(), String> {
        let files = self.chosen().into_iter().filter(|output| matches!(output.destination, Destination::File(_)));
        all(files.map(|output| output.write(report)))
    }

    /// Does as `begin` does for a command that is refused, with the reason. A file that may be one of its inputs is left alone.
    pub fn withdraw(&self, why: &str, inputs: impl IntoIterator<Item = impl AsRef<Path>>) -> Result<(), String> {
        let inputs: Vec<Destination> = inputs.into_iter().map(|path| Destination::of(path.as_ref())).collect();
        let mut outputs = self.chosen();
        outputs.retain(|output| output.looks_like_input().is_none() && !inputs.contains(&output.destination));
        let gaps = why.lines().map(str::to_owned).collect();
        replace_files(outputs, &Report { format: FORMAT, gaps, ..Report::default() })
    }

    /// Writes every report, even if one fails.
    pub fn finish(&self, report: &Report) -> Result<(), String> {
        // Files come first, since a pipe can block for ever.
        let mut outputs = self.chosen();
        outputs.sort_by_key(|output| !matches!(output.destination, Destination::File(_)));
        all(outputs.iter().map(|output| output.write(report)))
    }

    fn chosen(&self) -> Vec<Output<'_>> {
        let formats: [(_, _, Render); 4] = [
            ("--json", &self.json, json::render),
            ("--junit", &self.junit, junit::render),
            ("--html", &self.html, html::render),
            ("--ocp", &self.ocp, ocp::render),
        ];
        let chosen = formats.into_iter().filter_map(|(option, path, render)| {
            path.as_deref().map(|path| Output { option, path, destination: Destination::of(path), render })
        });
        chosen.collect()
    }
}

impl Output<'_> {
    /// A user who mistakes the option for a flag would pass an input file as its value, and lose that file.
    fn looks_like_input(&self) -> Option<&'static str> {
        match self.path.extension()?.to_str()? {
            "kdl" => Some("a spec"),
            "json" if matches!(self.option, "--junit" | "--html") => Some("a JSON report"),
            _ => None,
        }
    }

    fn write(&self, report: &Report) -> Result<(), String> {
        (self.render)(report).and_then(|bytes| self.destination.write(&bytes)).map_err(|error| {
            let why = match error.kind() {
                io::ErrorKind::NotFound => "its folder does not exist".to_owned(),
                io::ErrorKind::BrokenPipe => "the pipe was closed by its reader".to_owned(),
                _ => error.to_string(),
            };
            let place = match self.destination {
                Destination::Stdout => "standard output".to_owned(),
                _ => self.path.display().to_string(),
            };
            escape_controls(&format!("cannot write the {} report to {place}: {why}", self.option))
        })
    }
}

fn replace_files(outputs: Vec<Output<'_>>, report: &Report) -> Result<(), String> {
    let files = outputs.into_iter().filter(|output| matches!(output.destination, Destination::File(_)));
    all(files.map(|output| output.write(report).inspect_err(|_| output.destination.empty())))
}

fn all(outcomes: impl Iterator<Item = Result<(), String>>) -> Result<(), String> {
    let errors: Vec<String> = outcomes.filter_map(Result::err).collect();
    if errors.is_empty() { Ok(()) } else { Err(errors.join("\n")) }
}
