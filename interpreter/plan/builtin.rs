//! The built-in kernels: their arguments, settings and shapes.

use gpuspec_backends::{Builtin, Elem, Scalar};

use super::check::CheckPlanner;
use super::model::{Action, Part};
use super::scope::PlanResult;
use crate::spec::{Node, Problem};

pub(crate) struct Signature {
    pub name: &'static str,
    pub buffers: &'static [&'static str],
    /// As written, with their defaults.
    pub settings: &'static [&'static str],
    pub about: &'static str,
    configure: Configure,
}

type Configure = fn(&LaunchSettings<'_, '_>) -> PlanResult<Builtin>;

const fn signature(
    name: &'static str,
    buffers: &'static [&'static str],
    settings: &'static [&'static str],
    about: &'static str,
    configure: Configure,
) -> Signature {
    Signature { name, buffers, settings, about, configure }
}

const LAYER: &[&str] = &["x", "weight", "bias", "out"];

#[rustfmt::skip]
pub(crate) const SIGNATURES: [Signature; 12] = [
    signature("iota", &["out"], &["start=0", "step=1"], "start + i * step",
        |given| Ok(Builtin::Iota { start: given.scalar("start", 0)?, step: given.scalar("step", 1)? })),
    signature("add", &["a", "b", "out"], &[], "a + b; all have one shape", |_| Ok(Builtin::Add)),
    signature("mul", &["a", "b", "out"], &[], "a * b; all have one shape", |_| Ok(Builtin::Mul)),
    signature("sum", &["x", "out"], &["axis="], "over one axis; with none, over everything, into one element",
        |given| Ok(Builtin::Sum { axis: given.axis()? })),
    signature("mean", &["x", "out"], &["axis="], "over one axis; with none, over everything, into one element",
        |given| Ok(Builtin::Mean { axis: given.axis()? })),
    signature("matmul", &["a", "b", "out"], &[], "a (m, k) by b (k, n)", |_| Ok(Builtin::Matmul)),
    signature("linear", LAYER, &[], "x (…, in), weight (out, in), bias (out)", |_| Ok(Builtin::Linear)),
    signature("conv2d", LAYER, &["stride=1", "padding=0"], "x (n, c, h, w), weight (out, c, kh, kw), bias (out)",
        |given| Ok(Builtin::Conv2d {
            stride: given.count("stride", 1)?.unwrap_or(1),
            padding: given.count("padding", 0)?.unwrap_or(0),
        })),
    signature("softmax", &["x", "out"], &[], "over the last axis", |_| Ok(Builtin::Softmax)),
    signature("layer_norm", LAYER, &["eps=1e-5"], "over the last axis, whose length weight and bias have",
        |given| Ok(Builtin::LayerNorm { eps: given.eps()? })),
    signature("attention", &["qkv", "out"], &["heads="], "qkv (sequence, batch, 3·d), out (sequence, batch, d); heads divides d",
        |given| Ok(Builtin::Attention { heads: given.heads()? })),
    signature("blas_matmul", &["a", "b", "out"], &[], "a (m, k) by b (k, n), through cuBLAS or hipBLAS",
        |_| Ok(Builtin::BlasMatmul)),
];

/// The properties of `launch` that belong to no one kernel.
pub(super) const COMMON_PROPERTIES: [&str; 6] = ["grid", "block", "stream", "fails", "message", "unobserved"];

pub(super) fn names() -> impl Iterator<Item = &'static str> {
    SIGNATURES.iter().map(|signature| signature.name)
}

impl Signature {
    pub fn usage(&self) -> String {
        [&[self.name], self.buffers, self.settings].concat().join(" ")
    }

    fn takes(&self, property: &str) -> bool {
        COMMON_PROPERTIES.contains(&property)
            || self.settings.iter().any(|setting| setting.split('=').next() == Some(property))
    }
}

