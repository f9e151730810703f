//! The order of work on streams, as the stand-in's call log shows it.

use crate::support::{Call, Fault, Outcome, Project, SPECS, StandIn, Test, tests};

pub fn tests() -> Vec<Test> {
    tests![
        nothing_waits_between_steps_on_streams: [StandIn],
        the_stream_checks_fail_when_work_is_out_of_order: [StandIn],
        a_step_that_is_refused_is_waited_for: [StandIn],
        a_sync_that_returns_early_is_noticed: [StandIn],
    ]
}

const PIPELINE: &str = "streams::several::a pipeline of 64";
const KERNEL_WAITS: &str = "streams::order::a kernel waits for a write and a memset";
const CUBECL_KERNELS: &str = "streams::order::formulas and built-in kernels take their turn";

fn run(check: &str, stand_in: &StandIn) -> Outcome {
    Project::new().gpuspec(["run", SPECS, "--device", "hip", "--filter", check]).with(stand_in).run()
}

/// Each of these can make the host wait for the device.
fn may_wait(call: &Call) -> bool {
    ["Synchronize", "Free", "DtoH", "HostMalloc", "Unload", "StreamDestroy"].iter().any(|word| call.name.contains(word))
}

fn nothing_waits_between_steps_on_streams() {
    for (check, [streams, uploads, launches]) in [(PIPELINE, [63, 63, 64]), (KERNEL_WAITS, [0, 1, 3])] {
        let stand_in = StandIn::new("gfx942");
        run(check, &stand_in).all_passed(1);
        let from_first_launch = stand_in.calls().into_iter().skip_while(|call| call.name != "hipModuleLaunchKernel");
        let unbroken: Vec<_> = from_first_launch.take_while(|call| !may_wait(call)).collect();
        let counts = ["hipStreamCreateWithFlags", "hipMemcpyHtoDAsync", "hipModuleLaunchKernel"]
            .map(|name| unbroken.iter().filter(|call| call.name == name).count());
        assert_eq!(counts, [streams, uploads, launches], "{check}");
    }
}

fn the_stream_checks_fail_when_work_is_out_of_order() {
    for (check, late_call) in [
        (PIPELINE, "hipMemcpyHtoDAsync"),
        (PIPELINE, "hipModuleLaunchKernel"),
        (KERNEL_WAITS, "hipMemcpyHtoDAsync"),
        (KERNEL_WAITS, "hipMemsetD8Async"),
    ] {
        let outcome = run(check, &StandIn::new("gfx942").fault(Fault::Late, late_call));
        let kind = &outcome.exits(1).result(check)["kind"];
        assert!(kind == "mismatch" || kind == "unwritten", "{late_call}\n{outcome}");
    }
    let late_formula = StandIn::new("gfx942").fault(Fault::Late, "hipModuleLaunchKernel").at_call(2);
    run(CUBECL_KERNELS, &late_formula).failed(CUBECL_KERNELS, "mismatch");
}

fn a_step_that_is_refused_is_waited_for() {
    let spec = r##"
        kernel set { cpp #"__global__ void set(char* x) { x[0] = 1; }"#; }
        check c {
            stream s
            buffer x u8 1
            launch set x grid=1 block=4096 stream=s fails=launch
            memset x 2 stream=s
            expect x 2
        }"##;
    let stand_in = StandIn::new("gfx942");
    Project::new().file("a.kdl", spec).gpuspec(["run", ".", "--device", "hip"]).with(&stand_in).run().all_passed(1);
    let names = stand_in.calls().into_iter().map(|call| call.name);
    let from_refusal: Vec<_> = names.skip_while(|name| name != "hipModuleLaunchKernel").take(3).collect();
    assert_eq!(from_refusal, ["hipModuleLaunchKernel", "hipDeviceSynchronize", "hipMemsetD8Async"]);
}

fn a_sync_that_returns_early_is_noticed() {
    let check = "streams::several::waiting for one stream hands its work to another";
    let late = StandIn::new("gfx942").fault(Fault::Late, "hipModuleLaunchKernel");
    run(check, &late).failed(check, "mismatch");
}
