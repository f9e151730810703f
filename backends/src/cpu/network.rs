//! The layers of a neural network.

use std::ops::Range;

use super::number::{Number, Real, dot, sum};

pub(super) fn softmax<N: Real>(row: Vec<N>) -> Vec<N> {
    let most = row.iter().fold(f64::NEG_INFINITY, |most, &value| most.max(value.into()));
    let weights: Vec<N> = row.into_iter().map(|value| value.map(|value| libm::exp(value - most))).collect();
    let total: f64 = sum(&weights).into();
    weights.into_iter().map(|weight| weight.map(|weight| weight / total)).collect()
}

pub(super) fn layer_norm<N: Real>(row: Vec<N>, weight: &[N], bias: &[N], eps: f64) -> Vec<N> {
    let mean: f64 = sum(&row).divide(row.len()).into();
    let centred: Vec<N> = row.into_iter().map(|value| value.map(|value| value - mean)).collect();
    let squares: Vec<N> = centred.iter().map(|&value| value * value).collect();
    let scale = sum(&squares).divide(squares.len()).map(|variance| (variance + eps).sqrt().recip());
    centred.into_iter().zip(weight).zip(bias).map(|((value, &weight), &bias)| value * scale * weight + bias).collect()
}

/// The outputs of one head for one token. `head` is their flat range, and `width` the output's last axis.
pub(super) fn attention<N: Real>(qkv: &[N], batch: usize, width: usize, head: Range<usize>) -> Vec<N> {
    let (token, column, depth) = (head.start / width, head.start % width, head.len());
    let part = |token: usize, third: usize| &qkv[(3 * token + third) * width + column..][..depth];
    let others = (token % batch..qkv.len() / (3 * width)).step_by(batch);
    let scale = N::from_f64((depth as f64).sqrt().recip());
    let weights = softmax(others.clone().map(|other| dot(part(token, 0), part(other, 1)) * scale).collect());
    let mut totals = vec![N::default(); depth];
    for (other, weight) in others.zip(weights) {
        totals.iter_mut().zip(part(other, 2)).for_each(|(total, &value)| *total = *total + weight * value);
    }
    totals
}

pub(super) struct Conv2d<N> {
    pub(super) x: Vec<N>,
    pub(super) weight: Vec<N>,
    pub(super) bias: Vec<N>,
    /// Of x, the weight and the output.
    pub(super) shapes: [[usize; 4]; 3],
    pub(super) stride: usize,
    pub(super) padding: usize,
}

impl<N: Number> Conv2d<N> {
    pub(super) fn at(&self, index: usize) -> N {
        let [[_, channels, height, width], [filters, _, rows, columns], [_, _, out_height, out_width]] = self.shapes;
        let (left, top) = (index % out_width * self.stride, index / out_width % out_height * self.stride);
        let plane = index / (out_width * out_height);
        let (image, filter) = (plane / filters, plane % filters);
        // The taps that fall on the image, not on its padding.
        let taps = |start: usize, taps: usize, extent: usize| {
            self.padding.saturating_sub(start)..taps.min((extent + self.padding).saturating_sub(start))
        };
        let mut total = N::default();
        for channel in 0..channels {
            for row in taps(top, rows, height) {
                let pixels = ((image * channels + channel) * height + top + row - self.padding) * width;
                let weights = ((filter * channels + channel) * rows + row) * columns;
                for column in taps(left, columns, width) {
                    total = total + self.x[pixels + left + column - self.padding] * self.weight[weights + column];
                }
            }
        }
        total + self.bias[filter]
    }
}
