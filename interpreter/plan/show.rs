//! A plan in words, for `check --target`.

use super::model::{Action, Argument, Part};
use super::prepared::Prepared;

/// One line for each step, with its names and sizes worked out.
pub(crate) fn describe_steps(prepared: &Prepared) -> impl Iterator<Item = String> {
    let layouts = &prepared.plan.buffers;
    let part = |part: &Part| part.describe(layouts);
    prepared.plan.steps.iter().zip(&prepared.places).map(move |(step, place)| match &step.action {
        Action::Allocate { buffer, .. } => {
            let layout = &layouts[*buffer];
            format!("buffer {} {} {:?}", layout.name, layout.elem, layout.shape)
        }
        Action::Write { to, .. } => format!("write {}", part(to)),
        Action::Memset { to, byte, .. } => format!("memset {} {byte:#04x}", part(to)),
        Action::Copy { from, to, .. } => format!("copy {} {}", part(from), part(to)),
        Action::Launch { kernel, arguments, geometry, .. } => {
            let arguments = arguments.iter().map(|argument| match argument {
                Argument::Buffer(buffer) => format!(" {}", part(buffer)),
                Argument::Scalar(scalar) => {
                    format!(" ({}){}", scalar.elem, crate::expr::decode(scalar.elem, &[scalar.bits]).get(0))
                }
            });
            let (grid, block) = (geometry.grid.unwrap_or([1; 3]), geometry.block.unwrap_or([1; 3]));
            format!(
                "launch {}{} grid={grid:?} block={block:?}",
                prepared.kernels[*kernel].name,
                arguments.collect::<String>()
            )
        }
        _ => place.text().split_whitespace().collect::<Vec<_>>().join(" "),
    })
}
