//! `run --save`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use crate::support::{Fault, Need, Project, StandIn, Test, tests};

pub fn tests() -> Vec<Test> {
    tests![
        the_saved_spec_fails_in_the_same_way_wherever_it_is_put: [],
        a_file_that_a_link_displaces_is_named: [],
        the_arrays_are_what_was_given_expected_and_held: [],
        a_failure_of_the_built_in_suites_is_saved_with_its_files: [StandIn],
        passes_and_expected_failures_are_not_saved_and_nothing_is_overwritten: [],
        a_folder_that_cannot_be_made_stops_the_run: [],
        headers_go_with_their_kernel: [StandIn],
        the_program_fails_with_the_fault_and_passes_without_it: [StandIn],
        clang_takes_each_program_and_the_others_say_why_there_is_none: [StandIn, HipClang],
        nvcc_builds_a_program: [StandIn, Nvrtc, Nvcc],
        each_program_shows_its_fault_on_the_gpu: [NvidiaGpu],
    ]
}

fn folders(project: &Project) -> Vec<PathBuf> {
    let mut folders = Vec::from_iter(fs::read_dir(project.path("saved")).unwrap().map(|folder| folder.unwrap().path()));
    folders.sort();
    folders
}

fn read(folder: &Path, name: &str) -> String {
    fs::read_to_string(folder.join(name)).unwrap()
}

fn shell(folder: &Path, command: &str) -> Output {
    Command::new("sh").args(["-c", command]).current_dir(folder).output().unwrap()
}

/// What the program's own comment says to run.
fn build_command(folder: &Path) -> String {
    read(folder, "main.cu").lines().nth(2).unwrap().trim_start_matches('/').trim().to_owned()
}

const TABLE: &[u8] = include_bytes!("../../../docs/data/x.npy");

