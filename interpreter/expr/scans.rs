//! `cumsum`, `sort` and `argsort`, which are worked out once for a whole buffer.

use std::cmp::Ordering;

use super::column::{Column, LANES, Positions, spread};
use super::evaluate::{Elements, EvalError, Evaluated, Evaluator, Lanes};
use super::tree::{Input, Scan, Tree};

impl Evaluator<'_> {
    pub(super) fn scan(&self, scan: Scan, input: Input, indices: &[Tree], lanes: &Lanes) -> Evaluated {
        let at = self.locate(input, indices, lanes)?;
        let layout = &self.layouts[input.buffer];
        let whole = self.memo().scan(scan, input, || {
            let (elements, source) = (layout.elements(), self.input(input)?);
            self.spend(elements.into())?;
            // The values as 128-bit integers and the result, and room for as much again.
            if elements > 1 << 20 && elements.saturating_mul(64) > gpuspec_backends::host_memory() {
                return Err(EvalError::OutOfReach);
            }
            let width = layout.shape[layout.shape.len() - 1] as usize;
            if layout.elem.is_float() {
                let values = all(source, elements, |column| column.floats().into_owned())?;
                // As in NumPy, a NaN comes last, and the two zeros are equal.
                let order = |a: &f64, b: &f64| a.partial_cmp(b).unwrap_or_else(|| a.is_nan().cmp(&b.is_nan()));
                return along_rows(scan, values, width, order, |a, b| Some(a + b), Column::Float);
            }
            let values = all(source, elements, |column| column.wide().into_owned())?;
            along_rows(scan, values, width, i128::cmp, i128::checked_add, Column::from_wide)
        })?;
        Ok(whole.pick(&at.map(|position| position as usize)))
    }
}

fn all<T: Copy>(source: &dyn Elements, elements: u64, convert: impl Fn(&Column) -> Vec<T>) -> Evaluated<Vec<T>> {
    let mut values = Vec::with_capacity(elements as usize);
    for start in (0..elements).step_by(LANES) {
        let at = Positions::Run(start..elements.min(start + LANES as u64));
        values.extend(spread(convert(&source.values(&at)?), at.lanes()));
    }
    Ok(values)
}

fn along_rows<T: Copy>(
    scan: Scan,
    mut values: Vec<T>,
    width: usize,
    order: impl Fn(&T, &T) -> Ordering,
    add: impl Fn(T, T) -> Option<T>,
    column: impl Fn(Vec<T>) -> Column,
) -> Evaluated {
    let mut places = Vec::new();
    for row in values.chunks_mut(width) {
        match scan {
            Scan::Cumsum => {
                for k in 1..width {
                    row[k] = add(row[k - 1], row[k]).ok_or_else(super::ranges::too_wide)?;
                }
            }
            Scan::Sort => row.sort_by(&order),
            Scan::Argsort => {
                let start = places.len();
                places.extend(0..width as i64);
                places[start..].sort_by(|&a, &b| order(&row[a as usize], &row[b as usize]));
            }
        }
    }
    Ok(if scan == Scan::Argsort { Column::Small(places) } else { column(values) })
}
