//! Moving elements between host and device. Large ones go in chunks, and the host works on one while the next is under way.

use std::ops::Range;
use std::sync::Arc;

use gpuspec_backends::{Region, Stream};

use super::batches;
use super::contents::{Source, Stored};
use super::guards::ONE_TRANSFER;
use super::ledger::{self, COSTLY, Inputs, SMALL};
use super::pass::{BufferState, Pass};
use super::poison::{PERIOD, Pattern, Poison, Watched};
use super::protocol::StepResult;
use super::staging::{STAGING_BYTES, overlap};
use crate::expr::{self, BufferId, Elements, Input, Number, Tree, View};
use crate::outcome::Failure;
use crate::outcome::Kind;
use crate::plan::model::{Data, GUARD_BYTES, Part, allocation_bytes};

const CHUNK_BYTES: usize = STAGING_BYTES / 2;
/// Each copy within a buffer can double its poisons.
const MOST_POISONS: usize = 256;

impl Pass<'_> {
    pub fn region(&self, part: &Part) -> Region {
        self.tensor(part).region()
    }

    fn pattern(&self, buffer: BufferId) -> Pattern {
        Pattern::new(
            expr::mix(expr::derive(self.plan.key, "poison"), buffer as u64),
            self.plan.buffers[buffer].elem,
            self.is_second(),
        )
    }

    /// With `is_omitted`, the contents are only noted, and the device gets poison.
    pub fn allocate(&mut self, buffer: BufferId, contents: Option<&Data>, is_omitted: bool) -> StepResult {
        let (layout, whole) = (&self.plan.buffers[buffer], Part::whole(buffer, &self.plan.buffers));
        let bytes = allocation_bytes(layout);
        let allocation = self.rig.device.call(|device| device.allocate(bytes))?;
        if self.plan.steps[self.step].fails.is_some() {
            return Ok(());
        }
        self.buffers[buffer] = Some(BufferState {
            allocation,
            poisons: Arc::default(),
            has_unlisted_poison: false,
            last_launch: self.step,
            is_word_addressed: false,
        });
        let prepared = contents.map(|data| self.prepare(&whole, data)).transpose()?;
        if let Some(prepared) = &prepared {
            self.ledger.give(&whole, prepared.source.clone());
        }
        let prepared = prepared.filter(|_| !is_omitted);
        let [front, rear] = self.guard_ranges(buffer).map(|range| (range.start, self.guard(buffer, &range)));
        let at = |offset: u64, bytes: &[u8]| Region { allocation, offset, bytes: bytes.len() as u64 };
        if bytes <= ONE_TRANSFER {
            let middle = prepared
                .and_then(|prepared| prepared.bytes)
                .unwrap_or_else(|| Arc::new(self.note_poison(&whole).bytes(0, layout.bytes() as usize)));
            let all = [&front.1[..], &middle, &rear.1].concat();
            return self.rig.device.call(|device| device.write(at(0, &all), &all, None));
        }
        for (offset, guard) in [front, rear] {
            self.rig.device.call(|device| device.write(at(offset, &guard), &guard, None))?;
        }
        match prepared {
            // Fresh or reused memory may hold the contents already, which would hide an upload that is lost.
            Some(prepared) => self.lay_poison(&whole).and_then(|()| self.upload(&whole, &prepared, None)),
            None => self.poison(&whole),
        }
    }

    /// Evaluates what is worth keeping as bytes; the rest stays a recipe.
    pub fn prepare(&mut self, part: &Part, data: &Data) -> StepResult<Prepared> {
        let tree = match data {
            Data::Listed { bytes, .. } => {
                return Ok(Prepared { source: self.ledger.source(part, data, Vec::new()), bytes: Some(bytes.clone()) });
            }
            Data::Formula(tree) => tree,
        };
        self.ledger.settle_inputs(tree, false);
        let got = self.snapshots(&[tree], &[], part.range.clone())?;
        let source = self.ledger.source(part, data, got);
        if self.region(part).bytes > SMALL && source.cost <= COSTLY {
            return Ok(Prepared { source, bytes: None });
        }
        let bytes = Arc::new(ledger::bytes_of(&source, part.range.clone())?);
        let stored = Stored { elem: source.elements.elem(), start: part.range.start, bytes: bytes.clone() };
        Ok(Prepared { source: Source::new(stored, 0), bytes: Some(bytes) })
    }

    pub fn upload(&mut self, part: &Part, prepared: &Prepared, stream: Option<Stream>) -> StepResult {
        let (region, rig) = (self.region(part), &mut *self.rig);
        if let Some(bytes) = &prepared.bytes {
            return rig.device.call(|device| device.write(region, bytes, stream));
        }
        let source = &*prepared.source.elements;
        let (mut ready, mut next) = rig.staging.room(&mut rig.device, STAGING_BYTES)?.split_at_mut(CHUNK_BYTES);
        let length = |offset: u64| region.bytes.saturating_sub(offset).min(CHUNK_BYTES as u64) as usize;
        let fill = |offset: u64, chunk: &mut [u8]| match length(offset) {
            0 => Ok(()),
            length => batches::fill_bytes(
                source,
                part.range.start + offset / source.elem().size() as u64,
                false,
                &mut chunk[..length],
            ),
        };
        fill(0, ready)?;
        for offset in (0..region.bytes).step_by(CHUNK_BYTES) {
            let to = Region { offset: region.offset + offset, bytes: length(offset) as u64, ..region };
            let write = || rig.device.call(|device| device.write(to, &ready[..length(offset)], stream));
            let (filled, written) = overlap(|| fill(offset + CHUNK_BYTES as u64, next), write);
            written.and(filled.map_err(Into::into))?;
            std::mem::swap(&mut ready, &mut next);
        }
        Ok(())
    }

    fn note_poison(&mut self, part: &Part) -> Pattern {
        let (pattern, region) = (self.pattern(part.buffer), self.region(part));
        let start = region.offset - GUARD_BYTES;
        self.add_poison(part.buffer, Poison { pattern, range: start..start + region.bytes, shift: 0 });
        pattern
    }

    fn add_poison(&mut self, buffer: BufferId, poison: Poison) {
        let state = self.state(buffer);
        let poisons = Arc::make_mut(&mut state.poisons);
        let covers = |a: &Poison, b: &Poison| {
            (a.pattern, a.shift) == (b.pattern, b.shift) && a.range.start <= b.range.start && b.range.end <= a.range.end
        };
        if !poisons.iter().any(|known| covers(known, &poison)) {
            poisons.retain(|known| !covers(&poison, known));
            // The buffer's own pattern is always listed.
            if poisons.len() < MOST_POISONS || poison.shift == 0 {
                poisons.push(poison);
            } else {
                state.has_unlisted_poison = true;
            }
        }
    }

    /// Poison that is copied is still poison.
    pub fn carry_poison(&mut self, from: &Part, to: &Part) {
        let (source, target) = (self.region(from), self.region(to));
        self.state(to.buffer).has_unlisted_poison |= self.state(from.buffer).has_unlisted_poison;
        let bytes = source.offset - GUARD_BYTES..source.offset - GUARD_BYTES + source.bytes;
        for poison in self
            .state(from.buffer)
            .poisons
            .clone()
            .iter()
            .filter_map(|poison| poison.carried(&bytes, target.offset - GUARD_BYTES))
        {
            self.add_poison(to.buffer, poison);
        }
    }

    pub fn poison(&mut self, part: &Part) -> StepResult {
        self.note_poison(part);
        self.lay_poison(part)
    }

    /// Uploads one period, which the device then doubles.
    fn lay_poison(&mut self, part: &Part) -> StepResult {
        let (pattern, region) = (self.pattern(part.buffer), self.region(part));
        let piece = |offset: u64, bytes: u64| Region { offset: region.offset + offset, bytes, ..region };
        let poison = |offset: u64, bytes: u64| pattern.bytes(region.offset - GUARD_BYTES + offset, bytes as usize);
        let mut done = region.bytes.min(PERIOD);
        let first = poison(0, done);
        self.rig.device.call(|device| device.write(piece(0, done), &first, None))?;
        while done < region.bytes {
            let bytes = done.min(region.bytes - done).min(256 << 20);
            self.rig.device.call(|device| device.copy(piece(0, bytes), piece(done, bytes), None))?;
            done += bytes;
        }
        // Were the poison not there, what an earlier check left behind could pass for this one's work.
        let mut last = [0; 16];
        if let Some(offset) = region.bytes.checked_sub(16) {
            self.rig.device.call(|device| device.read(piece(offset, 16), &mut last))?;
            if last[..] != poison(offset, 16) {
                let message = format!(
                    "the poison that was written to `{}` did not arrive, so transfers are broken",
                    part.describe(&self.plan.buffers)
                );
                return Err(Failure::new(Kind::Mismatch, message).into());
            }
        }
        Ok(())
    }

    pub fn download(&mut self, part: &Part) -> StepResult<Vec<u8>> {
        let region = self.region(part);
        batches::reserve(region.bytes)?;
        let mut bytes = vec![0; region.bytes as usize];
        self.rig.device.call(|device| device.read(region, &mut bytes))?;
        Ok(bytes)
    }

    /// Downloads as much of each buffer as the trees can read through `got` at the positions `own`, but for those in `except`.
    pub fn snapshots(&mut self, trees: &[&Tree], except: &[BufferId], own: Range<u64>) -> StepResult<Inputs> {
        let mut parts: Vec<Part> = Vec::new();
        let reads = trees.iter().flat_map(|tree| tree.reads());
        for (Input { buffer, .. }, indices) in
            reads.filter(|(input, _)| input.view == View::Got && !except.contains(&input.buffer))
        {
            let elements = self.plan.buffers[buffer].elements();
            let range = match indices.iter().map(Tree::constant).collect::<Vec<_>>()[..] {
                [] => own.start.min(elements - 1)..own.end.min(elements),
                [Some(Number::Integer(index))] if (0..elements.into()).contains(&index) => {
                    index as u64..index as u64 + 1
                }
                _ => 0..elements,
            };
            match parts.iter_mut().find(|part| part.buffer == buffer) {
                Some(part) => part.range = part.range.start.min(range.start)..part.range.end.max(range.end),
                None => parts.push(Part { buffer, range }),
            }
        }
        let snapshot = |part: &Part| {
            let held = Stored {
                elem: self.plan.buffers[part.buffer].elem,
                start: part.range.start,
                bytes: self.download(part)?,
            };
            let watched: Arc<dyn Elements> = Arc::new(Watched { held, lookout: self.lookout(part.buffer) });
            Ok((Input { buffer: part.buffer, view: View::Got }, watched))
        };
        parts.iter().map(snapshot).collect()
    }
}

/// Data that is ready to go to the device.
pub(super) struct Prepared {
    pub source: Source,
    /// Absent where it is too large to keep.
    pub bytes: Option<Arc<Vec<u8>>>,
}
