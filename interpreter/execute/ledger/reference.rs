//! The built-in kernels on the host: in f64, or in exact integers. They share no code with any device's.

use std::num::Wrapping;
use std::ops::{Add, Div, Mul};
use std::sync::Arc;

use gpuspec_backends::{Builtin, Elem, Scalar};

use super::books::{COSTLY, floats_of};
use super::contents::Contents;
use crate::execute::batches;
use crate::expr::{self, Column, Elements, EvalError, Number, Positions};

pub(crate) struct Operand<'a> {
    pub contents: &'a Contents,
    pub start: u64,
    pub shape: Vec<u64>,
}

/// The kernel's output, from position 0. An element is computed when it is read.
pub(crate) fn of(kernel: Builtin, elem: Elem, operands: &[Operand<'_>]) -> Result<Arc<dyn Elements>, EvalError> {
    let shapes = operands.iter().map(|operand| operand.shape.iter().map(|&length| length as usize).collect()).collect();
    let count = |operand: &Operand<'_>| operand.shape.iter().product::<u64>();
    if elem.is_float() {
        let floats = |operand: &Operand<'_>| {
            floats_of(operand.contents, operand.start..operand.start + count(operand), operand.contents.cost() > COSTLY)
        };
        return Ok(Arc::new(Reference {
            kernel,
            elem,
            shapes,
            inputs: operands.iter().map(floats).collect::<Result<_, _>>()?,
        }));
    }
    let integers = |operand: &Operand<'_>| {
        batches::reserve(count(operand).saturating_mul(16))?;
        let mut values = vec![Wrapping(0); count(operand) as usize];
        batches::fill(&mut values, 1, operand.start, operand.contents.cost() > COSTLY, |at, share| {
            let column = operand.contents.values(at)?;
            share.iter_mut().enumerate().for_each(|(lane, value)| *value = Arithmetic::of(column.get(lane)));
            Ok(())
        })?;
        Ok(values)
    };
    Ok(Arc::new(Reference {
        kernel,
        elem,
        shapes,
        inputs: operands.iter().map(integers).collect::<Result<_, EvalError>>()?,
    }))
}

trait Arithmetic: Copy + Add<Output = Self> + Mul<Output = Self> + Div<Output = Self> + std::iter::Sum {
    fn of(number: Number) -> Self;

    fn count(count: usize) -> Self {
        Self::of(Number::Integer(count as i128))
    }
}

impl Arithmetic for f64 {
    fn of(number: Number) -> f64 {
        number.to_f64()
    }
}

impl Arithmetic for Wrapping<i128> {
    fn of(number: Number) -> Self {
        Wrapping(number.whole().unwrap_or_default())
    }
}

struct Reference<T> {
    kernel: Builtin,
    elem: Elem,
    shapes: Vec<Vec<usize>>,
    inputs: Vec<Vec<T>>,
}

fn dot<T: Arithmetic>(a: &[T], b: &[T]) -> T {
    a.iter().zip(b).map(|(&a, &b)| a * b).sum()
}

impl<T: Arithmetic> Reference<T> {
    /// For the kernels whose elements can be computed one by one.
    fn element(&self, position: usize) -> T {
        let (inputs, shapes) = (&self.inputs, &self.shapes);
        let scalar = |scalar: Scalar| T::of(expr::decode(scalar.elem, &[scalar.bits]).get(0));
        match self.kernel {
            Builtin::Iota { start, step } => scalar(start) + T::count(position) * scalar(step),
            Builtin::Add => inputs[0][position] + inputs[1][position],
            Builtin::Mul => inputs[0][position] * inputs[1][position],
            Builtin::Sum { axis } | Builtin::Mean { axis } => {
                let (length, stride) =
                    axis.map_or((inputs[0].len(), 1), |axis| (shapes[0][axis], shapes[0][axis + 1..].iter().product()));
                let first = position / stride * stride * length + position % stride;
                let total = inputs[0][first..].iter().step_by(stride).take(length).copied().sum();
                if matches!(self.kernel, Builtin::Mean { .. }) { total / T::count(length) } else { total }
            }
            Builtin::Linear => {
                let (outputs, width) = (shapes[1][0], shapes[1][1]);
                let (row, output) = (position / outputs, position % outputs);
                dot(&inputs[0][row * width..][..width], &inputs[1][output * width..][..width]) + inputs[2][output]
            }
            Builtin::Conv2d { stride, padding } => self.convolve(position, stride as usize, padding as usize),
            _ => {
                let (depth, columns) = (shapes[1][0], shapes[1][1]);
                let (row, column) = (
                    &inputs[0][position / columns * depth..][..depth],
                    inputs[1][position % columns..].iter().step_by(columns),
                );
                row.iter().zip(column).map(|(&a, &b)| a * b).sum()
            }
        }
    }

