//! Why an AMD GPU's clocks fell, from the binary table `gpu_metrics`. The kernel's `kgd_pp_interface.h` has its layouts.

use std::collections::BTreeSet;

use super::{Sensed, Slowdown};

/// The bits of `indep_throttle_status`.
const STATUS_BITS: [(u64, Slowdown); 2] = [(0xff_00ff, Slowdown::PowerCap), (0xffff << 32, Slowdown::Thermal)];
/// RDNA 3 and 4 set this one even when they are idle and cool.
const HOT_SPOT_BIT: u64 = 1 << 36;
/// What the MI300's counts of throttled time stand for: PROCHOT, the power limit, and the heat of the chip, the voltage
/// regulators and the memory.
const RESIDENCIES: [Slowdown; 5] =
    [Slowdown::Thermal, Slowdown::PowerCap, Slowdown::Thermal, Slowdown::Thermal, Slowdown::Thermal];
/// The id of the first of those in a table that names its fields.
const FIRST_RESIDENCY: u64 = 10;

#[derive(Default)]
pub(super) struct Metrics {
    /// At the last reading.
    residencies: Option<Vec<u64>>,
}

impl Metrics {
    /// `is_hot` says that the chip is near its limit.
    pub fn slowdowns(&mut self, table: &[u8], is_hot: bool) -> Sensed<BTreeSet<Slowdown>> {
        let Some(&[major, minor]) = table.get(2..4) else { return Err("gpu_metrics is empty".to_owned()) };
        let five_from = |offset: usize| (0..5).map(|index| field(table, offset + 4 * index, 4)).collect();
        let slowdowns = match (major, minor) {
            (1, 3) => field(table, 112, 8).map(|status| {
                let status = if is_hot { status } else { status & !HOT_SPOT_BIT };
                STATUS_BITS.into_iter().filter(|(bits, _)| status & bits != 0).map(|(_, slowdown)| slowdown).collect()
            }),
            (1, 6) => self.grown(five_from(36)),
            (1, 7 | 8) => self.grown(five_from(44)),
            (1, 9) => self.grown(named_residencies(table)),
            _ => None,
        };
        slowdowns
            .ok_or_else(|| format!("gpuspec cannot read them from this GPU's gpu_metrics, of version {major}.{minor}"))
    }

    fn grown(&mut self, now: Option<Vec<u64>>) -> Option<BTreeSet<Slowdown>> {
        let now = now?;
        let before = self.residencies.replace(now.clone()).unwrap_or_else(|| now.clone());
        Some((0..5).filter(|&index| now[index] > before[index]).map(|index| RESIDENCIES[index]).collect())
    }
}

/// `None` past the end, and where every bit is set, which is how the driver leaves a field that it does not fill.
fn field(table: &[u8], offset: usize, size: usize) -> Option<u64> {
    let bytes = table.get(offset..offset + size).filter(|bytes| bytes.iter().any(|&byte| byte != 0xff))?;
    Some(bytes.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte)))
}

/// From version 1.9 on, each field follows eight bytes that give its type, its id and its number of values.
fn named_residencies(table: &[u8]) -> Option<Vec<u64>> {
    let (mut offset, mut found) = (8, [None; 5]);
    for _ in 0..field(table, 4, 4)? {
        let label = field(table, offset, 8)?;
        let (size, id, values) = (1 << (label >> 21 & 3), label >> 10 & 0x3ff, label as usize & 0x3ff);
        if let Some(slot) = id.checked_sub(FIRST_RESIDENCY).and_then(|index| found.get_mut(index as usize)) {
            *slot = field(table, offset + 8, size);
        }
        offset += 8 + size * values;
    }
    // A walk that ends anywhere else has misread the table.
    (field(table, 0, 2)? == offset as u64).then(|| found.into_iter().collect())?
}

#[cfg(test)]
mod tests {
    use super::*;

    fn table(minor: u8, counts: [u32; 5]) -> Vec<u8> {
        let label = |kind: u64, id: u64, values: u64| (kind << 20 | id << 10 | values).to_le_bytes();
        let mut body = match minor {
            6 => vec![7; 32],
            9 => [&6u32.to_le_bytes()[..], &label(2, 0, 3), &[7; 6]].concat(),
            _ => vec![7; 40],
        };
        for (id, count) in (10..).zip(counts) {
            body.extend(label(4, id, 1).iter().filter(|_| minor == 9).chain(&count.to_le_bytes()));
        }
        [vec![body.len() as u8 + 4, 0, 1, minor], body].concat()
    }

    #[test]
    fn a_slowdown_is_a_count_that_has_grown() {
        for minor in 6..=9 {
            let mut metrics = Metrics::default();
            let mut read = |counts| metrics.slowdowns(&table(minor, counts), false).unwrap();
            assert_eq!(read([5, 5, 5, 5, 5]), [].into(), "what came before the run does not count");
            assert_eq!(read([5, 900, 5, 5, 5]), [Slowdown::PowerCap].into());
            assert_eq!(
                [read([6, 900, 5, 5, 5]), read([6, 900, 5, 5, 6])],
                [[Slowdown::Thermal].into(), [Slowdown::Thermal].into()]
            );
        }
    }

    #[test]
    fn a_table_that_is_unknown_unfilled_or_cut_short_tells_nothing() {
        let is_missing = |table: &[u8]| Metrics::default().slowdowns(table, true).is_err();
        assert!(is_missing(&table(5, [0; 5])) && is_missing(&table(8, [u32::MAX; 5])));
        assert!(is_missing(&[[120, 0, 1, 3].as_slice(), &[0xff; 116]].concat()));
        for whole in [table(6, [0; 5]), table(9, [0; 5])] {
            assert!(!is_missing(&whole) && (0..whole.len()).all(|length| is_missing(&whole[..length])));
        }
    }
}
