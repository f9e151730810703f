//! Work that must fail, and what the device is good for afterwards.

use cubecl::Runtime;
use cubecl::wgpu::WgpuRuntime;
use gpuspec_backends::source::{Argument, Launch};
use gpuspec_backends::{Backend, Elem, ErrorKind, Geometry, Tensor};

use crate::support::*;

crate::cases! {
    a_refused_launch_leaves_the_device_usable on GPUS,
    wgpu_refuses_what_it_cannot_bind on WGPU,
    a_shader_that_needs_a_missing_feature_is_told_apart on WGPU,
    a_wild_write_is_a_fault on CPP,
    a_device_assert_is_a_fault on CPP,
    a_panic_on_cubecls_thread_is_a_crash on WGPU,
}

/// Printed just before a fault that may end the process.
pub const NOW: &str = "the fault is launched now";
/// What AMD's runtime prints before it aborts, for a bad address and for a trap.
pub const LAST_WORDS: [&str; 2] = ["Memory access fault by GPU", "HSA_STATUS_ERROR_EXCEPTION"];

const SET: [&str; 2] = [
    "__global__ void k(int* x) { x[0] = 5; }",
    "@group(0) @binding(0) var<storage, read_write> x: array<i32>; @compute @workgroup_size(1) fn k() { x[0] = 5; }",
];

fn a_refused_launch_leaves_the_device_usable(rig: &mut Rig) -> Outcome {
    let x = rig.tensor(Elem::I32, &[0])?;
    let arguments = [buffer(&x)];
    let kernel = rig.kernel(SET[0], SET[1], &arguments)?;
    let too_wide = Geometry { grid: None, block: Some([rig.device.info().max_block + 1, 1, 1]) };
    let too_tall = Geometry { grid: Some([1, rig.device.info().max_grid[1] + 1, 1]), block: None };
    // A HIP runtime need not hold a launch to the grid that it reports.
    let holds_grid = rig.device.info().id.backend != Backend::Hip;
    for geometry in [too_wide].into_iter().chain(holds_grid.then_some(too_tall)) {
        let refused = rig.device.launch(&Launch { geometry, ..launch(&kernel, &arguments, None) });
        assert_eq!(kind(refused), Some(ErrorKind::Launch), "{geometry:?}");
    }
    assert_eq!(rig.read::<i32>(x.region())?, [0]);
    rig.device.launch(&launch(&kernel, &arguments, None))?;
    assert_eq!(rig.read::<i32>(x.region())?, [5]);
    rig.device.release_all()
}

fn wgpu_refuses_what_it_cannot_bind(rig: &mut Rig) -> Outcome {
    let x = rig.tensor(Elem::I32, &[0, 0])?;
    let misaligned =
        Argument::Buffer { tensor: Tensor { offset: x.offset + 4, shape: vec![1], ..x.clone() }, slack: 0 };
    let error = rig.run("", SET[1], &[misaligned]).unwrap_err();
    assert!(
        error.kind == ErrorKind::Launch && error.message.contains("alignment") && !error.message.contains('\n'),
        "{error:?}"
    );
    assert_eq!(rig.read::<i32>(x.region())?, [0, 0]);
    rig.device.release_all()
}

fn a_shader_that_needs_a_missing_feature_is_told_apart(rig: &mut Rig) -> Outcome {
    let wgsl = "enable wgpu_ray_query; @compute @workgroup_size(1) fn k() { var query: ray_query; }";
    assert_eq!(kind(rig.run("", wgsl, &[])), Some(ErrorKind::Missing));
    rig.device.sync(None)
}

fn faults(rig: &mut Rig, cpp: &str) -> Outcome {
    let x = rig.tensor(Elem::I32, &[0])?;
    let arguments = [buffer(&x)];
    let kernel = rig.kernel(cpp, "", &arguments)?;
    println!("{NOW}");
    rig.device.launch(&launch(&kernel, &arguments, None))?;
    assert_eq!(kind(rig.device.sync(None)), Some(ErrorKind::Fault));
    assert_eq!(kind(rig.read::<i32>(x.region())), Some(ErrorKind::Fault));
    Ok(())
}

fn a_wild_write_is_a_fault(rig: &mut Rig) -> Outcome {
    faults(rig, "__global__ void k(int* x) { x[1LL << 44] = 1; }")
}

fn a_device_assert_is_a_fault(rig: &mut Rig) -> Outcome {
    faults(rig, "__global__ void k(int* x) { assert(x[0] == 1); }")
}

fn a_panic_on_cubecls_thread_is_a_crash(rig: &mut Rig) -> Outcome {
    let x = rig.tensor(Elem::I32, &[0])?;
    // Every runtime's threads come from one place in CubeCL, so wgpu's stand for all.
    _ = WgpuRuntime::client(&Default::default()).exclusive(|| panic!("planted"));
    for _ in 0..2 {
        let error = rig.read::<i32>(x.region()).unwrap_err();
        assert!(error.kind == ErrorKind::Crash && error.message.ends_with("planted"), "{error:?}");
    }
    Ok(())
}
