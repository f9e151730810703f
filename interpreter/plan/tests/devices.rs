//! What a plan becomes on each device, and which errors are found with none.

use gpuspec_backends::Runtime::{Cubecl, Driver};

use crate::plan::Planned;
use crate::sample::Sample;
use crate::validate::LikelyErrors;

const WRONG: &str = "buffer x u8 1 fill=256; expect x 0";

#[test]
fn errors_are_found_under_any_guard_that_a_device_can_meet() {
    for guard in [
        "gpu",
        "!cpu",
        "hip && wave32",
        "vulkan && nvidia",
        "wgpu && !gpu",
        "gfx90a:xnack+",
        "sm_80+ && !sm_90+",
        "cdna && !fp8",
        "!bf16",
        "gfx1300",
        "brand_new",
    ] {
        let target = "target gfx1300 like=gfx1201 { has brand_new; }";
        let sample = Sample::new(&format!("{target}\ncheck c {{ assert #true; if \"{guard}\" {{ {WRONG}; }}; }}"));
        let problems = sample.problems(LikelyErrors::LeaveToDevice);
        assert!(sample.render(&problems).contains("256 does not fit u8"), "{guard}: {problems:?}");
    }
}

#[test]
fn what_may_be_right_on_a_real_device_is_left_to_it() {
    for spec in [
        "check c { buffer x u8 \"device.count - 1\"; expect x 0; }",
        "check c { buffer x u8 1 fill=\"257 - device.count\"; expect x 0; }",
        "let pairs \"8 / (device.count - 1)\"\nlet other 1\ncheck a { assert cpu; }\ncheck b { assert cpu; }",
        "if cuda { let n 1; }\ncheck c { assert \"n == 1\"; }",
        "if cuda { include \"lib.kdl\"; }\ncheck a { assert \"n == 1\"; }\ncheck b { do s; }\ncheck c { launch k grid=1 block=1 fails=fault; }",
    ] {
        let sample =
            Sample::new(spec).file("lib.kdl", "let n 1\nsteps s { assert cuda; }\nkernel k { cpp #\"source\"#; }");
        assert_eq!(sample.render(&sample.problems(LikelyErrors::LeaveToDevice)), "", "{spec}");
    }
}

#[test]
fn a_skip_says_why() {
    let kernel = "kernel k { cpp #\"source\"#; }";
    let shader = "kernel w { wgsl #\"@group(0) @binding(0) var<storage, read_write> x: array<u32>; @compute @workgroup_size(1) fn w() { x[0] = 1; }\"#; }";
    let undecided =
        "let n 1; if \"device.wave_size > 8\" { let n 2; steps s { sync; }; kernel u { cpp #\"source\"#; }; }";
    for (top, steps, target, reason) in [
        ("", "if wave64 reason=\"all lanes\"", "sm_90", "all lanes: `if wave64` does not hold on cuda sm_90"),
        ("if amd { if wave64; }", "", "gfx1201", "`if wave64` does not hold"),
        ("", "if mfma", "gfx1399", "`mfma` cannot be decided"),
        (undecided, "assert \"n == 1\"", "cpu", "`device.wave_size` is not known"),
        (undecided, "do s", "cpu", "`device.wave_size` is not known"),
        (undecided, "launch u grid=1 block=1", "cpu", "`device.wave_size` is not known"),
        ("", "compute x \"u32(bf16(i))\"", "wgpu", "cannot compute in bf16"),
        ("", "buffer y u8 \"3 GiB\"", "wgpu", "`y` needs 3.0 GiB, and the device's largest buffer"),
        ("", "repeat 3 { buffer y u8 \"30 GiB\"; }", "sm_90", "and the device has 64.0 GiB"),
        ("", "compute x i block=\"64, 32\"", "sm_90", "2048 threads in a block"),
        ("", "compute x i grid=\"1, 65536\"", "sm_90", "a grid of 65536 in y"),
        ("", "buffer m f32 1 1; buffer o f32 1 1; launch blas_matmul m m o", "wgpu", "no vendor's BLAS"),
        (kernel, "launch k x grid=1 block=1", "wgpu", "no source for wgpu"),
        (kernel, "bench { launch k x grid=1 block=1; }", "wgpu", "no source for wgpu"),
        (kernel, "launch k x grid=1 block=1 shared=\"1 MiB\"", "sm_90", "bytes of shared memory"),
        (shader, "launch w \"x[1..]\" grid=1", "wgpu", "a multiple of 256 bytes"),
    ] {
        let sample = Sample::new(&format!("{top}\ncheck c {{\nbuffer x u32 4 fill=0\n{steps}\nexpect x 0\n}}"));
        assert!(matches!(sample.plan(target), Planned::Skip(why) if why.contains(reason)), "{reason}");
    }
}