fn the_saved_spec_fails_in_the_same_way_wherever_it_is_put() {
    let elsewhere = Project::new().file("table.npy", TABLE);
    let spec = format!(
        r#"include "../lib/common.kdl"
        let gain 2
        if cpu {{ xfail; timeout 0.000001; check other {{ let own 1; assert #false; }} }}
        check "a/b: é" {{
            each n 10 "20 + 1"
            each chip "targets('gfx1100')"
            cases {{ "first row" name="'x'" extra=0; include name="'none'" extra=0; }}
            if "name == 'x' && n > 10"
            buffer near f32 file="data/{{name}}.npy"
            buffer far f32 file={:?}
            buffer y f32 n fill="uniform(0, 1) + near[0] + far[1]"
            do scale
            expect y "gain * y + extra"
        }}"#,
        elsewhere.path("table.npy")
    );
    let project = Project::new()
        .file("suite/a.kdl", spec)
        .file("suite/data/x.npy", TABLE)
        .file("lib/common.kdl", "xfail\nsteps scale { compute y \"2 * y\"; }\ncheck stays { assert #false; }");
    let options = [
        "--seed",
        "9",
        "--set",
        "gain=1 + 2",
        "--set",
        "extra=0.5",
        "--set",
        "own=2",
        "--filter",
        "a/b",
        "--save",
        "saved",
    ];
    let first = project.gpuspec(["run", "suite", "--device", "cpu"]).args(options).run();
    let failure =
        first.exits(1).prints("saved 1 failure in saved").result("a::a/b: é[n=20 + 1,chip=gfx1100,first row]");

    let other = Project::new();
    fs::rename(project.path("saved"), other.path("saved")).unwrap();
    drop((project, elsewhere));
    let again = other.gpuspec(["run", "saved", "--device", "cpu"]).run();
    assert!(again.exits(1).results().len() == 1 && again.results()[0]["mismatch"] == failure["mismatch"], "{again}");
    let readme = read(&folders(&other)[0], "README.txt");
    assert!(readme.contains(": gpuspec run spec/suite/a.kdl --device cpu:0 --seed 9\n"), "{readme}");
}

fn a_file_that_a_link_displaces_is_named() {
    let project = Project::new()
        .file("specs/a.kdl", "include \"lib/l.kdl\"\ninclude \"n.kdl\"\ncheck c { assert \"m == n\"; }")
        .file("specs/n.kdl", "let n 1")
        .file("far/lib/l.kdl", "include \"../n.kdl\"")
        .file("far/n.kdl", "let m 2");
    std::os::unix::fs::symlink("../far/lib", project.path("specs/lib")).unwrap();
    project.gpuspec(["run", "specs/a.kdl", "--device", "cpu", "--save", "saved"]).run().exits(1);
    assert!(
        read(&folders(&project)[0], "README.txt").contains("specs/n.kdl: through a link, another file has its place")
    );
}

fn the_arrays_are_what_was_given_expected_and_held() {
    let spec = r#"
        check whole { buffer x i16 2 3 fill="i - 2"; write "x[..2]" 7; compute x "x + 1"; expect x "x + 2"; }
        check rectangle { buffer x bf16 3 4 fill=i; expect "x[1..3, 2..4]" "got(x)[0] + 0.5" abs=0.25; }"#;
    let project = Project::new().file("a.kdl", spec);
    let run = project.gpuspec(["run", "a.kdl", "--device", "cpu", "--save", "saved"]);
    run.env("CUDA_MODULE_LOADING", "EAGER").env("GPU_CLOUD_TOKEN", "private").run().exits(1);
    project.write(
        "read.kdl",
        r#"
        steps holds { buffer array t file="saved/a-{case}-cpu-0/{name}.npy"; expect array "wanted[i]"; }
        check whole {
            let case "'whole'"; let t i16
            buffer first t { values -2 -1 0 1 2 3; }
            buffer second t { values 7 7; }
            buffer actual t { values 8 8 1 2 3 4; }
            buffer expected t { values 9 9 2 3 4 5; }
            do holds name="'input-x'" wanted=first
            do holds name="'input-x-2'" wanted=second
            do holds name="'actual'" wanted=actual
            do holds name="'expected'" wanted=expected
            buffer shaped t 2 3 file="saved/a-whole-cpu-0/actual.npy"
        }
        check rectangle {
            let case "'rectangle'"
            buffer positions u64 { values 6 7 10 11; }
            buffer actual u16 4 fill="bits(bf16, positions)"
            buffer allowed f64 8 fill="i % 2 == 0 ? 0.5 : 0.25"
            do holds t=u64 name="'positions'" wanted=positions
            do holds t=u16 name="'actual'" wanted=actual
            do holds t=f64 name="'allowed'" wanted=allowed
        }"#,
    );
    project.gpuspec(["run", "read.kdl", "--device", "cpu"]).run().all_passed(2);
    let readme = read(&project.path("saved/a-rectangle-cpu-0"), "README.txt");
    for words in ["4 of 4 elements", "; the bits of bf16", "CUDA_MODULE_LOADING", "EAGER", env!("CARGO_PKG_VERSION")] {
        assert!(readme.contains(words) && !readme.contains("private"), "{words}: {readme}");
    }
}

fn a_failure_of_the_built_in_suites_is_saved_with_its_files() {
    let (project, idle) = (Project::new(), StandIn::new("gfx942").fault(Fault::Nothing, "hipModuleLaunchKernel"));
    let run = project.gpuspec(["run", "--tag", "smoke,full", "--filter", "layers::stored", "--device", "hip"]);
    run.args(["--fail-fast", "--save", "saved"]).with(&idle).run().exits(1);
    assert!(folders(&project)[0].join("spec/layers/data").is_dir());
    project.gpuspec(["run", "saved", "--device", "cpu"]).run().all_passed(1);
}

fn passes_and_expected_failures_are_not_saved_and_nothing_is_overwritten() {
    let checks = "check good { buffer x u8 1 fill=1; expect x 1; }\ncheck known { xfail; assert #false; }\n\
                  check \"../..\" { assert #false; }";
    let project = Project::new().file("a.kdl", checks);
    for _ in 0..2 {
        project.gpuspec(["run", "a.kdl", "--device", "cpu", "--retries", "2", "--save", "saved"]).run().exits(1);
    }
    assert_eq!(folders(&project), ["saved/a-cpu-0", "saved/a-cpu-0-2"].map(|name| project.path(name)));
}

fn a_folder_that_cannot_be_made_stops_the_run() {
    let project = Project::new().file("a.kdl", "check c { assert #false; }");
    let run = project.gpuspec(["run", "a.kdl", "--device", "cpu", "--save", "a.kdl/saved"]).run();
    run.exits(4).prints("cannot make the folder a.kdl/saved");
}

/// A kernel whose result is one too high in one element, unless `MENDED` is defined.
fn with_headers(check: &str) -> Project {
    let kernel = "#include \"../common/index.h\"\n\
                  __global__ void twice(const T* x, T* y, long at) { y[index()] = 2 * x[index()] + ERROR * (index() == at); }\n\
                  int main();";
    Project::new()
        .file("specs/kernels/twice.cu", kernel)
        .file("specs/common/index.h", "#include <error.h>\n#define index() (blockIdx.x * blockDim.x + threadIdx.x)\n")
        .file("more headers/error.h", "#ifdef MENDED\n#define ERROR 0\n#else\n#define ERROR 1\n#endif\n")
        .file(
            "specs/a.kdl",
            format!(
                "kernel twice {{ cpp file=\"kernels/twice.cu\" options=\"-I '../../more headers'\"; }}\n\
                 steps double {{ launch twice x y (i64)at grid=\"len(x) / 32\" block=32 {{ define T=t; }} }}\n{check}"
            ),
        )
}

fn headers_go_with_their_kernel() {
    let project =
        with_headers("check c { buffer x i32 32 fill=i; buffer y i32 32; do double t=i32 at=3; expect y \"2 * x\"; }");
    let hip = StandIn::new("gfx942");
    project.gpuspec(["run", "specs", "--device", "hip", "--save", "saved"]).with(&hip).run().exits(1);
    ["specs", "more headers"].into_iter().for_each(|folder| fs::remove_dir_all(project.path(folder)).unwrap());
    let again = project.gpuspec(["run", "saved", "--device", "hip", "--no-cache"]).with(&hip).run();
    again.exits(1).prints("1 of 32 elements of `y` is wrong");
    assert!(fs::read(project.path("saved/a-c-hip-0/kernels/twice.hsaco")).unwrap().starts_with(b"\x7fELF"));
}

fn the_program_fails_with_the_fault_and_passes_without_it() {
    let project = with_headers(
        r#"check exact { buffer x i64 32 fill="i - (1 << 60)"; buffer y i64 32; do double t=i64 at=3; expect y "2 * x"; }
        check near {
            buffer x f32 1024 fill="uniform(0, 1)"; buffer y f32 1024; write "x[1000..1001]" 4
            do double t=f32 at=1000
            expect "y[500..]" "2 * x + 0.01" abs=0.02
        }
        check sampled { buffer x u8 64 fill=i; buffer y u8 64; do double t=u8 at=63; expect y "2 * x" sample=5; }
        check unwritten {
            repeat 2 { buffer spare u8 1; free spare; }
            buffer x f32 32 fill=0; buffer y f32 33
            do double t=f32 at=-1
            expect y 0 close=#true
        }"#,
    );
    project.write("host/hip/hip_runtime.h", include_str!("../examples/host-runtime.h"));
    project
        .gpuspec(["run", "specs", "--device", "hip", "--save", "saved"])
        .with(&StandIn::new("gfx942"))
        .run()
        .exits(1);
    ["specs", "more headers"].into_iter().for_each(|folder| fs::remove_dir_all(project.path(folder)).unwrap());
    let printed = [
        "y[3] is -2305843009213693945, and should be -2305843009213693946\n1 of 32 elements are wrong\n",
        "y[1000] is 9, and should be 8.01000023\n1 of 524 elements are wrong\n",
        "y[63] is 127, and should be 126\n1 of 5 elements are wrong\n",
        "y[32] is -nan, and should be 0\n1 of 33 elements are wrong\n",
    ];
    assert_eq!(folders(&project).len(), printed.len());
    for (folder, printed) in folders(&project).iter().zip(printed) {
        let command = build_command(folder)
            .replace("hipcc -x hip '--offload-arch=gfx942:sramecc+:xnack-'", "g++ -x c++ -I../../host");
        let (faulty, mended) = (shell(folder, &command), shell(folder, &command.replace("g++", "g++ -DMENDED")));
        assert!(faulty.status.code() == Some(1) && faulty.stdout == printed.as_bytes(), "{faulty:?}");
        assert!(
            printed.contains("nan") || mended.status.success() && mended.stdout.starts_with(b"0 of "),
            "{mended:?}"
        );
    }
    assert_eq!(read(&folders(&project)[3], "main.cu").matches("hipFree(buffer").count(), 2);
}

fn clang_takes_each_program_and_the_others_say_why_there_is_none() {
    let project = Project::new().example("saved.kdl");
    let run = project.gpuspec([
        "run",
        "saved.kdl",
        "--device",
        "hip",
        "--save",
        "saved",
        "--skip",
        "t=f32",
        "--skip",
        "t=i16",
    ]);
    run.with(&StandIn::new("gfx942")).run().exits(1).prints("saved 11 failures");
    let rocm = Need::Hiprtc.path().unwrap();
    for folder in folders(&project) {
        let name = folder.file_name().unwrap().to_str().unwrap().trim_end_matches("-hip-0");
        if let Some(reason) = name.strip_prefix("saved-prevented-") {
            let readme = read(&folder, "README.txt");
            let line =
                readme.lines().find(|line| line.contains("there is no main.cu, since `saved.kdl:")).unwrap_or_default();
            assert!(line.contains(&reason.replace('-', " ")) && !folder.join("main.cu").exists(), "{readme}");
        } else {
            let clang = format!("{0}/llvm/bin/clang++ --rocm-path={0} -fsyntax-only", rocm.display());
            let ended = shell(&folder, &build_command(&folder).replace("hipcc", &clang).replace(" && ./main", ""));
            assert!(ended.status.success(), "{name}: {}", String::from_utf8_lossy(&ended.stderr));
        }
    }
}

/// With the nvcc that the tests have, which does not know where its own libraries lie.
fn nvcc_command(folder: &Path) -> String {
    let nvcc = Need::Nvcc.path().unwrap();
    build_command(folder).replacen("nvcc", &format!("{nvcc:?} -L{:?}", nvcc.with_file_name("../lib")), 1)
}

fn nvcc_builds_a_program() {
    let (project, idle) = (Project::new().example("saved.kdl"), StandIn::new("gfx942").with_cuda());
    let run = project.gpuspec(["run", "saved.kdl", "--device", "cuda", "--runtime", "driver", "--save", "saved"]);
    run.args(["--filter", "t=bf16"]).with(&idle.set("STAND_IN_REPORT", "none")).run().exits(1);
    let folder = &folders(&project)[0];
    let ended = shell(folder, &format!("export CUDA_VISIBLE_DEVICES=; {}", nvcc_command(folder)));
    assert!(ended.status.code() == Some(2) && ended.stdout.starts_with(b"no usable GPU"), "{ended:?}");
}

fn each_program_shows_its_fault_on_the_gpu() {
    let project = Project::new().example("saved.kdl");
    let run = project.gpuspec(["run", "saved.kdl", "--device", "cuda", "--filter", "shown", "--save", "saved"]).run();
    run.exits(1).prints("saved 9 failures");
    for folder in folders(&project) {
        let command = nvcc_command(&folder);
        let (faulty, mended) = (shell(&folder, &command), shell(&folder, &command.replace("SPOIL=4", "SPOIL=0")));
        assert!(faulty.status.code() == Some(1) && faulty.stdout.ends_with(b"elements are wrong\n"), "{faulty:?}");
        assert!(mended.status.success(), "{mended:?}");
    }
}
