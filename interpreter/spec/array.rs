//! Arrays in files: .npy, and one of the arrays of an .npz or .safetensors file.

use std::io::{Cursor, Read};
use std::sync::Arc;

use gpuspec_backends::Elem;
use safetensors::{Dtype, SafeTensors};
use zip::ZipArchive;

use super::{Location, nearest, npy};

/// More keys than this would bury a message.
const MOST_LISTED: usize = 12;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Array {
    pub elem: Elem,
    /// Empty for a scalar.
    pub shape: Vec<u64>,
    /// Little-endian, row by row.
    pub bytes: Arc<Vec<u8>>,
}

/// An error names the file, the cause and the fix.
pub(super) fn read(location: &Location, key: Option<&str>) -> Result<Array, String> {
    let file = location.open().map_err(|error| format!("cannot read {location}: {error}"))?;
    decode(file, &location.to_string(), key).map_err(|cause| format!("{location} {cause}"))
}

pub(super) fn decode(mut file: impl Read, name: &str, key: Option<&str>) -> Result<Array, String> {
    let mut whole = || {
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes).map_err(|error| format!("cannot be read: {error}"))?;
        npy::refuse_pointer(&bytes).map(|()| bytes)
    };
    let array = match name.to_lowercase().rsplit('.').next() {
        Some("npz") => from_npz(&whole()?, key),
        Some("safetensors") => from_safetensors(&whole()?, key),
        _ if key.is_some() => Err("has no keys: only .npz and .safetensors files take `key=`".into()),
        _ => npy::decode(file),
    }?;
    match array.elem == Elem::Bool && array.bytes.iter().any(|byte| *byte > 1) {
        true => Err("holds a bool that is neither 0 nor 1: save `a.view('uint8')`".into()),
        false => Ok(array),
    }
}

fn damaged(error: impl std::fmt::Display) -> String {
    format!("is cut short, damaged or of another format ({error}): copy or save it again")
}

fn from_npz(bytes: &[u8], key: Option<&str>) -> Result<Array, String> {
    let mut archive = ZipArchive::new(Cursor::new(bytes)).map_err(damaged)?;
    let keys = archive.file_names().flatten().filter_map(|name| Some(name.strip_suffix(".npy")?.to_owned()));
    let key = choose(keys.collect(), key)?;
    let member = archive.by_name(&format!("{key}.npy")).map_err(damaged)?;
    npy::decode(member).map_err(|cause| format!("has an array `{key}` that {cause}"))
}

fn from_safetensors(bytes: &[u8], key: Option<&str>) -> Result<Array, String> {
    let tensors = SafeTensors::deserialize(bytes).map_err(damaged)?;
    let key = choose(tensors.names().into_iter().map(str::to_owned).collect(), key)?;
    let tensor = tensors.tensor(&key).map_err(damaged)?;
    let elem = match tensor.dtype() {
        Dtype::F8_E4M3 => Some(Elem::E4m3),
        Dtype::F8_E5M2 => Some(Elem::E5m2),
        Dtype::F8_E4M3FNUZ => Some(Elem::E4m3Fnuz),
        Dtype::F8_E5M2FNUZ => Some(Elem::E5m2Fnuz),
        Dtype::F8_E8M0 => Some(Elem::E8m0),
        other => Elem::from_name(&other.to_string().to_lowercase()),
    };
    let elem =
        elem.ok_or_else(|| format!("holds `{key}` as {}, which no buffer has: save it as f32", tensor.dtype()))?;
    let shape = tensor.shape().iter().map(|&length| length as u64).collect();
    Ok(Array { elem, shape, bytes: Arc::new(tensor.data().to_vec()) })
}

/// A file of one array needs no key.
fn choose(mut keys: Vec<String>, key: Option<&str>) -> Result<String, String> {
    keys.sort();
    let mut listed: Vec<String> = keys.iter().take(MOST_LISTED).map(|key| format!("`{key}`")).collect();
    listed.extend((keys.len() > MOST_LISTED).then(|| format!("and {} more", keys.len() - MOST_LISTED)));
    match (key, &keys[..]) {
        (_, []) => Err("holds no arrays: save it again".into()),
        (None, [only]) => Ok(only.clone()),
        (None, _) => Err(format!("holds several arrays: choose one with `key=`, from {}", listed.join(", "))),
        (Some(key), _) if keys.iter().any(|known| known == key) => Ok(key.to_owned()),
        (Some(key), _) => Err(match nearest(key, keys.iter().map(String::as_str)) {
            Some(near) => format!("has no array `{key}`: did you mean `{near}`?"),
            None => format!("has no array `{key}`: it has {}", listed.join(", ")),
        }),
    }
}
