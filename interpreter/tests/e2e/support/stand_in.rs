//! Builds the HIP stand-in of `stand-in/`, and sets it up for one test.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use tempfile::TempDir;

/// A ROCm installation of its own, with a call log.
pub struct StandIn {
    root: TempDir,
    variables: BTreeMap<&'static str, OsString>,
}

/// What a call does instead of its work.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    Fail,
    Hang,
    Abort,
    /// Reports success.
    Nothing,
    /// Does its work, but what any later kernel of the process stores is lost.
    Lossy,
    /// Does its work after everything else, if it was given one of the spec's streams.
    Late,
}

/// One line of the call log.
#[derive(Clone, Debug)]
pub struct Call {
    pub process: u32,
    pub device: u32,
    pub name: String,
    pub faulted: bool,
    /// The size that an allocation asks for.
    pub bytes: u64,
}

impl StandIn {
    /// One device.
    pub fn new(chip: &str) -> StandIn {
        StandIn::with_devices(&[chip])
    }

    pub fn with_devices(chips: &[&str]) -> StandIn {
        let folder = TempDir::new_in(BUILT.parent().unwrap()).unwrap();
        let root = folder.path().to_owned();
        // Copies, so that a library's own path leads to this test's files. A new hard link would spoil other tests' caches.
        let parts = ["amdgcn", "bin", "include", "lib", "llvm", "share"].map(|name| BUILT.join(name));
        assert!(Command::new("cp").arg("-a").args(parts).arg(&root).status().unwrap().success());
        let path = std::env::var_os("PATH").unwrap_or_default();
        let path = std::env::join_paths([root.join("bin")].into_iter().chain(std::env::split_paths(&path))).unwrap();
        StandIn { root: folder, variables: BTreeMap::new() }
            .set("PATH", path)
            .set("ROCM_PATH", &root)
            .set("STAND_IN_LOG", root.join("calls"))
            .set("STAND_IN_DEVICES", chips.join(","))
            .blas_built_for(chips)
    }

    /// Makes it the machine's CUDA driver too.
    pub fn with_cuda(self) -> StandIn {
        let folder = self.root.path().join("cuda");
        fs::create_dir(&folder).unwrap();
        symlink(BUILT.join("lib/libcuda.so"), folder.join("libcuda.so.1")).unwrap();
        let others = std::env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
        self.set(
            "LD_LIBRARY_PATH",
            std::env::join_paths([folder].into_iter().chain(std::env::split_paths(&others))).unwrap(),
        )
    }

    /// Makes it the machine's CUDA driver and NVML, with these readings.
    pub fn with_sensors(self, readings: &str) -> StandIn {
        let stand_in = self.with_cuda();
        symlink(BUILT.join("lib/libnvidia-ml.so"), stand_in.path().join("cuda/libnvidia-ml.so.1")).unwrap();
        stand_in.set("STAND_IN_SENSORS", readings)
    }

    /// Any variable of `stand-in/README.md`.
    pub fn set(mut self, name: &'static str, value: impl Into<OsString>) -> StandIn {
        self.variables.insert(name, value.into());
        self
    }

    /// Gives gpuspec this name for the chip, which AMD's libraries need not know.
    pub fn claiming(self, chip: &str) -> StandIn {
        self.set("STAND_IN_CLAIMS", chip)
    }

    /// The folder that is its `ROCM_PATH`.
    pub fn path(&self) -> &Path {
        self.root.path()
    }

    /// The chips that hipBLAS works on, and ships files for.
    pub fn blas_built_for(self, chips: &[&str]) -> StandIn {
        let library = self.root.path().join("lib/rocblas/library");
        let _ = fs::remove_dir_all(&library);
        fs::create_dir_all(&library).unwrap();
        for chip in chips {
            fs::write(library.join(format!("TensileLibrary_lazy_{chip}.dat")), "").unwrap();
        }
        self.set("STAND_IN_BLAS_CHIPS", chips.join(","))
    }

    /// Plants a fault in every call whose name matches a shell pattern, such as `hipMemcpy*`.
    pub fn fault(self, fault: Fault, calls: &str) -> StandIn {
        self.set("STAND_IN_FAULT", format!("{fault:?}").to_lowercase()).set("STAND_IN_FAULT_CALLS", calls)
    }

    /// Limits the fault to the `nth` matching call of each process, from 1.
    pub fn at_call(self, nth: usize) -> StandIn {
        self.set("STAND_IN_FAULT_AT", nth.to_string())
    }

    pub fn on_device(self, device: u32) -> StandIn {
        self.set("STAND_IN_FAULT_DEVICE", device.to_string())
    }

    /// Once the fault has struck, it strikes every call of every later process, as on a GPU that has fallen off the bus.
    pub fn for_good(self) -> StandIn {
        let mark = self.root.path().join("struck");
        self.set("STAND_IN_FAULT_MARK", mark)
    }

    pub fn environment(&self) -> impl Iterator<Item = (&str, &OsString)> {
        self.variables.iter().map(|(name, value)| (*name, value))
    }

    /// Every call so far, of every process.
    pub fn calls(&self) -> Vec<Call> {
        let log = fs::read_to_string(self.root.path().join("calls")).unwrap_or_default();
        let parse = |line: &str| {
            let [process, device, name, fault, bytes] = line.split(' ').collect::<Vec<_>>().try_into().ok()?;
            let (process, device) = (process.parse().ok()?, device.parse().ok()?);
            Some(Call { process, device, name: name.into(), faulted: fault != "-", bytes: bytes.parse().ok()? })
        };
        log.lines().filter_map(parse).collect()
    }
}

static BUILT: LazyLock<PathBuf> = LazyLock::new(|| {
    let built = Path::new(env!("CARGO_TARGET_TMPDIR")).join("stand-in");
    let output = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/stand-in/build")).arg(&built).output().unwrap();
    assert!(output.status.success(), "the stand-in does not build:\n{}", String::from_utf8_lossy(&output.stderr));
    built
});
