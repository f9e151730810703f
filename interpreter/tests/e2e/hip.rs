//! The HIP backend, on the stand-in: chips, devices and libraries.

use std::fs;
use std::process::Command;

use crate::support::{Fault, Outcome, Project, StandIn, Test, tests};

pub fn tests() -> Vec<Test> {
    tests![
        the_report_says_that_it_is_not_hardware: [StandIn],
        guards_see_the_versions_of_hiprtc_and_hip: [StandIn],
        a_rocm_that_cubecl_cannot_find_still_runs_formulas: [StandIn],
        the_runtimes_last_words_tell_a_fault_from_a_crash: [StandIn],
        a_fault_leaves_no_core_dump: [StandIn],
        a_missing_wait_shows: [StandIn],
        a_library_may_have_device_variables: [StandIn, HipClang],
        the_wall_clock_has_its_rate: [StandIn],
        narrow_and_wide_types_compute: [StandIn],
        layers_agree_with_their_references: [StandIn],
        blas_multiplies: [StandIn],
        a_blas_that_lacks_the_chip_fails_alone: [StandIn],
        only_the_expected_refusal_satisfies_fails: [StandIn],
        a_block_beyond_the_launch_bounds_is_no_fault: [StandIn],
        one_compilation_serves_buffers_of_every_type: [StandIn],
        work_goes_to_the_chosen_device: [StandIn],
        a_device_that_never_starts_again_is_given_up: [StandIn],
        a_device_that_does_not_start_is_no_reason_to_use_another: [StandIn],
        one_hung_device_of_eight_holds_up_no_other: [StandIn],
    ]
}

const FORMULA: &str = r#"check formula { buffer out i32 8; compute out "i * 3"; expect out "i * 3"; }"#;

fn the_report_says_that_it_is_not_hardware() {
    let spec = format!("{FORMULA}\ncheck real {{ if gpu; buffer x u8 1 fill=1; expect x 1; }}");
    let project = Project::new().file("a.kdl", spec);
    let stand_in = StandIn::new("gfx942");
    let run = project.gpuspec(["run", ".", "--device", "hip"]).with(&stand_in).run();
    run.exits(0).passed("a::formula").skipped("a::real", "gpu").prints("stand-in");
    assert_eq!(run.report["devices"][0]["hardware"], false);
}

fn guards_see_the_versions_of_hiprtc_and_hip() {
    let spec = r#"
        steps right { buffer x u8 1 fill=1; expect x 1; }
        check these { if "device.compiler == '6.3' && device.runtime == '6.3'"; do right; }
        check later { if "device.compiler >= '6.4' || device.runtime >= '6.4'"; do right; }"#;
    let (project, stand_in) = (Project::new().file("a.kdl", spec), StandIn::new("gfx942"));
    let run = || project.gpuspec(["run", ".", "--device", "hip"]).with(&stand_in).run();
    run().passed("a::these").skipped("a::later", "device.compiler");
    // Python's packages have the library under a name with no minor version.
    let link = stand_in.path().join("lib/libhiprtc.so.6");
    fs::rename(link.canonicalize().unwrap(), &link).unwrap();
    run().passed("a::these").skipped("a::later", "device.compiler");
}

fn a_rocm_that_cubecl_cannot_find_still_runs_formulas() {
    let stand_in = StandIn::new("gfx942");
    for name in ["lib/libamdhip64.so", "lib/libhiprtc.so"] {
        fs::remove_file(stand_in.path().join(name)).unwrap();
    }
    let run = Project::new().file("a.kdl", FORMULA).gpuspec(["run", ".", "--device", "hip"]).with(&stand_in).run();
    run.all_passed(1).has("a::formula", "runtime", "driver");
}

