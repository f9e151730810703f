//! The options that say how checks run. Each has a variable too, which is how `cargo test` gets them.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use clap::builder::FalseyValueParser;
use gpuspec_backends::Runtime;

use super::DeviceChoice;
use crate::plan::Settings;
use crate::spec::{Entry, Literal, Location, SourceFile, Span, is_name};

#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Planning")]
pub(crate) struct PlanOptions {
    /// Replace the value of a `let`, an `each` or a name in `cases`; repeatable
    #[arg(long, value_name = "NAME=VALUE", env = "GPUSPEC_SET", value_parser = assignment)]
    pub set: Vec<(String, String)>,
    /// The seed of all random numbers
    #[arg(long, value_name = "N", env = "GPUSPEC_SEED", default_value_t = 0)]
    pub seed: u64,
    /// Make warnings errors, as for a target that gpuspec does not know
    #[arg(long, env = "GPUSPEC_STRICT", value_parser = FalseyValueParser::new())]
    pub strict: bool,
}

#[derive(Clone, Debug, Default, clap::Args)]
pub(crate) struct CacheOptions {
    /// Compile every kernel anew, as a test of a compiler must
    #[arg(long, env = "GPUSPEC_NO_CACHE", value_parser = FalseyValueParser::new())]
    pub no_cache: bool,
    /// Where compiled kernels are kept [default: gpuspec in the user's cache folder]
    #[arg(long, value_name = "FOLDER", env = "GPUSPEC_CACHE_DIR")]
    pub cache_dir: Option<PathBuf>,
}

#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Running")]
pub(crate) struct Options {
    /// cuda, cuda:1, cuda:all, hip, wgpu, cpu, gpu (any real one) or all; repeatable [default: the machine's NVIDIA or AMD GPU, else wgpu, else cpu]
    #[arg(long, value_name = "D", env = "GPUSPEC_DEVICE", value_delimiter = ',')]
    pub device: Vec<DeviceChoice>,
    /// The deadline of each check's device work, in place of its own
    #[arg(long, value_name = "SECONDS", env = "GPUSPEC_TIMEOUT", value_parser = seconds)]
    pub timeout: Option<f64>,
    /// The limit on the host's work for each check [default: ten times its deadline, and at least 600]
    #[arg(long, value_name = "SECONDS", env = "GPUSPEC_HOST_TIMEOUT", value_parser = seconds)]
    pub host_timeout: Option<f64>,
    /// Who owns memory and launches on CUDA and HIP
    #[arg(long, value_name = "R", env = "GPUSPEC_RUNTIME", value_enum, default_value_t)]
    pub runtime: RuntimeChoice,
    #[command(flatten)]
    pub cache: CacheOptions,
    #[command(flatten)]
    pub plan: PlanOptions,
}

#[derive(Clone, Copy, Debug, Default, clap::ValueEnum)]
pub(crate) enum RuntimeChoice {
    /// CubeCL's runtime for a check with a formula or built-in kernel that it can serve, and the driver for the rest
    #[default]
    Auto,
    /// CubeCL's runtime; a check that it cannot serve is skipped
    Cubecl,
    /// The vendor's driver, called directly
    Driver,
}

impl RuntimeChoice {
    fn fixed(self) -> Option<Runtime> {
        match self {
            RuntimeChoice::Auto => None,
            RuntimeChoice::Cubecl => Some(Runtime::Cubecl),
            RuntimeChoice::Driver => Some(Runtime::Driver),
        }
    }
}

fn assignment(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text
        .split_once('=')
        .filter(|(name, value)| is_name(name.trim()) && !value.trim().is_empty())
        .ok_or("write NAME=VALUE, as n=4096")?;
    Ok((name.trim().to_owned(), value.trim().to_owned()))
}

/// As `90s`, `10m` or `4h`.
pub(crate) fn duration(text: &str) -> Result<Duration, &'static str> {
    let in_unit = |(unit, length): (char, f64)| Some(seconds(text.trim().strip_suffix(unit)?.trim()).ok()? * length);
    let time = [('s', 1.0), ('m', 60.0), ('h', 3600.0)].into_iter().find_map(in_unit);
    time.map(Duration::from_secs_f64).ok_or("give a time above zero with its unit, as 90s, 10m or 4h")
}

pub(crate) fn seconds(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|seconds| *seconds > 0.0 && *seconds <= 1e9)
        .ok_or("give a number of seconds above zero, as 30 or 0.5")
}

impl PlanOptions {
    pub fn settings(&self) -> Settings {
        let entry = |(name, value): &(String, String)| {
            let file = Arc::new(SourceFile::new(Location::Disk("--set".into()), format!("{name}={value}")));
            let span = Span { range: name.len() + 1..file.text.len(), file };
            (name.clone(), Entry { value: Literal::Text(value.clone()), span, annotation: None })
        };
        Settings { seed: self.seed, overrides: self.set.iter().map(entry).collect(), ..Settings::default() }
    }
}

impl CacheOptions {
    pub fn folder(&self) -> Option<PathBuf> {
        self.cache_dir.clone().or_else(|| Some(dirs::cache_dir()?.join("gpuspec"))).filter(|_| !self.no_cache)
    }
}

impl Options {
    pub fn settings(&self, bench: bool) -> Arc<Settings> {
        Arc::new(Settings { timeout: self.timeout, bench, runtime: self.runtime.fixed(), ..self.plan.settings() })
    }

    /// The limit on the host's work for a check with this deadline.
    pub(super) fn host_limit(&self, timeout: Duration) -> Duration {
        self.host_timeout.map_or((10 * timeout).max(Duration::from_secs(600)), Duration::from_secs_f64)
    }

    /// What a command needs, beside a device and a trial, to give the same result.
    pub(super) fn arguments(&self, seed: u64) -> Vec<String> {
        let set = self.plan.set.iter().map(|(name, value)| ("--set", format!("{name}={value}")));
        let seed = (seed != 0).then(|| ("--seed", seed.to_string()));
        let timeout = self.timeout.map(|timeout| ("--timeout", timeout.to_string()));
        let timeout = timeout.into_iter().chain(self.host_timeout.map(|limit| ("--host-timeout", limit.to_string())));
        let runtime = self.runtime.fixed().map(|runtime| ("--runtime", runtime.name().to_owned()));
        set.chain(seed).chain(timeout).chain(runtime).flat_map(|(option, value)| [option.to_owned(), value]).collect()
    }
}
