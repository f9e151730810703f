//! A plan in words, for `check --target`.

use super::model::{Action, Argument, Part};
use super::prepared::Prepared;
use crate::spec::Span;

/// One line for each step, with its names and sizes worked out.
#[deny(clippy::wildcard_enum_match_arm)]
pub(crate) fn describe_steps(prepared: &Prepared) -> impl Iterator<Item = String> {
    let layouts = &prepared.plan.buffers;
    let part = |part: &Part| part.describe(layouts);
    prepared.plan.all_steps().zip(&prepared.places).map(move |(step, place)| match &step.action {
        Action::Allocate { whole, .. } => {
            let layout = &layouts[whole.buffer];
            format!("buffer {} {} {:?}", layout.name, layout.elem, layout.shape)
        }
        Action::Host { whole, .. } => format!("host {} {:?}", part(whole), layouts[whole.buffer].shape),
        Action::Free(buffer) => format!("free {}", layouts[*buffer].name),
        Action::Write { to, .. } => format!("write {}", part(to)),
        Action::Memset { to, byte, .. } => format!("memset {} {byte:#04x}", part(to)),
        Action::Copy { from, to, .. } => format!("copy {} {}", part(from), part(to)),
        Action::Launch { kernel, arguments, geometry, .. } => {
            let arguments = arguments.iter().map(|argument| match argument {
                Argument::Buffer(buffer) => format!(" {}", part(buffer)),
                Argument::Null => " #null".to_owned(),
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
        Action::Expect(expectation) if expectation.on_device.is_some() => {
            format!("{}  // the device compares", as_written(place))
        }
        Action::Poison(_)
        | Action::Compute { .. }
        | Action::Builtin { .. }
        | Action::Cube { .. }
        | Action::Stream
        | Action::Sync(_)
        | Action::Expect(_)
        | Action::Assert(_)
        | Action::Bench { .. } => as_written(place),
    })
}

fn as_written(place: &Span) -> String {
    place.text().split_whitespace().collect::<Vec<_>>().join(" ")
}
