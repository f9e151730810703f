//! Who owns memory and launches on HIP, and which calls then reach the driver.

use crate::support::{Fault, Outcome, Project, SPECS, StandIn, Test, tests};

pub fn tests() -> Vec<Test> {
    tests![
        each_result_names_its_runtime: [StandIn],
        the_allocation_checks_ask_the_driver_for_their_sizes: [StandIn],
        the_allocation_checks_fail_with_the_allocator: [StandIn],
        a_failing_free_fails_its_check: [StandIn],
        guard_bytes_are_as_wide_as_asked_and_checked_by_free: [StandIn],
        a_chip_that_cubecl_cannot_start_passes_every_smoke_check: [StandIn],
        a_formula_on_the_driver_fails_if_its_launch_is_lost: [StandIn],
        formulas_are_compiled_ahead_and_cached_on_both_runtimes: [StandIn],
        a_formula_whose_block_fits_no_slot_runs_too: [StandIn],
        a_clock_that_stands_still_passes_no_bench: [StandIn],
    ]
}

const BOTH: &str = r#"
    check formula { buffer x i32 8; compute x "i * 3"; expect x "i * 3"; }
    check transfer { buffer x i32 8; memset x 0; expect x 0; }
    check freed { buffer x i32 8; compute x "i * 3"; expect x "i * 3"; free x; }"#;

fn run(spec: &str, stand_in: &StandIn, options: &[&str]) -> Outcome {
    Project::new().file("a.kdl", spec).gpuspec(["run", ".", "--device", "hip"]).args(options).with(stand_in).run()
}

fn run_built_in(filter: &str, stand_in: &StandIn) -> Outcome {
    Project::new().gpuspec(["run", SPECS, "--device", "hip", "--filter", filter]).with(stand_in).run()
}

fn each_result_names_its_runtime() {
    for (option, runtimes) in [("auto", ["cubecl", "driver", "driver"]), ("driver", ["driver"; 3])] {
        let stand_in = StandIn::new("gfx942");
        let outcome = run(BOTH, &stand_in, &["--runtime", option]);
        for (name, runtime) in ["a::formula", "a::transfer", "a::freed"].into_iter().zip(runtimes) {
            outcome.all_passed(3).has(name, "runtime", runtime);
        }
        // Only CubeCL's runtime allocates this way.
        assert_eq!(stand_in.calls().iter().any(|call| call.name == "hipMallocAsync"), option == "auto");
    }
    let outcome = run(BOTH, &StandIn::new("gfx942"), &["--runtime", "cubecl"]);
    outcome.exits(0).has("a::transfer", "runtime", "cubecl").skipped("a::freed", "`--runtime driver`");
    let on_cpu = Project::new().file("a.kdl", BOTH).gpuspec(["run", ".", "--device=cpu", "--runtime=driver"]).run();
    assert!(on_cpu.all_passed(3).result("a::formula")["runtime"].is_null());
}

fn the_allocation_checks_ask_the_driver_for_their_sizes() {
    let around_powers = (0..19).flat_map(|power| (0..3).map(move |k| (2 << power) + k - 1));
    for (check, sizes) in [
        ("many small buffers", Vec::from_iter(1..=300)),
        ("sizes around each power of two", around_powers.collect()),
        ("buffers do not overlap", vec![4, 280_004, 252, 1_200_000]),
        ("the device works after a refusal", vec![1 << 50]),
        ("no more than the device has", vec![2 << 30]),
    ] {
        let stand_in = StandIn::new("gfx942");
        run_built_in(&format!("memory::allocation::{check}"), &stand_in).all_passed(1);
        let calls = stand_in.calls();
        let mut asked = calls.iter().filter(|call| call.name == "hipMalloc").map(|call| call.bytes);
        assert_eq!(sizes.iter().find(|&&size| !asked.any(|bytes| bytes == size)), None, "{check}");
    }
}

fn the_allocation_checks_fail_with_the_allocator() {
    let outcome = run_built_in("memory::allocation::", &StandIn::new("gfx942").fault(Fault::Fail, "hipMalloc"));
    let passed: Vec<_> = outcome.exits(1).results().iter().filter(|result| result["status"] == "passed").collect();
    // This one asks only for a refusal.
    assert!(
        passed.iter().all(|result| result["name"] == "memory::allocation::no more than the device has"),
        "{outcome}"
    );
    outcome.mentions("memory::allocation::many small buffers", "message", "hipMalloc: hipErrorOutOfMemory");
}

fn a_failing_free_fails_its_check() {
    let outcome = run(BOTH, &StandIn::new("gfx942").fault(Fault::Fail, "hipFree"), &["--runtime", "driver"]);
    for name in ["a::formula", "a::transfer", "a::freed"] {
        outcome.exits(1).failed(name, "launch").mentions(name, "message", "hipFree: hipErrorUnknown");
    }
}

