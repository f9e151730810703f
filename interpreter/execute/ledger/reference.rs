//! The built-in kernels on the host: in f64, or in exact integers. They share no code with any device's.

use std::borrow::Cow;
use std::num::Wrapping;
use std::ops::{Add, Div, Mul};
use std::sync::Arc;

use gpuspec_backends::{Builtin, Elem, Scalar};

use super::contents::{COSTLY, Origin};
use super::values::values_of;
use crate::execute::batches;
use crate::expr::{self, Column, Elements, EvalError, Number, Positions};

type Evaluated<T> = Result<T, EvalError>;

pub(crate) struct Operand {
    /// From position 0.
    pub source: Origin,
    pub shape: Vec<u64>,
}

/// How a kernel reads its inputs.
pub(super) struct Reading {
    pub is_element_wise: bool,
    /// The most elements of any one input that an element of the output needs.
    terms: u64,
    sizes: Vec<u64>,
}

impl Reading {
    pub fn of(kernel: Builtin, shapes: &[Vec<u64>]) -> Reading {
        let sizes = Vec::from_iter(shapes.iter().map(|shape| shape.iter().product::<u64>()));
        let width = shapes.first().and_then(|shape| shape.last().copied()).unwrap_or(1);
        let terms = match kernel {
            Builtin::Iota { .. } | Builtin::Add | Builtin::Mul => None,
            Builtin::Sum { axis } | Builtin::Mean { axis } => Some(axis.map_or(sizes[0], |axis| shapes[0][axis])),
            Builtin::Conv2d { .. } => Some(sizes[1] / shapes[1][0]),
            Builtin::Attention { .. } => Some(shapes[0][0] * width),
            _ => Some(width),
        };
        Reading { is_element_wise: terms.is_none(), terms: terms.unwrap_or(1), sizes }
    }

    /// How many elements of an input are picked for so many outputs. `None` where a copy of it all is quicker.
    pub fn picks(&self, input: usize, outputs: f64) -> Option<f64> {
        Some(outputs * self.terms as f64).filter(|picks| self.is_element_wise || *picks < self.sizes[input] as f64)
    }
}

/// The kernel's output, from position 0. An element is computed when it is read, and about `outputs` will be.
pub(crate) fn of(kernel: Builtin, elem: Elem, operands: Vec<Operand>, outputs: f64) -> Evaluated<Arc<dyn Elements>> {
    Ok(match elem.is_float() {
        true => Arc::new(Reference::<f64>::new(kernel, elem, operands, outputs)?),
        false => Arc::new(Reference::<Wrapping<i128>>::new(kernel, elem, operands, outputs)?),
    })
}

trait Arithmetic:
    Copy + Default + Send + Add<Output = Self> + Mul<Output = Self> + Div<Output = Self> + std::iter::Sum
{
    fn of(number: Number) -> Self;

    fn of_column(column: &Column) -> Vec<Self> {
        (0..column.lanes()).map(|lane| Self::of(column.get(lane))).collect()
    }

    fn count(count: usize) -> Self {
        Self::of(Number::Integer(count as i128))
    }
}

impl Arithmetic for f64 {
    fn of(number: Number) -> f64 {
        number.to_f64()
    }

    fn of_column(column: &Column) -> Vec<f64> {
        column.floats().into_owned()
    }
}

impl Arithmetic for Wrapping<i128> {
    fn of(number: Number) -> Self {
        Wrapping(number.whole().unwrap_or_default())
    }
}

/// One of a kernel's inputs.
enum Values<T> {
    Copied(Vec<T>),
    Picked(Origin),
}

impl<T: Arithmetic> Values<T> {
    fn at(&self, at: &Positions) -> Evaluated<Vec<T>> {
        match self {
            Values::Copied(all) => Ok(at.map(|position| all[position as usize])),
            Values::Picked(Origin { elements, shift, .. }) => {
                Ok(expr::spread(T::of_column(&elements.values(&at.shifted(*shift))?), at.lanes()))
            }
        }
    }

    fn every(&self, stride: usize, first: usize, count: usize) -> Evaluated<Cow<'_, [T]>> {
        Ok(match self {
            Values::Copied(all) if stride == 1 => all[first..][..count].into(),
            Values::Copied(all) => all[first..].iter().step_by(stride).take(count).copied().collect(),
            Values::Picked(_) => {
                batches::reserve(count as u64 * 64)?;
                self.at(&Positions::List((0..count).map(|k| (first + k * stride) as u64).collect()))?.into()
            }
        })
    }

    fn run(&self, first: usize, count: usize) -> Evaluated<Cow<'_, [T]>> {
        self.every(1, first, count)
    }
}

struct Reference<T> {
    kernel: Builtin,
    elem: Elem,
    shapes: Vec<Vec<usize>>,
    inputs: Vec<Values<T>>,
}

fn dot<T: Arithmetic>(a: &[T], b: &[T]) -> T {
    a.iter().zip(b).map(|(&a, &b)| a * b).sum()
}

impl<T: Arithmetic> Reference<T> {
    fn new(kernel: Builtin, elem: Elem, operands: Vec<Operand>, outputs: f64) -> Evaluated<Reference<T>> {
        let shapes = Vec::from_iter(operands.iter().map(|operand| operand.shape.clone()));
        let reading = Reading::of(kernel, &shapes);
        let values = |(index, Operand { source, .. }): (usize, Operand)| match reading.picks(index, outputs) {
            Some(_) => Ok(Values::Picked(source)),
            None => {
                let all = source.shift as u64..source.shift as u64 + reading.sizes[index];
                values_of(&*source.elements, all, source.cost > COSTLY, T::of_column).map(Values::Copied)
            }
        };
        let inputs = operands.into_iter().enumerate().map(values).collect::<Evaluated<_>>()?;
        let shapes = shapes.iter().map(|shape| shape.iter().map(|&length| length as usize).collect()).collect();
        Ok(Reference { kernel, elem, shapes, inputs })
    }

