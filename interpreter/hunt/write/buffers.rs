//! Where the inputs of a kernel's programs lie.

use gpuspec_backends::Elem;

use crate::hunt::program::{Program, THREADS};

pub(in crate::hunt) struct Buffer {
    pub name: String,
    pub elem: Elem,
    /// The elements that each thread has side by side, in a buffer of one input.
    pub width: usize,
    pub bits: Vec<u64>,
}

/// A buffer, and the first element there.
pub(super) type Place = (usize, usize);

/// The inputs' buffers, and then one with the right results. With them comes the place of each input of each program.
///
/// A lone program has a buffer for each input. Several have one for each type, and each has elements of its own there:
/// a compiler would otherwise share work among them, and compile none as it would alone.
pub(in crate::hunt) fn buffers(programs: &[&Program]) -> (Vec<Buffer>, Vec<Vec<Place>>) {
    let (mut buffers, mut places): (Vec<Buffer>, _) = (Vec::new(), vec![Vec::new(); programs.len()]);
    for (program, places) in programs.iter().zip(&mut places) {
        for (id, input) in program.inputs.iter().enumerate() {
            let (elem, width) = (input.ty.elem, input.ty.width);
            let (name, row) = if programs.len() == 1 { (input_name(id), width) } else { (format!("{elem}s"), 1) };
            let buffer = buffers.iter().position(|known| known.name == name).unwrap_or_else(|| {
                buffers.push(Buffer { name, elem, width: row, bits: Vec::new() });
                buffers.len() - 1
            });
            places.push((buffer, buffers[buffer].bits.len()));
            buffers[buffer].bits.extend((0..width * THREADS).map(|at| input.values[at % width * THREADS + at / width]));
        }
    }
    let bits = programs.iter().flat_map(|program| &program.expected).copied().collect();
    buffers.push(Buffer { name: "out".to_owned(), elem: programs[0].elem(), width: 1, bits });
    (buffers, places)
}

pub(in crate::hunt) fn input_name(id: usize) -> String {
    "abcdefgh".get(id..=id).map_or_else(|| format!("x{id}"), str::to_owned)
}
