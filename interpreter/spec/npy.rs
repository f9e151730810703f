//! NumPy's .npy files.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::Path;
use std::sync::Arc;

use gpuspec_backends::Elem;
use npyz::{DType, Endianness, NpyHeader, Order, TypeChar};

use super::Array;
use super::words::brief;

/// NumPy's own limit.
const MAX_HEADER: usize = 10_000;

pub(super) fn decode(mut file: impl Read) -> Result<Array, String> {
    let mut read = |bytes: &mut Vec<u8>, most: u64| {
        file.by_ref().take(most).read_to_end(bytes).map_err(|error| format!("cannot be read: {error}"))
    };
    let mut bytes = Vec::new();
    read(&mut bytes, 12 + MAX_HEADER as u64)?;
    screen(&bytes)?;
    let mut rest = bytes.as_slice();
    let header = NpyHeader::from_reader(&mut rest).map_err(|error| damaged(&brief(&error.to_string())))?;
    bytes.drain(..bytes.len() - rest.len());

    let ((elem, endianness), shape) = (element(&header.dtype())?, header.shape().to_vec());
    // Nothing is allocated up front for the declared size, so a damaged header cannot cause a huge allocation.
    let size = shape.iter().fold(elem.size() as u64, |size, length| size.saturating_mul(*length));
    let missing = size.saturating_add(1).saturating_sub(bytes.len() as u64);
    read(&mut bytes, missing)?;
    match bytes.len() as u64 {
        found if found < size => Err(format!(
            "is cut short: {elem} of shape {shape:?} takes {size} bytes, and it has {found}; copy or save it again"
        )),
        found if found > size => {
            Err(format!("holds more than its {elem} of shape {shape:?}: save one array to a file"))
        }
        _ => {
            if endianness == Endianness::Big {
                bytes.chunks_mut(elem.size()).for_each(<[u8]>::reverse);
            }
            let bytes = if header.order() == Order::Fortran { row_by_row(&bytes, elem.size(), &shape) } else { bytes };
            Ok(Array { elem, shape, bytes: Arc::new(bytes) })
        }
    }
}

/// A type that NumPy lacks is written as its bits, in the unsigned integer of its size.
pub(crate) fn write_npy(path: &Path, elem: Elem, shape: &[u64], bytes: &[u8]) -> io::Result<()> {
    let letter = match elem {
        Elem::Bool => 'b',
        Elem::F16 | Elem::F32 | Elem::F64 => 'f',
        _ if elem.is_signed_integer() => 'i',
        _ => 'u',
    };
    let shape: String = shape.iter().map(|length| format!("{length},")).collect();
    let header = format!("{{'descr': '<{letter}{}', 'fortran_order': False, 'shape': ({shape})}}", elem.size());
    // With the 10 bytes before it and its newline, it fills a multiple of 64.
    let length = (header.len() + 11).next_multiple_of(64) - 10;
    let padded = format!("{header:0$}\n", length - 1);
    let parts = [b"\x93NUMPY\x01\x00", &(length as u16).to_le_bytes()[..], padded.as_bytes(), bytes];
    let mut file = File::create(path)?;
    parts.into_iter().try_for_each(|part| file.write_all(part))
}

/// Reorders elements of `size` bytes whose first axis runs fastest.
fn row_by_row(bytes: &[u8], size: usize, shape: &[u64]) -> Vec<u8> {
    let stored_at = |position: u64| {
        let step = |(rest, stored): (u64, u64), length: &u64| (rest / length, stored * length + rest % length);
        shape.iter().rev().fold((position, 0), step).1 as usize
    };
    (0..shape.iter().product()).flat_map(|position| &bytes[stored_at(position) * size..][..size]).copied().collect()
}

pub(super) fn refuse_pointer(bytes: &[u8]) -> Result<(), String> {
    if bytes.starts_with(b"version https://git-lfs") {
        Err("is a Git LFS pointer: run `git lfs pull`".into())
    } else {
        Ok(())
    }
}

fn damaged(cause: &str) -> String {
    format!("has a damaged header ({cause}): save it again with `numpy.save`")
}

/// Refuses the headers on which npyz would allocate without bound, recurse deeply, or overflow.
fn screen(bytes: &[u8]) -> Result<(), String> {
    refuse_pointer(bytes)?;
    let (length, rest) = match bytes.strip_prefix(b"\x93NUMPY") {
        Some([1, _, a, b, rest @ ..]) => (u32::from_le_bytes([*a, *b, 0, 0]), rest),
        Some([_, _, a, b, c, d, rest @ ..]) => (u32::from_le_bytes([*a, *b, *c, *d]), rest),
        Some(_) => return Err(damaged("it is cut short")),
        None if bytes.starts_with(b"PK") => {
            return Err(
                "is a zip archive: name it .npz if NumPy saved it, and save PyTorch's tensors as .safetensors".into()
            );
        }
        None => return Err("is not a .npy file: write it with `numpy.save`".into()),
    };
    let header = rest.get(..length as usize).ok_or_else(|| damaged("it is cut short, or too long"))?;
    let header = String::from_utf8_lossy(header);
    if header.contains('[') || header.matches(['(', '{']).count() > 2 {
        return Err(RECORDS.into());
    }
    let shape = header.split_once('(').and_then(|(_, rest)| rest.split_once(')')).map_or("", |(shape, _)| shape);
    let mut lengths = shape.split(',').map(str::trim).filter(|length| !length.is_empty());
    match lengths.try_fold(8u64, |bytes, length| bytes.checked_mul(length.parse::<u64>().ok()?.max(1))) {
        Some(_) => Ok(()),
        None => Err(damaged(&format!("no array can have the shape ({})", brief(shape)))),
    }
}

const RECORDS: &str = "holds records: save one field, as `a['name']`";

fn element(dtype: &DType) -> Result<(Elem, Endianness), String> {
    let DType::Plain(name) = dtype else { return Err(RECORDS.into()) };
    let elem = match (name.type_char(), name.size_field()) {
        (TypeChar::Bool, 1) => Some(Elem::Bool),
        (TypeChar::Int, size @ 1..=8) => Elem::from_name(&format!("i{}", 8 * size)),
        (TypeChar::Uint, size @ 1..=8) => Elem::from_name(&format!("u{}", 8 * size)),
        (TypeChar::Float, size @ 1..=8) => Elem::from_name(&format!("f{}", 8 * size)),
        _ => None,
    };
    match elem {
        Some(elem) => Ok((elem, name.endianness())),
        None => Err(format!(
            "holds the type `{name}`, which is not a bool, an integer, f16, f32 or f64: save `a.astype('float32')`"
        )),
    }
}
