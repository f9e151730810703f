//! Builds the repository's HIP stand-in, and points a process at it.

use std::env;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::time::UNIX_EPOCH;

/// The stand-in's folder and the real hiprtc, or what is lacking.
static BUILT: LazyLock<Result<(PathBuf, PathBuf), String>> = LazyLock::new(|| {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("../stand-in");
    let rocm = PathBuf::from(env::var_os("ROCM_PATH").unwrap_or_default());
    let hiprtc = rocm.join("lib/libhiprtc.so");
    let has_compiler = Command::new("g++").arg("--version").output().is_ok();
    if !(source.exists() && hiprtc.exists() && has_compiler && cfg!(target_arch = "x86_64")) {
        return Err("the HIP stand-in needs the repository, x86-64, g++ and hiprtc under ROCM_PATH".to_owned());
    }
    let changes =
        walkdir::WalkDir::new(&source).into_iter().map(|entry| entry.unwrap().metadata().unwrap().modified().unwrap());
    let changed = changes.max().unwrap().duration_since(UNIX_EPOCH).unwrap().as_millis();
    let built = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("stand-in-for-devices/{changed}"));
    fs::create_dir_all(&built).unwrap();
    let lock = File::create(built.join("lock")).unwrap();
    lock.lock().unwrap();
    if !built.join("include").exists() {
        assert!(
            Command::new(source.join("build")).arg(&built).status().unwrap().success(),
            "the stand-in does not build"
        );
        fs::create_dir_all(built.join("cache")).unwrap();
        _ = fs::remove_file(built.join("include"));
        std::os::unix::fs::symlink(rocm.join("include"), built.join("include")).unwrap();
    }
    Ok((built, hiprtc))
});

pub fn play(chip: &str, command: &mut Command) -> Result<(), String> {
    let (built, hiprtc) = BUILT.clone()?;
    let path = env::var_os("PATH").unwrap_or_default();
    command
        .env("PATH", env::join_paths([built.join("bin")].into_iter().chain(env::split_paths(&path))).unwrap())
        .env("ROCM_PATH", &built)
        .env("STAND_IN_HIPRTC", hiprtc)
        .env("STAND_IN_CACHE", built.join("cache"))
        .env("STAND_IN_DEVICES", chip)
        .env("STAND_IN_BLAS_CHIPS", chip)
        .env("STAND_IN_COMPILE_AS", "gfx942");
    Ok(())
}
