//! Takes fat binaries apart: NVIDIA's, and clang's offload bundles.

use std::io::Read;

use super::image::{number, stretch};

const NVIDIA: &[u8] = &0xba55_ed50u32.to_le_bytes();
const BUNDLE: &[u8] = b"__CLANG_OFFLOAD_BUNDLE__";
const COMPRESSED_BUNDLE: &[u8] = b"CCOB";
/// A damaged header must not ask for all the host's memory.
const MOST_BYTES: u64 = 1 << 30;

/// The code for each chip, or the file itself if it is not fat. `None` if it is damaged.
pub(super) fn images(file: &[u8]) -> Option<Vec<Vec<u8>>> {
    match file {
        _ if file.starts_with(NVIDIA) => nvidia(file),
        _ if file.starts_with(BUNDLE) => bundle(file),
        _ if file.starts_with(COMPRESSED_BUNDLE) => bundle(&decompressed_bundle(file)?),
        _ => Some(vec![file.to_vec()]),
    }
}

/// Entries lie end to end. Each has a header with its kind, the header's size, the size of the rest, and flags.
fn nvidia(file: &[u8]) -> Option<Vec<Vec<u8>>> {
    const PTX: u64 = 1;
    const CUBIN: u64 = 2;
    const LZ4: u64 = 0x2000;
    const ZSTD: u64 = 0x8000;
    let (mut rest, mut images) = (stretch(file, number::<2>(file, 6)?, number::<8>(file, 8)?)?, Vec::new());
    while !rest.is_empty() {
        let header = stretch(rest, 0, number::<4>(rest, 4)?)?;
        let stored = stretch(rest, header.len() as u64, number::<8>(header, 8)?)?;
        let (flags, compressed) = (number::<8>(header, 40)?, stretch(stored, 0, number::<4>(header, 16)?)?);
        if matches!(number::<2>(header, 0)?, PTX | CUBIN) {
            images.push(match flags & (LZ4 | ZSTD) {
                0 => stored.to_vec(),
                LZ4 => {
                    lz4_flex::block::decompress(compressed, number::<8>(header, 56)?.min(MOST_BYTES) as usize).ok()?
                }
                _ => all_of(ruzstd::decoding::StreamingDecoder::new(compressed).ok()?)?,
            });
        }
        rest = &rest[header.len() + stored.len()..];
    }
    Some(images)
}

/// A count, and then each entry's offset, size, and name with its length. The host's entry is empty.
fn bundle(file: &[u8]) -> Option<Vec<Vec<u8>>> {
    let (mut table, mut images) = (file.get(BUNDLE.len() + 8..)?, Vec::new());
    for _ in 0..number::<8>(file, BUNDLE.len())? {
        let name = stretch(table, 24, number::<8>(table, 16)?)?;
        if !name.starts_with(b"host") {
            images.push(stretch(file, number::<8>(table, 0)?, number::<8>(table, 8)?)?.to_vec());
        }
        table = &table[24 + name.len()..];
    }
    Some(images)
}

fn decompressed_bundle(file: &[u8]) -> Option<Vec<u8>> {
    // Each version of the header has more room for sizes.
    let header = *[20, 24, 32].get(number::<2>(file, 4)?.checked_sub(1)? as usize)?;
    match number::<2>(file, 6)? {
        0 => all_of(flate2::read::ZlibDecoder::new(file.get(header..)?)),
        _ => all_of(ruzstd::decoding::StreamingDecoder::new(file.get(header..)?).ok()?),
    }
}

fn all_of(decoder: impl Read) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    decoder.take(MOST_BYTES).read_to_end(&mut bytes).ok().map(|_| bytes)
}
