//! The `burn` suite, with faults planted in copies of it.

use std::fs;

use crate::support::{Fault, Outcome, Project, SPECS, StandIn, Test, tests};

pub fn tests() -> Vec<Test> {
    tests![
        one_bit_in_one_product_of_thousands_is_caught_with_its_cu_and_seed: [StandIn],
        a_misread_word_is_caught_with_its_cu: [StandIn],
        lost_work_is_caught: [StandIn],
        a_wrong_product_that_right_ones_follow_is_caught: [],
        free_memory_is_what_the_driver_says: [StandIn],
    ]
}

/// The suite, with one text replaced in one file.
fn with_fault(file: &str, sound: &str, faulty: &str) -> Project {
    let project = Project::new();
    for folder in ["burn", "lib"] {
        for entry in fs::read_dir(format!("{SPECS}/{folder}")).unwrap().map(Result::unwrap) {
            project.write(&format!("{folder}/{}", entry.file_name().display()), fs::read(entry.path()).unwrap());
        }
    }
    let text = fs::read_to_string(project.path(file)).unwrap();
    assert_eq!(text.matches(sound).count(), 1, "{sound}");
    project.file(file, text.replace(sound, faulty))
}

fn run(project: &Project, stand_in: &StandIn, filter: &str, options: &[&str]) -> Outcome {
    project.gpuspec(["run", "burn", "--device", "hip", "--filter", filter]).args(options).with(stand_in).run()
}

fn one_bit_in_one_product_of_thousands_is_caught_with_its_cu_and_seed() {
    // A launch makes 1,024 products. This is the lowest bit of one sum in the third launch, and only with some data.
    let flip = "if (launched == 2 && block == 3 && turn == 100 && threadIdx.x == 77 && int(want[0]) % 8 == 0)
                    c[1][2][0] = __uint_as_float(__float_as_uint(c[1][2][0]) ^ 1);
                bool is_wrong = false;";
    let (project, stand_in) = (with_fault("burn/units.cpp", "bool is_wrong = false;", flip), StandIn::new("gfx942"));
    let name = "units::vector[f32]";
    let outcome = run(&project, &stand_in, name, &["--for", "100s", "--fail-fast", "-j", "1"]);
    outcome.exits(1).failed(name, "mismatch").has(name, "message", "1 of 16384 elements of `out` is wrong, from CU 3");
    let result = outcome.result(name);
    assert!(result["rounds"]["ran"].as_u64() > Some(1) && result["mismatch"]["elements"][0]["error"] == "1.00 ulp");
    let repeat = shlex::split(result["repeat"].as_str().unwrap()).unwrap();
    let again = project.gpuspec(&repeat[1..]).with(&stand_in).run();
    assert_eq!(again.exits(1).result(name)["mismatch"], result["mismatch"]);
}

fn a_misread_word_is_caught_with_its_cu() {
    let misread = "uint4 old = x[quad]; if (done == 3 && quad == 2100) old.y ^= 4;";
    let project = with_fault("burn/memory.cpp", "uint4 old = x[quad];", misread);
    let outcome = run(&project, &StandIn::new("gfx942"), "sweeps", &[]);
    for name in ["memory::sweeps[random-sequences]", "memory::sweeps[moving-inversions]"] {
        outcome.failed(name, "mismatch").mentions(name, "message", "from CU 2");
        let element = &outcome.result(name)["mismatch"]["elements"][0];
        assert!(element["error"] == "4" && element["inputs"][1] == "8401", "{element}");
    }
}

/// Each call is lost once, in the second execution, which is the first that the host does not follow step by step.
fn lost_work_is_caught() {
    let project = Project::new();
    for (name, calls) in [
        ("burn::link::each way in turn", &[("hipMemcpyHtoDAsync", 1), ("hipMemcpyDtoHAsync", 1)][..]),
        ("burn::link::both ways at once", &[("hipMemcpyHtoDAsync", 2), ("hipMemcpyDtoHAsync", 1)]),
        ("burn::products::large[f32]", &[("hipblasGemmEx_v2", 1)]),
        ("burn::memory::sweeps[moving-inversions]", &[("hipModuleLaunchKernel", 1)]),
        ("burn::units::vector[f32]", &[("hipModuleLaunchKernel", 1)]),
    ] {
        let run = |stand_in: &StandIn| {
            let run = project.gpuspec(["run", "--tag", "burn", "--device", "hip", "--runtime", "driver"]);
            run.args(["--filter", name]).with(stand_in).run()
        };
        let sound = StandIn::new("gfx942");
        run(&sound).all_passed(1);
        let before = Vec::from_iter(sound.calls().into_iter().take_while(|call| call.name != "hipEventRecord"));
        for (call, nth) in calls {
            let earlier = before.iter().filter(|earlier| earlier.name == *call).count();
            run(&StandIn::new("gfx942").fault(Fault::Nothing, call).at_call(earlier + nth)).failed(name, "mismatch");
        }
    }
}

fn a_wrong_product_that_right_ones_follow_is_caught() {
    let flip = r#"do multiply
        compute "c[40..41]" "products[0] == 4 ? from_bits(t, bits(t, c) ^ 1) : c"
        repeat 3 { do keep; do multiply; }"#;
    let project = with_fault("burn/products.kdl", "do multiply", flip);
    let outcome = project.gpuspec(["run", "burn/products.kdl", "--device", "cpu"]).run();
    assert_eq!(outcome.exits(1).stdout.matches("1 of 256 elements of `kept` is wrong").count(), 4, "{outcome}");
}

fn free_memory_is_what_the_driver_says() {
    // The first check keeps a quarter of the stand-in's memory, so the answer cannot be one from the start of the run.
    let spec = r#"let free device.free_memory
        check first { buffer kept u64 1 memory=pageable; call hipMalloc kept (u64)"256 MiB"; assert "free > 800 MiB"; }
        check second { buffer x u8 1 fill=1; expect x 1; assert "free > 700 MiB && free <= 768 MiB"; }"#;
    let project = Project::new().file("a.kdl", spec);
    project.gpuspec(["run", "a.kdl", "--device", "hip", "-j", "1"]).with(&StandIn::new("gfx942")).run().all_passed(2);
    project
        .gpuspec(["run", "a.kdl", "--device", "cpu"])
        .run()
        .skipped("a::second", "`device.free_memory` is not known");
}
