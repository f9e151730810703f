//! PTX, cubins, AMD code objects and SPIR-V, as their vendors' tools write them.

use std::fs;

use crate::support::{Invocation, Need, Project, Test, tests};

pub fn tests() -> Vec<Test> {
    tests![
        nvidias_code_runs_on_the_gpu: [NvidiaGpu],
        spirv_runs_on_lavapipe: [Glslang, Lavapipe],
        spirv_with_no_names_runs_on_lavapipe: [Glslang, Lavapipe],
        nvidias_code_is_for_its_own_chips: [Nvcc],
        amds_code_is_for_its_own_chips: [HipClang],
        arguments_are_compared_with_the_metadata: [Nvcc, HipClang, Glslang],
        damaged_code_is_refused_at_its_path: [Nvcc, HipClang, Glslang],
    ]
}

const FAT: &str = "-fatbin -gencode=arch=compute_80,code=sm_80 -gencode=arch=compute_90,code=sm_90";
const BUNDLE: &str = "--offload-arch=gfx942 --offload-arch=gfx1100";

/// Builds `line.FORM` for each form. The spec names every vendor's file, so each vendor's source that is not built
/// is taken out of it.
fn built(forms: &[&str]) -> Project {
    let project = Project::new().example("prebuilt.kdl").example("prebuilt.cu").example("prebuilt.comp");
    let mut spec = fs::read_to_string(project.path("prebuilt.kdl")).unwrap();
    let mut unbuilt = vec!["cuda", "hip", "wgpu"];
    for form in forms {
        let (backend, options) = match *form {
            "ptx" => ("cuda", "-ptx -arch=sm_80".to_owned()),
            "cubin" => ("cuda", "-cubin -arch=sm_90".to_owned()),
            "fatbin" => ("cuda", format!("{FAT} --compress-mode=none")),
            "zstd" => ("cuda", format!("{FAT} -Xfatbin=-compress-all --compress-mode=size")),
            "lz4" => ("cuda", format!("{FAT} -Xfatbin=-compress-all --compress-mode=speed")),
            "hsaco" => ("hip", "--offload-arch=gfx942 --no-gpu-bundle-output".to_owned()),
            "hipfb" => ("hip", BUNDLE.to_owned()),
            "ccob" => ("hip", format!("{BUNDLE} --offload-compress")),
            "stripped" => ("wgpu", "-V -g0".to_owned()),
            _ => ("wgpu", "-V".to_owned()),
        };
        let (tool, input) = match backend {
            "cuda" => (Need::Nvcc, "prebuilt.cu".to_owned()),
            "hip" => {
                let rocm = Need::Hiprtc.path().unwrap();
                (Need::HipClang, format!("-x hip --cuda-device-only -O3 -c --rocm-path={} prebuilt.cu", rocm.display()))
            }
            _ => (Need::Glslang, "prebuilt.comp".to_owned()),
        };
        project.program(tool.path().unwrap(), format!("{options} {input} -o line.{form}").split(' ')).run().exits(0);
        unbuilt.retain(|other| *other != backend);
    }
    for backend in unbuilt {
        spec = spec.replacen(&format!("if {backend} {{"), "if #false {", 1);
    }
    project.file("prebuilt.kdl", spec)
}

fn with_form(project: &Project, command: &str, form: &str) -> Invocation {
    let vendor = if ["hsaco", "hipfb", "ccob"].contains(&form) { "amd" } else { "nvidia" };
    let choice = if form == "spv" { "n=32".to_owned() } else { format!("{vendor}='{form}'") };
    project.gpuspec([command, "prebuilt.kdl", "--set", &choice])
}

fn nvidias_code_runs_on_the_gpu() {
    let forms = ["ptx", "cubin", "fatbin", "zstd", "lz4"];
    let project = built(&forms);
    let fits_this_gpu = |form: &&str| {
        let run = with_form(&project, "run", form).args(["--device", "cuda"]).run();
        let is_skipped = *form != "ptx" && run.report["devices"][0]["arch"] != "sm_90";
        is_skipped || run.all_as_named(3).code == Some(1)
    };
    assert!(forms.iter().all(fits_this_gpu));
}

fn spirv_runs_on_lavapipe() {
    with_form(&built(&["spv"]), "run", "spv").args(["--device", "wgpu"]).with_lavapipe().run().all_as_named(3);
}

fn spirv_with_no_names_runs_on_lavapipe() {
    let project = built(&["stripped"]);
    let spec = (fs::read_to_string(project.path("prebuilt.kdl")).unwrap().replace("line.spv", "line.stripped"))
        .replace("x=x y=y rest=rest", "group0_binding2=x group1_binding5=y push_constants=rest")
        .replace("define slope", "define constant_1");
    let run = || project.gpuspec(["run", "prebuilt.kdl", "--device", "wgpu"]).with_lavapipe().run();
    project.write("prebuilt.kdl", &spec);
    run().all_as_named(3);
    project.write("prebuilt.kdl", spec.replace("intercept (f32)5;", ""));
    run().exits(2).prints("has 2 fields, and this struct has 1");
}

