//! The last line of `main.cu`, which judges the buffer as the failed `expect` did.

use gpuspec_backends::Elem;

use super::{Prevented, Program, data, integer_type};
use crate::execute::Judged;
use crate::export::array_files::{ALLOWED, EXPECTED, POSITIONS};
use crate::export::names::plain;
use crate::expr;
use crate::plan::model::{Action, Rule, StepId};

impl Program<'_> {
    pub(super) fn comparison(&self, step: StepId) -> Prevented<String> {
        let action = self.failed.prepared.plan.all_steps().nth(step).map(|step| &step.action);
        let (Some(Action::Expect(expectation)), Some(judged)) = (action, &self.arrays.judged) else {
            return Err("is no `expect`, and fails in a way that only gpuspec sees".to_owned());
        };
        let unsaved = |why: &String| format!("has values that were not saved, since {why}");
        let Judged { positions, actual, expected, allowed, .. } = judged.as_ref().map_err(unsaved)?;
        let (Rule::Equals(_, tolerance), Some(expected)) = (&expectation.rule, expected) else {
            return Err("is a condition, with no expected values".to_owned());
        };
        // Those would be this run's, and wrong for a device that is mended.
        if self.failed.held.len() > 1 {
            return Err("expects values that depend on `got`".to_owned());
        }
        let (part, layout) = (&expectation.part, &self.layouts()[expectation.part.buffer]);
        let expected = expected.as_ref().map_err(unsaved)?;
        // The program has no poison to look for, and knows of a tolerance only a value and a distance, both in f64.
        let [got, right] = [actual, expected].map(|bytes| expr::unpack(layout.elem.size(), bytes));
        let values = expr::decode(layout.elem, &got);
        let is_near =
            |at: usize| allowed.get(at).is_some_and(|[exact, far]| (values.get(at).to_f64() - exact).abs() <= *far);
        if (0..got.len()).filter(|at| got[*at] != right[*at] && !is_near(*at)).count() as u64 <= expectation.outliers {
            return Err("fails in a way that a plain comparison does not show".to_owned());
        }
        let (stored, decode, digits) = decoding(layout.elem);
        Ok(format!(
            "gpuspec::Expected expected = {{{},\n        {},\n        {},\n        {}, {}, {}, {}, {digits}}};\n    \
             return gpuspec::compare<{stored}>(\"{}\", {}, {}, expected, []({stored} x) {{ {decode} }});",
            data(layout.elem, expected, Some(EXPECTED)),
            data(Elem::F64, bytemuck::cast_slice(allowed), Some(ALLOWED)),
            data(Elem::U64, bytemuck::cast_slice(positions.as_deref().unwrap_or_default()), Some(POSITIONS)),
            part.range.start,
            expectation.outliers,
            tolerance.bitwise,
            tolerance.signed_zero,
            plain(&layout.name),
            self.buffer(part.buffer),
            layout.bytes(),
        ))
    }
}

/// The type in which C++ holds an element, the statements that give the value of such an `x`, and the digits that tell
/// any two values apart.
fn decoding(elem: Elem) -> (String, String, u32) {
    let as_it_is = |name: String, digits| (name, "return x;".to_owned(), digits);
    let decode = match (elem, elem.float_format()) {
        (Elem::F32, _) => return as_it_is("float".to_owned(), 9),
        (Elem::F64, _) => return as_it_is("double".to_owned(), 17),
        (_, None) => return as_it_is(integer_type(elem), 20),
        (Elem::Bf16, _) => "return gpuspec::element<float>(gpuspec::bytes<uint16_t>({0, x}), 0);".to_owned(),
        (Elem::F16, _) => "int e = x >> 10 & 31, m = x & 1023; \
             return (x >> 15 ? -1 : 1) * (e == 31 ? (m ? NAN : INFINITY) : std::ldexp(e ? m + 1024 : 2 * m, e - 25));"
            .to_owned(),
        (_, Some(format)) => {
            let values = Vec::from_iter((0..256).flat_map(|bits| format.decode(bits).to_le_bytes()));
            format!("static auto all = {}; return gpuspec::element<double>(all, x);", data(Elem::F64, &values, None))
        }
    };
    (integer_type(elem), decode, 6)
}
