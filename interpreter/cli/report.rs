//! `gpuspec report`: JSON reports to one report, in any format.

use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;

use crate::front::console::{self, has_color, tell};
use crate::report::merge::{self, Merged};
use crate::report::model::Report;
use crate::report::{Baseline, Exit, OnDevice, Outputs, json, outliers, text};

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// JSON reports: of shards, of machines, of days, or of earlier merges
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    /// An earlier JSON report: its failures are expected, and what changed is listed
    #[arg(long, value_name = "FILE")]
    baseline: Option<PathBuf>,
    /// Fail if a trial that ran in the baseline is now skipped or missing
    #[arg(long, requires = "baseline")]
    no_new_skips: bool,
    /// Fail a device whose rate is this far below the median of its model's, as 5%
    #[arg(long, value_name = "SHARE", value_parser = outliers::percent)]
    outliers: Option<f64>,
    #[command(flatten)]
    outputs: Outputs,
}

pub(crate) fn run(args: Args) -> Exit {
    let report = match args.outputs.validate().and_then(|()| read(&args)) {
        Ok(report) => report,
        Err(error) => {
            let exit = complain(&error, Exit::Usage);
            let inputs = args.files.iter().chain(&args.baseline);
            if let Err(error) = args.outputs.withdraw(&error, inputs) {
                complain(&error, exit);
            }
            return exit;
        }
    };
    let written = args.outputs.finish(&report);
    let shown = if args.outputs.uses_stdout() { show(&report, io::stderr()) } else { show(&report, io::stdout()) };
    match (written.and(shown.map_err(|error| format!("cannot write the summary: {error}"))), report.exit()) {
        (Err(error), _) => complain(&error, Exit::Internal),
        // It was a run that was interrupted, and not this command.
        (Ok(()), Exit::Interrupted) => Exit::Failed,
        (Ok(()), exit) => exit,
    }
}

fn read(args: &Args) -> Result<Report, String> {
    let (mut reports, mut errors) = (Vec::new(), Vec::new());
    for file in &args.files {
        match json::load(file) {
            Ok(report) => reports.push(report),
            Err(error) => errors.push(error),
        }
    }
    if !errors.is_empty() {
        return Err(errors.join("\n"));
    }
    let baseline = args.baseline.as_deref().map(|path| Baseline::load(path, args.no_new_skips)).transpose()?;
    let Merged { report, duplicates } = merge::merge(reports, baseline.as_ref(), args.outliers);
    for run in duplicates {
        tell(&format!("warning: {} is a duplicate, and counts once", text::escape_controls(&run)));
    }
    Ok(report)
}

fn show(report: &Report, mut out: impl Write + IsTerminal) -> io::Result<()> {
    let color = has_color(&out);
    for OnDevice { device, results, .. } in report.by_device() {
        for result in results.into_iter().filter(|result| result.status.is_failure()) {
            writeln!(out, "{}\n", text::failure(result, device, color))?;
        }
    }
    writeln!(out, "{}", text::summary(report, color))
}

fn complain(errors: &str, exit: Exit) -> Exit {
    console::complain(errors);
    exit
}
