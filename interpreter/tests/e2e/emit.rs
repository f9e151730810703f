//! `check --compile --emit`.

use std::fs;
use std::os::unix::fs::symlink;
use std::process::Command;

use crate::support::{Invocation, Need, Project, Test, tests};

pub fn tests() -> Vec<Test> {
    tests![
        every_kind_of_kernel_is_written_for_each_target: [Nvrtc, Hiprtc, Nvcc],
        an_emitted_binary_runs_as_prebuilt_code: [Lavapipe],
        a_kernel_that_does_not_compile_leaves_its_source: [Nvrtc],
        a_missing_compiler_is_no_success: [NoGpu],
    ]
}

const SPEC: &str = r##"
kernel count {
    cpp #"template <class E> __global__ void count(E* out) { out[threadIdx.x] = STEP * threadIdx.x; }"# entry="count<T>"
    wgsl #"""
        @group(0) @binding(0) var<storage, read_write> out: array<T>;
        override STEP: u32;
        @compute @workgroup_size(8)
        fn count(@builtin(local_invocation_index) k: u32) { out[k] = STEP * k; }
        """#
}

check "all kinds" {
    buffer x u32 8
    buffer total u32 1
    launch count x grid=1 block=8 { define T=u32 STEP=3; }
    compute x "x ^ 1"
    compute x "x ^ 1"
    launch sum x total
    expect total 84
}"##;

fn emit(project: &Project, targets: &str) -> Invocation {
    project.gpuspec(["check", "a.kdl", "--compile", "--target", targets, "--emit", "out"])
}

fn files(project: &Project, target: &str, extension: &str) -> Vec<Vec<u8>> {
    let all =
        fs::read_dir(project.path(&format!("out/{target}/a-all-kinds"))).unwrap().map(|file| file.unwrap().path());
    all.filter(|path| path.extension().unwrap() == extension).map(|path| fs::read(path).unwrap()).collect()
}

fn every_kind_of_kernel_is_written_for_each_target() {
    let project = Project::new().file("a.kdl", SPEC).file("bin/.keep", "");
    symlink("/usr/bin/llvm-objdump-19", project.path("bin/llvm-objdump")).unwrap();
    let run = emit(&project, "sm_90,gfx942,wgpu,cpu").env("PATH", project.path("bin")).run();
    run.exits(0).prints("3 kernels written to out/gfx942\n").prints("0 kernels written to out/cpu");
    let has = |bytes: &[u8], text: &str| String::from_utf8_lossy(bytes).contains(text);
    for (target, extension, mark) in [
        ("sm_90", "cu", "--gpu-architecture=sm_90"),
        ("sm_90", "cubin", "\x7fELF"),
        ("gfx942", "cu", "hip/hip_runtime.h"),
        ("gfx942", "hsaco", "gfx942"),
        ("gfx942", "s", "s_endpgm"),
        ("wgpu", "wgsl", "@compute"),
        ("wgpu", "spv", "GLSL.std.450"),
    ] {
        let files = files(&project, target, extension);
        assert!(files.len() == 3 && files.iter().all(|file| has(file, mark)), "{target} {extension}\n{run}");
    }
    // Each source stands alone.
    for name in ["count.cu", "formula.cu"] {
        let mut nvcc = Command::new(Need::Nvcc.path().unwrap());
        let ended = nvcc
            .args(["-ptx", name, "-o", "/dev/stdout"])
            .current_dir(project.path("out/sm_90/a-all-kinds"))
            .output()
            .unwrap();
        assert!(ended.status.success() && has(&ended.stdout, ".entry"), "{ended:?}");
    }
}

fn an_emitted_binary_runs_as_prebuilt_code() {
    let project = Project::new().file("a.kdl", SPEC);
    emit(&project, "wgpu").run().exits(0);
    let prebuilt = r#"kernel count { spirv file="out/wgpu/a-all-kinds/count.spv"; }
        check c { buffer x u32 8; launch count x grid=1; expect x "3 * i"; }"#;
    project.write("b.kdl", prebuilt);
    project.gpuspec(["run", "b.kdl", "--device", "wgpu"]).with_lavapipe().run().all_passed(1);
}

fn a_kernel_that_does_not_compile_leaves_its_source() {
    let project = Project::new().file("a.kdl", SPEC.replace("STEP * threadIdx.x", "STPE"));
    emit(&project, "sm_90").run().exits(1).prints("STPE");
    assert_eq!([files(&project, "sm_90", "cu").len(), files(&project, "sm_90", "cubin").len()], [3, 2]);
    project.gpuspec(["check", "a.kdl", "--target", "sm_90", "--emit", "out"]).run().exits(2).prints("--compile");
}

fn a_missing_compiler_is_no_success() {
    let project = Project::new().file("a.kdl", "check c { buffer x u32 8; compute x i; expect x i; }");
    let run = emit(&project, "gfx942").env("ROCM_PATH", "").env("HIP_PATH", "").run();
    // A toolkit in its usual place cannot be hidden.
    if !std::path::Path::new("/opt/rocm").exists() {
        run.exits(3).prints("kernels were not compiled");
    }
}
