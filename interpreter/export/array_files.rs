//! A failure's values as `.npy` files.

use std::collections::HashMap;
use std::io;
use std::path::Path;

use gpuspec_backends::Elem;

use super::kernels::describe;
use super::names::Names;
use crate::execute::{Arrays, Given, Judged};
use crate::plan::Prepared;
use crate::plan::model::{Action, StepId};
use crate::spec::write_npy;

pub(super) const EXPECTED: &str = "expected.npy";
pub(super) const ALLOWED: &str = "allowed.npy";
pub(super) const POSITIONS: &str = "positions.npy";
const ACTUAL: &str = "actual.npy";

#[derive(Default)]
pub(super) struct ArrayFiles {
    /// The file of each step's upload.
    pub inputs: HashMap<StepId, String>,
    /// Each file with what it holds, or a dash with why something is missing.
    pub contents: Vec<(String, String)>,
}

impl ArrayFiles {
    pub fn write(
        folder: &Path,
        prepared: &Prepared,
        failed: Option<StepId>,
        arrays: &Arrays,
    ) -> io::Result<ArrayFiles> {
        let (layouts, mut files, mut names) = (&prepared.plan.buffers, ArrayFiles::default(), Names::default());
        let mut save = |name: &str, (elem, shape): (Elem, &[u64]), bytes: Result<&[u8], &String>, what: &str| {
            let is_numpys = !elem.is_float() || matches!(elem, Elem::F16 | Elem::F32 | Elem::F64);
            let as_bits = if is_numpys { String::new() } else { format!("; the bits of {elem}") };
            let line = match bytes {
                Ok(bytes) => write_npy(&folder.join(name), elem, shape, bytes)
                    .map(|()| (name.into(), what.to_owned() + &as_bits))?,
                Err(why) => ("-".to_owned(), format!("not saved, since {why}: {what}")),
            };
            files.contents.extend((!files.contents.contains(&line)).then_some(line));
            io::Result::Ok(())
        };
        for Given { step, part, bytes } in &arrays.given {
            let name = format!("input-{}.npy", names.fresh(&layouts[part.buffer].name));
            let form = (layouts[part.buffer].elem, &part.shape(layouts)[..]);
            save(&name, form, bytes.as_deref(), &describe(&prepared.places[*step]))?;
            files.inputs.insert(*step, name);
        }
        let step = failed.and_then(|id| prepared.plan.all_steps().nth(id));
        let (Some(judged), Some(Action::Expect(expectation))) = (&arrays.judged, step.map(|step| &step.action)) else {
            return Ok(files);
        };
        let (elem, name) = (layouts[expectation.part.buffer].elem, expectation.part.describe(layouts));
        let (actual, shape) =
            (judged.as_ref().map(|it| &it.actual[..]), judged.as_ref().map_or(&[][..], |it| &it.shape));
        save(ACTUAL, (elem, shape), actual, &format!("what the device held of `{name}`"))?;
        let Ok(Judged { positions, expected, allowed, .. }) = judged else { return Ok(files) };
        if let Some(expected) = expected {
            save(EXPECTED, (elem, shape), expected.as_deref(), "what it should have held")?;
        }
        if !allowed.is_empty() {
            let what = "for each element, the expected value before rounding, and the greatest distance that passes";
            save(ALLOWED, (Elem::F64, &[shape, &[2]].concat()), Ok(bytemuck::cast_slice(allowed)), what)?;
        }
        if let Some(positions) = positions {
            let what = "the flat position of each of those elements in the buffer";
            save(POSITIONS, (Elem::U64, shape), Ok(bytemuck::cast_slice(positions)), what)?;
        }
        Ok(files)
    }
}
