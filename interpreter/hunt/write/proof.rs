//! The same programs for the host's C++ compiler, whose sanitizer shows that they are well defined.

use std::fmt::Write;

use super::buffers::{Buffer, buffers};
use super::kernel::kernel;
use crate::hunt::operations::Dialect;
use crate::hunt::program::{Program, THREADS};

pub(in crate::hunt) const HOST_HEADER_NAME: &str = "host.h";
pub(in crate::hunt) const HOST_HEADER: &str = include_str!("host.h");

/// A whole program, which exits with 1 if any result differs from the expected one.
pub(in crate::hunt) fn proof(programs: &[&Program]) -> String {
    let (buffers, _) = buffers(programs);
    let mut text = format!(
        "// The host's compiler gives the expected value, and finds nothing undefined:\n\
         //   g++ -fsanitize=undefined,float-cast-overflow -fno-sanitize-recover=all -ffp-contract=off FILE && ./a.out\n\
         #include \"{HOST_HEADER_NAME}\"\n\n{}\n\n",
        kernel("program", programs, Dialect::Cuda)
    );
    for Buffer { name, elem, bits, .. } in &buffers {
        let (count, width, bits) =
            (bits.len(), 8 * elem.size(), Vec::from_iter(bits.iter().map(|it| format!("{it:#x}"))));
        let bits = Vec::from_iter(bits.chunks(16).map(|line| line.join(", "))).join(",\n    ");
        _ = writeln!(text, "const uint{width}_t bits_of_{name}[] = {{\n    {bits}}};\n{elem} buffer_{name}[{count}];");
    }
    let (out, inputs) = buffers.split_last().expect("there is an output");
    text += "\nint main() {\n";
    for Buffer { name, .. } in inputs {
        _ = writeln!(text, "    memcpy(buffer_{name}, bits_of_{name}, sizeof buffer_{name});");
    }
    let arguments = Vec::from_iter(buffers.iter().map(|buffer| format!("buffer_{}", buffer.name))).join(", ");
    text + &format!(
        "    for (threadIdx.x = 0; threadIdx.x < {THREADS}; threadIdx.x++) program({arguments});\n    \
             for (int k = 0; k < {}; k++)\n        \
                 if (memcmp(buffer_out + k, bits_of_out + k, sizeof *buffer_out)) return printf(\"element %d differs\\n\", k), 1;\n    \
             puts(\"as expected\");\n\
         }}\n",
        out.bits.len()
    )
}
