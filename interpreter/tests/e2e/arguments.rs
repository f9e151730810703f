//! Structs, null pointers, variables and bindings by name.

use crate::support::{Fault, Project, StandIn, Test, tests};

pub fn tests() -> Vec<Test> {
    tests![
        structs_and_variables_reach_a_hip_kernel: [StandIn],
        structs_and_variables_reach_a_cuda_kernel: [NvidiaGpu],
        a_lost_copy_to_a_variable_is_noticed: [StandIn],
        audit_damages_the_buffers_of_a_struct: [StandIn],
        bindings_reach_a_shader: [Lavapipe],
        nvrtc_names_what_does_not_fit: [Nvrtc],
        hiprtc_names_what_does_not_fit: [Hiprtc],
        nvcc_names_what_does_not_fit: [Nvcc],
        clang_names_what_does_not_fit: [HipClang],
        a_define_with_no_effect_gets_a_warning: [],
        warnings_as_errors_spare_gpuspecs_own_code: [Hiprtc],
        a_shader_names_what_does_not_fit: [],
    ]
}

fn structs_and_variables_reach_a_hip_kernel() {
    let project = Project::new().example("arguments.kdl");
    project.gpuspec(["run", ".", "--device", "hip"]).with(&StandIn::new("gfx942")).run().all_as_named(8);
}

fn structs_and_variables_reach_a_cuda_kernel() {
    Project::new().example("arguments.kdl").gpuspec(["run", ".", "--device", "cuda"]).run().all_as_named(8);
}

fn a_lost_copy_to_a_variable_is_noticed() {
    let project = Project::new().example("arguments.kdl");
    let stand_in = StandIn::new("gfx942").fault(Fault::Nothing, "hipMemcpyDtoDAsync");
    (project.gpuspec(["run", ".", "--device", "hip", "--filter", "passed"]).with(&stand_in).run())
        .failed("arguments::passed: fields go by name, and those left out are zero", "mismatch")
        .failed("arguments::passed: a device variable is copied in and back", "mismatch");
}