#[test]
fn a_check_runs_on_cubecls_runtime_only_where_that_is_needed_and_can_serve() {
    let sample = |steps: &str| Sample::check(&format!("buffer x u32 4 fill=0\n{steps}\nexpect x 0"));
    for (steps, target, runtime) in [
        ("compute x 0", "gfx942", Some(Cubecl)),
        ("launch iota x", "sm_90", Some(Cubecl)),
        ("bench { compute x 0; }", "sm_90", Some(Cubecl)),
        ("compute x 0; buffer y u8 1 guard=4096", "sm_90", Some(Cubecl)),
        ("memset x 0", "gfx942", Some(Driver)),
        ("buffer m f32 1 1 fill=1; buffer o f32 1 1; launch blas_matmul m m o", "sm_90", Some(Driver)),
        ("compute x 0; buffer y u8 1 memory=device", "wgpu", None),
        ("compute x 0; buffer y u8 1; free y", "cpu", None),
    ] {
        assert_eq!(sample(steps).prepared(target).plan.runtime, runtime, "{steps} on {target}");
    }
    for (steps, target, obstacle) in [
        ("compute x 0", "gfx950", "gfx950"),
        ("compute x 0; buffer y u8 1 memory=device", "sm_90", "`memory=device`"),
        ("compute x 0; buffer y u8 1 guard=0", "sm_90", "`guard=0`"),
        ("compute x 0; buffer y u8 1; free y", "sm_90", "`free`"),
        ("stream s; compute x 0 stream=s", "sm_90", "on a stream"),
    ] {
        let mut sample = sample(steps);
        assert_eq!(sample.prepared(target).plan.runtime, Some(Driver), "{steps} on {target}");
        sample.settings.runtime = Some(Cubecl);
        assert!(matches!(sample.plan(target), Planned::Skip(why) if why.contains(obstacle)), "{steps} on {target}");
    }
    let mut formula = sample("compute x 0");
    formula.settings.runtime = Some(Driver);
    assert_eq!(formula.prepared("sm_90").plan.runtime, Some(Driver));
}

#[test]
fn a_freed_buffer_no_longer_counts_against_the_devices_memory() {
    let sample = Sample::check("repeat 3 { buffer y u8 \"30 GiB\" guard=0; memset y 0; expect y 0; free y; }");
    assert_eq!(sample.prepared("sm_90").plan.bytes(), 30 << 30);
}

#[test]
fn the_nearest_timeout_holds() {
    for (spec, target, seconds) in [
        ("check c { assert cpu; }", "cpu", 60),
        ("check c { assert cpu; }; timeout 5", "cpu", 5),
        ("timeout 5; check c { assert cpu; timeout 7; }", "cpu", 7),
        ("timeout 5; if cpu { timeout 6; check c { assert cpu; }; }", "cpu", 6),
        ("timeout 5; check c { assert cpu; }; if cpu { timeout 6; check b { assert cpu; }; }", "cpu", 5),
        ("timeout 5; if cuda { timeout 9; }; check c { assert cpu; }", "sm_90", 9),
        ("timeout 5; if cuda { timeout 9; }; check c { assert cpu; }", "cpu", 5),
        ("include \"lib.kdl\"; check c { assert cpu; }", "cpu", 60),
    ] {
        let sample = Sample::new(spec).file("lib.kdl", "timeout 3; if gfx900; check unseen { assert cpu; }");
        assert_eq!(sample.prepared(target).timeout.as_secs(), seconds, "{spec}");
    }
}

#[test]
fn a_kernel_may_have_a_functions_name() {
    let sample =
        Sample::new("kernel exp { cpp #\"source\"#; }\ncheck c { each k exp; launch k grid=1 block=1 fails=fault; }");
    assert_eq!(sample.prepared("sm_90").kernels[0].name, "exp");
}

#[test]
fn no_spelling_of_the_buffer_itself_is_an_expectation() {
    for formula in ["G + 0", "1.0 * G - 0", "f32(f64(G)) / 1", "G[i0, i1]", "G[i]", "-(-G)", "i > 1 ? G : max(G, G)"] {
        let sample = Sample::check(&format!("buffer y f32 2 2; expect y \"{}\" abs=1", formula.replace('G', "got(y)")));
        assert!(sample.render(&sample.problems(LikelyErrors::Refuse)).contains("with itself"), "{formula}");
    }
}

#[test]
fn a_kernel_does_not_hide_a_guard_word_in_a_condition() {
    let kernel = r##"kernel mfma { cpp #"__global__ void mfma() {}"#; }"##;
    let sample = Sample::new(&format!("{kernel}\ncheck c {{ if \"gpu && mfma\"; {WRONG}; }}"));
    assert!(sample.render(&sample.problems(LikelyErrors::LeaveToDevice)).contains("256 does not fit u8"));
}
