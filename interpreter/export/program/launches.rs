//! The launches of `main.cu`. Every argument goes as bytes, so the program need not name its type.

use gpuspec_backends::source::{self, Parameter, Place};
use gpuspec_backends::{Elem, Geometry, Written};

use super::{Body, Prevented, Program, allocate, data};
use crate::plan::model::{Argument, Step};

impl Program<'_> {
    pub(super) fn value(&self, argument: &Argument) -> Prevented<Value> {
        Ok(match argument {
            Argument::Buffer(part) => Value::Address(self.address(part)?),
            Argument::Null => Value::Address("nullptr".to_owned()),
            Argument::Scalar(scalar) => {
                Value::Bytes(scalar.elem, scalar.bits.to_le_bytes()[..scalar.elem.size()].to_vec())
            }
            Argument::Read { .. } | Argument::Stream(_) | Argument::Event(_) => {
                return Err("has an argument that is read from a buffer".to_owned());
            }
        })
    }

    pub(super) fn generated(&self, step: &Step, stream: &str, body: &mut Body) -> Prevented {
        let written = self.kernels.generated.get(&step.id).ok_or("calls the vendor's BLAS")?;
        let Written { launches, working_memory } =
            written.as_ref().map_err(|error| format!("has no kernel: {error}"))?;
        let working = |index: usize| format!("working{}_{index}", step.id);
        for (index, (bytes, byte)) in working_memory.iter().enumerate() {
            allocate(body, &working(index), "cudaMalloc", *bytes);
            body.call(format!("cudaMemsetAsync({}, {byte}, {bytes}, {stream})", working(index)));
        }
        for launch in launches {
            let values = launch.arguments.iter().map(|argument| match argument {
                source::Argument::Buffer { tensor, .. } => {
                    let own = tensor.allocation.0.checked_sub(Written::FIRST_WORKING).map(working);
                    Value::Address(format!(
                        "{} + {}",
                        own.unwrap_or_else(|| self.buffer(tensor.allocation.0)),
                        tensor.offset
                    ))
                }
                source::Argument::Bytes(bytes) => Value::Bytes(Elem::U32, bytes.clone()),
                _ => unreachable!("CubeCL passes buffers and blocks of bytes"),
            });
            let kernel = self.kernels.index_of(&launch.kernel.source).expect("it was listed");
            self.launch(kernel, values.collect(), (launch.geometry, launch.kernel.shared), stream, body)?;
        }
        Ok(())
    }

    pub(super) fn launch(
        &self,
        kernel: usize,
        values: Vec<Value>,
        (geometry, shared): (Geometry, u64),
        stream: &str,
        body: &mut Body,
    ) -> Prevented {
        if matches!(self.kernels.all[kernel].source.form, source::Form::Prebuilt(_)) {
            return Err("launches prebuilt code".to_owned());
        }
        let mut values = values.into_iter().map(|value| match value {
            Value::Address(address) => format!("gpuspec::pointer({address})"),
            Value::Bytes(elem, bytes) => data(elem, &bytes, None),
        });
        let argument = |Parameter { place, bytes, slots }: &Parameter| {
            let mut fields = slots.iter().zip(values.by_ref());
            match &slots[..] {
                _ if *place != Place::Function => Err("sets a `symbol`".to_owned()),
                [only] if only.bytes == *bytes => Ok(fields.next().map(|(_, value)| value).unwrap_or_default()),
                _ => {
                    let fields = Vec::from_iter(fields.map(|(slot, value)| format!("{{{}, {value}}}", slot.offset)));
                    Ok(format!("gpuspec::fields({bytes}, {{{}}})", fields.join(", ")))
                }
            }
        };
        let parameters = &self.compiled[kernel].ok_or("has a kernel that does not compile")?.parameters;
        let arguments = parameters.iter().map(argument).collect::<Prevented<Vec<_>>>()?.join(", ");
        let [grid, block] = [geometry.grid, geometry.block].map(|axes| {
            let [x, y, z] = axes.unwrap_or([1; 3]);
            format!("dim3({x}, {y}, {z})")
        });
        body.kernels.insert(kernel);
        body.line(format!(
            "gpuspec::launch(gpuspec_kernel{kernel}::gpuspec_entry, {grid}, {block}, {shared}, {stream},"
        ));
        body.line(format!("             {{{arguments}}});"));
        Ok(())
    }
}

pub(super) enum Value {
    Address(String),
    Bytes(Elem, Vec<u8>),
}