fn guard_bytes_are_as_wide_as_asked_and_checked_by_free() {
    let spec = r##"
        kernel poke { cpp #"__global__ void poke(char* x, int at) { x[0] = 1; x[at] = ~x[at]; }"#; }
        steps poke_at {
            buffer x u8 1 guard=8192
            launch poke x (i32)at grid=1 block=1
            expect x 1
        }
        check kept { each at -8192 8192; do poke_at; }
        check freed { each at -1 1; do poke_at; free x; }"##;
    let outcome = run(spec, &StandIn::new("gfx942"), &[]);
    for name in ["kept[at=-8192]", "kept[at=8192]", "freed[at=-1]", "freed[at=1]"] {
        outcome.failed(&format!("a::{name}"), "overrun");
    }
}

fn a_chip_that_cubecl_cannot_start_passes_every_smoke_check() {
    let stand_in = StandIn::new("gfx942").claiming("gfx950");
    let outcome = Project::new().gpuspec(["run", "--device", "hip"]).with(&stand_in).patiently();
    let results = outcome.exits(0).results();
    assert!(results.len() > 20 && results.iter().all(|result| result["status"] == "passed"), "{outcome}");
    assert!(results.iter().all(|result| result["runtime"] == "driver"), "{outcome}");
}

fn a_formula_on_the_driver_fails_if_its_launch_is_lost() {
    let options = ["--filter", "formula"];
    run(BOTH, &StandIn::new("gfx906"), &options).all_passed(1);
    let lost = StandIn::new("gfx906").fault(Fault::Nothing, "hipModuleLaunchKernel");
    run(BOTH, &lost, &options).failed("a::formula", "unwritten");
}

fn formulas_are_compiled_ahead_and_cached_on_both_runtimes() {
    let spec = |operator| {
        format!(
            r#"check formula {{ buffer x i32 8; compute x "i {operator} 3"; expect x "i * 3" on=device; }}
            check builtin {{ buffer x i32 8 fill=2; buffer y i32 1; launch sum x y; expect y 16; }}"#
        )
    };
    for runtime in ["cubecl", "driver"] {
        let (project, stand_in) = (Project::new().file("a.kdl", spec("*")), StandIn::new("gfx942"));
        // With the outcome come the compilations, none of which the device's worker may have made.
        let run = |more: &[&str]| {
            let earlier = stand_in.calls().len();
            let run = project.gpuspec(["run", ".", "--device", "hip", "--runtime", runtime]).args(more);
            let (outcome, calls) = (run.with(&stand_in).run(), stand_in.calls().split_off(earlier));
            let worker = calls.iter().find(|call| call.name == "hipModuleLaunchKernel").unwrap().process;
            let compilers = Vec::from_iter(calls.iter().filter(|call| call.name == "hiprtcCompileProgram"));
            assert!(compilers.iter().all(|call| call.process != worker), "{runtime}");
            (outcome, compilers.len())
        };
        let (cold, compiled) = run(&[]);
        assert!(compiled >= 3 && cold.all_passed(2).result("a::formula")["cached_kernels"].is_null());
        let (warm, again) = run(&[]);
        assert_eq!((again, &warm.all_passed(2).result("a::formula")["cached_kernels"][0]), (0, &"formula".into()));
        assert_eq!(run(&["--no-cache"]).1, compiled);
        project.write("a.kdl", spec("+"));
        let (changed, again) = run(&[]);
        changed.failed("a::formula", "mismatch").passed("a::builtin");
        assert_eq!(again, 1);
    }
}

fn a_formula_whose_block_fits_no_slot_runs_too() {
    let spec = r#"check c { each threads 256 64; buffer x i32 8; compute x "i * 3" block=threads; expect x "i * 3"; }"#;
    let (project, stand_in) = (Project::new().file("a.kdl", spec), StandIn::new("gfx942"));
    project.gpuspec(["run", ".", "--device", "hip"]).with(&stand_in).run().all_passed(2);
}

fn a_clock_that_stands_still_passes_no_bench() {
    let spec = r#"check c { buffer x u8 100000; bench bytes=100000 at-least="100 TB" { memset x 1; }; expect x 1; }"#;
    let lying = StandIn::new("gfx942").fault(Fault::Nothing, "hipEventElapsedTime");
    let outcome = run(spec, &lying, &["--bench"]);
    outcome.exits(1).failed("a::c", "slow").prints("by the host's clock").prints("launch latency");
    assert!(lying.calls().iter().any(|call| call.faulted));
}
