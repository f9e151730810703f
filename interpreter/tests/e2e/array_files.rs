//! Arrays from .npy, .npz and .safetensors files.

use std::io::{Cursor, Write};

use safetensors::Dtype;
use safetensors::tensor::TensorView;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

use crate::support::{Outcome, Project, Test, tests};

pub fn tests() -> Vec<Test> {
    tests![each_format_gives_its_values: [], what_cannot_be_used_names_its_cause: []]
}

fn npy(descr: &str, fortran: &str, shape: &str, data: &[u8]) -> Vec<u8> {
    let header = format!("{{'descr': '{descr}', 'fortran_order': {fortran}, 'shape': {shape}, }}\n");
    [b"\x93NUMPY\x01\x00", &(header.len() as u16).to_le_bytes()[..], header.as_bytes(), data].concat()
}

fn files() -> Project {
    let ramp = npy("<i8", "False", "(2, 3)", bytemuck::cast_slice(&[0i64, 1, 2, 3, 4, 500]));
    let tenth = npy("<f8", "False", "(1,)", &0.1f64.to_le_bytes());
    let mut archive = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, method, bytes) in
        [("ramp", CompressionMethod::Deflated, ramp), ("tenth", CompressionMethod::Stored, tenth)]
    {
        archive.start_file(format!("{name}.npy"), SimpleFileOptions::default().compression_method(method)).unwrap();
        archive.write_all(&bytes).unwrap();
    }
    let npz = archive.finish().unwrap().into_inner();
    let brain = TensorView::new(Dtype::BF16, vec![2], &[0x80, 0x3f, 0x00, 0xc0]).unwrap();
    let eight = TensorView::new(Dtype::F8_E4M3, vec![1], &[0x38]).unwrap();
    let safetensors = safetensors::serialize([("layer.0.weight", brain), ("eight", eight)], None).unwrap();
    // The element at (i0, i1, i2) is 100 i0 + 10 i1 + i2.
    let columns = [0, 100, 10, 110, 20, 120, 1, 101, 11, 111, 21, 121].map(u16::to_be_bytes).concat();
    Project::new()
        .file("columns.npy", npy(">u2", "True", "(2, 3, 2)", &columns))
        .file("cut.npz", &npz[..npz.len() / 2])
        .file("cut.safetensors", &safetensors[..safetensors.len() - 1])
        .file("pointer.npz", "version https://git-lfs.github.com/spec/v1\n")
        .file("a.npz", npz)
        .file("a.safetensors", safetensors)
}

fn run(project: &Project, spec: &str) -> Outcome {
    project.write("a.kdl", spec);
    project.gpuspec(["run", "a.kdl", "--device", "cpu"]).run()
}

fn each_format_gives_its_values() {
    let spec = r#"
        check "passed: Fortran order, big-endian" { buffer x f16 file=columns.npy; expect x "100 * i0 + 10 * i1 + i2"; }
        check "passed: a narrower type that holds it" { buffer x u16 file=a.npz key=ramp; expect x "i < 5 ? i : 500"; }
        check "mismatch: one element" { buffer x i32 2 3 fill=i; expect x file=a.npz key=ramp; }
        check "passed: a host array keeps its digits" {
            host tenth file=a.npz key=tenth
            buffer x f64 2 fill=0.1
            expect x "tenth[0]"
        }
        check "passed: safetensors" {
            let layer 0
            buffer x f32 file=a.safetensors key="layer.{layer}.weight"
            buffer y e4m3 file=a.safetensors key=eight
            expect x { values 1 -2; }
            expect y 1
        }
        check "mismatch: safetensors" { buffer x bf16 2 fill=1; expect x file=a.safetensors key=layer.0.weight close=#true; }"#;
    run(&files(), spec).all_as_named(6);
}

fn what_cannot_be_used_names_its_cause() {
    let project = files();
    for (buffer, cause) in [
        ("i32 file=a.npz", "choose one with `key=`, from `ramp`, `tenth`"),
        ("i32 file=a.npz key=rmap", "did you mean `ramp`?"),
        ("f32 file=a.safetensors key=bias", "it has `eight`, `layer.0.weight`"),
        ("u8 file=a.npz key=ramp", "500 does not fit u8"),
        ("f32 file=a.npz key=tenth", "element 0 is 0.1, which would be rounded"),
        ("i32 file=a.npz key=tenth", "element 0 is 0.1, which would be rounded"),
        ("u16 file=columns.npy key=a", "has no keys"),
        ("i32 file=cut.npz key=ramp", "is cut short"),
        ("f32 file=cut.safetensors key=eight", "is cut short"),
        ("f32 file=pointer.npz", "git lfs pull"),
        ("f32 4 key=a", "`key=` means nothing alone"),
    ] {
        run(&project, &format!("check c {{ buffer x {buffer}; expect x 0; }}")).exits(2).prints(cause);
    }
}
