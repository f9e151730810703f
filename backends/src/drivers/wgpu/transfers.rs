//! Transfers of any offset and length, made of wgpu's, which move whole 4-byte words.

use std::ops::Range;

use rayon::prelude::*;
use wgpu::{Buffer, BufferUsages};

use super::queue::Queue;
use crate::gpu::Slice;
use crate::{DeviceError, ErrorKind};

const WORD: u64 = wgpu::COPY_BUFFER_ALIGNMENT;
/// The most that passes through a temporary buffer at once.
const CHUNK: u64 = 32 << 20;

#[derive(Default)]
pub(super) struct Transfers {
    readback: Option<Buffer>,
}

fn chunks(bytes: Range<u64>) -> impl Iterator<Item = (u64, u64)> {
    let end = bytes.end;
    bytes.step_by(CHUNK as usize).map(move |start| (start, CHUNK.min(end - start)))
}

/// Splits a span into the bytes before its whole words, those words, and the bytes after.
fn split(slice: &Slice<Buffer>) -> [Range<u64>; 3] {
    let end = slice.offset + slice.bytes;
    let first = slice.offset.next_multiple_of(WORD).min(end);
    let last = (end - end % WORD).max(first);
    [slice.offset..first, first..last, last..end]
}

fn temporary(queue: &Queue, bytes: u64) -> Result<Buffer, DeviceError> {
    queue.buffer(bytes.min(CHUNK), BufferUsages::COPY_SRC | BufferUsages::COPY_DST)
}

/// One core cannot keep up with the link.
fn copy_on_all_cores(from: &[u8], to: &mut [u8]) {
    const SHARE: usize = 1 << 20;
    if to.len() <= SHARE {
        return to.copy_from_slice(from);
    }
    to.par_chunks_mut(SHARE).zip(from.par_chunks(SHARE)).for_each(|(to, from)| to.copy_from_slice(from));
}

impl Transfers {
    pub fn read(&mut self, queue: &mut Queue, from: &Buffer, offset: u64, bytes: &mut [u8]) -> Result<(), DeviceError> {
        let end = offset + bytes.len() as u64;
        for (start, length) in chunks(offset - offset % WORD..end.next_multiple_of(WORD)) {
            // Taken, so that one left mapped by a failure is not used again.
            let readback = match self.readback.take().filter(|buffer| buffer.size() >= length) {
                Some(buffer) => buffer,
                None => queue.buffer(length.next_power_of_two(), BufferUsages::MAP_READ | BufferUsages::COPY_DST)?,
            };
            queue.submit(|commands| commands.copy_buffer_to_buffer(from, start, &readback, 0, length))?;
            let (sender, mapped) = std::sync::mpsc::channel();
            readback.map_async(wgpu::MapMode::Read, ..length, move |result| _ = sender.send(result));
            queue.wait()?;
            if !matches!(mapped.recv(), Ok(Ok(()))) {
                return Err(DeviceError::new(ErrorKind::Fault, "wgpu: a buffer could not be mapped for reading"));
            }
            let (first, last) = (start.max(offset), (start + length).min(end));
            copy_on_all_cores(
                &readback.get_mapped_range(..length)[(first - start) as usize..(last - start) as usize],
                &mut bytes[(first - offset) as usize..(last - offset) as usize],
            );
            readback.unmap();
            self.readback = Some(readback);
        }
        Ok(())
    }

    pub fn write(&mut self, queue: &mut Queue, to: Slice<Buffer>, bytes: &[u8]) -> Result<(), DeviceError> {
        let part = |range: Range<u64>| &bytes[(range.start - to.offset) as usize..(range.end - to.offset) as usize];
        let [head, words, tail] = split(&to);
        for edge in [head, tail] {
            self.write_within_word(queue, to.buffer, edge.start, part(edge))?;
        }
        for (start, length) in chunks(words) {
            queue.write(to.buffer, start, part(start..start + length))?;
            if length == CHUNK {
                // wgpu holds a copy of each write until the device has taken it.
                queue.wait()?;
            }
        }
        Ok(())
    }

    pub fn memset(&mut self, queue: &mut Queue, to: Slice<Buffer>, byte: u8) -> Result<(), DeviceError> {
        let [head, words, tail] = split(&to);
        for edge in [head, tail] {
            self.write_within_word(queue, to.buffer, edge.start, &[byte; 4][..(edge.end - edge.start) as usize])?;
        }
        let bytes = words.end - words.start;
        if bytes == 0 {
            return Ok(());
        }
        if byte == 0 {
            return queue.submit(|commands| commands.clear_buffer(to.buffer, words.start, Some(bytes)));
        }
        let pattern = vec![byte; bytes.min(CHUNK) as usize];
        if bytes <= CHUNK {
            return queue.write(to.buffer, words.start, &pattern);
        }
        let source = temporary(queue, bytes)?;
        queue.write(&source, 0, &pattern)?;
        queue.submit(|commands| {
            chunks(words)
                .for_each(|(start, length)| commands.copy_buffer_to_buffer(&source, 0, to.buffer, start, length));
        })
    }

    pub fn copy(&mut self, queue: &mut Queue, from: Slice<Buffer>, to: Slice<Buffer>) -> Result<(), DeviceError> {
        if from.offset % WORD != to.offset % WORD {
            return self.copy_through_host(queue, &from, &to, to.offset..to.offset + to.bytes);
        }
        let [head, words, tail] = split(&to);
        for edge in [head, tail] {
            self.copy_through_host(queue, &from, &to, edge)?;
        }
        let (source, bytes) = (from.offset + (words.start - to.offset), words.end - words.start);
        if bytes == 0 {
            return Ok(());
        }
        if from.buffer != to.buffer {
            return queue
                .submit(|commands| commands.copy_buffer_to_buffer(from.buffer, source, to.buffer, words.start, bytes));
        }
        // wgpu refuses a copy within one buffer.
        let between = temporary(queue, bytes)?;
        queue.submit(|commands| {
            for (done, length) in chunks(0..bytes) {
                commands.copy_buffer_to_buffer(from.buffer, source + done, &between, 0, length);
                commands.copy_buffer_to_buffer(&between, 0, to.buffer, words.start + done, length);
            }
        })
    }

    /// Copies the part of `from` that belongs at `part` of `to`'s buffer.
    fn copy_through_host(
        &mut self,
        queue: &mut Queue,
        from: &Slice<Buffer>,
        to: &Slice<Buffer>,
        part: Range<u64>,
    ) -> Result<(), DeviceError> {
        for (offset, bytes) in chunks(part) {
            let mut held = vec![0; bytes as usize];
            self.read(queue, from.buffer, from.offset + (offset - to.offset), &mut held)?;
            self.write(queue, Slice { buffer: to.buffer, offset, bytes }, &held)?;
        }
        Ok(())
    }

    fn write_within_word(
        &mut self,
        queue: &mut Queue,
        to: &Buffer,
        offset: u64,
        bytes: &[u8],
    ) -> Result<(), DeviceError> {
        if bytes.is_empty() {
            return Ok(());
        }
        let start = offset - offset % WORD;
        let mut word = [0; WORD as usize];
        self.read(queue, to, start, &mut word)?;
        word[(offset - start) as usize..][..bytes.len()].copy_from_slice(bytes);
        queue.write(to, start, &word)
    }
}
