//! A user's folder of specs, and `gpuspec` run in it.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use tempfile::TempDir;

use super::{Need, Outcome, StandIn};

/// The suites that gpuspec carries.
pub const SPECS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/specs");
/// A run that takes longer has hung.
const WATCHDOG: Duration = Duration::from_secs(120);

/// A temporary folder, with a kernel cache and device locks of its own.
pub struct Project {
    folder: TempDir,
    cache: TempDir,
    temporary: TempDir,
}

impl Project {
    pub fn new() -> Project {
        let [folder, cache, temporary] = [(); 3].map(|()| TempDir::new().unwrap());
        Project { folder, cache, temporary }
    }

    pub fn file(self, name: &str, contents: impl AsRef<[u8]>) -> Project {
        self.write(name, contents);
        self
    }

    /// Adds a copy of a file of `interpreter/tests/examples/`.
    pub fn example(self, name: &str) -> Project {
        let examples = Path::new(env!("CARGO_MANIFEST_DIR")).join("interpreter/tests/examples");
        self.file(name, fs::read(examples.join(name)).unwrap())
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, contents).unwrap();
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// A `run` also writes a JSON report for the [`Outcome`], unless the arguments ask for one themselves.
    pub fn gpuspec(&self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Invocation {
        self.program(env!("CARGO_BIN_EXE_gpuspec"), arguments)
    }

    pub fn program(
        &self,
        program: impl AsRef<OsStr>,
        arguments: impl IntoIterator<Item = impl AsRef<OsStr>>,
    ) -> Invocation {
        let mut command = Command::new(program);
        let is_setting = |name: &OsStr| ["GPUSPEC_", "INSTA_"].iter().any(|s| name.to_string_lossy().starts_with(s));
        for (name, _) in std::env::vars_os().filter(|(name, _)| is_setting(name)) {
            command.env_remove(name);
        }
        command.args(arguments).current_dir(self.folder.path());
        command.env("GPUSPEC_CACHE_DIR", self.cache.path()).env("TMPDIR", self.temporary.path()).env("NO_COLOR", "1");
        Invocation { command }
    }
}

pub struct Invocation {
    command: Command,
}

impl Invocation {
    pub fn args(mut self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Invocation {
        self.command.args(arguments);
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Invocation {
        self.command.env(name, value);
        self
    }

    /// Makes lavapipe the only Vulkan driver, and so the device `wgpu`.
    pub fn with_lavapipe(self) -> Invocation {
        let manifest = Need::Lavapipe.path().expect("the test must list Lavapipe among its needs");
        self.env("VK_ICD_FILENAMES", &manifest).env("VK_DRIVER_FILES", &manifest)
    }

    /// Makes the stand-in the machine's HIP runtime.
    pub fn with(mut self, stand_in: &StandIn) -> Invocation {
        self.command.envs(stand_in.environment());
        self
    }

    pub fn run(self) -> Outcome {
        self.spawn().wait()
    }

    /// For a run over all of `specs/`.
    pub fn patiently(self) -> Outcome {
        self.spawn().wait_for(8 * WATCHDOG)
    }

    pub fn spawn(mut self) -> Running {
        let captured = TempDir::new().unwrap();
        let arguments: Vec<OsString> = self.command.get_args().map(OsStr::to_owned).collect();
        let report = match arguments.iter().skip_while(|argument| *argument != "--json").nth(1) {
            Some(file) if file == "-" => captured.path().join("stdout"),
            Some(file) => self.command.get_current_dir().unwrap().join(file),
            None => captured.path().join("report.json"),
        };
        if arguments.first().is_some_and(|first| first == "run") && !arguments.contains(&"--json".into()) {
            self.command.arg("--json").arg(&report);
        }
        // Files, since a worker that outlived the runner would hold a pipe open.
        let capture = |name| fs::File::create(captured.path().join(name)).unwrap();
        let child = self.command.stdin(Stdio::null()).stdout(capture("stdout")).stderr(capture("stderr")).spawn();
        Running { child: child.unwrap(), captured, report, arguments }
    }
}

/// A `gpuspec` that has been started. Dropping it kills the process.
pub struct Running {
    pub child: Child,
    captured: TempDir,
    report: PathBuf,
    arguments: Vec<OsString>,
}

impl Running {
    /// So far.
    pub fn stderr(&self) -> String {
        fs::read_to_string(self.captured.path().join("stderr")).unwrap()
    }

    pub fn wait(self) -> Outcome {
        self.wait_for(WATCHDOG)
    }

    fn wait_for(mut self, limit: Duration) -> Outcome {
        let started = Instant::now();
        let status = loop {
            match self.child.try_wait().unwrap() {
                None if started.elapsed() < limit => std::thread::sleep(Duration::from_millis(5)),
                status => break status,
            }
        };
        let text = |name| String::from_utf8_lossy(&fs::read(self.captured.path().join(name)).unwrap()).into_owned();
        // The report may have been sent to a device such as /dev/full, which has no end.
        let report = self.report.is_file().then(|| serde_json::from_slice(&fs::read(&self.report).unwrap()).ok());
        let outcome = Outcome {
            command: format!("gpuspec {}", self.arguments.join(" ".as_ref()).display()),
            code: status.and_then(|status| status.code()),
            stdout: text("stdout"),
            stderr: text("stderr"),
            report: report.flatten().unwrap_or_default(),
        };
        assert!(status.is_some(), "still running after {limit:?}\n{outcome}");
        outcome
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

pub fn signal(name: &str, process: impl std::fmt::Display) {
    assert!(Command::new("sh").args(["-c", &format!("kill -{name} {process}")]).status().unwrap().success());
}