    fn convolve(&self, position: usize, stride: usize, padding: usize) -> T {
        let (&[_, channels, height, width], &[outputs, _, rows, columns]) = (&self.shapes[0][..], &self.shapes[1][..])
        else {
            unreachable!("the planner has checked the shapes")
        };
        let (out_height, out_width) =
            ((height + 2 * padding - rows) / stride + 1, (width + 2 * padding - columns) / stride + 1);
        let (out_y, out_x, plane) =
            (position / out_width % out_height, position % out_width, position / out_width / out_height);
        let (image, output) = (plane / outputs, plane % outputs);
        let taps = channels * rows * columns;
        let term = |tap: usize| {
            let y = (out_y * stride + tap / columns % rows).checked_sub(padding).filter(|&y| y < height)?;
            let x = (out_x * stride + tap % columns).checked_sub(padding).filter(|&x| x < width)?;
            let channel = tap / columns / rows;
            Some(
                self.inputs[0][((image * channels + channel) * height + y) * width + x]
                    * self.inputs[1][output * taps + tap],
            )
        };
        (0..taps).filter_map(term).sum::<T>() + self.inputs[2][output]
    }
}

impl Reference<f64> {
    /// For the kernels that compute a row at a time.
    fn row_length(&self) -> Option<usize> {
        let width = *self.shapes.first()?.last()?;
        match self.kernel {
            Builtin::Softmax | Builtin::LayerNorm { .. } => Some(width),
            Builtin::Attention { heads } => Some(width / 3 / heads as usize),
            _ => None,
        }
    }

    fn row(&self, row: usize, length: usize) -> Vec<f64> {
        let x = &self.inputs[0];
        match self.kernel {
            Builtin::LayerNorm { eps } => {
                let x = &x[row * length..][..length];
                let mean = x.iter().sum::<f64>() / length as f64;
                let deviation = (x.iter().map(|x| (x - mean).powi(2)).sum::<f64>() / length as f64 + eps).sqrt();
                (0..length).map(|k| (x[k] - mean) / deviation * self.inputs[1][k] + self.inputs[2][k]).collect()
            }
            Builtin::Attention { heads } => {
                let (heads, sequence, batch) = (heads as usize, self.shapes[0][0], self.shapes[0][1]);
                let (head, item, token) = (row % heads, row / heads % batch, row / heads / batch);
                // Third 0 is the query, 1 the key and 2 the value.
                let vector = |token: usize, third: usize| {
                    &x[(((token * batch + item) * 3 + third) * heads + head) * length..][..length]
                };
                let scores: Vec<f64> = (0..sequence)
                    .map(|other| dot(vector(token, 0), vector(other, 1)) / (length as f64).sqrt())
                    .collect();
                let weights = softmax(&scores);
                (0..length)
                    .map(|k| weights.iter().enumerate().map(|(other, weight)| weight * vector(other, 2)[k]).sum())
                    .collect()
            }
            _ => softmax(&x[row * length..][..length]),
        }
    }
}

fn softmax(x: &[f64]) -> Vec<f64> {
    let largest = x.iter().copied().fold(f64::NEG_INFINITY, f64::max);
    let total: f64 = x.iter().map(|x| (x - largest).exp()).sum();
    x.iter().map(|x| (x - largest).exp() / total).collect()
}

impl Elements for Reference<f64> {
    fn elem(&self) -> Elem {
        self.elem
    }

    fn bits(&self, at: &Positions) -> Result<Vec<u64>, EvalError> {
        expr::store(self.elem, &self.values(at)?)
    }

    fn values(&self, at: &Positions) -> Result<Column, EvalError> {
        let positions = (0..at.lanes()).map(|lane| at.get(lane) as usize);
        let Some(length) = self.row_length() else {
            return Ok(Column::Float(positions.map(|position| self.element(position)).collect()));
        };
        let mut latest = (usize::MAX, Vec::new());
        let value = |position: usize| {
            if latest.0 != position / length {
                latest = (position / length, self.row(position / length, length));
            }
            latest.1[position % length]
        };
        Ok(Column::Float(positions.map(value).collect()))
    }
}

impl Elements for Reference<Wrapping<i128>> {
    fn elem(&self) -> Elem {
        self.elem
    }

    fn bits(&self, at: &Positions) -> Result<Vec<u64>, EvalError> {
        Ok((0..at.lanes())
            .map(|lane| Scalar::new(self.elem, self.element(at.get(lane) as usize).0 as u64).bits)
            .collect())
    }
}
