//! What the code for one chip says of itself.

use crate::compile::signature::Type;

pub(super) struct Image {
    /// What it was built for, as `sm_90a` or `gfx942:xnack-`.
    pub target: String,
    pub kernels: Vec<Kernel>,
}

pub(super) struct Kernel {
    pub symbol: String,
    pub parameters: Vec<Type>,
    /// The only block that it can be launched with.
    pub block: Option<[u32; 3]>,
}

/// A `__constant__` or `__device__` variable.
pub(super) struct Variable {
    pub symbol: String,
    pub bytes: u64,
    /// AMD's code does not always tell.
    pub is_constant: bool,
}

/// The little-endian number of `N` bytes at an offset.
pub(super) fn number<const N: usize>(bytes: &[u8], at: usize) -> Option<u64> {
    let mut word = [0; 8];
    word[..N].copy_from_slice(bytes.get(at..)?.get(..N)?);
    Some(u64::from_le_bytes(word))
}

/// The `length` bytes at an offset.
pub(super) fn stretch(bytes: &[u8], at: u64, length: u64) -> Option<&[u8]> {
    bytes.get(usize::try_from(at).ok()?..)?.get(..usize::try_from(length).ok()?)
}