/// Each row has a form, the chips that it runs on, and one that it does not, with the reason.
fn is_for_its_own_chips(rows: &[(&str, &[&str], &str, &str)]) {
    let project = built(&Vec::from_iter(rows.iter().map(|row| row.0)));
    for (form, chips, other, built_for) in rows {
        let run = with_form(&project, "check", form).args(["--target", other, "--target", &chips.join(",")]).run();
        run.exits(0).prints(&format!("it was built for {built_for}: build it for {other}"));
        for chip in *chips {
            run.prints(&format!("{chip}: 3 would run"));
        }
    }
}

fn nvidias_code_is_for_its_own_chips() {
    let fat = |form| (form, &["sm_86", "sm_90"][..], "sm_100", "sm_80, sm_90");
    let (ptx, cubin) = (("ptx", &["sm_120"][..], "sm_75", "sm_80"), ("cubin", &["sm_90"][..], "sm_80", "sm_90"));
    is_for_its_own_chips(&[ptx, cubin, fat("fatbin"), fat("zstd"), fat("lz4")]);
}

fn amds_code_is_for_its_own_chips() {
    let fat = |form| (form, &["gfx942", "gfx1100"][..], "gfx90a", "gfx1100, gfx942");
    is_for_its_own_chips(&[("hsaco", &["gfx942"], "gfx90a", "gfx942"), fat("hipfb"), fat("ccob")]);
}

fn arguments_are_compared_with_the_metadata() {
    let project = built(&["ptx", "cubin", "hsaco", "spv"]);
    let spec = fs::read_to_string(project.path("prebuilt.kdl")).unwrap();
    let native = [("ptx", "sm_90"), ("cubin", "sm_90"), ("hsaco", "gfx942")];
    for (old, new, words, forms) in [
        ("#null (u32)n", "#null", "takes 4 arguments, but the launch gives 3", &native[..]),
        ("#null (u32)n", "#null (u64)n", "but the launch gives a scalar (u64)", &native),
        ("#null (u32)n", "#null y", "but the launch gives a buffer", &native),
        ("negate (i8)0; ", "", "has 24 bytes, and this struct has 16", &native),
        ("symbol last", "symbol first", "the compiled code has `last`", &native),
        ("file=", "entry=other file=", "set `entry=` to one of its symbols: `_Z4linePf4LineS_j`", &native),
        ("n (u32)n;", "n (f32)n;", "is an integer of 32 bits", &[("spv", "wgpu")]),
        ("n (u32)n; intercept", "m (u32)n; other", "has no field `m`", &[("spv", "wgpu")]),
        ("constant_0=64", "constant_0=0", "missing, zero or", &[("spv", "wgpu")]),
        ("buffer x f32 32", "buffer x u8 3", "this block has 4 bytes, and the buffer has 3", &[("spv", "wgpu")]),
        ("x=x ", "", "uses `x` (@group(0) @binding(2)), which the launch does not give", &[("spv", "wgpu")]),
        ("define slope", "define sloap", "no specialization constant `sloap`", &[("spv", "wgpu")]),
    ] {
        for (form, target) in forms {
            // Only one vendor's source stays, so that the error is that vendor's.
            let other = if *form == "hsaco" { "if cuda {" } else { "if hip {" };
            project.write("prebuilt.kdl", spec.replace(old, new).replace(other, "if #false {"));
            with_form(&project, "check", form).args(["--target", target]).run().exits(2).prints(words);
        }
    }
}

fn damaged_code_is_refused_at_its_path() {
    let forms = ["ptx", "cubin", "fatbin", "zstd", "lz4", "hsaco", "hipfb", "ccob", "spv"];
    let project = built(&forms);
    for form in forms {
        let name = format!("line.{form}");
        let whole = fs::read(project.path(&name)).unwrap();
        for length in [0, 10, whole.len() / 2, whole.len() - 40] {
            project.write(&name, &whole[..length]);
            with_form(&project, "check", form).run().exits(2).prints("cut short or damaged").prints("file=\"line.");
        }
        // One changed byte may go unnoticed, but must not crash the runner.
        for at in (0..whole.len()).step_by(whole.len() / 12) {
            project.write(&name, [&whole[..at], &[0xff], &whole[at + 1..]].concat());
            let run = with_form(&project, "check", form).run();
            assert!(matches!(run.code, Some(0 | 2)), "byte {at}\n{run}");
        }
        project.write(&name, whole);
    }
}