impl CheckPlanner<'_> {
    pub fn builtin(&mut self, node: &Node, signature: &Signature) -> PlanResult {
        let (name, arguments) = (signature.name, &node.args[1..]);
        let refuse = |span, message: String| {
            Problem::at(span, message).help(format!("`launch {}`: {}", signature.usage(), signature.about))
        };
        if let Some(property) = node.props.iter().find(|property| !signature.takes(&property.name)) {
            return Err(refuse(
                &property.name_span,
                format!("the built-in kernel `{name}` takes no `{}`", property.name),
            )
            .into());
        }
        if let Some(child) = node.children().first() {
            return Err(
                refuse(&child.span, format!("the built-in kernel `{name}` has no source to pass this to")).into()
            );
        }
        if arguments.len() != signature.buffers.len() || arguments.iter().any(|argument| argument.annotation.is_some())
        {
            return Err(refuse(
                &node.span,
                format!("`{name}` takes these buffers and no scalars: {}", signature.buffers.join(", ")),
            )
            .into());
        }
        let parts = arguments.iter().map(|argument| self.scope.part(argument)).collect::<PlanResult<Vec<Part>>>()?;
        let (output, inputs) = parts.split_last().expect("every built-in kernel has an output");
        let layouts = &self.scope.layouts;
        let elem = layouts[output.buffer].elem;
        if let Some((other, entry)) =
            inputs.iter().map(|part| &layouts[part.buffer]).zip(arguments).find(|(layout, _)| layout.elem != elem)
        {
            let problem =
                Problem::at(&entry.span, format!("`{}` holds {}, and the output holds {elem}", other.name, other.elem));
            return Err(problem
                .help("a built-in kernel's buffers have one type; `compute` converts between types")
                .into());
        }
        let kernel = (signature.configure)(&LaunchSettings { planner: self, node, elem })?;
        if !accepts(kernel, elem) {
            return Err(Problem::at(&node.span, format!("`{name}` has no meaning for {elem}"))
                .help("use a float type such as f32")
                .into());
        }
        let may_alias = |input: &Part| matches!(kernel, Builtin::Add | Builtin::Mul) && input == output;
        if inputs.iter().any(|input| input.overlaps(output) && !may_alias(input)) {
            return Err(Problem::at(&node.span, format!("`{name}` would write over its own input"))
                .help("give it another buffer for its output")
                .into());
        }
        let shapes: Vec<Vec<u64>> = parts.iter().map(|part| part.shape(layouts)).collect();
        let (has, given) = shapes.split_last().expect("there is a shape for each part");
        let Some(needed) = output_shape(kernel, given, has) else {
            let shapes: Vec<String> = inputs
                .iter()
                .zip(given)
                .map(|(part, shape)| format!("`{}` {shape:?}", part.describe(layouts)))
                .collect();
            return Err(refuse(
                &node.span,
                format!("these shapes and settings do not fit `{name}`: {}", shapes.join(", ")),
            )
            .into());
        };
        let squeezed = |shape: &[u64]| shape.iter().copied().filter(|&length| length != 1).collect::<Vec<_>>();
        let is_reduction = matches!(kernel, Builtin::Sum { .. } | Builtin::Mean { .. });
        if *has != needed && !(is_reduction && squeezed(has) == squeezed(&needed)) {
            let message =
                format!("`{name}` gives the shape {needed:?} here, and `{}` has {has:?}", output.describe(layouts));
            return Err(refuse(&arguments[inputs.len()].span, message).into());
        }
        if kernel != Builtin::BlasMatmul {
            self.need_types([elem]);
        } else if !self.device.supports.blas {
            self.skip_because(format!("{} has no vendor's BLAS", self.device.id.backend));
        }
        self.note_computed(output, inputs.iter().map(|part| part.buffer));
        let geometry = self.geometry(node)?;
        let stream = self.scope.stream(node.prop("stream"))?;
        self.push(node, Action::Builtin { kernel, inputs: inputs.to_vec(), output: output.clone(), geometry, stream })
    }
}

