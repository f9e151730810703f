//! Proof that a download happened. One that is lost leaves zeros or the last download, and either may be the right answer.

use super::api::failure;
use crate::DeviceError;

const MARK: [u8; 8] = [0x9d, 0x3b, 0xe6, 0x57, 0xc1, 0x2a, 0x74, 0xb8];

/// Runs `download` into `bytes`, and fails unless it wrote both their ends.
pub(super) fn checked(
    bytes: &mut [u8],
    mut download: impl FnMut(&mut [u8]) -> Result<(), DeviceError>,
) -> Result<(), DeviceError> {
    let length = bytes.len().div_ceil(2).min(MARK.len());
    let ends = [0..length, bytes.len() - length..bytes.len()];
    let mark = |index: usize| MARK[index % MARK.len()];
    let mut still_marked = |flip: u8| {
        ends.iter().flat_map(Clone::clone).for_each(|index| bytes[index] = mark(index) ^ flip);
        download(bytes)?;
        Ok(ends.clone().map(|mut end| end.all(|index| bytes[index] == mark(index))))
    };
    let first = still_marked(0)?;
    // The device may really hold the mark. Then it comes back over its opposite too.
    if first == [false; 2] || first == still_marked(0xff)? {
        return Ok(());
    }
    Err(failure("the driver reported a download as done, and its bytes did not arrive"))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each download writes as many of the device's first bytes as `arriving` says.
    fn read(device: &[u8], arriving: [usize; 2]) -> Option<Vec<u8>> {
        let (mut bytes, mut arriving) = (device.to_vec(), arriving.into_iter());
        let result = checked(&mut bytes, |bytes| {
            let count = arriving.next().unwrap();
            bytes[..count].copy_from_slice(&device[..count]);
            Ok(())
        });
        result.ok().map(|()| bytes)
    }

    #[test]
    fn any_contents_arrive_even_the_mark() {
        for length in 0..40 {
            let marks: Vec<u8> = MARK.into_iter().cycle().take(length).collect();
            for device in [vec![0; length], marks.iter().map(|byte| !byte).collect(), marks] {
                assert_eq!(read(&device, [length; 2]), Some(device));
            }
        }
    }

    #[test]
    fn a_lost_or_short_download_fails_though_the_host_held_the_right_bytes() {
        for length in 1..40 {
            for arriving in [[0, 0], [0, length], [length / 2; 2]] {
                assert_eq!(read(&vec![0; length], arriving), None, "{length} {arriving:?}");
            }
        }
    }
}
