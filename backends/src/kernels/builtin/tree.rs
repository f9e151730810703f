//! Plans a reduction along one axis as a tree, with a launch for each level.
//!
//! The tree depends on the shape alone, so every geometry and every run adds in the same order.

use cubecl::prelude::*;

/// How many values one thread folds. It folds more if the level would otherwise exceed [`MOST_PARTIALS`] results.
const FAN_IN: usize = 256;
const MOST_PARTIALS: usize = 1 << 20;

/// A tensor seen as three axes, of which the middle one is reduced.
#[derive(Clone, Copy)]
pub(super) struct Axes {
    pub(super) outer: usize,
    pub(super) length: usize,
    pub(super) inner: usize,
}

/// Folds the middle axis into `parts` partial results.
pub(super) struct Stage {
    axes: Axes,
    parts: usize,
    /// The offsets in scratch memory at which it reads and writes. `from` is `None` for the first stage, which reads
    /// the input, and `to` is `None` for the last, which writes the result.
    from: Option<usize>,
    to: Option<usize>,
}

pub(super) struct Tree {
    pub(super) stages: Vec<Stage>,
    /// The partial results that the scratch memory holds, from its start.
    pub(super) partials: usize,
}

impl Tree {
    pub(super) fn new(mut axes: Axes) -> Tree {
        let results = axes.outer * axes.inner;
        let (mut stages, mut partials, mut from) = (Vec::new(), 0, None);
        loop {
            let parts = axes.length.div_ceil(FAN_IN).min(MOST_PARTIALS / results).max(1);
            let to = (parts > 1).then_some(partials);
            stages.push(Stage { axes, parts, from, to });
            if parts == 1 {
                return Tree { stages, partials };
            }
            (axes.length, from) = (parts, to);
            partials += results * parts;
        }
    }
}

impl Stage {
    pub(super) fn items(&self) -> std::ops::Range<u64> {
        0..(self.axes.outer * self.parts * self.axes.inner) as u64
    }

    pub(super) fn rounds(&self) -> u64 {
        self.axes.length.div_ceil(self.parts) as u64 + 1
    }

    /// `input` and `result` are where the whole tree starts to read and to write.
    pub(super) fn level<R: Runtime>(&self, input: usize, result: usize) -> LevelLaunch<R> {
        let (is_first, is_last) = (u32::from(self.from.is_none()), u32::from(self.to.is_none()));
        let (from, to) = (self.from.unwrap_or(input), self.to.unwrap_or(result));
        LevelLaunch::new(self.axes.length, self.axes.inner, self.parts, from, to, is_first, is_last)
    }
}

/// A [`Stage`] as its kernel sees it. A thread takes every `parts`th value, so neighbours read neighbouring memory.
#[derive(CubeLaunch, CubeType)]
pub(super) struct Level {
    length: usize,
    inner: usize,
    parts: usize,
    from: usize,
    pub(super) to: usize,
    pub(super) is_first: u32,
    pub(super) is_last: u32,
}

#[cube]
impl Level {
    /// The item's position on the outer axis.
    pub(super) fn row(&self, item: usize) -> usize {
        item / self.stride()
    }

    pub(super) fn first(&self, item: usize) -> usize {
        self.from + self.row(item) * self.length * self.inner + item % self.stride()
    }

    pub(super) fn stride(&self) -> usize {
        self.parts * self.inner
    }

    /// How many values the item folds.
    pub(super) fn count(&self, item: usize) -> usize {
        (self.length - item / self.inner % self.parts - 1) / self.parts + 1
    }
}
