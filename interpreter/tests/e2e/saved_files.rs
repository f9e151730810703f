//! Specs, kernels and reports as editors and Windows save them, and what else lies in a user's folders.

use std::os::unix::fs::symlink;
use std::process::Command;

use crate::reports::suite::{PASSES, project, read, report, run};
use crate::support::{Project, StandIn, Test, tests};

pub fn tests() -> Vec<Test> {
    tests![
        specs_and_reports_open_however_they_were_saved: [],
        a_kernels_bytes_reach_its_compiler: [StandIn],
        a_shader_opens_however_it_was_saved: [Lavapipe],
        stray_links_are_passed_over_and_pipes_do_not_hang: [],
        the_limit_counts_steps_alone: [],
    ]
}

/// With a byte-order mark and Windows' line ends: as UTF-8, and as UTF-16 in both byte orders.
fn savings(text: &str) -> [Vec<u8>; 3] {
    let text = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let utf16 = |bytes: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(bytes).collect();
    [text.clone().into(), utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)]
}

fn latin1(text: &str) -> Vec<u8> {
    text.chars().map(|c| u8::try_from(c).unwrap()).collect()
}

fn specs_and_reports_open_however_they_were_saved() {
    let spec = "// a spec\ncheck größe {\n    buffer x u8 4 fill=1\n    expect x 1\n}\n";
    let project = project(&[spec]);
    run(&project, "--json clean.json").all_passed(1);
    let clean = read(&project, "clean.json");
    for (spec, saved) in savings(spec).into_iter().zip(savings(&clean)) {
        project.write("a.kdl", spec);
        project.write("saved.json", saved);
        run(&project, "--baseline saved.json").passed("a::größe").prints("no change since the baseline");
        report(&project, "saved.json --json again.json").exits(0);
        assert_eq!(read(&project, "again.json"), clean);
    }
    project.write("a.kdl", latin1(spec));
    project.write("saved.json", latin1(&clean));
    run(&project, "").exits(2).prints("line 2 of a.kdl is not UTF-8 text");
    report(&project, "saved.json").exits(2).prints("saved.json is not UTF-8 text, at line");
}

fn a_kernels_bytes_reach_its_compiler() {
    let source = "// Größe\n#include <stdint.h>\n__global__ void k(uint8_t* x) { *x = \"é\"[0]; }\n";
    let spec = r#"let first 0xc3; kernel k { cpp file="k.cu"; }; check c { buffer x u8 1; launch k x grid=1 block=1; expect x first; }"#;
    let (project, stand_in) = (project(&[spec]), StandIn::new("gfx942"));
    let as_utf8 = savings(source).map(|bytes| (bytes, "first=0xc3"));
    for (bytes, first) in as_utf8.into_iter().chain([(latin1(source), "first=0xe9")]) {
        project.write("k.cu", bytes);
        project.gpuspec(["run", "a.kdl", "--device", "hip", "--set", first]).with(&stand_in).run().all_passed(1);
    }
    project.write("k.cu", latin1("// Größe\n__global__ void k(char* x) { *x = nothing; }\n"));
    project
        .gpuspec(["run", "a.kdl", "--device", "hip"])
        .with(&stand_in)
        .run()
        .failed("a::c", "compile")
        .prints("k.cu:2:35");
}

fn a_shader_opens_however_it_was_saved() {
    let source = "// Größe\n@group(0) @binding(0) var<storage, read_write> x: u32;\n@compute @workgroup_size(1) fn main() { x = 7; }\n";
    let project =
        project(&[r#"kernel k { wgsl file="k.wgsl"; }; check c { buffer x u32 1; launch k x grid=1; expect x 7; }"#]);
    for bytes in savings(source).into_iter().chain([latin1(source)]) {
        project.write("k.wgsl", bytes);
        project.gpuspec(["run", "a.kdl", "--device", "wgpu"]).with_lavapipe().run().all_passed(1);
    }
}

fn stray_links_are_passed_over_and_pipes_do_not_hang() {
    let project = Project::new().file("specs/a.kdl", PASSES);
    let in_folder = || project.gpuspec(["run", "specs", "--device", "cpu"]).run();
    for (name, target) in [("notes.txt", "gone"), ("result", "gone"), ("here", "."), ("itself", "itself")] {
        symlink(target, project.path("specs").join(name)).unwrap();
    }
    in_folder().all_passed(1);
    symlink("gone", project.path("specs/b.kdl")).unwrap();
    in_folder().exits(2).prints("cannot read specs/b.kdl");
    std::fs::remove_file(project.path("specs/b.kdl")).unwrap();

    assert!(Command::new("mkfifo").arg(project.path("specs/pipe.kdl")).status().unwrap().success());
    let words = "it is a pipe, and nothing writes to it";
    in_folder().exits(2).prints(words);
    report(&project, "specs/pipe.kdl").exits(2).prints(words);
    project.write("a.kdl", r#"check c { buffer x u8 file="specs/pipe.kdl"; expect x 1; }"#);
    run(&project, "").exits(2).prints(words);
    let slowly = r#"(sleep 0.2; cat specs/a.kdl) | "$0" run /dev/stdin --device cpu"#;
    project.program("sh", ["-c", slowly, env!("CARGO_BIN_EXE_gpuspec")]).run().exits(0).prints("1 passed");
}

fn the_limit_counts_steps_alone() {
    let with = |rounds: u32| {
        project(&[&format!("check c {{ buffer x u32 4; repeat {rounds} {{ let b 0; memset x b; }}; expect x 0; }}")])
    };
    run(&with(99_998), "").all_passed(1);
    run(&with(99_999), "").exits(2).prints("over the limit of 100,000 steps");
}
