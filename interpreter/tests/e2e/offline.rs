//! `compiler=offline`, and the help that leads to it.

use crate::support::{Invocation, Project, Test, tests};

pub fn tests() -> Vec<Test> {
    tests![
        a_whole_program_runs_on_the_gpu: [NvidiaGpu],
        nvcc_takes_what_nvrtc_refuses: [Nvrtc, Nvcc],
        clang_takes_what_hiprtc_refuses: [Hiprtc, HipClang],
        a_missing_nvcc_says_what_to_install: [NoGpu],
        an_unknown_type_is_named_and_the_log_is_whole: [Nvrtc],
        a_users_header_comes_before_the_toolkits: [Nvcc, HipClang],
        no_path_or_option_reaches_a_shell: [Nvcc],
    ]
}

fn program() -> Project {
    Project::new().example("offline.kdl").example("program.cu")
}

fn compile(project: &Project, target: &str) -> Invocation {
    project.gpuspec(["check", ".", "--compile", "--target", target])
}

fn edit(project: &Project, name: &str, old: &str, new: &str) {
    let text = std::fs::read_to_string(project.path(name)).unwrap();
    assert!(text.contains(old), "{text}");
    project.write(name, text.replace(old, new));
}

fn a_whole_program_runs_on_the_gpu() {
    program().gpuspec(["run", ".", "--device", "cuda"]).run().all_as_named(2);
}

fn takes_host_code(target: &str) {
    let project = program();
    compile(&project, target).run().exits(0).prints("1 kernel compiled");
    edit(&project, "offline.kdl", "add<short>", "add");
    compile(&project, target).run().exits(2).prints("with a template's arguments");
    edit(&project, "program.cu", "+ value;", "+ valeu;");
    compile(&project, target).run().exits(1).prints("program.cu:11:");

    let project = program();
    edit(&project, "offline.kdl", "compiler=offline", "");
    compile(&project, target).run().exits(1).prints("add `compiler=offline`");
    project.write("program.cu", "__global__ void k() {}\nint main() { k<<<1, 1>>>(); }");
    compile(&project, target).run().exits(1).prints("add `compiler=offline`");
}

fn nvcc_takes_what_nvrtc_refuses() {
    takes_host_code("sm_90");
}

fn clang_takes_what_hiprtc_refuses() {
    takes_host_code("gfx942");
}

fn a_missing_nvcc_says_what_to_install() {
    let project = program();
    let run = compile(&project, "sm_90").env("PATH", "").env("CUDA_PATH", "").env("CUDA_HOME", "").run();
    // A toolkit in its usual place cannot be hidden.
    if !["/usr/local/cuda/bin/nvcc", "/opt/cuda/bin/nvcc"].iter().any(|path| std::path::Path::new(path).exists()) {
        run.exits(3).prints("needs nvcc: install the CUDA toolkit, or set CUDA_PATH");
    }
}

fn spec(source: &str) -> String {
    format!("kernel k {{ {source} }}\ncheck c {{ buffer x i32 1; launch k x grid=1 block=1; expect x 1; }}")
}

fn an_unknown_type_is_named_and_the_log_is_whole() {
    let project = Project::new().file("a.kdl", spec(r##"cuda #"__global__ void k(int32_t* x) { *x = other; }"#"##));
    let brief = compile(&project, "sm_90").run();
    brief.exits(1).prints("\"int32_t\" is undefined").prints("#include <stdint.h>").prints("`--log`");
    assert!(!brief.stderr.contains("does not apply here"), "{brief}");
    compile(&project, "sm_90").args(["--log"]).run().exits(1).prints("does not apply here");
}

fn a_users_header_comes_before_the_toolkits() {
    let project = Project::new()
        .file("own/cuda_fp16.h", "#error mine\n")
        .file("k.cu", "#include <cuda_fp16.h>\n__global__ void k(int* x) { *x = 1; }")
        .file("a.kdl", spec(r#"cpp compiler=offline file="k.cu" options="-Iown""#));
    for target in ["sm_90", "gfx942"] {
        compile(&project, target).args(["--log"]).run().exits(1).prints("/own/cuda_fp16.h:1:");
    }
}

fn no_path_or_option_reaches_a_shell() {
    let folder = "a $(touch made) `touch made` \" é";
    let project = Project::new()
        .file(&format!("{folder}/in $HOME/one.h"), "#define ONE 1\n")
        .file(&format!("{folder}/beside.h"), "#include <one.h>\n")
        .file(&format!("{folder}/k.cu"), "#include \"beside.h\"\n__global__ void k(int* x) { *x = ONE; }")
        .file(&format!("{folder}/a.kdl"), spec(r#"cuda compiler=offline file="k.cu" options="-I 'in $HOME'""#));
    compile(&project, "sm_90").run().exits(0).prints("1 kernel compiled");
    edit(&project, &format!("{folder}/a.kdl"), "-I", "'-DX=$(touch made)' -I");
    compile(&project, "sm_90").run().exits(2).prints("give a macro with `define`");
    assert!(!project.path("made").exists() && !project.path(folder).join("made").exists());
}
