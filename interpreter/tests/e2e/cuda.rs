//! The CUDA backend with no GPU: the real NVRTC, and a stand-in for the driver that launches nothing.

use crate::support::{Fault, Outcome, Project, StandIn, Test, tests};

pub fn tests() -> Vec<Test> {
    tests![
        the_device_is_described_and_transfers_work: [StandIn, Nvrtc],
        a_failing_call_is_named_in_cudas_words: [StandIn, Nvrtc],
        cubecls_kernels_compile_for_the_driver: [StandIn, Nvrtc],
    ]
}

const TRANSFERS: &str = r#"check c {
    stream s
    buffer x u8 100
    buffer y u8 100
    write x i stream=s
    memset "x[50..]" 7 stream=s
    copy x y stream=s
    free x
    expect y "i < 50 ? i : 7"
}"#;

fn run(spec: &str, stand_in: StandIn) -> Outcome {
    let project = Project::new().file("a.kdl", spec);
    project.gpuspec(["run", ".", "--device", "cuda", "--runtime", "driver"]).with(&stand_in.with_cuda()).run()
}

fn the_device_is_described_and_transfers_work() {
    let facts = "device.wave_size == 32 && device.max_block == 1024 && device.max_shared == 227 KiB && sm_90";
    let outcome = run(&format!("{TRANSFERS}\ncheck facts {{ assert \"{facts}\"; }}"), StandIn::new("gfx942"));
    let device = &outcome.all_passed(2).report["devices"][0];
    assert!(device["arch"] == "sm_90" && device["hardware"] == false, "{device}");
    run(TRANSFERS, StandIn::new("gfx942").fault(Fault::Nothing, "hipMemcpyDtoDAsync")).failed("a::c", "unwritten");
}

fn a_failing_call_is_named_in_cudas_words() {
    for (call, kind, words) in [
        ("hipMalloc", "allocation", "cuMemAlloc_v2: CUDA_ERROR_OUT_OF_MEMORY (2)"),
        ("hipFree", "launch", "cuMemFree_v2: CUDA_ERROR_UNKNOWN (999)"),
        ("hipStreamDestroy", "launch", "cuStreamDestroy_v2: CUDA_ERROR_UNKNOWN (999)"),
    ] {
        let outcome = run(TRANSFERS, StandIn::new("gfx942").fault(Fault::Fail, call));
        outcome.failed("a::c", kind).mentions("a::c", "message", words);
    }
}

/// Each gets as far as its launch, so it has compiled, takes the arguments that it is given, and has loaded.
fn cubecls_kernels_compile_for_the_driver() {
    let spec = r#"
        check formula { each t u8 i64 f16 bf16 f64; buffer x t 4 fill=1; compute x "x * x + 1"; expect x 2; }
        check built_in { each k sum softmax; buffer x f32 1 fill=1; buffer y f32 1; launch k x y; expect y 1; }"#;
    let outcome = run(spec, StandIn::new("gfx942"));
    assert_eq!(outcome.results().len(), 7, "{outcome}");
    for result in outcome.results() {
        outcome.mentions(result["name"].as_str().unwrap(), "message", "cuLaunchKernel: CUDA_ERROR_NOT_SUPPORTED");
    }
}
