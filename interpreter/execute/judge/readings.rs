//! Notes which of the device's elements a condition reads.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};

use gpuspec_backends::Elem;

use crate::expr::{BufferId, Elements, EvalError, Input, Positions, View};

/// For each buffer, three of the elements that were read: one in the middle, the first and the last.
#[derive(Default)]
pub(crate) struct Readings(Mutex<BTreeMap<BufferId, [u64; 3]>>);

type Inputs<'a> = [(Input, &'a dyn Elements)];

impl Readings {
    /// Gives `evaluate` the same inputs, and notes what it reads through `got`.
    pub(super) fn during<T>(&self, inputs: &Inputs<'_>, evaluate: impl FnOnce(&Inputs<'_>) -> T) -> T {
        let (got, mut inputs): (Vec<_>, Vec<_>) = inputs.iter().partition(|(input, _)| input.view == View::Got);
        let watch = |(input, elements)| Watched { input, elements, readings: self };
        let watched: Vec<Watched<'_>> = got.into_iter().map(watch).collect();
        inputs.extend(watched.iter().map(|watched| (watched.input, watched as &dyn Elements)));
        evaluate(&inputs)
    }

    pub(super) fn take(&self) -> BTreeMap<BufferId, [u64; 3]> {
        std::mem::take(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

struct Watched<'a> {
    input: Input,
    elements: &'a dyn Elements,
    readings: &'a Readings,
}

impl Elements for Watched<'_> {
    fn elem(&self) -> Elem {
        self.elements.elem()
    }

    fn bits(&self, at: &Positions) -> Result<Vec<u64>, EvalError> {
        let (bounds, middle) = (at.bounds(), at.get(at.lanes() / 2));
        let mut readings = self.readings.0.lock().unwrap_or_else(PoisonError::into_inner);
        let [_, first, last] = readings.entry(self.input.buffer).or_insert([middle; 3]);
        *first = bounds.start.min(*first);
        *last = (bounds.end - 1).max(*last);
        drop(readings);
        self.elements.bits(at)
    }
}