    /// For the kernels whose elements can be computed one by one.
    fn elements(&self, at: &Positions) -> Evaluated<Vec<T>> {
        let join = match self.kernel {
            Builtin::Add => T::add,
            Builtin::Mul => T::mul,
            _ => return (0..at.lanes()).map(|lane| self.element(at.get(lane) as usize)).collect(),
        };
        Ok(self.inputs[0].at(at)?.into_iter().zip(self.inputs[1].at(at)?).map(|(a, b)| join(a, b)).collect())
    }

    fn element(&self, position: usize) -> Evaluated<T> {
        let (inputs, shapes) = (&self.inputs, &self.shapes);
        let scalar = |scalar: Scalar| T::of(expr::decode(scalar.elem, &[scalar.bits]).get(0));
        Ok(match self.kernel {
            Builtin::Iota { start, step } => scalar(start) + T::count(position) * scalar(step),
            Builtin::Sum { axis } | Builtin::Mean { axis } => {
                let whole = (shapes[0].iter().product(), 1);
                let (length, stride) =
                    axis.map_or(whole, |axis| (shapes[0][axis], shapes[0][axis + 1..].iter().product()));
                let first = position / stride * stride * length + position % stride;
                let total = inputs[0].every(stride, first, length)?.iter().copied().sum();
                if matches!(self.kernel, Builtin::Mean { .. }) { total / T::count(length) } else { total }
            }
            Builtin::Linear => {
                let (outputs, width) = (shapes[1][0], shapes[1][1]);
                let (row, output) = (position / outputs, position % outputs);
                dot(&inputs[0].run(row * width, width)?, &inputs[1].run(output * width, width)?)
                    + inputs[2].run(output, 1)?[0]
            }
            Builtin::Conv2d { stride, padding } => self.convolve(position, stride as usize, padding as usize)?,
            _ => {
                let (depth, columns) = (shapes[1][0], shapes[1][1]);
                let row = inputs[0].run(position / columns * depth, depth)?;
                dot(&row, &inputs[1].every(columns, position % columns, depth)?)
            }
        })
    }

    fn convolve(&self, position: usize, stride: usize, padding: usize) -> Evaluated<T> {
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
            Some(((((image * channels + channel) * height + y) * width + x) as u64, (output * taps + tap) as u64))
        };
        let (pixels, weights): (Vec<u64>, Vec<u64>) = (0..taps).filter_map(term).unzip();
        let total = match pixels.is_empty() {
            true => dot(&[], &[]),
            false => dot(&self.inputs[0].at(&Positions::List(pixels))?, &self.inputs[1].at(&Positions::List(weights))?),
        };
        Ok(total + self.inputs[2].run(output, 1)?[0])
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

    fn row(&self, row: usize, length: usize) -> Evaluated<Vec<f64>> {
        let x = &self.inputs[0];
        Ok(match self.kernel {
            Builtin::LayerNorm { eps } => {
                let (x, scale, bias) =
                    (x.run(row * length, length)?, self.inputs[1].run(0, length)?, self.inputs[2].run(0, length)?);
                let mean = x.iter().sum::<f64>() / length as f64;
                let deviation = (x.iter().map(|x| (x - mean).powi(2)).sum::<f64>() / length as f64 + eps).sqrt();
                (0..length).map(|k| (x[k] - mean) / deviation * scale[k] + bias[k]).collect()
            }
            Builtin::Attention { heads } => {
                let (heads, sequence, batch) = (heads as usize, self.shapes[0][0], self.shapes[0][1]);
                let (head, item, token) = (row % heads, row / heads % batch, row / heads / batch);
                // Third 0 is the query, 1 the key and 2 the value.
                let vector = |token: usize, third: usize| {
                    x.run((((token * batch + item) * 3 + third) * heads + head) * length, length)
                };
                let all = |third| (0..sequence).map(|other| vector(other, third)).collect::<Evaluated<Vec<_>>>();
                let (query, keys, values) = (vector(token, 0)?, all(1)?, all(2)?);
                let weights =
                    softmax(&Vec::from_iter(keys.iter().map(|key| dot(&query, key) / (length as f64).sqrt())));
                (0..length)
                    .map(|k| weights.iter().zip(&values).map(|(weight, value)| weight * value[k]).sum())
                    .collect()
            }
            _ => softmax(&x.run(row * length, length)?),
        })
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
        let Some(length) = self.row_length() else { return self.elements(at).map(Column::Float) };
        let mut latest = (usize::MAX, Vec::new());
        let value = |position: usize| {
            if latest.0 != position / length {
                latest = (position / length, self.row(position / length, length)?);
            }
            Ok(latest.1[position % length])
        };
        positions.map(value).collect::<Evaluated<_>>().map(Column::Float)
    }
}

impl Elements for Reference<Wrapping<i128>> {
    fn elem(&self) -> Elem {
        self.elem
    }

    fn bits(&self, at: &Positions) -> Result<Vec<u64>, EvalError> {
        Ok(self.elements(at)?.into_iter().map(|value| Scalar::new(self.elem, value.0 as u64).bits).collect())
    }
}