/// The properties of one `launch`, read as a built-in kernel's settings.
struct LaunchSettings<'a, 'b> {
    planner: &'a CheckPlanner<'b>,
    node: &'a Node,
    /// The type of the kernel's buffers.
    elem: Elem,
}

impl LaunchSettings<'_, '_> {
    fn count(&self, name: &str, least: u64) -> PlanResult<Option<u64>> {
        let count = |entry| self.planner.scope.count(entry, &format!("`{name}`"), least..=u32::MAX.into());
        self.node.prop(name).map(count).transpose()
    }

    fn scalar(&self, name: &str, default: u8) -> PlanResult<Scalar> {
        let default = self.elem.float_format().map_or(default.into(), |format| format.encode(default.into()));
        self.node.prop(name).map_or(Ok(Scalar::new(self.elem, default)), |entry| self.planner.scalar(entry, self.elem))
    }

    fn axis(&self) -> PlanResult<Option<usize>> {
        Ok(self.count("axis", 0)?.map(|axis| axis as usize))
    }

    fn eps(&self) -> PlanResult<f64> {
        self.node.prop("eps").map_or(Ok(1e-5), |entry| self.planner.scope.positive(entry, "`eps`"))
    }

    fn heads(&self) -> PlanResult<u64> {
        let missing = Problem::at(&self.node.span, "`attention` needs the number of heads");
        Ok(self.count("heads", 1)?.ok_or_else(|| missing.help("add `heads=8`, or the number that you have"))?)
    }
}

fn accepts(kernel: Builtin, elem: Elem) -> bool {
    match kernel {
        Builtin::BlasMatmul => elem.is_float() && !elem.is_minifloat(),
        Builtin::Softmax | Builtin::LayerNorm { .. } | Builtin::Attention { .. } => elem.is_float(),
        _ => elem != Elem::Bool,
    }
}

/// `None` where the inputs do not fit each other.
fn output_shape(kernel: Builtin, inputs: &[Vec<u64>], output: &[u64]) -> Option<Vec<u64>> {
    let inputs: Vec<&[u64]> = inputs.iter().map(Vec::as_slice).collect();
    match (kernel, &inputs[..]) {
        (Builtin::Iota { .. }, []) => Some(output.to_vec()),
        (Builtin::Add | Builtin::Mul, [a, b]) if a == b => Some(a.to_vec()),
        (Builtin::Sum { axis: None } | Builtin::Mean { axis: None }, _) => Some(vec![1]),
        (Builtin::Sum { axis: Some(axis) } | Builtin::Mean { axis: Some(axis) }, [x]) if axis < x.len() => {
            Some([&x[..axis], &x[axis + 1..]].concat())
        }
        (Builtin::Matmul | Builtin::BlasMatmul, [[m, k], [rows, n]]) if k == rows => Some(vec![*m, *n]),
        (Builtin::Linear, [[rest @ .., width], [out, takes], [bias]]) if width == takes && out == bias => {
            Some([rest, &[*out]].concat())
        }
        (Builtin::Conv2d { stride, padding }, [[n, c, h, w], [out, channels, kh, kw], [bias]])
            if c == channels && out == bias =>
        {
            let length = |input: u64, window: u64| Some((input + 2 * padding).checked_sub(window)? / stride + 1);
            Some(vec![*n, *out, length(*h, *kh)?, length(*w, *kw)?])
        }
        (Builtin::Softmax, [x]) => Some(x.to_vec()),
        (Builtin::LayerNorm { .. }, [x @ [.., width], [weight], [bias]]) if width == weight && width == bias => {
            Some(x.to_vec())
        }
        (Builtin::Attention { heads }, [[sequence, batch, width]]) if width % (3 * heads) == 0 => {
            Some(vec![*sequence, *batch, width / 3])
        }
        _ => None,
    }
}
