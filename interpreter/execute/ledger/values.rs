//! Works out all the elements of a recipe, on every core.

use std::ops::Range;

use super::contents::{COSTLY, Origin, Stored, Unrounded};
use crate::execute::batches;
use crate::expr::{self, Column, Elements, EvalError, Input, View};
use crate::plan::model::Part;

impl Origin {
    /// Works out the elements of a part, row after row.
    pub fn fill(&self, part: &Part, bytes: &mut [u8]) -> Result<(), EvalError> {
        let mut rows = part.rows().zip(bytes.chunks_mut(part.width() as usize * self.elements.elem().size()));
        rows.try_for_each(|(row, bytes)| {
            let start = row.range.start.wrapping_add_signed(self.shift);
            batches::fill_bytes(&*self.elements, start, self.cost > COSTLY, bytes)
        })
    }
}

pub(super) fn bytes_of(source: &Origin, part: &Part) -> Result<Vec<u8>, EvalError> {
    let length = part.elements() * source.elements.elem().size() as u64;
    batches::reserve(length)?;
    let mut bytes = vec![0; length as usize];
    source.fill(part, &mut bytes).map(|()| bytes)
}

pub(super) fn values_of<T: Copy + Default + Send>(
    elements: &dyn Elements,
    run: Range<u64>,
    is_costly: bool,
    convert: fn(&Column) -> Vec<T>,
) -> Result<Vec<T>, EvalError> {
    batches::reserve((run.end - run.start).saturating_mul(size_of::<T>() as u64))?;
    let mut values = vec![T::default(); (run.end - run.start) as usize];
    batches::fill(&mut values, 1, run.start, is_costly, |at, share| {
        share.copy_from_slice(&expr::spread(convert(&elements.values(at)?), share.len()));
        Ok(())
    })?;
    Ok(values)
}

/// The same elements, at hand.
pub(super) fn kept(source: &Origin, run: Range<u64>, Input { buffer, view }: Input) -> Result<Origin, EvalError> {
    let (elem, start) = (source.elements.elem(), run.start);
    if view == View::Reference && elem.is_float() {
        return unrounded(source, run);
    }
    Ok(Origin::new(Stored { elem, start, bytes: bytes_of(source, &Part::flat(buffer, run))? }, 0))
}

pub(super) fn unrounded(source: &Origin, run: Range<u64>) -> Result<Origin, EvalError> {
    let (elements, start, is_costly) = (&*source.elements, run.start, source.cost > COSTLY);
    let shifted = start.wrapping_add_signed(source.shift)..run.end.wrapping_add_signed(source.shift);
    let values = match elements.elem().is_float() {
        true => Column::Float(values_of(elements, shifted, is_costly, |column| column.floats().into_owned())?),
        false => Column::from_wide(values_of(elements, shifted, is_costly, |column| column.wide().into_owned())?),
    };
    Ok(Origin::new(Unrounded { elem: elements.elem(), start, values }, 0))
}
