//! NVIDIA's compute-sanitizer: running a worker under it, and reading what it reports.

use std::ffi::OsString;
use std::fs;
use std::sync::{Arc, LazyLock};

use gpuspec_backends::DeviceId;
use gpuspec_backends::libraries::cuda_program;
use gpuspec_backends::source::Source;
use regex::Regex;
use tempfile::TempDir;

use super::device_worker::{DeviceWorker, WorkerLauncher};
use super::devices::START_TIME;

const LOG: &str = "log";

/// One process can have only one of these.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Tool {
    Racecheck,
    Synccheck,
    Memcheck,
}

impl Tool {
    fn name(self) -> &'static str {
        match self {
            Tool::Racecheck => "racecheck",
            Tool::Synccheck => "synccheck",
            Tool::Memcheck => "memcheck",
        }
    }
}

/// Without this option the tools can name a kernel, but not its lines.
pub(super) fn with_line_numbers(source: &Arc<Source>) -> Arc<Source> {
    let has_them =
        |option: &String| ["-lineinfo", "--generate-line-info", "-G", "--device-debug"].contains(&&option[..]);
    let mut source = Source::clone(source);
    let needs_them = source.needs_vendors_compiler() && !source.options.iter().any(has_them);
    source.options.extend(needs_them.then(|| "-lineinfo".to_owned()));
    Arc::new(source)
}

/// A device's worker that runs under one tool.
pub(super) struct Watcher {
    pub worker: DeviceWorker,
    folder: TempDir,
}

impl Watcher {
    pub fn start(tool: Tool, device: DeviceId) -> Result<Watcher, String> {
        let program = cuda_program("compute-sanitizer")
            .ok_or("compute-sanitizer is not installed; it comes with the CUDA toolkit, and is looked for on PATH")?;
        let folder = TempDir::new().map_err(|error| format!("compute-sanitizer has no folder for its log: {error}"))?;
        let options = ["--tool", tool.name(), "--demangle", "no", "--show-backtrace", "device", "--print-limit", "8"];
        let mut wrapper = vec![OsString::from(program)];
        wrapper.extend(options.into_iter().chain(["--report-api-errors", "no", "--log-file"]).map(OsString::from));
        wrapper.push(folder.path().join(LOG).into());
        match DeviceWorker::open(device, WorkerLauncher::new(START_TIME).under(wrapper)) {
            Ok(worker) => Ok(Watcher { worker, folder }),
            Err(error) => {
                let said = read_log(&folder).ok().and_then(|log| log.lines().next().map(str::to_owned));
                Err(format!("compute-sanitizer does not start: {}", said.unwrap_or(error.message)))
            }
        }
    }

    /// All that the tool has reported. It writes a kernel's report before the wait for that kernel returns.
    pub fn report(&self) -> Result<String, String> {
        read_log(&self.folder)
    }
}

fn read_log(folder: &TempDir) -> Result<String, String> {
    let log = fs::read(folder.path().join(LOG)).unwrap_or_default();
    let log = String::from_utf8_lossy(&log);
    let mut lines = log.lines().map(|line| line.strip_prefix("========= ").unwrap_or(line));
    // Silence means that nothing was found only if the tool was there.
    if lines.next() != Some("COMPUTE-SANITIZER") {
        return Err("compute-sanitizer wrote no log".to_owned());
    }
    Ok(lines.collect::<Vec<_>>().join("\n").trim().to_owned())
}

/// The first fault in a report.
#[derive(Debug, PartialEq)]
pub(super) struct Finding<'a> {
    /// As `Invalid __global__ read of size 4 bytes`.
    pub title: String,
    /// The lines of the user's source that it names, in the tool's order.
    pub lines: Vec<usize>,
    text: &'a str,
}

impl Finding<'_> {
    pub fn first_in(report: &str) -> Option<Finding<'_>> {
        static START: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"(?m)^(?:(?:Error|Warning): (?<race>Race reported)|Barrier error.*|Invalid __.*)")
                .expect("it is valid")
        });
        // The compiler is told that the user's source is a file named `kernel`.
        static LINE: LazyLock<Regex> = LazyLock::new(|| Regex::new(r" in (?:.*/)?kernel:(\d+)").expect("it is valid"));
        static ACCESS: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"(\w+) access at").expect("it is valid"));
        let start = START.captures(report)?;
        let text = report[start.get(0)?.start()..].split("\n\n").next()?;
        let title = match start.name("race") {
            Some(_) => {
                let sides: Vec<String> = ACCESS.captures_iter(text).take(2).map(|it| it[1].to_lowercase()).collect();
                format!("a race between a {} of shared memory", sides.join(" and a "))
            }
            None => format!("`{}`", start[0].trim_end_matches('.')),
        };
        let mut lines: Vec<usize> = LINE.captures_iter(text).filter_map(|found| found[1].parse().ok()).collect();
        lines.dedup();
        Some(Finding { title, lines, text })
    }

    pub fn names(&self, symbol: &str) -> bool {
        self.text.split(|c: char| !c.is_alphanumeric() && c != '_').any(|word| word == symbol)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// As compute-sanitizer 2025.3 wrote them on an H100.
    #[test]
    fn each_tools_report_is_read() {
        let race = "Error: Race reported between Read access at _Z4flipPi+0xc0 in kernel:4
    and Write access at $_Z4flipPi$_Z3putPVii+0x140 in kernel:1 [256 hazards]

Warning: Race reported between Write access at _Z4warpPi+0x90 in kernel:6";
        let barrier = "Barrier error detected. Invalid arguments.
    at _ZN34_INTERNAL_8002354f_4_t_cu_df13742110__syncwarpEj+0x90 in sm_30_intrinsics.hpp:110
    by thread (0,0,0) in block (0,0,0)
        Device Frame: _Z4flipPi+0x60 in kernel:9";
        let memory = "Invalid __global__ read of size 4 bytes\n    at _Z4flipPi+0x90 in kernel:12";
        for (report, title, lines) in [
            (race, "a race between a read and a write of shared memory", &[4, 1][..]),
            (barrier, "`Barrier error detected. Invalid arguments`", &[9]),
            (memory, "`Invalid __global__ read of size 4 bytes`", &[12]),
        ] {
            let finding = Finding::first_in(report).unwrap();
            assert_eq!((&finding.title[..], &finding.lines[..]), (title, lines));
            assert!(finding.names("_Z4flipPi") && !finding.names("_Z4warpPi") && !finding.names("flip"));
        }
        assert_eq!(Finding::first_in("Error: Device not supported"), None);
    }
}
