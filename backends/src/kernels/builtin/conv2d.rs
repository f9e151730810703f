//! `conv2d`, with a thread for each element of the output.

use cubecl::prelude::*;

use crate::DeviceError;
use crate::kernels::call::{Items, KernelCall};

pub(super) fn conv2d<R: Runtime>(call: &mut KernelCall<'_, R>, stride: u64, padding: u64) -> Result<(), DeviceError> {
    let padded = call.tensors[0].shape[2].max(call.tensors[0].shape[3]).saturating_add(padding.saturating_mul(2));
    call.reach(padded)?;
    let (stride, padding) = (stride.min(padded) as usize, padding as usize);
    let shape = |tensor: usize| [0, 1, 2, 3].map(|axis| call.tensors[tensor].shape[axis] as usize);
    let planes = |tensor: usize| {
        let [_, channels, height, width] = shape(tensor);
        PlanesLaunch::new(call.start(tensor), channels, height, width)
    };
    let [_, channels, rows, columns] = shape(1);
    let rounds = channels * (rows * (columns + 2) + 2) + 1;
    for dispatch in call.dispatches(0..call.tensors[3].elements(), rounds as u64)? {
        convolve::launch::<R>(
            call.client,
            dispatch.grid.clone(),
            call.block,
            call.address,
            call.array(0),
            call.array(1),
            call.array(2),
            call.array(3),
            ConvolutionLaunch::new(planes(0), planes(1), planes(3), call.start(2), stride, padding),
            dispatch.items(),
            call.types(),
        );
    }
    Ok(())
}

/// Where a four-axis tensor starts, and its last three dimensions. Indexing does not need the first.
#[derive(CubeLaunch, CubeType)]
struct Planes {
    start: usize,
    channels: usize,
    height: usize,
    width: usize,
}

#[cube]
impl Planes {
    fn index(&self, outer: usize, channel: usize, row: usize, column: usize) -> usize {
        self.start + ((outer * self.channels + channel) * self.height + row) * self.width + column
    }
}

#[derive(CubeLaunch, CubeType)]
struct Convolution {
    x: Planes,
    weight: Planes,
    out: Planes,
    bias_start: usize,
    stride: usize,
    padding: usize,
}

#[cube(launch, address_type = "dynamic")]
fn convolve<E: Numeric, A: Numeric>(
    x: &Array<E>,
    weight: &Array<E>,
    bias: &Array<E>,
    out: &mut Array<E>,
    layer: Convolution,
    items: Items,
    #[define(E, A)] _types: [StorageType; 2],
) {
    for item in range_stepped(items.first(), items.end, items.stride()) {
        let left = item % layer.out.width * layer.stride;
        let top = item / layer.out.width % layer.out.height * layer.stride;
        let plane = item / (layer.out.width * layer.out.height);
        let image = plane / layer.out.channels;
        let filter = plane % layer.out.channels;
        let mut total = A::from_int(0);
        for channel in 0..layer.x.channels {
            for row in 0..layer.weight.height {
                for column in 0..layer.weight.width {
                    // In the padding above or left of the image these subtractions wrap to huge values, so the test
                    // below rejects the padding on every side.
                    let down = top + row - layer.padding;
                    let across = left + column - layer.padding;
                    if down < layer.x.height && across < layer.x.width {
                        total += A::cast_from(x[layer.x.index(image, channel, down, across)])
                            * A::cast_from(weight[layer.weight.index(filter, channel, row, column)]);
                    }
                }
            }
        }
        out[layer.out.start + item] = E::cast_from(total + A::cast_from(bias[layer.bias_start + filter]));
    }
}