fn audit_damages_the_buffers_of_a_struct() {
    let spec = r##"
        kernel k { cpp #"struct P { int* a; int* b; }; __global__ void k(P p) { *p.a = 1; *p.b = 2; }"#; }
        check c {
            buffer a i32 1; buffer b i32 1; struct p { a a; b b; }
            launch k p grid=1 block=1
            expect a 1
            expect b 2 abs=bound
        }"##;
    for (bound, code) in [("0", 0), ("1e10", 1)] {
        let project = Project::new().file("a.kdl", spec.replace("bound", bound));
        project.gpuspec(["audit", ".", "--device", "hip"]).with(&StandIn::new("gfx942")).run().exits(code);
    }
}

fn bindings_reach_a_shader() {
    let project = Project::new().example("bindings.kdl");
    project.gpuspec(["run", ".", "--device", "wgpu"]).with_lavapipe().run().all_as_named(7);
}

/// Each case is a struct's fields, a launch's block, the text that the error must point at, and its words.
type Misfit = (&'static str, &'static str, &'static str, &'static str);

fn refuses(source: &str, target: &str, misfits: &[Misfit]) {
    for (fields, block, place, words) in misfits {
        let launch = if block.starts_with("bind") { "k" } else { "k p" };
        let steps =
            format!("struct v {{ x (f32)1; }}; struct p {{ {fields} }}; launch {launch} grid=1 block=1 {{ {block} }}");
        let spec = format!("kernel k {{ {source} }}\ncheck c {{ buffer x f32 8 fill=0\n{steps}\nexpect x 1; }}");
        let run = Project::new().file("a.kdl", spec).gpuspec(["check", ".", "--compile", "--target", target]).run();
        run.exits(2).prints(words).prints(&format!(
            "a.kdl:{}:{}]",
            source.lines().count() + 2,
            steps.rfind(place).unwrap() + 1
        ));
    }
}

fn cpp_names_what_does_not_fit(compiler: &str, target: &str) {
    let source = r"struct P { float* out; int count; float2 v; int bits : 3; short pair[2]; };
        __constant__ float table[4];
        __global__ void k(P p) { *p.out = table[p.count]; }";
    refuses(
        &format!("cpp compiler={compiler} #\"\"\"\n{source}\n\"\"\"#"),
        target,
        &[
            ("cuont (i32)1", "", "cuont", "has no field `cuont`"),
            ("bits (i32)1", "", "bits", "a bit-field cannot be set"),
            ("count (i64)1", "", "1 }", "is an integer of 32 bits, but the launch gives a scalar (i64)"),
            ("count x", "", "x }", "but the launch gives a buffer"),
            ("count v", "", "v }", "but the launch gives a struct"),
            ("pair (i16)1 (i16)2 (i16)3", "", "pair", "has room for 2 of these 3 values"),
            ("v v", "symbol tabel=x", "tabel", "`tabel` does not name one"),
            ("v v", "symbol table=x", "table", "`table` has 16 bytes, and this buffer has more"),
        ],
    );
}

fn nvrtc_names_what_does_not_fit() {
    cpp_names_what_does_not_fit("runtime", "sm_90");
}

fn hiprtc_names_what_does_not_fit() {
    cpp_names_what_does_not_fit("runtime", "gfx942");
}

fn nvcc_names_what_does_not_fit() {
    cpp_names_what_does_not_fit("offline", "sm_90");
}

fn clang_names_what_does_not_fit() {
    cpp_names_what_does_not_fit("offline", "gfx942");
}

fn launch_with_defines(source: &str, defines: &str) -> Project {
    let check = format!("check c {{ buffer x i32 1; launch k x grid=1 block=1 {{ define {defines}; }}; expect x 1; }}");
    Project::new().file("a.kdl", format!("kernel k {{ {source} }}\n{check}"))
}

fn a_define_with_no_effect_gets_a_warning() {
    let wgsl = r##"wgsl #"override gain = 1; @group(0) @binding(0) var<storage, read_write> x: i32; @compute @workgroup_size(1) fn main() { x = gain; }"#"##;
    let cpp = |lines| format!("cpp #\"\"\"\n{lines}\n__global__ void k(int* x) {{ *x = GAIN; }}\n\"\"\"#");
    let check = |source: &str, defines| launch_with_defines(source, defines).gpuspec(["check", ".", "--strict"]).run();
    check(wgsl, "gian=2").exits(2).prints("the shader never uses `gian`").prints("did you mean `gain`?");
    check(&cpp("#define GAIN 1"), "GAIN=2").exits(2).prints("the source's own `#define GAIN` replaces this");
    check(wgsl, "gain=2").exits(0);
    check(&cpp("#ifndef GAIN\n#define GAIN 1\n#endif"), "GAIN=2").exits(0);
}

fn warnings_as_errors_spare_gpuspecs_own_code() {
    for (body, code) in [("*x = N;", 0), ("int unused = N;", 1)] {
        let project = launch_with_defines(
            &format!("hip options=\"-Wall -Werror\" #\"__global__ void k(int* x) {{ {body} }}\"#"),
            "N=1",
        );
        project.gpuspec(["check", ".", "--compile", "--target", "gfx942"]).run().exits(code);
    }
}

fn a_shader_names_what_does_not_fit() {
    let source = "struct P { count: u32, table: array<vec4f, 4> }
        override gain: u32 = 1;
        @group(0) @binding(0) var<uniform> params: P;
        @group(1) @binding(2) var<storage, read_write> out: array<f32>;
        @compute @workgroup_size(1) fn k() { out[0] = f32(params.count * gain); }";
    refuses(
        &format!("wgsl #\"\"\"\n{source}\n\"\"\"#"),
        "wgpu",
        &[
            ("cuont (u32)1", "bind params=p out=x", "cuont", "its fields are `count`, `table`"),
            ("count (u64)1", "bind params=p out=x", "1 }", "is an integer of 32 bits"),
            ("count (u32)1", "", "launch", "uses `out` (@group(1) @binding(2)), which the launch does not give"),
            ("count (u32)1", "bind params=p uot=x", "uot", "no variable `uot`"),
            ("count (u32)1", "bind params=x out=x", "params", "this uniform has 80 bytes, and the buffer has 32"),
            ("count (u32)1", "bind params=p out=#null", "out", "but the launch gives `#null`"),
            ("count (u32)1", "bind params=p out=x; define gain=0.5", "launch", "`gain` cannot hold this value"),
            (
                "count (u32)1",
                "bind params=p out=x; symbol out=x",
                "symbol",
                "no source of the kernel `k` takes `symbol`",
            ),
        ],
    );
}
