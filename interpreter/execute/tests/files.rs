//! Data from .npy files.

use super::faulty::{Fault, run};
use crate::sample::Sample;

#[test]
fn files_give_and_expect_elements() {
    let singles = [1.0f32, 2.0, 3.0, 4.1].map(f32::to_le_bytes).concat();
    let doubles = [1.0f64, 2.0, 3.0, 1024.75].map(f64::to_le_bytes).concat();
    for (steps, verdict) in [
        ("let k 32; buffer x f32 file=\"f{k}.npy\"; expect x \"i == 3 ? 4.1 : 2 * i0 + i1 + 1\"", "passed"),
        ("buffer x f32 2 2 fill=0; write x file=\"f32.npy\"; expect x file=\"f32.npy\"", "passed"),
        ("buffer x f32 2 2 fill=\"i + 1\"; expect x file=\"f32.npy\"", "mismatch: 1 of 4"),
        ("buffer x bf16 file=\"f32.npy\"; expect x { values 1 2 3 4.09375; }", "passed"),
        ("buffer x f16 6 { values 0 0 1 2 3 1025; }; expect \"x[2..]\" file=\"f64.npy\"", "passed"),
        ("buffer x f16 { values 1 2 3 1026; }; expect x file=\"f64.npy\" ulp=1.25", "passed"),
        ("buffer x f16 { values 1 2 3 1026; }; expect x file=\"f64.npy\" ulp=1.2", "mismatch: 1 of 4"),
    ] {
        let sample =
            Sample::check(steps).array("f32.npy", "<f4", "(2, 2)", &singles).array("f64.npy", "<f8", "(4,)", &doubles);
        let outcome = run(&sample, &[Fault::None]);
        assert!(outcome.starts_with(verdict), "{steps}: {outcome}");
    }
}