fn the_runtimes_last_words_tell_a_fault_from_a_crash() {
    let project = Project::new().file("a.kdl", "check c { buffer x u8 1; memset x 1; expect x 1; }");
    for (words, kind) in [
        ("Callback: Queue 0x1 aborting with error : HSA_STATUS_ERROR_ILLEGAL_INSTRUCTION: The agent", "fault"),
        ("HW Exception by GPU node-1 (Agent handle: 0x1) reason :GPU Hang", "fault"),
        ("Memory critical error by agent node-0 (Agent handle: 0x1) on address 0x1000.", "fault"),
        ("Callback: Queue 0x1 aborting with error : HSA_STATUS_ERROR_INVALID_PACKET_FORMAT: The AQL", "crash"),
    ] {
        let stand_in = StandIn::new("gfx942").fault(Fault::Abort, "hipMemset*").set("STAND_IN_FAULT_WORDS", words);
        let run = project.gpuspec(["run", ".", "--device", "hip"]).with(&stand_in).run();
        run.exits(1).failed("a::c", kind).mentions("a::c", "output", words);
    }
}

fn a_fault_leaves_no_core_dump() {
    let spec = r##"
        kernel wild { cpp #"__global__ void wild(int* x) { x[1LL << 40] = 1; }"#; }
        check c { buffer x i32 1; launch wild x grid=1 block=1 fails=fault message="Memory access fault"; }"##;
    let (project, stand_in) = (Project::new().file("a.kdl", spec), StandIn::new("gfx942"));
    let mut shell = Command::new("sh");
    shell.args([
        "-c",
        r#"ulimit -c "$(ulimit -H -c)" && "$0" run . --device hip --no-cache"#,
        env!("CARGO_BIN_EXE_gpuspec"),
    ]);
    let output = shell.current_dir(project.path("")).envs(stand_in.environment()).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    let names = fs::read_dir(project.path("")).unwrap().map(|entry| entry.unwrap().file_name());
    assert_eq!(names.filter(|name| name.to_string_lossy().contains("core")).collect::<Vec<_>>(), [""; 0]);
}

/// The stand-in holds a stream's work back until something waits for it.
fn a_missing_wait_shows() {
    let spec = "check c { stream s; buffer x u8 1 fill=0; memset x 1 stream=s; expect x 1; }";
    let project = Project::new().file("a.kdl", spec);
    let run = |stand_in| project.gpuspec(["run", ".", "--device", "hip"]).with(&stand_in).run();
    run(StandIn::new("gfx942")).all_passed(1);
    run(StandIn::new("gfx942").fault(Fault::Nothing, "hipDeviceSynchronize")).exits(1).failed("a::c", "mismatch");
}

fn a_library_may_have_device_variables() {
    let spec = r##"
        library own { hip #"""
            #include <hip/hip_runtime.h>
            __device__ int table[5];
            extern "C" int size_of_table(size_t* bytes) { return hipGetSymbolSize(bytes, HIP_SYMBOL(table)); }
            """#; }
        check c { buffer bytes u64 1 memory=pageable; call size_of_table bytes from=own; expect bytes 20; }"##;
    let project = Project::new().file("a.kdl", spec);
    project.gpuspec(["run", ".", "--device", "hip"]).with(&StandIn::new("gfx942")).run().all_passed(1);
}

fn the_wall_clock_has_its_rate() {
    let spec = "check c {
        let wall_clock_rate 10017
        buffer kilohertz i32 1 memory=pageable
        call hipDeviceGetAttribute kilohertz (i32)wall_clock_rate (i32)0
        expect kilohertz 1_000_000
    }";
    let project = Project::new().file("a.kdl", spec);
    project.gpuspec(["run", ".", "--device", "hip"]).with(&StandIn::new("gfx942")).run().all_passed(1);
}

fn narrow_and_wide_types_compute() {
    let spec = r#"
        check types {
            each t f16 bf16 f64 i8 u16 i64
            buffer x t 10 fill=i
            buffer out t 10
            compute out "max(x * x, 4) + 1"
            expect out "max(x * x, 4) + 1"
        }"#;
    let project = Project::new().file("a.kdl", spec);
    project.gpuspec(["run", ".", "--device", "hip"]).with(&StandIn::new("gfx1201")).run().all_passed(6);
}

fn layers_agree_with_their_references() {
    let spec = r#"
        check layers {
            buffer x f32 3 2 8 fill="normal(0, 1)"
            buffer weight f32 24 8 fill="uniform(-0.5, 0.5)"
            buffer bias f32 24 fill="uniform(-0.5, 0.5)"
            buffer gain f32 8 fill="uniform(0.5, 1)"
            buffer qkv f32 3 2 24
            buffer attended f32 3 2 8
            buffer normed f32 3 2 8
            buffer out f32 3 2 8
            launch linear x weight bias qkv
            launch attention qkv attended heads=2
            launch layer_norm attended gain gain normed
            launch softmax normed out
            expect out "reference(out)" abs=1e-5
        }"#;
    let project = Project::new().file("a.kdl", spec);
    project.gpuspec(["run", ".", "--device", "hip"]).with(&StandIn::new("gfx942")).run().all_passed(1);
}

const BLAS: &str = r#"
    check blas {
        each t f32 f64 f16 bf16
        buffer a t 3 5 fill="randint(-4, 4)"
        buffer b t 5 7 fill="randint(-4, 4)"
        buffer c t 3 7
        launch blas_matmul a b c
        expect c "sum(k in 0..5, a[i0, k] * b[k, i1])"
    }"#;

fn blas_multiplies() {
    let project = Project::new().file("a.kdl", BLAS);
    project.gpuspec(["run", ".", "--device", "hip"]).with(&StandIn::new("gfx942")).run().all_passed(4);
}

fn a_blas_that_lacks_the_chip_fails_alone() {
    let project = Project::new().file("a.kdl", format!("{BLAS}\n{FORMULA}"));
    let stand_in = StandIn::new("gfx1151").blas_built_for(&["gfx942", "gfx1100"]);
    let run = project.gpuspec(["run", ".", "--device", "hip"]).with(&stand_in).run();
    let blas = "a::blas[t=f32]";
    run.exits(1).failed(blas, "launch").mentions(blas, "message", "invalid device function").passed("a::formula");
}

const SET: &str = r##"kernel set { cpp #"__global__ void set(char* x) { x[0] = 1; }"#; }"##;

/// Runs one check, on a driver whose `calls` all give `status`.
fn with_status(calls: &str, status: &str, steps: &str) -> Outcome {
    let stand_in = StandIn::new("gfx942").fault(Fault::Fail, calls).set("STAND_IN_FAULT_STATUS", status);
    let project = Project::new().file("a.kdl", format!("{SET}\ncheck c {{ {steps}; }}"));
    project.gpuspec(["run", ".", "--device", "hip", "--no-cache"]).with(&stand_in).run()
}

fn only_the_expected_refusal_satisfies_fails() {
    let launch = |kind| format!("buffer x u8 1; launch set x grid=1 block=4096 fails={kind}");
    let formula = "buffer x u8 8 fails=allocation; buffer y i32 1; compute y 1";
    for (calls, status, steps, kind, words) in [
        ("hiprtcCompileProgram", "6", launch("compile"), "crash", "refuses even a sound kernel"),
        ("hiprtcCompileProgram", "11", launch("compile"), "crash", "(11)"),
        ("hipModuleLoadData", "209", launch("launch"), "compile", "hipModuleLoadData"),
        ("hipMalloc", "999", r#"buffer x u8 "1 << 50" fails=allocation"#.to_owned(), "launch", "(999)"),
        ("hipMemcpyHtoDAsync", "2", "buffer x u8 8 fails=allocation".to_owned(), "assert", "it succeeded"),
        ("hipMallocAsync", "801", formula.to_owned(), "launch", "the driver grants"),
    ] {
        with_status(calls, status, &steps).failed("a::c", kind).mentions("a::c", "message", words);
    }
}

fn a_block_beyond_the_launch_bounds_is_no_fault() {
    let run = |kind| {
        with_status("hipModuleLaunchKernel", "719", &format!("buffer x u8 1; launch set x grid=1 block=1 fails={kind}"))
    };
    run("launch").all_passed(1);
    run("fault").failed("a::c", "launch");
}

fn one_compilation_serves_buffers_of_every_type() {
    let check = "check c { each t u8 i16 u32; buffer x t 1 fill=0; launch set x grid=1 block=1; expect x 1; }";
    let (project, stand_in) = (Project::new().file("a.kdl", format!("{SET}\n{check}")), StandIn::new("gfx942"));
    project.gpuspec(["run", ".", "--device", "hip", "--no-cache"]).with(&stand_in).run().all_passed(3);
    assert_eq!(stand_in.calls().iter().filter(|call| call.name == "hiprtcCompileProgram").count(), 1);
}

fn work_goes_to_the_chosen_device() {
    let project = Project::new().example("first-kernel.kdl").file("a.kdl", format!("{BLAS}\n{FORMULA}"));
    let stand_in = StandIn::with_devices(&["gfx942", "gfx1151"]);
    let run = project.gpuspec(["run", ".", "--device", "hip:1"]).with(&stand_in).run();
    assert_eq!(run.all_passed(6).report["devices"][0]["arch"], "gfx1151");
    let is_work = |name: &str| ["Malloc", "Memcpy", "Memset", "Module", "Gemm"].iter().any(|part| name.contains(part));
    let work: Vec<_> = stand_in.calls().into_iter().filter(|call| is_work(&call.name)).collect();
    assert!(!work.is_empty() && work.iter().all(|call| call.device == 1), "{work:?}");
}

fn a_device_that_never_starts_again_is_given_up() {
    let spec = r#"check copies { each n 1 2 3 4; buffer x u8 2 fill=i; copy "x[0..1]" "x[1..]"; expect x 0; }"#;
    let project = Project::new().file("a.kdl", spec);
    let stand_in = StandIn::new("gfx942").fault(Fault::Abort, "hipMemcpyDtoD*").at_call(2).for_good();
    let run = project.gpuspec(["run", ".", "--device", "hip"]).with(&stand_in).run();
    run.exits(1).passed("a::copies[n=1]").failed("a::copies[n=2]", "crash");
    for name in ["a::copies[n=3]", "a::copies[n=4]"] {
        run.has(name, "status", "not-run").mentions(name, "message", "given up");
    }
    // Each abort ends a process: the first worker, three that did not start to try the crash alone, and three for the next trial.
    assert_eq!(stand_in.calls().iter().filter(|call| call.faulted).count(), 7);
}

fn a_device_that_does_not_start_is_no_reason_to_use_another() {
    let project = Project::new().file("a.kdl", FORMULA);
    let stand_in = StandIn::new("gfx942").fault(Fault::Fail, "hipSetDevice");
    for arguments in [&["run", "."][..], &["run", ".", "--device", "hip"]] {
        // A real NVIDIA GPU would be chosen first. HIP obeys CUDA's mask too, unless it has one of its own.
        let command = project.gpuspec(arguments).env("CUDA_VISIBLE_DEVICES", "").env("HIP_VISIBLE_DEVICES", "0");
        let run = command.with(&stand_in).run();
        run.exits(3).prints("hipSetDevice").prints("doctor");
        assert!(run.results().iter().all(|result| result["status"] == "not-run"), "{run}");
    }
}

fn one_hung_device_of_eight_holds_up_no_other() {
    let project = Project::new().example("first-kernel.kdl");
    let stand_in = StandIn::with_devices(&["gfx942"; 8]).fault(Fault::Hang, "hipModuleLaunchKernel").on_device(5);
    let devices = (0..8).map(|index| format!("--device=hip:{index}"));
    let run = project.gpuspec(["run", ".", "--timeout", "5"]).args(devices).with(&stand_in).run();
    assert_eq!(run.exits(1).results().len(), 8, "{run}");
    for index in 0..8 {
        let result = run.first_result_on(&format!("hip:{index}"));
        let wanted = if index == 5 { ("failed", Some("timeout")) } else { ("passed", None) };
        assert_eq!((result["status"].as_str().unwrap(), result["kind"].as_str()), wanted, "{run}");
    }
}
